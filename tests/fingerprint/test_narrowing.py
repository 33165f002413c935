"""Only what the code reads counts, and an object that escapes in any way counts whole.

Most tests build a small program from the tables below. The program makes an object `O` with the fields `a` and `b`, and
a function `f`. If `f` only reads `a`, a change of `b` must keep the key. If `f` can get at `b` in any way, it must not.
"""

import argparse
import dis
import functools
import inspect
import itertools
import random
import sys
import textwrap
from types import CodeType
from typing import NamedTuple

import pytest

from shims import fingerprint
from shims._fingerprint.bytecode.analysis import flow_of
from shims._fingerprint.bytecode.flow import ESCAPES, STORED, UNREAD, CallAccess, Chain, Item, Passed, Use, Variable
from shims._fingerprint.bytecode.shapes import shape

from ..support import needs

PRELUDE = """
import argparse, collections, copy, dataclasses, functools, inspect, json, operator, pickle, sys, types
def everything(o):
    return [o[k] for k in "ab"] if isinstance(o, dict) else [getattr(o, k) for k in "ab"]
"""


class Kind(NamedTuple):
    """A kind of object that can be narrowed."""

    source: str  # defines `make(a, b)`
    read: str  # the expression that reads a field, with gaps for the object and the field's name


KINDS = {
    "namespace": Kind("def make(a, b): return argparse.Namespace(a=a, b=b)", "{}.{}"),
    "simple namespace": Kind("def make(a, b): return types.SimpleNamespace(a=a, b=b)", "{}.{}"),
    "dataclass": Kind(
        "make = dataclasses.make_dataclass('C', 'a b'.split(), frozen=True); make.__module__ = __name__",
        "{}.{}",
    ),
    "named tuple": Kind("make = collections.namedtuple('C', 'a b')", "{}.{}"),
    "slots": Kind("class make:\n    __slots__ = 'a', 'b'\n    def __init__(s, a, b): s.a, s.b = a, b", "{}.{}"),
    "properties": Kind(
        "class make:\n    def __init__(s, a, b): s._a, s._b = a, b\n    a, b = property(lambda s: s._a), property(lambda s: s._b)",
        "{}.{}",
    ),
    "class": Kind("def make(a, b): return type('C', (), {'a': a, 'b': b})", "{}.{}"),
    "class attributes": Kind("def make(a, b): return type('C', (), {'a': a, 'b': b})()", "{}.{}"),
    "dict": Kind("def make(a, b): return {'a': a, 'b': b}", "{}['{}']"),
    "dict by get": Kind("def make(a, b): return {'a': a, 'b': b}", "{}.get('{}', x)"),
    "getattr": Kind("def make(a, b): return argparse.Namespace(a=a, b=b)", "getattr({}, '{}', None)"),
    "pydantic": Kind(
        "import pydantic\nclass C(pydantic.BaseModel):\n    a: int\n    b: int\ndef make(a, b): return C(a=a, b=b)",
        "{}.{}",
    ),
    "omegaconf": Kind(
        "import omegaconf\ndef make(a, b): return omegaconf.OmegaConf.create({'a': '${c}', 'b': b, 'c': a})",
        "{}.{}",
    ),
}
kinds = [pytest.param(name, marks=needs(name)) if name in ("pydantic", "omegaconf") else name for name in KINDS]

