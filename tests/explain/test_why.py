"""`why` names the reason for each miss, warns of needless misses, and keeps notes that hold no values."""

import re
import stat
import zlib

import pytest

import shims
from shims._explain import notes

from ..support import needs

START = """
import shims.auto, datasets, os, sys, time
datasets.disable_progress_bar()
if not os.path.exists("data"):
    datasets.Dataset.from_dict({"n": list(range(20))}).save_to_disk("data")
data = datasets.load_from_disk("data")
"""
JOB = """
KEY = {"sk-secret-key": "sk-secret-value"}
def scale(row, factor):
    open("computed", "a").close()
    return {"n": row["n"] * factor * len(KEY)}
def keep(row): return row["n"] > 0
data.map(scale, fn_kwargs={"factor": int(sys.argv[1])}).filter(keep)
"""
MEMORY = """
import shims.auto, joblib, os, sys, time
SCALE = SET
memory = joblib.Memory("store", verbose=0)
@memory.cache
def work(x):
    open("computed", "a").close()
    return x * SCALE
work(int(sys.argv[1]))
"""


def report_in(output):
    return [line for line in output.splitlines() if line.startswith(("shims:", "  ")) and "it took" not in line]


@pytest.fixture
def run(project):
    def run(*args, status=0, **switches):
        (project.root / "computed").unlink(missing_ok=True)
        done = project.python(*args, env={"SHIMS_CACHE": str(project.root / "cache"), **switches}, status=status)
        run.output, run.computed = done.stdout + done.stderr, (project.root / "computed").exists()
        return report_in(run.output)

    return run


@needs("datasets")
def test_the_last_run_is_explained_after_the_fact_and_the_notes_hold_no_values(project, run):
    project.write("job.py", START + JOB)
    assert run("-m", "shims", "why", status=1) == [] and "No run has left notes" in run.output
    assert run("job.py", 2) == run("job.py", 3) == []
    assert run("-m", "shims", "why") == [
        *("shims: map(scale): miss", "  scale.<fn_kwargs>.factor: value differs"),
        *("shims: filter(keep): miss", "  the input dataset changed in map(scale)"),
    ]
    assert run("-m", "shims", "why", "job.py", 3) == ["shims: map(scale): hit", "shims: filter(keep): hit"]
    folder = project.root / "cache" / "why"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    for path in folder.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert not any(b"secret" in zlib.decompress(part) for part in path.read_bytes().split(b"\n<end>\n") if part)


@needs("datasets")
def test_an_unseeded_split_is_named_and_warned_of_at_the_users_line_and_lambdas_are_told_apart(project, run):
    job = """
if len(sys.argv) > 1:
    data.map(lambda row: {"new": 1})
LIMIT = len(sys.argv)
data.map(lambda row: {"m": LIMIT})
data.train_test_split(0.2)["train"].rename_column("n", "k").map(lambda row: {"x": 1})
datasets.Dataset.from_dict({"n": [1]}).map(lambda row: row)
"""
    project.write("job.py", START + job)
    run("job.py"), run("job.py")
    assert "ShimsWarning" not in run.output
    run("job.py")
    assert run.output.count("ShimsWarning") == 1 and "job.py:12: ShimsWarning" in run.output
    assert "2 runs in a row" in run.output and "train_test_split, which has no seed" in run.output
    assert run("-m", "shims", "why", "job.py", "more") == [
        *("shims: map(<lambda> at job.py:9): miss", "  there is no record of an earlier run of this call"),
        *("shims: map(<lambda> at job.py:11): miss", "  <lambda>.<globals>.LIMIT: value differs"),
        "shims: map(<lambda> at job.py:12): miss",
        "  the input dataset changed in train_test_split, which has no seed: pass it seed=42",
        "shims: map(<lambda> at job.py:13): miss",
        "  the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk",
    ]


@needs("datasets")
def test_a_dry_run_and_a_job_that_must_hit_compute_nothing(project, run):
    project.write("job.py", START + JOB)
    run("job.py", 2)
    reason = "  scale.<fn_kwargs>.factor: value differs"
    assert run("-m", "shims", "why", "--dry-run", "job.py", 3, status=3)[1] == reason and not run.computed
    assert reason in run("job.py", 3, status=1, SHIMS_MUST_HIT="true") and not run.computed
    assert "ShimsError: map(scale): miss" in run.output
    assert len(run("-m", "shims", "why", "--dry-run", "job.py", 2, SHIMS_MUST_HIT="1")) == 2


