import json
import os
import stat
import zlib

import pytest

from .support import needs

REPORT = """
    import json, multiprocessing, sys
    def is_on(): return "shims.auto" in sys.modules
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(json.dumps([sys.argv[1:], sys.modules["__main__"].is_on is is_on, is_on(), pool.apply(is_on)]))
        sys.exit(7)
"""


@pytest.mark.parametrize("program", [["tool.py"], ["-m", "tool"]])
def test_run_keeps_arguments_main_and_status_and_reaches_workers(project, program):
    project.write("tool.py", REPORT)
    arguments = ["--help", "-m", "a b", "--"]
    done = project.python("-m", "shims", "run", *program, *arguments, status=7)
    assert json.loads(done.stdout) == [arguments, True, True, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "give a script"),
        (["why", "none.py"], "no file 'none.py'"),
        (["list", "toch"], "no shim named"),
        ([], "required"),
    ],
)
def test_bad_arguments_exit_with_2(project, arguments, message):
    assert message in project.python("-m", "shims", *arguments, status=2).stderr


@pytest.fixture
def plugins(project):
    shim = "import shims, {0}\nshims.recipe({0}.C)(lambda c: ({0}.C, ({1},)))\ndef sample(): return {0}.C(1)"
    shim += "\nshims.identity({0}.C)(lambda c: c.k)"
    for name, argument in (("good", "c.k"), ("lossy", "0")):
        project.write(f"{name}.py", "class C:\n    def __init__(self, k): self.k = k")
        project.write(f"{name}_shim.py", shim.format(name, argument))
    project.write(
        "x-1.dist-info/entry_points.txt", "[shims]\ngood = good_shim\nlossy = lossy_shim\nabsent = absent_shim"
    )
    return project


def states(project, *arguments, **options):
    report = json.loads(project.python("-m", "shims", *arguments, "--json", **options).stdout)
    return {shim["name"]: (shim["state"], shim["why"]) for shim in report["shims"]}


def test_list_says_what_is_on_and_why_not(plugins):
    found = states(plugins, "list", env={"SHIMS_DISABLE": "lossy"})
    assert found["good"] == ("on", "when good is imported")
    assert found["lossy"] == ("off", "SHIMS_DISABLE names it")
    assert found["absent"] == ("off", "absent is not installed")
    assert "absent is not installed" in plugins.python("-m", "shims", "list", "absent", status=1).stdout


def test_doctor_finds_a_shim_that_loses_state(plugins):
    assert states(plugins, "doctor", "good") == {"good": ("on", "a round trip keeps its fingerprint")}
    output = plugins.python("-m", "shims", "doctor", "lossy", status=1).stdout
    assert "broken" in output and "another fingerprint" in output and "python: " in output and "dill: " in output


@needs("fugashi", "unidic_lite")
def test_doctor_tries_a_real_library(project):
    (shim,) = json.loads(project.python("-m", "shims", "doctor", "fugashi", "--json").stdout)["shims"]
    assert (shim["state"], shim["why"], shim["version"][:2]) == ("on", "a round trip keeps its fingerprint", "1.")


JOB = """
    import datasets, os, sqlite3
    datasets.disable_progress_bar()
    if not os.path.exists("data"):
        datasets.Dataset.from_dict({"n": [1, 2]}).save_to_disk("data")
    KEY = {"sk-secret-key": "sk-secret-value"}
    def scale(row, factor): return {"n": row["n"] * factor * len(KEY)}
    def keep(row): return row["n"] > 0
    data = datasets.load_from_disk("data").map(scale, fn_kwargs={"factor": FACTOR})
    data.filter(keep)
    datasets.Dataset.from_dict({"n": [1]}).map(lambda row: row)
"""


@needs("datasets")
def test_why_says_hit_or_what_changed_and_keeps_no_values(project):
    def why(factor):
        project.write("job.py", JOB.replace("FACTOR", factor))
        done = project.python("-m", "shims", "why", "job.py", env={"SHIMS_CACHE": str(project.root / "cache")})
        return [line for line in done.stderr.splitlines() if line.startswith(("shims:", "  "))]

    in_memory = [
        "shims: map(<lambda>): miss",
        "  the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk",
    ]
    assert why("2")[:2] == ["shims: map(scale): miss", "  there is no record of an earlier run of this call"]
    assert why("2") == ["shims: map(scale): hit", "shims: filter(keep): hit", *in_memory]
    assert why("3")[:4] == [
        *("shims: map(scale): miss", "  scale.<fn_kwargs>.factor: value differs"),
        *("shims: filter(keep): miss", "  the input dataset changed"),
    ]
    records = list((project.root / "cache" / "why").iterdir())
    assert len(records) == 2 and stat.S_IMODE(os.stat(records[0].parent).st_mode) == 0o700
    for record in records:
        assert stat.S_IMODE(record.stat().st_mode) == 0o600
        assert b"secret" not in zlib.decompress(record.read_bytes())


@needs("datasets", "IPython")
def test_why_in_a_notebook_compares_with_the_cells_last_run(project):
    session = """
        from IPython.core.interactiveshell import InteractiveShell
        run = InteractiveShell.instance().run_cell
        run("import datasets; datasets.Dataset.from_dict({'n': [1]}).save_to_disk('d')")
        run("data = datasets.load_from_disk('d')")
        run("import shims.why")
        for limit in (1, 1, 2):
            run(f"LIMIT = {limit}")
            run("def cut(row): return {'n': min(row['n'], LIMIT)}\\n_ = data.map(cut)").raise_error()
    """
    done = project.python(project.write("session.py", session), env={"IPYTHONDIR": str(project.root)})
    lines = [line for line in done.stderr.splitlines() if line.startswith(("shims:", "  "))]
    assert lines[2:] == ["shims: map(cut): hit", "shims: map(cut): miss", "  cut.<globals>.LIMIT: value differs"]


def test_records_are_bounded_and_a_damaged_one_is_no_error(tmp_path, monkeypatch):
    import shims
    from shims._explain import records

    monkeypatch.setenv("SHIMS_CACHE", str(tmp_path))
    record = records.Record("input", shims.explain(1))
    for call in range(records.MAX_RECORDS + 5):
        assert records.swap((call,), record) is None
    assert records.swap((call,), record) == record
    stored = list((tmp_path / "why").iterdir())
    assert len(stored) == records.MAX_RECORDS
    for path in stored:
        path.write_bytes(b"damaged")
    assert records.swap((call,), record) is None
