"""A step that broke off goes on where it was, and gives what an unbroken run gives."""

import re

import pytest

from ..support import needs
from .jobs import has_async, keeps_rows

pytestmark = [needs("datasets"), keeps_rows]

PLAIN = "ds = ds.map(lambda row: {'m': 2 * work(row['n'])})"
ASYNC = "async def f(row):\n    await asyncio.sleep(0)\n    return {}\nds = ds.{}(f)"


@pytest.mark.parametrize("how", ["raise", "interrupt", "exit"])
def test_only_the_other_rows_are_computed(job, how):
    job.write(PLAIN).breaks(f"{how} 360")
    assert job.computes() == 40
    assert re.match(r"shims: map.<lambda> at main.py:\d+.: it goes on, with 360 of 400 rows kept\n<row>", job.errors)
    assert job.leftovers() == []
    assert job.computes() == 0


STEPS = {
    "indices": ("ds.map(lambda row, i: {'m': work(row['n']) + i}, with_indices=True)", 40),
    "flushed": ("ds.map(lambda row: {'m': work(row['n'])}, writer_batch_size=100, remove_columns='text')", 40),
    "batches": ("ds.map(lambda b: {'m': [work(n) - b['n'][0] for n in b['n']]}, batched=True, batch_size=50)", 50),
    "fewer rows": (
        "ds.map(lambda b: {'m': [n for n in b['n'] if work(n) > 100]}, batched=True, batch_size=30, "
        "drop_last_batch=True, remove_columns=ds.column_names)",
        30,
    ),
    "workers": ("ds.map(lambda row, rank: {'m': work(row['n']) + rank}, with_rank=True, num_proc=2)", 40),
    "numpy": ("ds.with_format('numpy').map(lambda row: {'m': np.float32(work(row['n']))})", 40),
    "arrow": ("ds.with_format('arrow').map(lambda t: t.slice(work(t['n'][0].as_py()) * 0))", 40),
    "features": (
        "ds.map(lambda r: {'n': work(r['n'])}, features=Features(n=Value('int16'), text=Value('string')))",
        40,
    ),
    "filter": ("ds.filter(lambda row: work(row['n']) % 3)", 40),
    "filter in workers": ("ds.filter(lambda n: work(n) % 3, input_columns='n', num_proc=2)", 40),
    "filter in batches": ("ds.filter(lambda b: [work(n) % 3 for n in b['n']], batched=True, batch_size=50)", 50),
    "filter of equal rows": ("ds.select([7, 3] * 200).filter(lambda r, i: work(i) % 3, with_indices=True)", 40),
}


@pytest.mark.parametrize("name", STEPS)
def test_each_kind_of_step_goes_on(job, name):
    step, computed = STEPS[name]
    job.write(f"ds = {step}").breaks("raise 360")
    assert job.computes() == computed
    assert job.leftovers() == []
    assert len(job.files("cache-*.arrow")) == (2 if "num_proc" in step else 1)


@pytest.mark.parametrize(("verb", "result"), [("map", "{'m': work(row['n'])}"), ("filter", "work(row['n']) % 3")])
def test_an_async_step_goes_on(job, verb, result):
    if not has_async():
        pytest.skip("this datasets takes no async function")
    job.write(ASYNC.format(result, verb)).breaks("raise 360")
    assert job.computes() == 40


@pytest.mark.parametrize(
    "step",
    [PLAIN, PLAIN[:-1] + ", writer_batch_size=64, num_proc=2)", "ds = ds.filter(lambda row: work(row['n']) % 3)"],
)
def test_a_killed_step_goes_on_from_its_last_checkpoint(job, step):
    job.write(step).breaks("kill 360")
    assert 40 <= job.computes() <= 99
    assert job.leftovers() == []


def test_a_step_can_break_again_and_again(job):
    job.write(PLAIN[:-1] + ", writer_batch_size=150)")
    for row in (50, 50, 100, 200, 360):
        job.breaks(f"raise {row}")
        assert len(job.files("*.piece")) == len(job.files("*.rows")) == 1
    assert job.computes() == 40


