"""Local data counts by its content, and a result is found in whichever folder of the cache has it."""

import json
import os
import shutil

import pytest

from ..support import needs

pytestmark = needs("datasets")

ROWS = "".join(json.dumps({"id": number, "text": f"row {number}"}) + "\n" for number in range(8))
# Each call of `f` or `g` leaves its mark on stderr. The judge's own count can't tell a borrowed result from a new one.
START = """
import datasets, os
def load(split="train"): return datasets.load_dataset("json", data_files="d.jsonl", split=split)
def f(row): os.write(2, b"<f>"); return {"upper": row["text"].upper()}
def g(row): os.write(2, b"<g>"); return {"length": len(row["upper"])}
"""


def project(script, rows=ROWS, more=""):
    return f"{START}{script}\n--- d.jsonl\n{rows}{more}"


def touch(copy, name="d.jsonl"):
    later = (copy.folder / name).stat().st_mtime + 5
    os.utime(copy.folder / name, (later, later))


def calls(run):
    assert run.rows is not None and "ShimsWarning" not in run.errors, run.errors
    return run.errors.count("<f>"), run.errors.count("<g>")


def test_a_touched_source_computes_no_row_whatever_lies_between_the_steps(judge):
    text = project("""
def variants(ds):
    yield ds.select([5, 1])
    yield ds.shuffle(seed=1).flatten_indices()
    yield ds.train_test_split(test_size=3, seed=0)["test"]
    yield ds.sort("id", reverse=True).rename_column("id", "n")
    yield ds.filter(lambda row: f(row) and row["id"] % 2).select([0, 2])
    yield ds.add_column("more", list(range(8)))
    yield datasets.concatenate_datasets([ds, ds.select([0])])
inputs = [*variants(load()), load("train[2:5]"), Dataset.from_json("d.jsonl")]
results = [each.map(f).map(g) for each in inputs] + [each.map(g) for each in variants(load().map(f))]
show(*results, load(None).map(f, num_proc=2, remove_columns="id")["train"])
""")
    first = judge.copy.write(text).run()
    touch(judge.copy)
    second = judge.copy.run(SHIMS_MUST_HIT="1")
    assert all(calls(first)) and calls(second) == (0, 0)
    assert first.rows == second.rows


def test_an_edited_source_is_computed_and_going_back_hits(judge):
    text = project("ds = load().map(f).map(g)", ROWS.replace("row 3", "«row 3|row 9»"))
    runs = [judge.copy.write(text, side).run() for side in (1, 2, 1)]
    assert [calls(run) for run in runs] == [(8, 8), (8, 8), (0, 0)]
    assert runs[0].rows == runs[2].rows != runs[1].rows


def test_a_borrowed_result_outlasts_its_folder_and_the_cache_can_move(judge):
    copy = judge.copy.write(project("ds = load().map(f).map(g)"))
    copy.run()
    (old_folder,) = {path.parent for path in copy.records()}
    touch(copy)
    assert calls(copy.run()) == (0, 0)
    shutil.rmtree(old_folder)
    moved = judge.new_copy(cached=True).write(project("ds = load().map(f).map(g)"))
    (copy.root / "datasets").rename(moved.root / "datasets")
    assert calls(moved.run()) == (0, 0)


def test_a_result_is_not_borrowed_if_what_it_read_has_changed_and_why_blames_that_alone(judge):
    script = "import shims.why\nN = «1|2»\nds = load().map(lambda row: {'x': open('w').read() * N})"
    copy = judge.copy.write(project(script, more="--- w\na"))
    copy.run()
    touch(copy)
    assert "'x': 'b'" in copy.write(project(script, more="--- w\nb")).run().rows
    touch(copy)
    errors = copy.write(project(script, more="--- w\nb"), 2).run().errors
    assert "N: value differs" in errors and "input dataset" not in errors


def test_a_forced_or_deleted_result_is_not_brought_back_from_an_older_folder(judge):
    script = """
import sys
ds = load()
if "clean" in sys.argv: ds.cleanup_cache_files()
ds = ds.map(lambda row: {"x": os.urandom(8).hex()}, load_from_cache_file="force" not in sys.argv)
"""
    copy = judge.copy.write(project(script))
    first = copy.run().rows
    touch(copy)
    forced = copy.run("force").rows
    touch(copy)
    assert first != forced == copy.run().rows
    assert copy.run("clean").rows not in (first, forced, None)


def test_steps_that_load_lazily_or_count_hit_after_a_touch(judge):
    script = """
class Model: pass
model, seen = None, []
def lazy(row):
    global model
    if model is None: model = Model()
    return f(row)
ds = [load(split).map(lazy) for split in ("train[:4]", "train[4:]")][1]
show(ds.map(lambda row: seen.append(row["id"]) or {"y": 1}).map(g), seen)
"""
    copy = judge.copy.write(project(script))
    first = copy.run()
    touch(copy)
    second = copy.run()
    assert (calls(second), second.rows) == ((0, 0), first.rows)


# The program stands for native code: no watch sees which file it opens.
UNSEEN = "lambda row: {'x': os.popen('cat pic*').read()}"


