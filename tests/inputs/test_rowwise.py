"""With `shims.rowwise`, only the rows that were not seen before are computed."""

import pickle
import random

import pytest

import shims

from ..support import needs
from .jobs import has_async, keeps_rows

pytestmark = [needs("datasets"), keeps_rows]

LOAD = """
rows = [{"n": n, "text": f"row {n}", "note": "old"} for n in range(400)]
EDIT
folder = str(__import__("zlib").crc32(repr(rows).encode()))
if not os.path.exists(folder):
    Dataset.from_list(rows).save_to_disk(folder)
ds = load_from_disk(folder)
"""
MAP = "ds = ds.map(shims.rowwise(lambda row: {'size': len(row['text']) + work(row['n'])}), OPTIONS)"


def script(step, edit="", options=""):
    return LOAD.replace("EDIT", edit) + step.replace("OPTIONS", options)


ADDED = "rows[5:5] = [{'n': 500 + n, 'text': 'new', 'note': ''} for n in range(4)]"
EDITS = [
    (ADDED, 4),
    ("for row in rows[::100]: row['text'] = 'edited'", 4),
    ("del rows[::3]", 0),
    ("random.Random(0).shuffle(rows)", 0),
    ("for row in rows: row['note'] = row['n']", 0),
    ("rows = [{'first': 1, **row} for row in rows]", 0),
]
STEPS = {
    "map": MAP,
    "batched": "ds = ds.map(shims.rowwise(lambda b: {'size': [len(t) + work(n) for t, n in zip(b['text'], b['n'])]}), "
    "batched=True, batch_size=64)",
    "in place": "@shims.rowwise\ndef f(row):\n    row['text'] += str(work(row.pop('n')))\n    return row\nds = ds.map(f)",
    "input columns": "ds = ds.map(shims.rowwise(lambda t, n: {'t': t * work(n)}), input_columns=['text', 'n'], "
    "remove_columns='text')",
    "filter": "ds = ds.filter(shims.rowwise(lambda row: (work(row['n']) + len(row['text'])) % 3))",
    "batched filter": "ds = ds.filter(shims.rowwise(lambda b: [(work(n) + len(t)) % 3 for t, n in zip(b['text'], b['n'])]), "
    "batched=True)",
    "in memory": "ds = Dataset.from_list(rows)\n" + MAP + "\nassert not ds.cache_files",
}


@pytest.mark.parametrize("name", STEPS)
def test_only_new_rows_are_computed(job, name):
    assert job.write(script(STEPS[name])).computes() == 400
    for edit, computed in EDITS:
        assert job.write(script(STEPS[name], edit)).computes() == computed, edit
    assert job.computes() == 0
    assert job.files("*.begun", "*-new*", "tmp*") == []


def test_batches_workers_and_indices_of_the_input_make_no_difference(job):
    step = "ds = ds.shuffle(seed=OPTIONS).map(shims.rowwise(lambda b: {'m': [*map(work, b['n'])]}), batched=True, "
    assert job.write(script(step + "batch_size=7, num_proc=2)", options="1")).computes() == 400
    assert job.write(script(step + "batch_size=9)", options="1")).computes() == 0
    assert job.write(script(step + "num_proc=3)", ADDED, options="2")).computes() == 4


def test_a_change_to_the_code_or_to_a_file_computes_all(job):
    text = script("ds = ds.map(shims.rowwise(lambda row: {'m': open('a').read() * work(row['n'])}))\n--- a\n«a|b»\n")
    assert job.write(text).computes() == 400
    assert job.write(text, 2).computes() == 400
    assert job.write(text.replace("* work", "* 2 * work"), 2).computes() == 400


READS_NOTE = [
    "{'m': row['note'] if row['n'] == 399 else ''}",
    "{'m': str({**row})}",
    "{'m': repr(row)}",
    "{'m': row.copy()['note']}",
    "{'m': __import__('copy').deepcopy(row)['note']}",
    "{'m': row.pa_table['note'][0].as_py()}",
    "{'note': 'set'} if row['n'] % 2 else {}",
]


