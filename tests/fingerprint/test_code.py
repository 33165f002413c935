"""The user's code counts by value wherever it lives, and nothing else about it does.

Each case is a small project in two variants, written as `variants` describes: «a|b» is `a` in one and `b` in the other.
"""

import sys

import pytest

from .variants import assert_alike, assert_apart

# The variants give different results, so they must have different keys.
EDITS = {
    "body": "def f(x): return x * «2|3»",
    "operator": "f = lambda x: x «+|-» 1",
    "equal constants of two types": "def f(x): return «1|True», x",
    "sign of zero": "def f(x): return «0.0|-0.0»",
    "keyword default": "def f(x, *, k=«1|2»): return k",
    "keyword name": "def f(x): return dict(«a|b»=x)",
    "default set later": "def f(x, k=1): return k\nf.__defaults__ = («1|2»,)",
    "function attribute": "def f(x): return f.k\nf.k = «1|2»",
    "docstring that is read": "def f(x):\n    '«a|b»'\n    return f.__doc__",
    "exception handler's reach": """
        def f(x):
            try:
                «1 / 0|pass»
            except ZeroDivisionError:
                return 0
        """,
    "closure of a closure": "def a(k):\n    g = lambda: k\n    return lambda x: g()\nf = a(«1|2»)",
    "global read in a class body": "K = «1|2»\ndef f(x):\n    class C:\n        k = K\n    return C.k",
    "global that shadows a builtin": "«|len = lambda s: 0»\ndef f(x): return len('ab')",
    "patched builtin": "import builtins\n«|builtins.oct = lambda x: 0»\ndef f(x): return oct(x)",
    "a value put among the builtins": "import builtins\nbuiltins.K = «1|2»\ndef f(x): return K",
    "the script as a module": "import sys\nK = «1|2»\ndef f(x): return sys.modules[__name__].K",
    "the script, imported by a module": "from h import f\nK = «1|2»\n--- h.py\ndef f(x):\n    import __main__\n    return __main__.K",
    "globals() through a variable": "K, NAME = «1|2», 'K'\ndef f(x): return globals()[NAME]",
    "globals() through a helper": "K = «1|2»\ndef get(n): return globals()[n]\ndef f(x): return get('K')",
    "globals() by prefix": "def clean_en(): return «1|2»\nL = 'en'\ndef f(x): return globals()[f'clean_{L}']()",
    "exec": "K = «1|2»\ndef f(x):\n    out = {}\n    exec('y = K', globals(), out)\n    return out",
    "own module through sys.modules": "import sys\nK = «1|2»\ndef f(x): return getattr(sys.modules[__name__], 'K')",
    "eval of a module's attribute": "import h\ndef f(x): return eval('h.K')\n--- h.py\nK = «1|2»",
    "mutual recursion": "def f(x): return x and g(x - 1)\ndef g(x): return f(x) + «1|2»",
    "method": "class C:\n    def m(self, x): return «1|2»\nf = C().m",
    "inherited method": "class A:\n    def m(self): return «1|2»\nclass B(A): pass\nb = B()\nf = lambda x: b.m()",
    "order of bases": "class A: k = 1\nclass B: k = 2\nclass C(«A, B|B, A»): pass\nf = lambda x: C.k",
    "property": "class C:\n    @property\n    def p(self): return «1|2»\nc = C()\nf = lambda x: c.p",
    "static method": "class C:\n    @staticmethod\n    def m(x): return «1|2»\nf = lambda x: C.m(x)",
    "metaclass": "class M(type):\n    def m(cls): return «1|2»\nclass C(metaclass=M): pass\nf = lambda x: C.m()",
    "field of a proxy": """
        class Inner:
            def __getstate__(self): return {}
        class Proxy:
            def __getattr__(self, name): return getattr(self.inner, name)
        p = Proxy(); p.inner, p.k = Inner(), «1|2»
        f = lambda x: p.k
        """,
    "slot": "class C: __slots__ = ('k',)\nc = C(); c.k = «1|2»\nf = lambda x: c.k",
    "dataclass default factory": """
        import dataclasses
        @dataclasses.dataclass
        class C:
            k: list = dataclasses.field(default_factory=lambda: [«1|2»])
        f = lambda x: C()
        """,
    "order of enum members": "import enum\nE = enum.Enum('E', «{'A': 1, 'B': 2}|{'B': 2, 'A': 1}»)\nf = lambda x: list(E)",
    "named tuple fields": "import collections\nP = collections.namedtuple('P', '«a b|b a»')\nf = lambda x: P(1, 2).a",
    "defaultdict factory": "import collections\nD = collections.defaultdict(lambda: «1|2»)\nf = lambda x: D.copy()[x]",
    "attribute of a Counter subclass": """
        import collections
        class C(collections.Counter): pass
        c = C(); c.k = «1|2»
        f = lambda x: c.k
        """,
    "singledispatch overload": """
        import functools
        @functools.singledispatch
        def f(x): return 0
        @f.register(int)
        def _(x): return «1|2»
        """,
    "context manager": """
        import contextlib
        @contextlib.contextmanager
        def c(): yield «1|2»
        def f(x):
            with c() as k: return k
        """,
    "one list or two": "A = []; B = «A|[]»\ndef f(x):\n    A.append(x)\n    return B",
    "file open for reading": "open('d', 'w').write('«a|b»')\nD = open('d')\nf = lambda x: D.read()",
    "imported helper's helper": "from h import f\n--- h.py\nfrom g import k\ndef f(x): return k()\n--- g.py\nk = lambda: «1|2»",
    "imported method": "from h import C\nf = C()\n--- h.py\nclass C:\n    def __call__(self, x): return «1|2»",
    "imported decorator": """
        from h import f
        --- h.py
        import functools
        def twice(g):
            @functools.wraps(g)
            def wrapper(x): return g(x) * «2|3»
            return wrapper
        @twice
        def f(x): return x
        """,
    "submodule": "import p.q\nf = lambda x: p.q.K\n--- p/__init__.py\n--- p/q.py\nK = «1|2»",
    "module in a closure": "def a():\n    import h\n    return lambda x: h.K\nf = a()\n--- h.py\nK = «1|2»",
    "module passed around": "import h\ndef f(x): return getattr(h, 'k'.upper())\n--- h.py\nK = «1|2»",
    "module's __getattr__": "import h\nf = lambda x: h.K\n--- h.py\ndef __getattr__(name): return «1|2»",
    "imported constant set from outside": "import h\nh.K = «1|2»\nf = h.f\n--- h.py\nK = 0\ndef f(x): return K",
    "imported constant read from a file": "open('d', 'w').write('«a|b»')\nfrom h import f\n--- h.py\nK = open('d').read()\nf = lambda x: K",
    "import inside, two deep": "def f(x):\n    from h import g\n    return g()\n--- h.py\nfrom i import g\n--- i.py\ng = lambda: «1|2»",
    "relative import inside": """
        from p.a import f
        --- p/__init__.py
        --- p/a.py
        def f(x):
            from . import b
            return b.K
        --- p/b.py
        K = «1|2»
        """,
    "import inside, from a namespace package": "def f(x):\n    import n.m.h\n    return n.m.h.K\n--- n/m/h.py\nK = «1|2»",
    "import inside, set from outside": "import h\nh.K = «1|2»\ndef f(x):\n    import h\n    return h.K\n--- h.py\nK = 0",
    "import inside, edited after it was loaded": """
        «import h|»
        open('h.py', 'w').write('class C:\\n    def m(self): return 2')
        def f(x):
            from h import C
            return C().m()
        --- h.py
        class C:
            def m(self): return 1
        """,
    "import_module": "import importlib\nf = lambda x: importlib.import_module('h').K\n--- h.py\nK = «1|2»",
    "import_module of a default": "import importlib\nf = lambda x, name='h': importlib.import_module(name).K\n--- h.py\nK = «1|2»",
    "import_module of a setting": "import importlib\nSTEP = 'h:K'\nf = lambda x: importlib.import_module(STEP[0]).K\n--- h.py\nK = «1|2»",
    "import_module by prefix": "import importlib\nN = 'q'\nf = lambda x: importlib.import_module(f'p.{N}').K\n--- p/__init__.py\n--- p/q.py\nK = «1|2»",
    "variable by prefix": "import os\nos.environ['APP_3'] = '«a|b»'\nf = lambda x: os.environ[f'APP_{x}']",
    "variable in upper case": "import os\nos.environ['MODE'] = '«a|b»'\nf = lambda x, key='mode': os.environ[key.upper()]",
    "getenv": "import os\nos.environ['MODE'] = '«a|b»'\nf = lambda x: os.getenv('MODE')",
    "getenv under another name": "import os\nfrom os import getenv as g\nos.environ['M'] = '«a|b»'\nf = lambda x: g('M')",
    "variable set or not": "import os\n«|os.environ['MODE'] = ''»\nf = lambda x: 'MODE' in os.environ",
    "variable named by a global": "import os\nK = 'MODE'; os.environ[K] = '«a|b»'\nf = lambda x: os.environ[K]",
    "variable named by a field": """
        import os
        os.environ['MODE'] = '«a|b»'
        class C:
            def __call__(self, x): return os.environ[self.key]
        f = C(); f.key = 'MODE'
        """,
    "variable in expandvars": "import os\nos.environ['MODE'] = '«a|b»'\nf = lambda x: os.path.expandvars('in $MODE')",
    "variable read by an import inside": """
        import os
        os.environ['MODE'] = '«a|b»'
        def f(x):
            import h
            return h.K
        --- h.py
        import os
        K = os.environ['MODE']
        """,
    "command line": "import sys\nsys.argv.append('«a|b»')\nf = lambda x: sys.argv[1]",
    "library constant": "import string\nstring.digits = '«a|b»'\nf = lambda x: string.digits",
    "library function replaced": "import html\n«|html.escape = lambda s: s»\nf = lambda x: html.escape('<')",
    "library function mocked": """
        import html, unittest.mock
        html.escape = unittest.mock.Mock(return_value=«1|2»)
        f = lambda x: html.escape('<')
        """,
    "library function swapped": "import math\n«|math.floor = math.ceil»\nf = lambda x: math.floor(1.5)",
    "library method replaced": """
        import textwrap
        W = textwrap.TextWrapper()
        «|textwrap.TextWrapper._split = lambda self, text: ['?']»
        f = lambda x: W.wrap('a')
        """,
    "library class attribute": "import csv\ncsv.excel.delimiter = '«,|;»'\nf = lambda x: csv.excel().delimiter",
}

