"""Turning shims on: `auto`, `install`, the switches, and other packages' shims."""

import pytest

import shims

from ..support import needs

PLUGIN = """
    import shims, toy

    @shims.stand_in
    class Handle(toy.Handle):
        _name = None
        def __init__(self, name):
            super().__init__(name)
            self._name = name

    @shims.recipe(Handle)
    def _reduce(handle):
        return Handle, (handle._name,)
"""
TOY = """
    import threading
    class Handle:
        __slots__ = ("lock",)
        def __init__(self, name): self.lock = threading.Lock()
"""


@pytest.fixture
def toy(project):
    """A library that doesn't pickle, and a package with a shim for it."""
    project.write("toy.py", TOY)
    project.write("toy_shim.py", PLUGIN)
    project.write("toy_shim-1.dist-info/entry_points.txt", "[console_scripts]\na = b:c\n\n[shims]\ntoy = toy_shim\n")
    return project


def pickles(project, start, **options):
    """Run the code ``start``, then try to pickle a toy.Handle. Return "True" if that works."""
    return project.run(f"{start}\nimport pickle, toy\nprint(len(pickle.dumps(toy.Handle(':memory:'))) > 0)", **options)


@pytest.mark.parametrize(
    "start",
    [
        "import shims.auto",
        "import toy, shims.auto",
        "import shims.auto, toy_shim",
        "import importlib, shims.auto, toy; importlib.reload(shims.auto)",
        "import importlib.util, shims.auto; importlib.util.find_spec('toy')",
        "import shims; shims.install('toy'); shims.install('toy')",
    ],
)
def test_a_shim_is_on_in_any_order_of_imports(toy, start):
    assert pickles(toy, start) == "True"


@pytest.mark.parametrize(
    ("start", "disabled"),
    [("import shims, toy; shims.fingerprint(1)", ""), ("import shims.auto", "other,toy"), ("import shims.auto", "all")],
)
def test_a_shim_is_off_until_asked_for_or_when_disabled(toy, start, disabled):
    assert pickles(toy, start, env={"SHIMS_DISABLE": disabled}, status=1) == ""


def test_the_hook_leaves_no_trace_on_a_module(toy):
    script = "import shims.auto, toy; print(type(toy.__loader__).__name__, type(toy.__spec__.loader).__name__)"
    assert toy.run(script) == "SourceFileLoader SourceFileLoader"


def test_auto_imports_nothing_of_any_weight(toy):
    script = """
        import sys
        before = set(sys.modules)
        import shims.auto
        print(sorted(name for name in set(sys.modules) - before if not name.startswith(("shims", "__future__"))))
    """
    assert toy.run(script) == []


@pytest.mark.parametrize(
    "broken",
    ["import toy; toy.Gone", "def install(): raise KeyError('Gone')", "import shims; shims.recipe('toy:Gone')(len)"],
)
def test_a_shim_that_does_not_fit_warns_once_under_auto_and_raises_under_install(toy, broken):
    toy.write("toy_shim.py", broken.replace("(len)", "(lambda x: x)"))
    done = toy.python("-c", "import shims.auto, toy; shims.fingerprint(toy.Handle); print('lives')")
    assert done.stdout == "lives\n"
    assert done.stderr.count("ShimsWarning: the toy shim") == 1 and "Gone" in done.stderr
    assert toy.python("-W", "error", "-c", "import shims.auto, toy; print('lives')").stdout == "lives\n"
    assert "ShimsError: the toy shim" in toy.python("-c", "import shims; shims.install('toy')", status=1).stderr


def test_a_malformed_entry_point_warns_and_is_skipped(toy):
    toy.write("bad-1.dist-info/entry_points.txt", "[shims]\nno module here\n")
    assert "no module here" in toy.python("-c", "import shims.auto").stderr
    assert pickles(toy, "import shims.auto") == "True"


def test_install_names_what_is_unknown_or_missing(toy):
    with pytest.raises(shims.ShimsError, match=r"no shim named 'fugasi'.*fugashi"):
        shims.install("fugasi")
    (toy.root / "toy.py").unlink()
    assert "Install toy first" in toy.python("-c", "import shims; shims.install('toy')", status=1).stderr


@needs("fugashi", "unidic_lite")
@pytest.mark.parametrize(("value", "status"), [("1", 0), ("0", 1)])
def test_the_switch_reaches_a_script_that_never_imports_shims(project, value, status):
    done = project.python(
        "-c", "import fugashi, pickle; pickle.dumps(fugashi.Tagger())", env={"SHIMS_AUTO": value}, status=None
    )
    assert done.returncode == status


def test_a_users_own_recipe_serves_subclasses_and_gives_way_to_their_own_reduce(project):
    script = """
        import pickle, shims
        class Base:
            def __init__(self, size): self.size, self.work = size, lambda: size
        class Child(Base): pass
        class Own(Base):
            def __reduce__(self): return int, (7,)
        shims.recipe(Base)(lambda obj: (type(obj), (obj.size,)))
        child = pickle.loads(pickle.dumps(Child(2)))
        print(type(child).__name__, child.work(), pickle.loads(pickle.dumps(Own(1))))
    """
    assert project.run(script) == "Child 2 7"


def test_the_public_names_are_these():
    users = {"ShimsError", "ShimsWarning", "diff", "explain", "fingerprint", "ignore", "install", "uninstall"}
    declaring = {"keeps", "opens", "recorded", "refuse", "settings", "unordered"}
    assert set(shims.__all__) == users | {"File", "identity", "noise", "recipe", "rowwise", "stand_in"} | declaring
    assert all(callable(getattr(shims, name)) for name in shims.__all__)
