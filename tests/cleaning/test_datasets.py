"""`cache` and `clean` on the files of datasets."""

import json
import zlib

from ..inputs.jobs import keeps_rows
from ..support import needs

pytestmark = needs("datasets")

START = """
import shims.auto
import datasets, os, shims, signal, sys, time
N = int(sys.argv[1])
def note(name):
    with open("computed", "a") as file:
        print(name, file=file)
def numbers(count):
    note("numbers")
    yield from ({"n": n} for n in range(count))
def scale(row):
    note("scale")
    return {"m": row["n"] * N}
def is_odd(row):
    note("is_odd")
    return row["n"] % 2
if not os.path.exists("data/state.json"):
    datasets.Dataset.from_dict({"n": list(range(50))}).save_to_disk("data")
data = datasets.load_from_disk("data")
"""


def test_results_are_listed_by_step_and_only_unused_ones_of_ours_are_deleted(disk):
    disk.write("job.py", START + "data.map(scale, num_proc=2).filter(is_odd).shuffle(seed=1)\n")
    disk.write("other.py", START + "data.map(scale, cache_file_name=f'data/cache-{N:016}.arrow')\n")
    disk.write("data/cache-0123456789abcdef.arrow", "datasets alone")
    disk.write("data/cache-fedcba9876543210.arrow", "earlier")
    old_record = {"format": 1, "result": "fedcba9876543210", "file": "cache-fedcba9876543210.arrow", "size": 7}
    (disk.root / "data/shims-ab-cd.record").write_bytes(zlib.compress(json.dumps(old_record).encode()))
    for script in ("job.py", "other.py"):
        for factor in (2, 3):
            disk.run(script, factor)

    listing = disk.listing()
    shown = [(each["step"], each["rows"], len(each["files"]), each["used_by_last_run"]) for each in listing["results"]]
    assert shown == [
        *(("filter(is_odd)", 25, 1, True), ("filter(is_odd)", 25, 1, False)),
        *(("map(scale)", 50, 2, True), ("map(scale)", 50, 2, False)),
        *(("map(scale)", 50, 1, True), ("map(scale)", 50, 1, False)),
    ]
    assert all(each["seconds"] > 0 and each["made"] <= each["last_used"] for each in listing["results"])
    assert listing["of_earlier_releases"]["files"] == 2
    assert listing["not_made_by_shims"]["files"] == 3 + 1 + 2  # the saved dataset, one of datasets alone, the shuffles

    before = disk.files("*.arrow")
    assert "Deleted 2 results" in disk.clean("--yes")
    assert len(before) - len(disk.files("*.arrow")) == 3
    assert disk.run("job.py", 3) == []
    assert "as you gave it its name" in disk.clean("--yes", "--max-size", "0")
    after = disk.listing()
    assert [each["kind"] for each in after["results"]] == ["named", "named"]
    assert all(after[sum_of] == listing[sum_of] for sum_of in ("of_earlier_releases", "not_made_by_shims"))


def test_a_generators_rows_stay_while_a_result_needs_them(disk):
    job = "rows = datasets.Dataset.from_generator(numbers, gen_kwargs={'count': N}).map(scale)\n"
    disk.write("job.py", START + job + "open('path', 'w').write(rows.cache_files[0]['filename'])")
    disk.write("reader.py", START + "datasets.Dataset.from_file(open('path').read()).filter(is_odd)")
    disk.run("job.py", 4)
    disk.run("reader.py", 0)
    disk.run("job.py", 5)
    disk.run("job.py", 6)
    assert "Deleted 2 results" in disk.clean("--yes")
    assert len(list(disk.root.glob("hf/generator/default-*"))) == 2
    assert disk.run("job.py", 4) == disk.run("reader.py", 0) == []
    disk.clean("--yes", "--max-size", "0")
    assert not list(disk.root.glob("hf/generator/default-*"))
    assert disk.run("job.py", 4) == ["numbers", "scale"]


def test_a_result_that_two_folders_link_to_counts_once(disk):
    disk.write("job.py", START + "datasets.load_dataset('json', data_files='rows.jsonl', split='train').map(scale)")
    for _ in range(2):
        disk.write("rows.jsonl", '{"n": 1}\n' * 5000)
        disk.run("job.py", 2)
    listing = disk.listing()
    first, _ = listing["results"]
    assert first["size"] > 80_000 and listing["size"] < first["size"] + 2000
    assert " B. To do that" in disk.clean()  # only its record
    disk.clean("--yes")
    assert disk.run("job.py", 2) == []


KILLED = """
from shims.hashers.datasets.pieces import keeper
keeper.TICK_SECONDS = float(os.environ.get("TICK", 0))
keeper.PAUSE_PER_COST = 0
AT = int(os.environ.get("AT", -1))
@shims.ignore("AT")
def slow(row):
    time.sleep(0.001)
    if row["n"] == AT:
        os.kill(os.getpid(), signal.SIGKILL)
    note(row["n"])
    return {"m": row["n"] * N}
"""


@keeps_rows
def test_what_a_killed_run_left_stays_for_as_long_as_a_run_can_go_on_from_it(disk):
    disk.write("job.py", START + KILLED + "data.map(slow, writer_batch_size=10)")
    disk.run("job.py", 2, AT="40", status=-9)
    disk.run("job.py", 3, AT="40", status=-9)
    disk.run("job.py", 4, AT="40", TICK="1000", status=-9)  # before its first checkpoint
    listing = disk.listing()
    assert [each["state"] for each in listing["results"]] == ["leftover", "unfinished", "unfinished"]
    assert listing["not_made_by_shims"]["files"] == 3
    assert "Deleted 1 result" in disk.clean("--yes")
    assert len(disk.run("job.py", 2)) == 10
    assert "Deleted 1 result" in disk.clean("--yes")
    assert len(list((disk.root / "data").iterdir())) == 3 + 3  # the dataset; and a result, its record and its mark


@keeps_rows
def test_rowwise_pieces_stay_with_the_result_that_hits(disk):
    disk.write("job.py", START + KILLED + "data.select(range(int(sys.argv[2]))).map(shims.rowwise(slow))")
    for arguments in ((2, 10), (3, 10), (3, 20), (3, 20)):
        disk.run("job.py", *arguments, TICK="1000")
    assert "Deleted 3 results" in disk.clean("--yes")
    assert disk.run("job.py", 3, 21) == ["20"]
    disk.clean("--yes", "--older-than", "0s")
    assert [path for path in disk.files() if path.startswith("hf/shims")] == []