def test_a_step_goes_on_after_its_source_was_saved_again(job):
    job.write("""
        with open("rows.jsonl", "w") as file:
            file.writelines(json.dumps(row) + "\\n" for row in ds)
        ds = load_dataset("json", data_files="rows.jsonl", split="train")
        ds = ds.map(lambda row: {"m": work(row["n"])})
    """).breaks("raise 360")
    assert job.computes() == 40
    assert job.leftovers() == job.files("*-pieces") == []


def test_a_step_with_its_own_file_name_goes_on_from_memory_too(job):
    job.write("""
        ds = Dataset.from_dict(ds[:]).map(lambda row: {"m": work(row["n"])}, cache_file_name="data/m.arrow")
    """).breaks("raise 100")
    job.breaks("raise 360")
    assert job.errors.count("<row>") == 260
    assert job.computes() == 40
    assert job.leftovers() == []


VALUES = {
    "nulls first": ("None if n < 370 else np.float32(n)", 40),
    "nulls last": ("None if n > 100 else 'text'", 40),
    "floats last": ("n if n < 370 else n + 0.5", 40),
    "empty lists first": ("[np.int16(n)] * (n > 370)", 40),
    "nested": ("{'a': [{'b': n if n < 9 else None, 'c': None if n < 390 else 'c'}]}", 40),
    "arrays": ("np.full((2, 2), n, np.float32)", 40),
    "other keys last": ("{'a': n} if n < 370 else {'a': n, 'b': n}", 440),
}


@pytest.mark.parametrize("name", VALUES)
def test_the_types_are_those_of_an_unbroken_run(job, name):
    value, computed = VALUES[name]
    job.write(f"value = lambda n: {value}\nds = ds.map(lambda row: {{'m': value(work(row['n']))}})")
    assert job.breaks("raise 360").computes() == computed


def test_a_type_that_datasets_had_chosen_stays(job):
    job.write(
        "ds = ds.map(lambda row: {'m': float(work(row['n'])) if row['n'] > 200 else work(row['n'])}, writer_batch_size=99)"
    )
    assert job.breaks("raise 360").computes() == 40


@needs("PIL")
@pytest.mark.parametrize("is_image", ["n > 370", "n < 100", "True"])
def test_images_and_labels_keep_their_features(job, is_image):
    job.write(f"""
        import datasets, PIL.Image
        ds = ds.cast_column("n", datasets.ClassLabel(num_classes=400))
        draw = lambda n: PIL.Image.new("L", (2, 2), n % 256) if {is_image} else None
        ds = ds.map(lambda row, n: {{"image": draw(work(n))}}, with_indices=True)
    """)
    assert job.breaks("raise 360").computes() == 40


@pytest.mark.parametrize(("first", "second"), [(None, 3), (4, None), (4, 2)])
@pytest.mark.parametrize("step", ["map(lambda row: {'m': work(row['n'])}", "filter(lambda row: work(row['n']) % 3"])
def test_a_step_goes_on_under_another_num_proc(job, step, first, second):
    text = f"ds = ds.{step}, num_proc=«{first}|{second}»)"
    job.write(text).breaks("raise 360")
    job.write(text, 2).breaks("raise 365")
    assert job.computes() <= 35
    assert job.leftovers() == []
    assert job.computes() == 0


def test_batches_that_are_cut_elsewhere_start_over(job):
    text = "ds = ds.map(lambda b: {'m': [work(n) - b['n'][0] for n in b['n']]}, batched=True, batch_size=30, num_proc=«1|2»)"
    job.write(text).breaks("raise 360")
    assert job.write(text, 2).computes() == 400
    assert "not used, as num_proc differs" in job.errors


# What the kept rows depend on


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("ds = ds.map(lambda row: {'m': «2|3» * work(row['n'])})", "run with --keep-rows"),
        (
            "f = lambda n: open('a.txt').read() if n < 5 else ''\n"
            "ds = ds.map(lambda row: {'m': f(work(row['n']))})\n--- a.txt\n«a|b»\n",
            "file a.txt changed",
        ),
        ("ds = ds.shuffle(seed=«1|2»).map(lambda row, i: {'m': work(i)}, with_indices=True)", ""),
    ],
)
def test_a_change_to_what_the_rows_depend_on_starts_over(job, text, why):
    job.write(text).breaks("raise 360")
    assert job.write(text, 2).computes() == 400
    assert why in job.errors
    assert job.leftovers() == [] or not why


