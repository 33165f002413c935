"""Docstrings, annotations, names and unreached code count only where something can read them.

Each case is a program in two variants: «a|b» is `a` in variant 1 and `b` in variant 2.
"""

import re
import textwrap

import pytest

from shims import fingerprint

from .variants import assert_alike, assert_apart

# Nothing reads what differs, so the variants have one key.
FREE = {
    "a docstring": "def f(x):\n    «|'Does it.'»\n    return None",
    "a helper's docstring": "def g():\n    '«a|b»'\n    return 1\nf = lambda x: g()",
    "a method's and a class's": "class C:\n    '«a|b»'\n    def m(self, x):\n        '«a|b»'\n        return self.p\n    @property\n    def p(self):\n        '«a|b»'\nf = C().m",
    "a cached helper's": "import functools\n@functools.lru_cache\ndef g():\n    '«a|b»'\nf = lambda x: g()",
    "that of a helper which a helper calls": "def g():\n    '«a|b»'\ndef h(function): return function()\nf = lambda x: h(g)",
    "annotations": "def g(y«|: int») «|-> str»: return y\ndef f(x«|: dict»):\n    z«|: list» = g(x)\n    return z",
    "a local": "def f(x):\n    «a|z», m = x, 1\n    return «a|z» - m",
    "a local that is closed over": "def f(x):\n    «a|z», m = x, 1\n    return [(lambda: «a|z» - m - «i|j»)() for «i|j» in range(2)]",
    "a helper's parameter": "def g(«a|b»): return «a|b»\nf = lambda x: g(x)",
    "the function's name": "def «g|h»(x): return [y for y in range(x)]\nf = «g|h»",
    "a helper's name": "def «a|z»(x): return x and «a|z»(x - 1)\ndef m(): return 1\nf = lambda x: «a|z»(x) + m()",
    "a constant's name": "«A|Z», M = 1, 2\nf = lambda x: «A|Z» - M",
    "a captured variable's name": "def make(«a|z», m): return lambda x: «a|z» - m\nf = make(1, 2)",
    "a nested function's name": "def f(x):\n    def «a|b»(y):\n        '«a|b»'\n        return y\n    return «a|b»(x)",
    "a method that is never reached": "class C:\n    def m(self, x): return 1\n    def other(self): return «1|2»\nf = C().m",
    "the same in a class that the function instantiates": "class C:\n    def __init__(self, k): self.k = k\n    def m(self): return self.k\n    def other(self): return «1|2»\ndef f(x):\n    c = C(x)\n    return c.m()",
    "an overridden method": "class A:\n    def m(self, x): return «1|2»\nclass B(A):\n    def m(self, x): return 0\nf = B().m",
}
# What differs looks cosmetic but reaches the result, so the variants have different keys.
READABLE = {
    "which of a comprehension's variables is used, where cells have their names": "def f(x):\n    a, b = 1, 2\n    g = lambda: a + b\n    return [-«a|b» for a, b in [(5, 7)]]",
    "the same where it is a lambda's default": "def f(x):\n    a, b = 1, 2\n    g = lambda: a + b\n    return [(lambda y=«a|b»: y)() for a, b in [(5, 7)]]",
    "the same where they hide captured variables": "def make(a, b):\n    return lambda x: [a, b, [-«a|b» for a, b in [(5, 7)]]]\nf = make(1, 2)",
    "a docstring that is read": "def g():\n    '«a|b»'\nf = lambda x: g.__doc__",
    "one that a library reads": "import inspect\ndef g():\n    '«a|b»'\nf = lambda x: inspect.getdoc(g)",
    "one in a list of tools": "import inspect\ndef g():\n    '«a|b»'\nTOOLS = [g]\nf = lambda x: list(map(inspect.getdoc, TOOLS))",
    "a nested function's": "import inspect\ndef f(x):\n    def g():\n        '«a|b»'\n    return inspect.getdoc(g)",
    "a method's": "class C:\n    def m(self):\n        '«a|b»'\nc = C()\nf = lambda x: c.m.__doc__",
    "a class's": "class C:\n    '«a|b»'\nc = C()\nf = lambda x: c.__doc__",
    "a property's": "class C:\n    @property\n    def p(self):\n        '«a|b»'\nf = lambda x: C.p.__doc__",
    "annotations that a library reads": "import typing\ndef g(y: «int|str»): pass\nf = lambda x: typing.get_type_hints(g)",
    "a function's name": "def «a|b»(): pass\ng = «a|b»\nf = lambda x: g.__name__",
    "a class's name": "class «A|B»: pass\nc = «A|B»()\nf = lambda x: type(c).__name__",
    "its own name, from its frame": "import sys\ndef «a|b»(x): return sys._getframe().f_code.co_name\nf = «a|b»",
    "the same by inspect": "import inspect\ndef «a|b»(x): return inspect.stack()[0].function\nf = «a|b»",
    "a local, by locals()": "def f(x):\n    «a|b» = 1\n    return locals()",
    "parameters that are given by name": "def g(«a, b|b, a»): return «a - b|b - a»\nf = lambda x: g(a=1, b=2)",
    "the same by **": "def g(«a, b|b, a»): return «a - b|b - a»\nf = lambda x: g(**dict(zip('ab', (1, 2))))",
    "the same in a partial": "import functools\nf = functools.partial(lambda x, «a, b|b, a»: «a - b|b - a», a=1, b=2)",
    "a nested function's parameters": "def f(x):\n    def g(«a, b|b, a»): return «a - b|b - a»\n    return g(a=1, b=2)",
    "which local is used": "def f(x):\n    a, b = 1, 2\n    return (lambda: (a, b, «a|b»))()",
    "which global is used": "A, B = 1, 2\nf = lambda x: «A - B|B - A»",
    "which builtin is used": "f = lambda x: «min|max»(x, 1)",
    "which global another function assigns": "A = B = 0\ndef g():\n    global A\n    A = 1\nf = lambda x: g() or «A|B»",
    "which cell another function assigns": "def make(a, b):\n    def g():\n        nonlocal a\n        a = 1\n    return lambda x: g() or «a|b»\nf = make(0, 0)",
    "a base's method, through super": "class A:\n    def m(self, x): return «1|2»\nclass B(A):\n    def m(self, x): return super().m(x)\nf = B().m",
}