# Ways for the object `O` to get to some code. `READ(name)` is that code, reading from `name`.
WAYS = {
    "a global": "def f(x): return READ(O)",
    "a closure": "f = (lambda o: lambda x: READ(o))(O)",
    "a default": "def f(x, o=O): return READ(o)",
    "a partial": "f = functools.partial(lambda x, o: READ(o), o=O)",
    "a partial by position": "f = functools.partial(lambda o, x: READ(o), O)",
    "a local": "def f(x):\n    o = O\n    p = o\n    return READ(p)",
    "a comprehension": "def f(x):\n    o = O\n    return [READ(o) for _ in 'a' if x]",
    "a nested function": "def f(x):\n    o = O\n    def g(): return READ(o)\n    return g()",
    "a helper": "def g(x, o): return READ(o)\ndef f(x): return g(str(x).lower()[:1] + 'a', O)",
    "a helper, first": "def g(o, x): return READ(o)\ndef f(x): return g(O, {'k': f'{x}!'})",
    "a helper, by keyword": "def g(x, *, o): return READ(o)\ndef f(x): return g(o=O, x=x)",
    "two helpers, with recursion": "def g(x, o): return h(x - 1, o) if x else READ(o)\ndef h(x, o): return g(x, o)\ndef f(x): return g(x, O)",
    "a nested config": "N = {'k': types.SimpleNamespace(o=O, other=[])}\ndef f(x):\n    o = N['k'].o\n    return READ(o)",
    "self": "class S:\n    def __call__(self, x): return self.m(x)\n    def m(self, x): return READ(self.o)\ns = S(); s.o = O\nf = lambda x: s(x)",
    "a bound method": "class S:\n    def f(self, x): return self.g(x, self.o)\n    @staticmethod\n    def g(x, o): return READ(o)\ns = S(); s.o = O; f = s.f",
    "super": "class A:\n    def f(self, x): return READ(self.o)\nclass B(A):\n    def f(self, x): return super().f(x)\ns = B(); s.o = O; f = s.f",
    "a class method": "class S:\n    o = O\n    @classmethod\n    def m(cls, x): return READ(cls.o)\ndef f(x): return S.m(x)",
    "a test for None": "def f(x):\n    if O is not None:\n        return READ(O)",
    "a try block": "def f(x):\n    try:\n        return READ(O)\n    finally:\n        x += 1",
}