def test_a_file_that_only_the_failing_row_has_read_may_be_mended(job):
    text = """
        def f(row):
            name = "%d.txt" % row["n"]
            time.sleep(0.001)
            return {"m": work(row["n"]) + (int(open(name).read()) if row["n"] in (7, 360) else 0)}
        ds = ds.map(f)
        --- 7.txt
        7
        --- 360.txt
        «no number|360»
    """
    assert "ValueError" in job.write(text).fails()
    assert job.write(text, 2).computes() == 40
    (job.copy.folder / "7.txt").write_text("8")
    assert job.copy.run().errors.count("<row>") == 400  # the whole result has what the kept rows read


FIX = """
    def f(row):
        return {"m": work(row["n"]) / («row["n"] - 360|row["n"] - 360 or 1»)}
    ds = ds.map(lambda row: {"k": row["n"]}).map(f, num_proc=WORKERS)
"""


@pytest.mark.parametrize("workers", [None, 2])
def test_keep_rows_goes_on_after_a_fix(job, workers):
    text = FIX.replace("WORKERS", str(workers))
    assert "ZeroDivisionError" in job.write(text).fails()
    assert job.write(text, 2).computes(SHIMS_KEEP_ROWS="True") == 40
    assert job.leftovers() == []
    assert job.computes() == 0


def test_keep_rows_still_works_after_a_run_that_forgot_it(job):
    text = FIX.replace("WORKERS", "None")
    job.write(text).fails()
    job.write(text, 2).breaks("interrupt 20")
    assert job.computes(SHIMS_KEEP_ROWS="1") == 40
    assert job.leftovers() == []


def test_keep_rows_gives_no_step_the_rows_of_another(job):
    text = """
        first = ds.map(lambda row: {"m": «1|2»})
        second = ds.map(lambda row: {"m": work(row["n"]) + «0|0 * 1 * row["n"]»})
        show(first, second)
    """
    job.write(text).breaks("raise 360")
    assert job.write(text, 2).computes(SHIMS_KEEP_ROWS="1") == 40


def test_a_forced_step_starts_over(job):
    text = PLAIN[:-1] + ", load_from_cache_file=«None|False»)"
    job.write(text).breaks("raise 360")
    assert job.write(text, 2).computes() == 400
    assert job.leftovers() == []


@pytest.mark.parametrize("pattern", ["*.piece", "*.rows"])
@pytest.mark.parametrize("damage", ["cut", "flip", "delete"])
def test_a_damaged_piece_costs_a_recompute(job, pattern, damage):
    job.write(PLAIN[:-1] + ", writer_batch_size=100)").breaks("raise 360")
    (path,) = job.files(pattern)
    content = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(content[:900] if damage == "cut" else content.replace(b"row 3", b"row 4"))
    assert job.computes() == 400


def test_a_full_disk_costs_only_the_piece(job):
    """With a limit on the size of files, the pieces fail to be written, as their tables are larger than that."""
    job.write("""
        import resource
        if HOW:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (9000, -1))
        ds = ds.map(lambda row: {"m": 2 * work(row["n"])})
    """).breaks("raise 360")
    assert job.files("*.piece", "*.rows", "*.partial") == []
    assert job.computes() == 400


# Side effects

STATE = {
    "a counter": (
        "counts = {}\ndef f(n):\n    counts[n % 3] = counts.get(n % 3, 0) + 1\n    return counts[n % 3] + work(n)",
        "counts",
    ),
    "a flag": ("on = False\ndef f(n):\n    global on\n    on = not on\n    return on + work(n)", "on"),
    "a seeded generator": ("np.random.seed(0)\nf = lambda n: np.random.rand() + work(n)", "np.random.rand()"),
    "its own generator": ("own = random.Random(0)\nf = lambda n: own.random() + work(n)", "own.random()"),
}


