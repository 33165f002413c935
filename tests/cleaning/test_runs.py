"""Which results a script still needs, and the limits of `clean`. These use joblib, which is quick to import."""

import os
import subprocess
import sys
import time

import pytest

from shims._base import amounts

from ..support import needs

JOB = """
import shims.auto
import joblib, os, signal, sys, time
def work(name):
    with open("computed", "a") as file:
        print(name, file=file)
    return name * 10_000
cached = joblib.Memory("store", verbose=0).cache(work)
for name in sys.argv[1]:
    cached(name)
exec(os.environ.get("THEN", ""))
"""
WAIT = "open(sys.argv[1], 'w').close()\nwhile os.path.exists(sys.argv[1]): time.sleep(0.02)"


def has_steps():
    import joblib.memory

    return hasattr(joblib.memory.MemorizedFunc, "_call")


@pytest.fixture
def job(disk):
    if not has_steps():
        pytest.skip("Memory has records from joblib 1.4")
    disk.write("job.py", JOB)
    return disk


def start(disk, names):
    """Start the job, and return once it has used these results. It goes on until `finish`."""
    process = subprocess.Popen(
        [sys.executable, "job.py", names], cwd=disk.root, env={**os.environ, **disk.variables(), "THEN": WAIT}
    )
    while not (disk.root / names).exists():
        assert process.poll() is None
        time.sleep(0.02)
    return process


def finish(disk, process):
    (disk.root / process.args[-1]).unlink()
    assert process.wait() == 0


@needs("joblib")
def test_clean_shows_what_the_last_run_did_not_use_and_deletes_it_only_when_told(job):
    job.run("job.py", "ab")
    job.run("job.py", "bc")
    assert [result["used_by_last_run"] for result in job.results()] == [True, True, False]
    before = job.files()
    assert "This would delete 1 result, and free 1" in job.clean()
    assert job.files() == before
    assert "Deleted 1 result" in job.clean("--yes")
    assert len(list(job.root.glob("store/joblib/*/work/*/*"))) == 2 * 4  # the output, its metadata, a record, a mark
    assert "nothing to delete" in job.clean()
    assert job.run("job.py", "abc") == ["a"]


@needs("joblib")
@pytest.mark.parametrize(
    ("ending", "is_complete"),
    [
        ("sys.exit(0)", True),
        ("sys.exit()", True),
        ("1 / 0", False),
        ("sys.exit(1)", False),
        ("sys.exit('no data')", False),
        ("raise SystemExit(2)", False),
        ("os.kill(os.getpid(), signal.SIGKILL)", False),
        ("try: raise KeyboardInterrupt\nexcept KeyboardInterrupt: sys.exit(0)", False),
        ("signal.signal(signal.SIGTERM, lambda *args: sys.exit(0)); signal.raise_signal(signal.SIGTERM)", False),
    ],
)
def test_only_a_complete_run_gives_up_results(job, ending, is_complete):
    job.run("job.py", "ab")
    job.run("job.py", "c", status=None, THEN=ending)
    job.clean("--yes")
    assert job.run("job.py", "abc") == (["a", "b"] if is_complete else [])


@needs("joblib")
def test_a_run_that_uses_nothing_a_dry_run_and_a_notebook_give_up_nothing(job):
    job.run("job.py", "ab")
    job.run("job.py", "")
    job.run("-m", "shims", "why", "--dry-run", "job.py", "acb", status=3)
    for names in ("x", "y"):
        job.run("-c", JOB, names)
    assert "nothing to delete" in job.clean()
    assert "Deleted 4 results" in job.clean("--yes", "--older-than", "0")


@needs("joblib")
def test_what_a_scripts_workers_use_is_the_scripts(job):
    parallel = "joblib.Parallel(2)(joblib.delayed(cached)(name) for name in sys.argv[2])"
    job.run("job.py", "", "ab", THEN=parallel)
    job.run("job.py", "", "bc", THEN=parallel)
    assert {result["script"] for result in job.results()} == {os.path.realpath(job.root / "job.py")}
    job.clean("--yes")
    assert job.run("job.py", "", "abc", THEN=parallel) == ["a"]


@needs("joblib")
def test_a_running_job_keeps_its_results_and_runs_that_overlap_count_as_one(job):
    job.run("job.py", "ab")
    process = start(job, "b")
    assert "as a running job uses it" in job.clean("--yes", "--max-size", "0")
    for names in ("c", "d"):  # as in a sweep, each starts while the one before it runs
        following = start(job, names)
        finish(job, process)
        process = following
    finish(job, process)
    job.clean("--yes")
    assert job.run("job.py", "abcd") == ["a"]


