"""A fault of ours never reaches the program: the libraries go on by themselves, and serve nothing old."""

import os

import pytest

from ..support import needs
from .test_kinds import ROOT

TRIES = os.environ.get("TEST_FAULTS", "25")  # of a few thousand places


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.parametrize("cache", [pytest.param(name, marks=needs(name)) for name in ("datasets", "joblib")])
def test_a_job_gives_the_right_rows_wherever_shims_fails(project, cache):
    report = project.report("-m", "tests.guest.faults", cache, 1, TRIES, env=ROOT, timeout=3600)
    assert report["wrong"] == [] and report["reached"] > int(TRIES) / 2


@pytest.fixture
def toy(project):
    project.write("toy.py", "def load(size): return size\nclass Model: pass")
    project.write("toy_shim-1.dist-info/entry_points.txt", "[shims]\ntoy = toy_shim\n")
    return project


@pytest.mark.parametrize("fault", ["1 / 0", "kit.require(shims.ShimsError('no'))"])
def test_a_callback_that_fails_warns_once_and_clears_what_its_shim_has_tracked(toy, fault):
    shim = f"""
        import shims, toy
        from shims import kit
        seen = kit.tracked([])
        kit.after(toy, "load", lambda result, size: seen.append(size) if size else {fault})
    """
    toy.write("toy_shim.py", shim)
    script = "import shims.auto, toy, toy_shim; print([toy.load(size) for size in (1, 0, 0, 2)], toy_shim.seen)"
    done = toy.python("-W", "always", "-c", script)
    assert done.stdout == "[1, 0, 0, 2] [2]\n" and done.stderr.count("shims failed in toy.load") == 1
    assert "Without SHIMS_STRICT" in toy.python("-c", script, env={"SHIMS_STRICT": "1"}, status=1).stderr


def test_wrong_arguments_are_the_librarys_to_report(toy):
    toy.write("toy_shim.py", "import toy, shims.kit\nshims.kit.around(toy, 'load')(lambda own, size: own(size))")
    said = toy.python("-c", "import shims.auto, toy; toy.load(1, 2)", status=1).stderr
    assert "load() takes 1 positional argument" in said and "ShimsWarning" not in said


def test_a_shim_that_fails_halfway_leaves_nothing_behind(toy):
    shim = """
        import shims, toy
        from shims import kit
        shims.refuse(toy.Model, "it is a toy. Make another.")
        shims.unordered(toy.Model, "rules")
        def install():
            kit.after(toy, "load", print)
            kit.after(toy, "renamed", print)
    """
    toy.write("toy_shim.py", shim)
    script = """
        import pickle, toy
        from toy import load
        before = dict(vars(toy)), dict(vars(toy.Model))
        import shims.auto
        after = dict(vars(toy)), dict(vars(toy.Model))
        one, other = toy.Model(), toy.Model()
        one.rules, other.rules = [1, 2], [2, 1]
        print(after == before, load is toy.load, shims.fingerprint(one) != shims.fingerprint(other))
    """
    done = toy.python(toy.write("main.py", script))
    assert done.stdout == "True True True\n" and "the toy shim (toy_shim) doesn't fit" in done.stderr


def test_a_wrapped_method_that_is_inherited_still_reaches_a_mixin(toy):
    toy.write("toy_shim.py", "import toy, shims.kit\nshims.kit.after(toy.Model, '__init__', lambda *args: None)")
    script = """
        import shims.auto, toy
        class Sized:
            def __init__(self, size): self.size = size
        class Mine(toy.Model, Sized): pass
        print(Mine(3).size)
    """
    assert toy.run(script) == 3