@needs("joblib")
def test_joblib_is_explained_too(project, run):
    def why(scale, x):
        project.write("job.py", MEMORY.replace("SET", scale))
        return run("-m", "shims", "why", "job.py", x)

    why("1", 1)
    assert why("1", 1) == ["shims: Memory(work): hit"]
    assert why("2", 1) == ["shims: Memory(work): miss", "  work.<globals>.SCALE: value differs"]
    assert re.search(r"differs\n  last time it took .* s\n", run.output)
    assert why("2", 5)[1:] == ["  work.<arguments>.x: value differs"]
    assert why("3", 5) and "ShimsWarning" not in run.output  # each of those was an edit


@needs("joblib")
def test_a_value_that_moves_by_itself_is_warned_of_unless_notes_are_off(project, run):
    project.write("job.py", MEMORY.replace("SET", "time.time()"))
    assert [run("job.py", 1, SHIMS_NOTES="off") for _ in range(3)] == [[]] * 3
    assert not (project.root / "cache" / "why").exists()
    for _ in range(2):
        assert "ShimsWarning" not in run.output
        run("job.py", 1)
    assert "job.py:9: ShimsWarning" in run.output and "work.<globals>.SCALE" in run.output
    assert 'put @shims.ignore("SCALE") on work' in run.output


@needs("joblib")
@pytest.mark.parametrize(
    ("value", "runs"), [("__import__('datetime').datetime.now()", 2), ("[__import__('time').time_ns()]", 3)]
)
def test_a_plain_global_is_warned_of_at_once_and_any_other_value_at_its_second_miss(project, run, value, runs):
    project.write("job.py", MEMORY.replace("SET", value).replace("x * SCALE", "str(SCALE)"))
    for _ in range(runs):
        assert "ShimsWarning" not in getattr(run, "output", "")
        run("job.py", 1)
    assert 'put @shims.ignore("SCALE") on work' in run.output


@needs("joblib")
def test_damaged_notes_are_no_error(project, run):
    project.write("job.py", MEMORY.replace("SET", "1"))
    run("job.py", 1)
    for path in (project.root / "cache" / "why").iterdir():
        path.write_bytes(b'\xff{"call": "Memory(work)"\n{"call": "Memory(work)"}\n["Memory(work)"]')
    assert run("-m", "shims", "why", "job.py", 2)[1] == "  there is no record of an earlier run of this call"


@needs("datasets", "IPython")
def test_in_a_notebook_it_compares_with_the_cells_last_run(project):
    session = """
        from IPython.core.interactiveshell import InteractiveShell
        run = InteractiveShell.instance().run_cell
        run("import datasets; datasets.Dataset.from_dict({'n': [1]}).save_to_disk('d')")
        run("data = datasets.load_from_disk('d')")
        run("import shims.why")
        for limit in (1, 1, 2):
            run(f"LIMIT = {limit}")
            run("def cut(row): return {'n': min(row['n'], LIMIT)}\\n_ = data.map(cut)").raise_error()
        run("_ = data.map(lambda row: {'x': 1})")
        run("_ = data.map(lambda row: {'y': 2})")
    """
    done = project.python(project.write("session.py", session), env={"IPYTHONDIR": str(project.root)})
    lines = report_in(done.stderr)
    assert lines[6::2] == ["  there is no record of an earlier run of this call"] * 2
    assert lines[2:5] == ["shims: map(cut): hit", "shims: map(cut): miss", "  cut.<globals>.LIMIT: value differs"]


def test_notes_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIMS_CACHE", str(tmp_path))
    monkeypatch.setattr(notes, "MAX_FILES", 5)
    monkeypatch.setattr(notes, "MAX_LOG", 1000)
    for number in range(500):
        notes.append("a.log", {"number": number})
    assert (tmp_path / "why" / "a.log").stat().st_size <= 1000 and list(notes.read("a.log"))[-1] == {"number": 499}
    for number in range(10):
        notes.save(str(number), shims.explain(number).to_dict())
    assert len(list((tmp_path / "why").iterdir())) == 5