# Statements that get at all of `o` though no `b` is spelled after it. Each sets `y`.
LEAKS = [
    "y = everything(o)", "y = everything(*[o])", "y = everything(**{'o': o})", "y = everything(o if x else None)",
    "y = everything(None or o)", "y = everything(x and o)", "y = everything((p := o))", "y = everything([o][0])",
    "y = everything((o,)[0])", "y = everything({1: o}[1])", "y = (lambda: everything(o))()", "y = (lambda p=o: everything(p))()",
    "y = [everything(p) for p in [o]]", "y = [everything(p) for _ in 'a' for p in [o]]", "y = list(map(everything, [o]))",
    "y = everything((lambda: o)())", "y = everything(next(iter(p for p in [o])))", "y = everything(copy.copy(o))",
    "y = functools.partial(everything, o)()", "y = everything(same(o))", "y = everything(same(p=o))", "y = star(o)", "y = stars(p=o)",
    "y = everything(decorated(o))", "y = everything(cached(1, Box(o)).o)", "y = Box(o).all()", "y = Box.all(Box(o))",
    "p, q = o, x; y = everything(p)", "p = q = o; y = everything(q)", "p = x; p, x = o, p; y = everything(p)",
    "keep(o); y = everything(KEPT[-1])", "b = Box(None); b.o = o; y = b.all()", "d = {}; d['k'] = o; y = everything(d['k'])",
    "d = []; d += [o]; y = everything(d[0])", "y = everything(next(give(o)))", "g = same; g = everything; y = g(o)",
    "y = (same if not x else everything)(o)", "y = TABLE[x](o)", "swap(); y = swapped(o)", "y = everything(locals()['o'])",
    "y = everything(vars()['o'])", "y = everything(eval('o'))", "y = peek()", "y = everything(inspect.stack()[0][0].f_locals['o'])",
    "global G; G = o; y = everything(G)", "y = everything((x, o)[x > 0])", "y = everything(o) if o is not None else 0",
    "for p in (o,): y = everything(p)", "with Box(o) as p: y = everything(p)", "y = Box(None) + o", "y = Box(None)[o]",
    "y = o in Box(None) and everything(KEPT[-1])", "y = Box(None) == o",
    "try: raise ValueError(o)\nexcept ValueError as e: y = everything(e.args[0])",
    "class K: p = o\ny = everything(K.p)", "def g():\n    nonlocal x\n    x = o\ng(); y = everything(x)",
    "p = None\nfor _ in 'ab':\n    y = p and everything(p)\n    p = o",
    "def g(h): return h(o)\ny = g(everything)", "def g(same): return same(o)\ny = g(everything)",
    "same = everything; y = same(o)", "y = [same(o) for same in [everything]]",
    *(["match o:\n    case p: y = everything(p)"] if sys.version_info >= (3, 10) else []),
]  # fmt: skip
# What those statements call.
HELPERS = """
KEPT, TABLE = [], {3: everything}
def same(p): return p
def star(*args): return everything(args[0])
def stars(**kwargs): return everything(kwargs['p'])
def keep(p): KEPT.append(p)
def give(p): yield p
def peek(): return everything(sys._getframe(1).f_locals['o'])
def swapped(p): return 0
def swap():
    global swapped
    swapped = everything
decorated = functools.wraps(same)(lambda *args: same(*args))
cached = functools.lru_cache(lambda n, p: p)
class Box:
    def __init__(self, o): self.o = o
    def all(self): return everything(self.o)
    def __enter__(self): return self.o
    def __exit__(self, *error): pass
    def __contains__(self, o): return not keep(o)
    __add__ = __getitem__ = __eq__ = lambda self, o: everything(o)
    __hash__ = object.__hash__
"""
# Expressions that get at `b`, and only work on one kind of object.
LEAKS_BY_KIND = [
    ("namespace", ["vars(o)", "o.__dict__", "str(o)", "f'{o}'", "'{0.b}'.format(o)", "'%s' % o", "getattr(o, chr(98))", "o._get_kwargs()", "operator.attrgetter('b')(o)", "o == make(1, 1)", "pickle.dumps(o)", "o.__getattribute__('b')"]),
    ("dataclass", ["dataclasses.asdict(o)", "dataclasses.replace(o, a=0)", "hash(o)", "o.__repr__()"]),
    ("named tuple", ["o[1]", "[*o]", "o._asdict()", "o + ()", "sum(o)"]),
    ("dict", ["dict(**o)", "{**o}", "list(o.values())", "o.copy()", "o[chr(98)]", "o.get(chr(98))", "o.get('b' if x else 'a')", "o.get(*'b')", "'%(b)s' % o", "'{b}'.format_map(o)", "json.dumps(o)", "o.pop('b')", "o.setdefault('b')", "o.__getitem__('b')", "(o.get)('b')", "o.get('c', o)"]),
    ("class", ["o().b", "vars(o)['b']", "o.__dict__['b']", "o.mro()[0].b"]),
    ("class attributes", ["type(o).b", "o.__class__.b"]),
]  # fmt: skip
# Bodies of classes whose `a` is computed from `b`.
COMPUTED_FIELDS = [
    "def __getattribute__(self, name): return object.__getattribute__(self, 'b' if name == 'a' else name)",
    "def __getattr__(self, name): return vars(self)['b']",
    "a = property(operator.attrgetter('b'))",
    "a = functools.cached_property(lambda self: self.b)",
    "a = type('D', (), {'__get__': lambda d, o, c: o.b})()",
    "a = property(lambda self: self.m()); m = functools.partialmethod(lambda self, k: getattr(self, k), 'b')",
    "a = property(lambda self: self.m()); m = functools.lru_cache(lambda self: self.b)",
    "a = property(lambda self: self[0]); __getitem__ = lambda self, key: self.b",
    "a = property(lambda self: 1 if self else 2); __bool__ = lambda self: self.b > 1",
    "def __setattr__(self, name, value): vars(self)['a'] = self.b\n    c = property(lambda self: 0)\n    @property\n    def a(self):\n        self.z = 0\n        return vars(self)['a']",
]


def observe(source, a, b):
    """Run a program with these values for `A` and `B`. Returns the fingerprint of `f`, and the result of calling `f`."""
    namespace = {"__name__": "__main__", "A": a, "B": b}
    exec(PRELUDE + source, namespace)
    return fingerprint(namespace["f"]), repr(namespace["f"](3))


def program(kind, way, read):
    """A program in which an object of this kind gets to the expression ``read(variable)`` by this way."""
    text = WAYS[way]
    while "READ(" in text:
        before, _, after = text.partition("READ(")
        name, _, after = after.partition(")")
        text = before + read(name) + after
    return f"{KINDS[kind].source}\nO = make(A, B)\n{text}"