@pytest.mark.parametrize("result", READS_NOTE)
def test_every_way_to_read_a_column_counts(job, result):
    step = f"ds = ds.map(shims.rowwise(lambda row: (work(row['n']), {result})[1]))"
    job.write(script(step)).computes()
    assert job.write(script(step, "for row in rows: row['note'] = 'new'")).computes() == 400


@pytest.mark.parametrize("result", ["'extra' in row", "row.get('extra')", "len(row)"])
def test_a_column_that_was_missing_counts(job, result):
    step = f"ds = ds.map(shims.rowwise(lambda row: {{'m': (work(row['n']), {result})[1]}}))"
    job.write(script(step)).computes()
    assert job.write(script(step, "for row in rows: row['extra'] = 1")).computes() == 400


def test_a_filter_that_hands_its_row_on_reads_all_columns(job):
    step = "ds = ds.filter(shims.rowwise(lambda row: work(row['n']) and 'old' in json.dumps(row)))"
    job.write(script(step)).computes()
    assert job.write(script(step, "rows[9]['note'] = 'new'")).computes() == 1


def test_equal_rows_keep_their_own_results(job):
    step = "ds = Dataset.from_dict({'n': OPTIONS}).map(shims.rowwise(lambda row: {'m': os.urandom(8).hex() * work(row['n'])}))"
    step += "\nshow(ds[:]['m'])"
    first, second, third = (
        eval(job.write(script(step, options=numbers)).copy.run().rows)[0]
        for numbers in ("[1, 1]", "[1, 2, 1, 1]", "[1, 1, 1]")
    )
    assert len(set(second)) == 4
    assert [second[0], second[2]] == first
    assert third == [*first, second[3]]


TYPES = {
    "nulls, then values": ("np.float32(n) if n >= 500 else None", ADDED, 4),
    "values, then nulls": ("[{'a': 'x'}] if n < 500 else None", ADDED, 4),
    "ints, then floats": ("n if n < 500 else 0.5", ADDED, 4),
    "other keys": ("{'a': n} if n < 500 else {'b': n}", ADDED, 408),
    "the only value is dropped": ("'x' if n == 7 else None", "del rows[7]", 399),
    "the only float is dropped": ("[0.5 if n == 7 else n]", "del rows[7]", 399),
    "whole floats": ("float(n)", "del rows[7]", 0),
}


@pytest.mark.parametrize("name", TYPES)
def test_the_types_are_those_of_a_run_with_no_cache(job, name):
    value, edit, computed = TYPES[name]
    step = f"value = lambda n: {value}\nds = ds.map(shims.rowwise(lambda row: {{'m': value(work(row['n']))}}))"
    job.write(script(step)).computes()
    assert job.write(script(step, edit)).computes() == computed


def test_a_sample_that_is_in_doubt_leaves_the_other_rows_kept(job):
    step = "ds = ds.map(shims.rowwise(lambda row: {'m': 'x' if work(row['n']) == 7 else None}))"
    assert job.write(script(step)).computes() == 400
    assert job.write(script(step, "del rows[5:]")).computes() == 5
    assert job.write(script(step, ADDED)).computes() == 4


@pytest.mark.parametrize("mark", ["", "shims.rowwise"])
def test_a_semaphore_is_no_state(job, mark):
    if not has_async():
        pytest.skip("this datasets takes no async function")
    step = f"""
limit = asyncio.Semaphore(8)
async def ask(row):
    async with limit:
        await asyncio.sleep(0.001)
        return {{"m": work(row["n"])}}
ds = ds.map({mark}(ask))
"""
    job.write(script(step)).breaks("raise-later 360")
    assert job.computes() == 40
    assert job.computes() == 0


