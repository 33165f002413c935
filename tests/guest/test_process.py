"""A program that uses a cache does the same with shims as without: at exit, after a fork, and in odd places."""

import os

import pytest

from ..support import needs

pytestmark = needs("datasets", "joblib")

STEP = """
import os, sys
if sys.argv[1] == "with":
    import shims.auto
os.mkdir(sys.argv[1]), os.chdir(sys.argv[1])
import joblib
step = joblib.Memory(os.path.abspath("cache"), verbose=0).cache
"""


def same_both_ways(project, script):
    """Check that a script prints the same, and leaves the same files, with shims and without.

    Return what it prints; or, if it prints nothing, the sizes of its files by name.
    """
    path = project.write("main.py", STEP + project.write("body", script).read_text())
    outcomes = []
    for how in ("without", "with"):
        done = project.python(path, how)
        files = {file.name: file.stat().st_size for file in (project.root / how).iterdir() if file.is_file()}
        outcomes.append((done.stdout, done.stderr, files))
    without_shims, with_shims = outcomes
    assert without_shims == with_shims
    return done.stdout.strip() or files


def test_objects_can_save_and_clean_up_at_exit(project):
    script = """
        import gzip, tempfile
        step(abs)(1)
        class Results:
            def __del__(self, open=open):
                with open("results", "wb") as file:
                    file.write(b"done")
        results, scratch, unclosed = Results(), tempfile.NamedTemporaryFile(dir="."), gzip.open("out.gz", "wt")
        unclosed.write("done")
    """
    assert sorted(same_both_ways(project, script)) == ["out.gz", "results"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_process_that_a_step_forks_is_not_watched(project):
    script = """
        import multiprocessing
        stat = os.stat
        def is_plain(): return os.stat is stat
        @step
        def fork():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(is_plain), pool.apply(os.stat, [sys.executable]).st_size > 0
        print(fork())
    """
    assert same_both_ways(project, script) == "(True, True)"


@pytest.mark.skipif(os.name != "posix", reason="removes the working folder")
def test_steps_run_in_a_folder_that_is_gone(project):
    script = """
        import datasets
        datasets.disable_progress_bar()
        datasets.Dataset.from_dict({"n": [1]}).save_to_disk("../rows" + sys.argv[1])
        rows = datasets.load_from_disk(os.path.abspath("../rows" + sys.argv[1]))
        rows.map(lambda row: {"n": 2})
        os.mkdir("scratch"), os.chdir("scratch"), os.rmdir("../scratch")
        args = object()  # a name that datasets' own callers of `update_fingerprint` have
        datasets.fingerprint.update_fingerprint("a", "b", {})
        print(rows.map(lambda row: {"n": 3})[0]["n"], step(abs)(-4))
    """
    assert same_both_ways(project, script) == "3 4"


def test_calls_on_many_threads_may_fill_one_dict(project):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import warnings
        warnings.simplefilter("ignore")  # a call whose objects change while they are read may say so, and computes
        seen = {}
        @step
        def fill(number):
            seen.update({(number, part): [part] for part in range(20)})
            return number
        fill(-1)
        sys.setswitchinterval(0.0001)
        print(sum(ThreadPoolExecutor(8).map(fill, range(32))), len(seen))
    """
    assert same_both_ways(project, script) == "496 660"


@needs("torch", "peft")  # the second tells a torch that is new enough
def test_a_compiler_can_trace_code_that_reads_the_environment(project):
    script = """
        import torch
        def double(x): return x * 2 if os.environ.get("PLAIN") is None else x
        @step
        def predict(): return torch.compile(double, backend="eager", fullgraph=True)(torch.ones(1)).item()
        print(predict())
    """
    assert same_both_ways(project, script) == "2.0"


def test_a_cache_keys_a_connection_by_what_its_file_holds(project):
    script = """
        import shims.auto, sqlite3, joblib
        connection = sqlite3.connect("words.db")
        keys = [joblib.hash(connection)]
        connection.executescript("create table words (word)")
        print(len({*keys, joblib.hash(connection), joblib.hash(sqlite3.connect("words.db"))}))
    """
    assert project.run(script) == 2