def assert_b_counts(source):
    """A change of `B` changes the program's result, and its key too."""
    key, result = observe(source, 1, 1)
    other_key, other_result = observe(source, 1, 2)
    assert result != other_result, f"this tests nothing:\n{source}"
    assert key != other_key, source


def flow_of_source(source):
    namespace = {}
    exec(source, namespace)
    return flow_of(namespace["f"].__code__)


def passed_to(name, position):
    return Passed(Chain(Variable("global", name)), position, None)


@pytest.mark.parametrize(
    ("statement", "use"),
    [
        ("return a.size", Use(("size",), ESCAPES)),
        ("a['n'] + 1", Use((Item("n"),), ESCAPES)),
        ("a[name]", Use((), ESCAPES)),
        ("a.run(fast=True)", Use(("run", CallAccess(("fast",))), UNREAD)),
        ("a.size is None", Use(("size",), UNREAD)),
        ("'n' in a", Use((Item("n"),), UNREAD)),
        ("a.size = 1", Use(("size",), STORED)),
        ("helper(0, a.size)", Use(("size",), passed_to("helper", 1))),
    ],
)
def test_a_statement_has_the_use_that_the_docstring_of_flow_lists(statement, use):
    assert flow_of_source(f"def f(a): {statement}").variables == {"a": {use}}


def test_the_worked_example_of_the_docstrings_is_true():
    function = "def f(row):\n    limits = args.limits\n    return shorten(row['text'], limits)\n"
    flow = flow_of_source(function)
    assert flow.variables == {"row": {Use((Item("text"),), passed_to("shorten", 0))}}
    assert flow.globals == {
        "args": {Use(("limits",), passed_to("shorten", 1))},
        "shorten": {Use((CallAccess(()),), ESCAPES)},
    }

    def key(length=128, width=80, learning_rate=1e-4):
        limits = argparse.Namespace(length=length, width=width)
        namespace = {"__name__": "__main__", "args": argparse.Namespace(limits=limits, learning_rate=learning_rate)}
        exec(function + "def shorten(text, limits): return text[: limits.length]", namespace)
        return fingerprint(namespace["f"])

    assert key() == key(width=1) == key(learning_rate=1) != key(length=1)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", kinds)
def test_the_field_that_is_read_counts_and_the_other_does_not(kind, way):
    source = program(kind, way, lambda name: KINDS[kind].read.format(name, "a"))
    assert observe(source, 1, 1) == observe(source, 1, 2)
    key, _ = observe(source, 1, 1)
    key_with_other_a, _ = observe(source, 2, 1)
    assert key != key_with_other_a


def leaking(kind, way, escapes):
    """A program whose helper `leak` reads `a` in the open, and then runs the statements in ``escapes``."""
    body = "".join(f"{textwrap.indent(escape, '    ')}\n    found.append(y)\n" for escape in escapes)
    leak = f"def leak(o, x):\n    found = [{KINDS[kind].read.format('o', 'a')}]\n{body}    return found\n"
    return HELPERS + leak + program(kind, way, lambda name: f"leak({name}, 3)")


@pytest.mark.parametrize("escape", LEAKS)
def test_an_object_that_escapes_counts_whole(escape):
    for kind in ("namespace", "dict", "class attributes"):
        assert_b_counts(leaking(kind, "a global", [escape]))


@pytest.mark.parametrize("kind", kinds)
def test_an_escape_is_seen_by_any_way_and_among_other_statements(kind):
    choose = random.Random(kind)
    idle = ["y = 0", "y = [n for n in range(x) if n]", "y = x and len(found)", "while not x: x += 1\ny = 0"]
    for way in WAYS:
        for _ in range(3):
            lines = [choose.choice(LEAKS), *choose.sample(idle, 2)]
            if "x = o" in lines[0]:
                lines.reverse()  # this leak overwrites the `x` that the idle lines need, so it must come last
            else:
                lines = choose.sample(lines, 3)
            assert_b_counts(leaking(kind, way, lines))


@pytest.mark.parametrize(("kind", "expression"), [(kind, leak) for kind, leaks in LEAKS_BY_KIND for leak in leaks])
def test_an_object_counts_whole_when_its_own_api_can_give_other_fields(kind, expression):
    assert_b_counts(leaking(kind, "a helper", [f"y = {expression}"]))


