"""A record is shared with whoever can read the dataset, and is read as untrusted."""

import json
import shutil
import stat
import zlib

import pytest

from shims._inputs import record

from ..support import needs

pytestmark = needs("datasets")

# This step reads the file "w" and changes `seen`, so it has a record and a private file. The script spells the file's
# name as chr(119), so that only watching can find the file.
SCRIPT = "seen = []\nds = ds.map(lambda row: {'x': seen.append(1) or open(chr(119)).read()})\nshow(ds, seen)\n--- w\na"


def with_fields(**fields):
    """Return a function that replaces these fields in the bytes of a record."""

    def damage(content):
        stored = json.loads(zlib.decompress(content))
        return zlib.compress(json.dumps({**stored, **fields}).encode())

    return damage


def with_question(kind, arguments):
    """Return a function that makes this question the only input of a record."""
    no_files = {"paths": [], "sizes": [], "times": [], "contents": {}}
    return with_fields(inputs=[{"files": no_files, "is_opened": True, "answers": [[kind, arguments, ""]]}])


def assert_computes_once_and_then_hits(copy, rows):
    first, second = copy.run(), copy.run()
    assert (first.rows, first.computed) == (rows, 1)
    assert (second.rows, second.computed) == (rows, 0)


# Each takes the bytes of a good record, and returns those of a bad one.
DAMAGE = {
    "cut short": lambda content: content[:-5],
    "empty": lambda content: b"",
    "no object": lambda content: zlib.compress(b"[]"),
    "nested": lambda content: zlib.compress(b"[" * 100_000),
    "newer": with_fields(format=record.FORMAT + 1),
    "another field": with_fields(colour=1),
    "no inputs": with_fields(inputs=None),
    "text for a number": with_fields(shards="1"),
    "lists out of step": with_fields(outputs={"paths": ["a"], "sizes": [], "times": [], "contents": {}}),
    "an unknown question": with_question("gpu", []),
    "a question with the wrong arguments": with_question("pattern", [1]),
    "a name that leaves the folder": with_fields(result="../a"),
    "a private file elsewhere": with_fields(edits=[["values", "../../a"]]),
    "another private file": with_fields(edits=[["values", "00"]]),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_record_that_cannot_be_trusted_is_a_miss(judge, name):
    copy = judge.copy.write(SCRIPT)
    rows = copy.run().rows
    (path,) = copy.records()
    path.write_bytes(DAMAGE[name](path.read_bytes()))
    assert_computes_once_and_then_hits(copy, rows)


def test_a_record_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch):
    stored = record.Record([], logs=[str(number) for number in range(50_000)])
    assert record.write(str(tmp_path), "key", stored)
    assert [loaded for _, loaded in record.read(str(tmp_path), "key")] == [stored]
    monkeypatch.setattr(record, "LIMIT", 300_000)
    assert list(record.read(str(tmp_path), "key")) == []


@pytest.mark.parametrize("file", ["../thesis.txt", "state.json"])
@pytest.mark.parametrize("options", ["num_proc=2", "num_proc=2, load_from_cache_file=False"])
def test_a_record_cannot_have_another_file_removed(judge, file, options):
    copy = judge.copy.write(f"ds = ds.map(lambda row: {{'x': 1}}, {options})\n--- thesis.txt\nprecious")
    rows = copy.run().rows
    victim = copy.folder / "data" / file
    first = copy.records()[0]
    first.write_bytes(with_fields(file=file, size=victim.stat().st_size, rows="")(first.read_bytes()))
    assert copy.run().rows == rows and victim.exists()


def test_a_record_of_format_1_is_a_miss_and_goes_with_its_rows(judge):
    copy = judge.copy.write(SCRIPT)
    rows = copy.run().rows
    (path,) = copy.records()
    (result,) = copy.folder.glob("data/cache-*")
    files = {"paths": ["w"], "sizes": [1], "times": [0], "contents": {}}
    stored = {"format": 1, "inputs": [{"files": files, "answers": []}], "draws": {}, "edits": [], "traces": []}
    stored.update(is_stateful=False, workers=0, rank=0, shards=1, result="0", rows="d", file="cache-0.arrow")
    path.write_bytes(zlib.compress(json.dumps({**stored, "size": result.stat().st_size}).encode()))
    old = result.rename(result.with_name("cache-0.arrow"))
    again = copy.run()
    assert (again.rows, again.computed) == (rows, 1)
    record.clean(str(old.parent))
    assert path.exists()
    assert copy.write("show(ds.cleanup_cache_files())").run().rows == "[2]" and not copy.records()


def test_what_is_put_back_lies_only_in_the_owners_cache(judge):
    text = """
        import os
        used = []
        def f(row):
            used.append(os.environ["A_KEY"])
            return {"x": os.path.exists("https://bob:%s@files.example/a.csv" % used[0])}
        show(ds.map(f), used)
    """
    copy = judge.copy.write(text)
    first = copy.run(A_KEY="hunter2")
    assert [b"hunter2" in zlib.decompress(path.read_bytes()) for path in copy.records()] == [False]
    (private,) = (copy.root / "shims" / "steps").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (private, private.parent)] == [0o600, 0o700]
    again = copy.run(A_KEY="hunter2")
    assert (again.rows, again.computed) == (first.rows, 0)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_whoever_lacks_the_private_file_runs_the_step_once(judge, is_damaged):
    copy = judge.copy.write(SCRIPT)
    rows = copy.run().rows
    if is_damaged:
        for path in (copy.root / "shims" / "steps").iterdir():
            path.write_bytes(path.read_bytes().replace(b"K\x01", b"K\x02"))  # In a pickle, these are 1 and 2.
    else:
        shutil.rmtree(copy.root / "shims")
    assert_computes_once_and_then_hits(copy, rows)


def test_where_the_private_file_cannot_be_stored_the_step_runs_each_time_and_says_so(judge):
    copy = judge.copy.write(SCRIPT)
    not_a_folder = str(copy.folder / "w")
    runs = [copy.run(SHIMS_CACHE=not_a_folder) for _ in range(2)]
    assert [(run.rows, run.computed) for run in runs] == [(judge.truth(SCRIPT), 1)] * 2
    assert "Set SHIMS_CACHE" in runs[1].errors
    assert len(list(copy.folder.glob("data/cache-*"))) == 1


def test_a_step_that_only_draws_needs_nothing_private(judge):
    copy = judge.copy.write(
        "import random\nrandom.seed(1)\nshow(ds.map(lambda row: {'x': random.random()}), random.random())"
    )
    rows = copy.run().rows
    again = copy.run(SHIMS_CACHE=str(copy.root / "another"))
    assert (again.rows, again.computed) == (rows, 0)
    (path,) = copy.records()
    path.write_bytes(with_fields(ends={"random": [3, [1], None]})(path.read_bytes()))
    again = copy.run()
    assert (again.rows, again.computed) == (rows, 1)