def with_state(definition, shown, options=""):
    return f"{definition}\nds = ds.map(lambda row: {{'m': f(row['n'])}}, {options})\nshow(ds, {shown})"


@pytest.mark.parametrize("name", STATE)
def test_state_is_put_back_as_it_was_between_two_rows(job, name):
    """The failing row has changed the state already, so the last timed checkpoint counts, which is after row 300."""
    job.write(with_state(*STATE[name])).breaks("raise-later 360")
    assert 40 <= job.computes() <= 100  # the first call may be made again
    assert job.leftovers() == []
    assert job.computes() == 0


def test_state_is_put_back_in_workers(job):
    job.write(with_state(STATE["a counter"][0], "0", "num_proc=2")).breaks("raise-later 360")
    assert 40 <= job.computes() <= 100


@pytest.mark.parametrize(
    ("definition", "shown"),
    [
        ("import itertools\nnumbers = itertools.count()\nf = lambda n: next(numbers) + work(n)", "next(numbers)"),
        ("seen = np.zeros(400)\nf = lambda n: seen.put(n, 1) or seen.sum() + work(n)", "seen.sum()"),
        ("out = open('out.txt', 'w')\nf = lambda n: out.write(str(n)) + work(n)", "out.tell()"),
    ],
)
def test_a_step_with_other_side_effects_starts_over(job, definition, shown):
    job.write(with_state(definition, shown)).breaks("raise-later 160")
    assert job.computes() == 400


LAZY = """
import re
model = None
def f(n):
    global model
    model = model or re.compile(f"made from row {n}")
    return f"{model.pattern}: {work(n)}"
"""


def test_what_the_first_row_has_loaded_is_loaded_from_the_first_row_again(job):
    job.write(with_state(LAZY, "0")).breaks("raise 360")
    assert job.computes() == 41
    assert job.computes() == 0


def test_a_notebook_goes_on_with_its_model_loaded(job):
    job.write(f"""{LAZY}
HOW, AT = "interrupt", 360
try:
    ds.map(lambda row: {{"m": f(row["n"])}})
except KeyboardInterrupt:
    HOW = ""
ds = ds.map(lambda row: {{"m": f(row["n"])}})
""")
    assert job.computes() == 400
    assert job.leftovers() == []


def test_the_files_that_kept_rows_wrote_must_still_be_there(job):
    text = """
        def f(row):
            os.makedirs("out", exist_ok=True)
            with open(f"out/{row['n']}", "w") as file:
                return {"m": file.write(row["text"]) + work(row["n"])}
        show(ds.map(f), len(os.listdir("out")))
    """
    job.write(text).breaks("raise 360")
    assert job.computes() == 40
    assert job.computes() == 0
    (job.copy.folder / "out" / "3").unlink()
    job.breaks("raise 360")
    (job.copy.folder / "out" / "4").unlink()
    assert job.computes() == 400


def test_state_in_a_file_is_not_taken_from_the_failing_row(job):
    job.write("""
        def f(row):
            before = int(open("sum").read()) if row["n"] else 0
            with open("sum", "w") as file:
                file.write(str(before + 1))
            return {"m": before + work(row["n"])}
        ds = ds.map(f)
    """).breaks("raise 360")
    assert job.computes() > 40


# What the user sees


def test_the_bar_starts_at_the_kept_rows(job):
    job.write("import datasets\ndatasets.enable_progress_bar()\n" + PLAIN).breaks("raise 360")
    job.computes()
    assert re.search(r"Map: +90%.* 360/400 \[00:00<\?", job.errors)
    assert " 0/400 [" not in job.errors.partition("Map:")[2]


def test_why_says_how_many_rows_were_kept(job):
    job.write("import shims.why\n" + PLAIN).breaks("raise 360")
    assert job.copy.run(SHIMS_DRY_RUN="1").errors.count("it goes on, with 360 of 400 rows kept") == 1
    assert job.computes() == 40


def test_cleanup_cache_files_removes_the_pieces(job):
    job.write("«|ds.cleanup_cache_files()»\n" + PLAIN).breaks("raise 360")
    assert job.write("«|ds.cleanup_cache_files()»\n" + PLAIN, 2).computes() == 400