@pytest.mark.parametrize("body", COMPUTED_FIELDS)
def test_a_computed_field_counts_by_what_it_is_computed_from(body):
    assert_b_counts(f"class C:\n    {body}\nO = C()\nobject.__setattr__(O, 'b', B)\nf = lambda x: O.a")


@pytest.mark.parametrize(
    "source",
    [
        "O = {'a': 1, 'b': B}; L = [O]\nf = lambda x: (O['a'], L[x - 3]['b'])",
        "O = {'a': 1, 'b': B}\ndef g(): return O['b']\ndef h(): return g()\nf = lambda x: (O['a'], h())",
        "O = {'a': 1, 'b': B}\nf = lambda x: (O['a'], globals()['O']['b'])",
        "O = {'a': 1, **({'b': 0} if B > 1 else {})}\nf = lambda x: ('b' in O, O['a'])",
        "O = argparse.Namespace(**({'b': 0} if B > 1 else {}))\nf = lambda x: hasattr(O, 'b')",
        "O = {'k': {}}; P = O if B > 1 else {'k': {}}\ndef f(x):\n    O['k']['n'] = x\n    return P['k'].get('n')",
        "O = {'next': {'next': {'next': None, 'v': B}}}\ndef f(x):\n    n = O\n    while n['next']: n = n['next']\n    return n['v']",
        "class C:\n    def m(self): return 0\no = C(); o.b = B\ndef f(x):\n    C.m = lambda self: self.b\n    return o.m()",
        "class C:\n    def m(self): return 0\no = C(); o.b = B; m = o.m\nf = lambda x: m.__self__.b",
        "class C:\n    def __setstate__(self, state): self.a = state['b']\no = C(); o.a, o.b = 0, B\nf = lambda x: (o.a, copy.copy(o).a)",
        "class C:\n    def __init__(self): self.k = self.m()\n    def m(self): return B\nf = lambda x: C().k",
        "class C:\n    def __str__(self): return str(B)\nf = lambda x: str(C())",
        "class C:\n    def write(self, text): KEPT.append(B)\nKEPT = []\nf = lambda x: print(file=C()) or KEPT",
    ],
)
def test_a_field_counts_when_it_is_reached_indirectly(source):
    assert_b_counts(source)


def test_an_argument_that_is_never_read_counts_whole_as_it_is_there_to_move_the_key():
    def enrich(row, version, settings):
        return settings["size"]

    def key(kb, other):
        return fingerprint(functools.partial(enrich, version={"kb": kb}, settings={"size": 1, "other": other}))

    assert key(1, 1) == key(1, 2) != key(2, 1)


def test_a_field_that_cannot_be_read_is_no_error_if_the_code_never_reads_it():
    source = "import mmap\nO = types.SimpleNamespace(a=A, link=mmap.mmap(-1, B))\nf = lambda x: O.a"
    assert observe(source, 1, 1) == observe(source, 1, 2)


def test_a_field_that_a_class_leaves_out_of_its_state_stays_out():
    source = (
        "class C:\n    def __getstate__(self): return {'a': self.a}\no = C(); o.a, o.b = A, B\nf = lambda x: o.a or o.b"
    )
    assert observe(source, 1, 1) == observe(source, 1, 2)


def test_real_code_is_read_without_error_and_none_of_its_globals_is_lost():
    modules = ["argparse", "asyncio.base_events", "dataclasses", "enum", "pydoc", "typing", "unittest.mock"]
    sources = [inspect.getsource(__import__(name, fromlist=["_"])) for name in modules]
    codes = [compile(source, "<real>", "exec") for source in sources]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        loaded = {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        assert loaded - {"super"} <= flow_of(code).globals.keys(), code
    assert len({shape(code).digest for code in codes}) > 500


def test_many_aliases_cost_no_more_than_many_lines():
    lines = (f"    v{n + 1} = v{n}.{field}\n" for n, field in itertools.product(range(40), "ab"))
    flow = flow_of_source("def f(v0):\n" + "".join(lines) + "    return v40")
    assert len(flow.variables["v0"]) <= 1000  # there are 2**40 paths from v0 to v40
