"""`python -m shims`: running a script, and the reports `list` and `doctor`."""

import json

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
    """Three plugins: a good one, one whose recipe loses state, and one whose library is absent."""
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
    """Run a report, and return each shim's state and the reason for it, by the shim's name."""
    report = json.loads(project.python("-m", "shims", *arguments, "--json", **options).stdout)
    return {shim["name"]: (shim["state"], shim["why"]) for shim in report["shims"]}


def test_list_says_what_is_on_and_why_not(plugins):
    by_name = states(plugins, "list", env={"SHIMS_DISABLE": "lossy"})
    assert by_name["good"] == ("on", "when good is imported")
    assert by_name["lossy"] == ("off", "SHIMS_DISABLE names it")
    assert by_name["absent"] == ("off", "absent is not installed")
    assert "absent is not installed" in plugins.python("-m", "shims", "list", "absent", status=1).stdout


def test_doctor_finds_a_shim_that_loses_state(plugins):
    assert states(plugins, "doctor", "good") == {"good": ("on", "a round trip keeps its fingerprint")}
    output = plugins.python("-m", "shims", "doctor", "lossy", status=1).stdout
    assert "broken" in output and "another fingerprint" in output and "python: " in output and "dill: " in output


@needs("fugashi", "unidic_lite")
def test_doctor_tries_a_real_library(project):
    (shim,) = json.loads(project.python("-m", "shims", "doctor", "fugashi", "--json").stdout)["shims"]
    assert (shim["state"], shim["why"], shim["version"][:2]) == ("on", "a round trip keeps its fingerprint", "1.")
