"""Narrowing goes on into installed code, unless that code may get at the other fields in some way.

Each case is a made-up installed package, whose `make(o)` returns the function `f`. The object `o` has the fields `a`
and `b`.
"""

import importlib
import sys
import textwrap

import pytest

from shims import fingerprint

from ..support import needs
from .test_narrowing import HELPERS, LEAKS, PRELUDE

START = "import abc, contextlib, enum, logging, os, re\nfrom . import other\nlogger = logging.getLogger(__name__)\n"


@pytest.fixture
def observe(tmp_path, monkeypatch):
    """A function that imports a package anew and runs a user's script. It returns the key and the result of `f`."""
    site = tmp_path / "site-packages"
    (site / "coach").mkdir(parents=True)
    (site / "coach-1.0.dist-info").mkdir()
    (site / "coach-1.0.dist-info/RECORD").write_text("coach/__init__.py,,\n")
    (site / "coach/other.py").write_text("MODE = 0\ndef mode(): return MODE\ndef first(o): return o.a\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("COACH_MODE", "")

    def observe(library, a, b, script="f = coach.make(O)"):
        (site / "coach/__init__.py").write_text(PRELUDE + START + library)
        importlib.invalidate_caches()
        namespace = {"__name__": "__main__"}
        try:
            exec(f"{PRELUDE}import coach\nO = argparse.Namespace(a={a}, b={b})\n{script}", namespace)
            return fingerprint(namespace["f"]), repr(namespace["f"](3))
        finally:
            for name in ("coach", "coach.other"):
                sys.modules.pop(name, None)

    return observe


def assert_only_a_counts(observe, library, *script):
    assert observe(library, 1, 1, *script) == observe(library, 1, 2, *script)
    assert observe(library, 1, 1, *script)[0] != observe(library, 2, 1, *script)[0]


def assert_b_counts(observe, library, *script):
    (key, result), (other_key, other_result) = observe(library, 1, 1, *script), observe(library, 1, 2, *script)
    assert result != other_result, "this tests nothing"
    assert key != other_key


TRAINER = "class T:\n    def __init__(self, o): self.o = o\n"
BOUND = "\ndef make(o): return T(o).f"
ONLY_READ_A = {
    "a closure": "def make(o): return lambda x: o.a",
    "a closure over self": TRAINER + "    def make(self): return lambda x: self.o.a\ndef make(o): return T(o).make()",
    "a bound method": TRAINER + "    def f(self, x): return self.g(self.o)\n    def g(self, o): return o.a" + BOUND,
    "a callable object": TRAINER + "    def __call__(self, x): return self.o.a\ndef make(o): return T(o).__call__",
    "a partial": "def g(x, o): return o.a\ndef make(o): return functools.partial(g, o=o)",
    "a helper in another module": "def make(o): return lambda x: other.first(o)",
    "a property": TRAINER + "    size = property(lambda self: self.o.a)\n    def f(self, x): return self.size" + BOUND,
    "a base class": TRAINER.replace("T:", "B(abc.ABC):")
    + "    def f(self, x): return self.o.a\n    def unused(self): return STATE\n"
    + "class T(B):\n    def f(self, x): return super().f(x)\nSTATE = {}"
    + BOUND,
    "a dict": "def make(o):\n    d = dict(vars(o))\n    return lambda x: d['a']",
    "constants, a pattern and a logger": "N, P = (1, 'a'), re.compile('a')\n"
    "def make(o): return lambda x: (logger.debug(x), N, P.match('b'), json.dumps(x), o.a)",
    "an enum and a dataclass": "class E(str, enum.Enum):\n    A = 'a'\n"
    "@dataclasses.dataclass\nclass D:\n    n: int = 0\n    items: list = dataclasses.field(default_factory=list)\n"
    "def make(o): return lambda x: (E.A.value, repr(D()), o.a)",
    "a named tuple": "P = collections.namedtuple('P', 'x y')\ndef make(o): return lambda x: (P(x, x).y, o.a)",
    "a context manager": "@contextlib.contextmanager\ndef quiet(): yield\n"
    "def make(o):\n    def f(x):\n        with quiet(): return o.a\n    return f",
}


@pytest.mark.parametrize("way", ONLY_READ_A)
def test_only_the_field_that_installed_code_reads_counts(observe, way):
    assert_only_a_counts(observe, ONLY_READ_A[way])


@pytest.mark.parametrize(
    "script",
    [
        "f = lambda x: coach.other.first(O)",
        "from coach.other import first\nf = lambda x: first(O)",
        "class Mine(coach.T):\n    def f(self, x): return super().f(x)\nf = Mine(O).f",
        "t = coach.T(O)\nf = lambda x: t.f(x)",
    ],
)
def test_the_users_code_is_followed_into_installed_code(observe, script):
    assert_only_a_counts(observe, ONLY_READ_A["a bound method"], script)


@pytest.mark.parametrize("escape", LEAKS)
def test_an_object_that_escapes_in_installed_code_counts_whole(observe, escape):
    leak = f"def leak(o, x):\n    a = o.a\n{textwrap.indent(escape, '    ')}\n    return a, y\n"
    assert_b_counts(observe, HELPERS + leak + "def make(o): return lambda x: leak(o, x)")


# `make` runs the statement, by which `b` comes to decide the expression. `f` only takes `a` from the object itself.
SIDE_DOORS = [
    ("", "global G; G = o", "G.b"),
    ("", "global G; G = o.b", "G"),
    ("def get(): return G", "global G; G = o", "get().b"),
    ("", "other.MODE = o.b", "other.mode()"),
    ("", "other.MODE = o.b", "getattr(other, 'MO' + 'DE'[:])"),
    ("", "other.MODE = o.b", "sys.modules['coach.other'].MODE"),
    ("", "other.MODE = o.b", "__import__('coach').other.MODE"),
    ("def get():\n    from .other import MODE\n    return MODE", "other.MODE = o.b", "get()"),
    ("G = {}", "G['b'] = o.b", "G['b']"),
    ("G = {}; get = G.get", "G['b'] = o.b", "get('b')"),
    ("def get(state=[]): return state", "get().append(o.b)", "get()"),
    ("def get(): return get.b", "get.b = o.b", "get()"),
    ("def pair(s): return s.append, lambda: s\nput, get = pair([])", "put(o.b)", "get()"),
    ("@functools.lru_cache\ndef get(): return []", "get().append(o.b)", "get()"),
    ("@contextlib.contextmanager\ndef get(): yield G", "global G; G = o", "get().__enter__().b"),
    ("def one(): return 1\ndef two(): return 2", "global G; G = (one, two)[o.b - 1]", "G()"),
    ("one = lambda: 1\ntwo = lambda: 2", "global G; G = (one, two)[o.b - 1]", "G()"),
    ("def one(): return 1\ndef two(): return 2", "global G; G = [lambda: one(), lambda: two()][o.b - 1]", "G()"),
    ("", "global G; G = (min, max)[o.b - 1]", "G(1, 2)"),
    ("class C: pass", "C._o = o", "C._o.b"),
    ("class C:\n    _shared_ = {}\n    def __init__(self): self.__dict__ = self._shared_", "C().b = o.b", "C().b"),
    ("class C:\n    def m(self): return G.b", "global G; G = o; c = C()", "c.m()"),
    ("class C:\n    def m(self): return G.b", "global G; G = o; c = [C()]", "c[0].m()"),
    ("class B:\n    def __len__(self): return G.b\nclass C(B): pass", "global G; G = o; c = C()", "len(c)"),
    ("class C:\n    def m(self): return self._b", "C._b = o.b; c = C()", "c.m()"),
    ("", "other.MODE = o.b; module = other", "module.MODE"),
    ("", "os.environ['COACH_MODE'] = str(o.b)", "os.environ['COACH_MODE']"),
    ("def g(o): return o.a\ndef load():\n    global g\n    g = everything", "pass", "load() or g(o)"),
    ("def load(): other.first = everything", "pass", "load() or other.first(o)"),
    ("class C:\n    def m(self, o): return o.a\ndef load(): C.m = lambda s, o: o.b", "c = C()", "load() or c.m(o)"),
    ("class C:\n    def __getattr__(self, name): return self.b", "c = C(); c.b = o.b", "c.missing"),
    ("class C:\n    a = property(lambda self: vars(self)['b'])", "c = C(); c.b = o.b", "c.a"),
]


@pytest.mark.parametrize(("definitions", "statement", "expression"), SIDE_DOORS)
def test_a_field_counts_that_reaches_installed_code_by_another_way(observe, definitions, statement, expression):
    assert_b_counts(observe, f"{definitions}\ndef make(o):\n    {statement}\n    return lambda x: (o.a, {expression})")


@pytest.mark.parametrize(
    "script",
    [
        "coach.T.g = lambda self, o: o.b\nf = coach.make(O)",
        "f = coach.make(O); f.__self__.g = lambda o: o.b",
        "class Mine(coach.T):\n    def g(self, o): return o.b\nf = Mine(O).f",
        "g = coach.make(O); coach.other.MODE = O.b\nf = lambda x: (g(x), coach.other.mode())",
        "g = coach.make(O); coach.other.MODE = O.b\n"
        "def f(x):\n    from coach import other\n    return g(x), other.mode()",
    ],
)
def test_a_field_counts_that_the_users_own_additions_read(observe, script):
    assert_b_counts(observe, ONLY_READ_A["a bound method"], script)


def test_noise_counts_when_the_installed_code_that_is_followed_reads_it(observe):
    script = "import shims\nclass Model: pass\nshims.noise(Model, 'where it lies', 'folder')\n"
    script += "O.model = Model(); O.model.folder = O.b\nf = coach.make(O)"
    assert_b_counts(observe, "def make(o): return lambda x: o.model.folder", script)


@needs("datasets")
def test_an_installed_method_hits_on_a_new_learning_rate_unless_it_changes_its_object(project):
    project.write("site-packages/coach-1.0.dist-info/RECORD", "coach.py,,\n")
    library = """
        class Coach:
            def __init__(self, args): self.args, self.seen = args, 0
            def cut(self, row):
                print("computed")
                return {"text": row["text"][: self.args.limit]}
            def count(self, row):
                self.seen += 1
    """
    project.write("site-packages/coach.py", library)
    script = """
        import shims.auto, argparse, contextlib, datasets, io, json, coach
        datasets.Dataset.from_dict({"text": ["ab", "abcdef"]}).save_to_disk("rows")
        seen = []
        for limit, rate in (4, 0.1), (4, 0.2), (3, 0.2):
            trainer = coach.Coach(argparse.Namespace(limit=limit, learning_rate=rate))
            with contextlib.redirect_stdout(io.StringIO()) as output:
                rows = datasets.load_from_disk("rows").map(trainer.cut)
            rows.map(trainer.count)
            seen.append([rows[1]["text"], trainer.seen, bool(output.getvalue())])
        print(json.dumps(seen))
    """
    seen = project.run(script, env={"PYTHONPATH": "site-packages"})
    assert seen == [["abcd", 2, True], ["abcd", 2, False], ["abc", 2, True]]