def observe(text, side):
    """Run one variant. Returns the fingerprint of `f`, and the result of calling `f`."""
    namespace = {"__name__": "__main__"}
    exec(re.sub(r"«(.*?)\|(.*?)»", lambda match: match[side], text), namespace)
    return fingerprint(namespace["f"]), repr(namespace["f"](3))


@pytest.mark.parametrize("name", FREE)
def test_a_cosmetic_edit_is_free(name):
    assert observe(FREE[name], 1) == observe(FREE[name], 2)


@pytest.mark.parametrize("name", READABLE)
def test_a_cosmetic_edit_counts_where_the_code_can_read_it(name):
    key, result = observe(READABLE[name], 1)
    other_key, other_result = observe(READABLE[name], 2)
    assert result != other_result
    assert key != other_key


def imported_inside(module, use="h.g(x)"):
    """A project whose `f` imports ``module`` as `h` in its own body, and returns the expression ``use``."""
    return f"def f(x):\n    import h\n    return {use}\n--- h.py\n{textwrap.dedent(module)}"


@pytest.mark.parametrize(
    "module",
    [
        "'«a|b»'\ndef g(x«|: int»):\n    '«a|b»'\n    «a|b» = k()\n    return «a|b»\ndef k(): return 1",
        "def g(x): return 1\ndef other(): return «1|2»\n«|def added(): pass»",
    ],
)
def test_cosmetic_and_unreached_edits_are_free_in_a_module_that_is_yet_to_be_imported(project, module):
    assert_alike(project, imported_inside(module), after_use=False)


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("def g(x): return k()\ndef k(): return «1|2»", "h.g(x)"),
        ("def g(x, k=«1|2»): return k", "h.g(x)"),
        ("def k(): return «1|2»\nK = k()", "h.K"),
        ("def k(): return «1|2»\nclass C:\n    def m(self): return k()", "h.C().m()"),
        ("R = []\n@R.append\ndef k(): return «1|2»", "h.R[0]()"),
        ("def g(x): return globals()[chr(107)]()\ndef k(): return «1|2»", "h.g(x)"),
        ("def k(): return «1|2»", "getattr(h, chr(107))()"),
        ("def __getattr__(name): return «1|2»", "h.k"),
        ("def k():\n    '«a|b»'", "h.k.__doc__"),
        ("'«a|b»'", "h.__doc__"),
        ("from i import k\n--- i.py\ndef k(): return «1|2»", "h.k()"),
        ("import i\ndef g(x): return i.k()\n--- i.py\ndef k(): return «1|2»", "h.g(x)"),
        ("from i import *\n--- i.py\ndef k(): return «1|2»", "h.k()"),
        ("«def g(x): return 1\ng = abs|g = abs\ndef g(x): return 1»", "h.g(x)"),
    ],
)
def test_what_is_reached_counts_in_a_module_that_is_yet_to_be_imported(project, module, use):
    assert_apart(project, imported_inside(module, use))