@pytest.mark.parametrize(
    "prepare",
    [
        "",
        ".map(lambda row: {'n': 1})",
        ".map(lambda row: {'text': {'bytes': None, 'path': 'gone'}})",
    ],
)
def test_rows_that_point_to_files_are_computed_again_in_a_new_folder(judge, prepare):
    text = project(f"ds = load(){prepare}.map({UNSEEN})", '{"text": "picture"}\n', "--- picture\n«old|new»")
    judge.copy.write(text).run()
    touch(judge.copy)
    assert "'x': 'new'" in judge.copy.write(text, 2).run().rows


@pytest.mark.parametrize(
    "step",
    [
        "ds.map(lambda row: write() or {'n': 1})",
        "ds.filter(lambda row: write() or True).filter(lambda row: True)",
        "ds.map(lambda row: write() or {'n': 1}, new_fingerprint='«one|two»')",
        "Dataset.from_generator(lambda: [write() or {'n': 1}])",
    ],
)
def test_the_files_that_a_step_wrote_still_count_after_a_save_and_a_load(judge, step):
    script = f"""
def write():
    with open("picture", "w") as file: file.write("«old|new»")
ds = {step}.select([0])
ds.save_to_disk("saved")
show(ds.map({UNSEEN}), load_from_disk("saved").map({UNSEEN}))
"""
    assert [judge.copy.write(project(script), side).run().rows.count("'x': 'new'") for side in (1, 2)] == [0, 2]


def test_saved_rows_count_by_their_content_and_features(judge):
    script = """
import sys
rows = Dataset.from_dict({"text": ["a"], "label": [0]})
rows = rows.cast_column("label", datasets.ClassLabel(names=[sys.argv[1]]))
rows._fingerprint = sys.argv[2]
rows.save_to_disk("saved")
show(load_from_disk("saved").map(f).features["label"].names)
"""
    copy = judge.copy.write(project(script))
    runs = [copy.run(*arguments) for arguments in (["cat", "one"], ["cat", "two"], ["dog", "two"])]
    assert [(calls(run)[0], run.rows) for run in runs] == [(1, "[['cat']]"), (0, "[['cat']]"), (1, "[['dog']]")]


def test_a_large_table_is_digested_once_and_never_confused_with_another_at_its_path(judge):
    script = """
import glob, shutil, time
def saved(letter):
    shutil.rmtree("saved", ignore_errors=True)
    rows = Dataset.from_dict({"text": [letter * 2**20, letter.upper() * 2**20]})
    rows._fingerprint = "same"
    rows.save_to_disk("saved")
    time.sleep(0.05)
    return load_from_disk("saved")
def first(ds): return ds.map(lambda row: {"text": row["text"][0]})[0]["text"]
old = saved("a")
memos = [len(glob.glob("saved/*.digest"))]
letters = [first(old), first(old.select(range(1, 2)))]
memos.append(len(glob.glob("saved/*.digest")))
new = saved("b")
show(memos[0], memos[1] > 0, letters, first(old), first(new))
"""
    run = judge.copy.write(project(script)).run()
    assert run.rows == "[0, True, ['a', 'A'], 'a', 'b']", run.errors


@pytest.mark.parametrize("damage", [b"[" * 5000, b'[1, "", "\\u0000", "/nowhere", ".."]', None])
def test_a_damaged_or_unwritable_index_costs_a_miss(judge, damage):
    copy = judge.copy.write(project("ds = load().map(f)"))
    first = copy.run()
    (index,) = (copy.root / "datasets" / "shims" / "folders").iterdir()
    if damage is None:
        shutil.rmtree(index.parent)
        index.parent.touch()
    else:
        index.write_bytes(damage)
    touch(copy)
    second = copy.run()
    assert (calls(second), second.rows) == ((8, 0), first.rows)


@pytest.mark.parametrize(
    "step",
    [
        "ds.map(f, new_fingerprint=name())",
        "datasets.concatenate_datasets([ds.map(f, new_fingerprint=name()), ds.map(f).select([1])])",
        "ds.map(f).filter(lambda row: row['id'] % 2, new_fingerprint=name())",
        "Dataset.from_generator(lambda: [{'text': 'a'}]).map(f, new_fingerprint=name()).select([0])",
        "ds.map(lambda row: f(row) if RUN else {}, new_fingerprint='fixed')",
    ],
)
def test_later_steps_follow_the_rows_of_a_named_result_and_not_its_name(judge, step):
    copy = judge.copy.write(project(f"def name(): return os.urandom(16).hex()\nRUN = name()\nds = {step}.map(g)"))
    first, second = copy.run(), copy.run()
    assert first.rows == second.rows is not None
    assert "<g>" in first.errors and "<g>" not in second.errors


def test_two_results_with_one_name_are_told_apart(judge):
    script = """
ds.select([0]).save_to_disk("one"); ds.select([3]).save_to_disk("two")
named = [load_from_disk(name).map(f, new_fingerprint="v1") for name in ("one", "two")]
show(*[each.map(g) for each in named])
"""
    assert judge.copy.write(project(script)).run().rows == judge.truth(project(script))