@needs("PIL")
def test_images_are_read_and_kept(job):
    step = """
import PIL.Image
ds = ds.map(lambda row: {"image": PIL.Image.new("L", (2, 3), row["n"] % 256)})
ds = ds.map(shims.rowwise(lambda row: {"small": [row["image"].resize((1, 1 + work(0)))]}))
"""
    assert job.write(script(step)).computes() == 400
    assert job.write(script(step, ADDED)).computes() == 4


def test_a_file_that_a_row_only_points_to_counts(job):
    """Native code may decode it, as torchcodec does. A subprocess stands for that here."""
    step = """
import datasets, subprocess
ds = Dataset.from_dict({"file": ["a.png"], "n": [OPTIONS]}).cast_column("file", datasets.Image())
ds = ds.with_format("arrow").map(shims.rowwise(lambda path: {"m": [work(1)]}), input_columns="file", batched=True)
--- a.png
«a|b»
"""
    assert job.write(script(step, options="1")).computes() == 1
    assert job.write(script(step, options="1"), 2).computes() == 1


@pytest.mark.parametrize("how", ["raise 360", "kill 360"])
def test_the_rows_of_a_broken_run_serve_other_data(job, how):
    job.write(script(MAP)).breaks(how)
    assert job.write(script(MAP, "del rows[360]")).computes() <= (39 if "raise" in how else 98)
    assert job.files("*.begun") == []


def test_keep_rows_takes_over_the_rows_of_earlier_days_too(job):
    step = "ds = ds.map(shims.rowwise(lambda row: {'m': work(row['n']) / («row['n'] - 500|row['n'] - 500 or 1»)}))"
    job.write(script(step)).computes()
    assert "ZeroDivisionError" in job.write(script(step, ADDED)).fails()
    assert job.write(script(step, ADDED), 2).computes(SHIMS_KEEP_ROWS="1") == 4
    assert job.write(script(step, "del rows[3]"), 2).computes() == 0
    # The promise is for a step that broke off, and not for any edit.
    assert job.write(script(step.replace("/", "*")), 2).computes(SHIMS_KEEP_ROWS="1") == 400


def test_a_forced_step_replaces_its_rows(job):
    step = "show(ds.map(shims.rowwise(lambda row: {'m': os.urandom(4 + 0 * work(row['n'])).hex()}), OPTIONS)[3])"
    first, forced, later = (
        job.write(script(step, edit, options)).copy.run().rows
        for edit, options in (("", ""), ("", "load_from_cache_file=False"), ("del rows[9]", ""))
    )
    assert first != forced == later


@pytest.mark.parametrize(
    "loading", ["global model; model = model or re.compile('r')", "cache.setdefault(0, re.compile('r'))"]
)
def test_a_lazy_model_is_no_state(job, loading):
    step = f"""
import re
model, cache = None, {{}}
@shims.rowwise
def f(row):
    {loading}
    return {{"m": work(row["n"])}}
show(ds.select(range(300)).map(f), ds.select(range(300, len(ds))).map(f))
"""
    assert job.write(script(step)).computes() == 400
    assert job.write(script(step, "rows[0]['n'] = 900")).computes() == 1
    assert job.write(script(step, "rows[-1]['n'] = 901")).computes() == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("seen = set()\nf = lambda row: seen.add(row['n']) or {'m': len(seen)}\nds.map(R)", 'shims.ignore("seen")'),
        ("seen = []\nf = lambda row: seen.append(0) or len(seen) % 2\nds.filter(R, num_proc=2)", "it changes"),
        ("random.seed(0)\nf = lambda row: {'m': random.random()}\nds.map(R)", "seeded generator of random"),
        ("f = lambda row, i: {'m': i}\nds.map(R, with_indices=True)", "with_indices=True"),
        ("f = lambda b: {'m': [1]}\nds.map(R, batched=True, remove_columns=ds.column_names)", "1 rows for 400"),
    ],
)
def test_a_function_that_is_not_rowwise_is_refused(job, step, message):
    errors = job.write(step.replace("(R", "(shims.rowwise(f)")).fails()
    assert "shims.ShimsError: <lambda> can't be rowwise" in errors
    assert message in errors
    assert job.files("*.piece", "cache-*") == []