# The variants give one result, so they must have one key, both before and after `f` is called.
NON_EDITS = {
    "comments and blank lines": "«|# a\n\n»def f(x):«|  # b\n»\n    return [y«|  # c\n»\n for y in range(x)]",
    "a class moved down the file": "«|\n\n\n»def f(x):\n    class C: k = 3\n    return C.k",
    "order of methods": "class C:\n    «def a(s): pass\n    def b(s): pass|def b(s): pass\n    def a(s): pass»\nf = lambda x: C().a()",
    "name of the imported file": "from «h|g» import f\n--- «h|g».py\nclass C: k = 1\ndef f(x): return C.k",
    "unused global": "U = «1|2»\ndef f(x): return x",
    "unused global beside eval": "U, K = «1|2», 1\ndef f(x): return eval('K')",
    "unused function of a module": "import h\nf = lambda x: h.g()\n--- h.py\ndef g(): return 1\ndef u(): return «1|2»",
    "set in a nested function": "def f(x): return [w in {'a', 'bb', 'ccc', ('d', 'e')} for w in 'ab']",
    "set as a default": "def f(x, s=frozenset('abcdef')): return len(s)",
    "set of functions that know the set": """
        def a(): return len(S)
        def b(): return len(S) + 1
        def c(): return b()
        S = {a, b, c}
        f = lambda x: sum(g() for g in S)
        """,
    "set of enum members": "import enum\nE = enum.Enum('E', 'A B C D')\nS = {E.A, E.B, E.D}\nf = lambda x: E.A in S",
    "flags combined by use": "import enum\nF = enum.Flag('F', 'A B')\nf = lambda x: (F.A | F.B, ~F.A) and 1",
    "dataclass with a sentinel": """
        import dataclasses
        @dataclasses.dataclass
        class C:
            k: object = object()
            s: frozenset = frozenset('abcdef')
        f = lambda x: len(C().s)
        """,
    "generic class": """
        import typing
        T = typing.TypeVar('T')
        class C(typing.Generic[T]):
            k: typing.Optional['C'] = None
        f = lambda x: typing.get_type_hints(C) and C[int]().k
        """,
    "class that was pickled or checked": """
        import abc, pickle
        class C(abc.ABC): pass
        f = lambda x: bool(pickle.dumps(C())) and isinstance(x, C)
        """,
    "singledispatch used": "import functools\n@functools.singledispatch\ndef f(x): return 0",
    "random.shuffle": "import random\nfrom random import shuffle, random as r\ndef f(x): shuffle([x]); random.shuffle([x]); r()",
    "standard streams": "import sys\nfrom sys import stderr\ndef f(x): print(x, file=stderr); sys.stderr.write('a')",
    "a log file": "LOG = open('«a|b».log', 'w')\ndef f(x): LOG.write('a')",
    "locks and loggers": """
        import logging, threading
        L, R, G = threading.Lock(), threading.Condition(), logging.getLogger(__name__)
        def f(x):
            with L, R: G.info('a')
        """,
    "rank": "import os\nos.environ['LOCAL_RANK'] = '«0|1»'\nf = lambda x: bool(os.environ['LOCAL_RANK'])",
    "a variable that isn't named": "import os\nos.environ['OTHER'] = '«0|1»'\nf = lambda x: os.getenv('MODE', '_')",
    "a variable that it sets": "import os\ndef f(x): os.environ['QUIET'] = '1'",
    "import inside, of a library that is loaded or not": "«|import colorsys»\ndef f(x):\n    import colorsys\n    return 1",
    "import inside, of a loaded module with other names": """
        import h
        def f(x):
            import h
            from h import g
            return [g(h.K) for _ in "a"]
        --- h.py
        K, UNUSED = 1, «1|2»
        def g(k): return k
        """,
    "an import that fails": "def f(x):\n    try:\n        import not_installed_anywhere\n    except ImportError:\n        return 1",
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_changes_the_fingerprint(project, name):
    assert_apart(project, EDITS[name])


@pytest.mark.parametrize("name", NON_EDITS)
def test_a_change_that_is_not_behaviour_keeps_the_fingerprint(project, name):
    assert_alike(project, NON_EDITS[name])


def test_hashing_imports_none_of_the_users_code(project):
    project.write("package/__init__.py", "raise SystemExit('imported')")
    project.write("package/part.py", "K = 1")
    script = """
        import shims, sys
        def f():
            from package.part import K
        print(len(shims.fingerprint(f)), "package" in sys.modules)
    """
    assert project.run(script) == "32 False"


def test_notebook_cells_count_by_their_code_and_not_their_number():
    import shims

    def cell(source, number):
        namespace = {"__name__": "__main__"}
        exec(compile(source, f"<ipython-input-{number}>", "exec"), namespace)
        return shims.fingerprint(namespace["f"])

    assert cell("f = lambda: 1", 1) == cell("\nf = lambda: 1", 2) != cell("f = lambda: 2", 3)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14")
def test_an_annotation_that_cannot_be_evaluated_is_no_error(project):
    assert project.run('import shims\ndef f(row: "Row" | None): pass\nprint(len(shims.fingerprint([f])))') == 32