@needs("joblib")
def test_a_shared_result_goes_when_its_last_user_gives_it_up(job):
    job.run("job.py", "ab")
    assert job.run("job.py", "a", user="colleague") == []
    job.run("job.py", "c")
    assert "Deleted 1 result" in job.clean("--yes")
    assert "Deleted 0 results" in job.clean("--yes", user="colleague")
    assert job.run("job.py", "a", user="colleague") == []
    job.run("job.py", "d", user="colleague")
    assert "Deleted 1 result" in job.clean("--yes", user="colleague")
    assert job.run("job.py", "abcd") == ["a", "b"]


@needs("joblib")
def test_a_limit_takes_the_least_recently_used_whatever_the_last_run_used(job):
    job.run("job.py", "abcd")
    for days, result in zip((0, 10, 20, 40), job.results()):  # d, c, b, a
        job.age(result, days)
    assert "Deleted 1 result" in job.clean("--yes", "--older-than", "1 Month")
    assert "Deleted 1 result" in job.clean("--yes", "--max-size=25kb")
    assert job.listing()["size"] <= 25_000
    assert job.run("job.py", "abcd") == ["a", "b"]


@needs("joblib")
def test_the_calls_inside_a_kept_call_stay(job):
    outer = "joblib.Memory('store', verbose=0).cache(lambda names: list(map(cached, names)))(sys.argv[2])"
    for names in ("ab", "bc", "bc"):
        job.run("job.py", "", names, THEN=outer)
    assert "Deleted 2 results" in job.clean("--yes")
    assert job.run("job.py", "abc") == ["a"]


INTERRUPTED = """
import os, subprocess, sys
from shims._cleaning import commands
from shims._cleaning.choice import Limits
changes = 0
def hear(event, arguments):
    global changes
    if event in ("os.remove", "os.rename", "os.rmdir"):
        changes += 1
        if changes == int(sys.argv[1]):
            exec(sys.argv[2])
sys.addaudithook(hear)
commands.clean(Limits(size=0), deletes=True)
"""


@needs("joblib")
@pytest.mark.parametrize("changes", range(1, 7))
def test_killing_clean_at_any_point_harms_nothing(job, changes):
    job.run("job.py", "a")
    job.python("-c", INTERRUPTED, changes, "os._exit(9)", status=9)
    job.clean("--yes", "--max-size", "0")
    assert list(job.root.glob("store/joblib/*/work/*/*")) == []

    job.run("job.py", "a")
    job.python("-c", INTERRUPTED, changes, "os._exit(9)", status=9)
    assert job.python("job.py", "a", THEN="print(len(cached('a')))").stdout == "10000\n"


@needs("joblib")
def test_a_result_that_a_job_takes_while_clean_runs_stays(job):
    job.run("job.py", "a")
    job.python("-c", INTERRUPTED, 1, "subprocess.run([sys.executable, 'job.py', 'a'])")
    assert job.run("job.py", "a") == []


@needs("joblib")
def test_a_mark_that_is_damaged_or_names_other_files_deletes_nothing(job):
    job.run("job.py", "ab")
    first, second = sorted(job.root.rglob("*.use"))
    first.write_bytes(b"\xff[")
    second.write_bytes(second.read_bytes() + b"\n../../../../../job.py\nnotes.txt")
    job.write(second.parent / "notes.txt", "mine")
    assert "Deleted 1 result" in job.clean("--yes", "--max-size", "0")
    assert (job.root / "job.py").exists() and (second.parent / "notes.txt").exists()
    assert (first.parent / "output.pkl").exists()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30d", 2592000), (" 30 Days\r", 2592000), ("1.5h", 5400), ("2w", 1209600), ("1d12h", 129600), ("0", 0)]
    + [(text, None) for text in ("30", "30m", "-1d", "d", "", "1,5d", "soon")],
)
def test_lengths_of_time(text, seconds):
    assert amounts.parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("50GB", 50 * 10**9), ("50g", 50 * 10**9), ("1.5 TiB", 3 << 39), ("2 megabytes", 2 * 10**6), ("100B", 100)]
    + [(text, None) for text in ("50", "1,5GB", "-1GB", "GB", "50%")],
)
def test_sizes(text, size):
    assert amounts.parse_size(text) == size


def test_a_limit_without_a_unit_is_refused_and_an_empty_cache_is_no_error(disk):
    assert "'50' is no size" in disk.python("-m", "shims", "clean", "--yes", "--max-size", "50", status=2).stderr
    assert "'6m' is no length" in disk.python("-m", "shims", "clean", "--older-than", "6m", status=2).stderr
    assert disk.results() == [] and "nothing to delete" in disk.clean()