def test_the_switch_names_the_function(job):
    step = "def size(row): return {'m': work(row['n'])}\nds = ds.map(size)"
    assert job.write(script(step)).computes(SHIMS_ROWWISE="other, size") == 400
    assert job.write(script(step, ADDED)).computes(SHIMS_ROWWISE="size") == 4


def test_the_command_line_sets_the_switches_and_tells_of_a_wrong_name(project):
    project.write(
        "job.py",
        """
        import datasets, os
        def size(row): return {"m": 1}
        datasets.Dataset.from_dict({"n": [1]}).map(size)
        print(os.environ["SHIMS_KEEP_ROWS"])
    """,
    )
    done = project.python("-m", "shims", "run", "--keep-rows", "--rowwise=Size", "job.py")
    assert done.stdout == "1\n"
    assert "names Size, which no map or filter has run. These have: size." in done.stderr
    assert (
        "needs the name of a function" in project.python("-m", "shims", "run", "--rowwise", "job.py", status=2).stderr
    )


@pytest.mark.parametrize("function", ["Steps().size", "Steps()", "functools.partial(scaled, by=2)"])
def test_a_marked_method_or_partial_is_rowwise_in_workers_too(job, function):
    step = f"""
import functools
from steps import Steps, scaled
ds = ds.map({function}, num_proc=2)
--- steps.py
import os, shims
@shims.rowwise
def scaled(row, by):
    return {{"m": row["n"] * by + os.write(2, b"<row>")}}
class Steps:
    @shims.rowwise
    def size(self, row):
        return scaled(row, 3)
    __call__ = size
"""
    assert job.write(script(step)).computes() == 400
    assert job.write(script(step, ADDED)).computes() == 4


def test_a_step_with_all_rows_kept_is_a_hit(job):
    job.write(script(MAP)).computes()
    assert job.write("import shims.why\n" + script(MAP, "del rows[0]")).computes(SHIMS_MUST_HIT="1") == 0
    assert ": hit\n  399 of 399 rows are kept" in job.errors


@shims.rowwise
def double(row):
    """Twice the row."""
    return 2 * row


def test_the_mark_leaves_a_function_as_it_was():
    assert (double(2), double.__name__, double.__doc__) == (4, "double", "Twice the row.")
    assert pickle.loads(pickle.dumps(double)) is double
    assert shims.fingerprint(shims.rowwise(lambda row: 1)) != shims.fingerprint(shims.rowwise(lambda row: 2))
    with pytest.raises(shims.ShimsError, match="takes a function, and not a str"):
        shims.rowwise("double")


def random_value(pick, kind):
    if pick.random() < 0.2:
        return None
    if isinstance(kind, list):
        return [random_value(pick, kind[0]) for _ in range(pick.randrange(3))]
    if isinstance(kind, dict):
        return {name: random_value(pick, field) for name, field in kind.items()}
    return pick.choice(kind)


@pytest.mark.parametrize(
    "kind", [("", "a", "ab", "b"), (True, False), [(0, 1)], [[("", "a")]], {"a": [(0.5, 1.0)], "b": (b"", b"a")}]
)
def test_two_rows_have_one_key_just_if_they_are_equal(kind):
    import datasets
    import pyarrow as pa

    from shims.hashers.datasets.pieces import row_keys

    pick = random.Random(0)
    values = pa.array([random_value(pick, kind) for _ in range(300)])
    chunks = pa.chunked_array([values[:0], values[1:7], values[7:8], values[8:]])
    whole = datasets.Dataset(pa.table({"x": chunks}))
    pairs = set()
    for dataset in (whole, whole.shuffle(seed=0), whole.select(range(9, 10))):
        keys = row_keys.of_content(dataset, ["x"], 0, len(dataset))
        pairs.update((key.tobytes(), repr(row)) for key, row in zip(keys, dataset))
    assert len(pairs) == len({key for key, _ in pairs}) == len({row for _, row in pairs}) > 2
