"""Working state in an imported module counts by the statement that sets it. Configuration counts by its value."""

import textwrap

import pytest

from ..support import needs
from .variants import assert_alike, assert_apart, run


def module(text, main=""):
    return f"import h\n{main}\nf = h.f\n--- h.py\n{textwrap.dedent(text)}"


LAZY = """
    _MODEL = «None|None»
    def model():
        global _MODEL
        if _MODEL is None:
            _MODEL = {"weight": 2}
        return _MODEL
    def f(x): return model()["weight"]
"""

WORKING = {
    "lazy model": LAZY,
    "lazy model that is never declared": """
        def f(x):
            global _MODEL
            if "_MODEL" not in globals():
                _MODEL = [2]
            return _MODEL
    """,
    "lazy import": """
        _json = None
        def f(x):
            global _json
            if _json is None:
                import json as _json
            return _json.dumps(x)
    """,
    "memo": "MEMO = {}\ndef f(x):\n    if x not in MEMO:\n        MEMO[x] = x * 2\n    return MEMO[x]",
    "memo that can be cleared": "MEMO = {}\ndef f(x): return MEMO.setdefault(x, 1)\ndef clear(): MEMO.clear()",
    "memo shared with another step": "M = {}\ndef f(x): return M.setdefault(x, 1)\ndef g(x): return M.setdefault(x, 2)",
    "memo in a default": "def f(x, memo={}): return memo.setdefault(x, 1)",
    "memo in a decorator": """
        import functools
        def remember(g):
            seen = {}
            @functools.wraps(g)
            def wrapper(x):
                wrapper.calls += 1
                if x not in seen:
                    seen[x] = g(x)
                return seen[x]
            wrapper.calls = 0
            return wrapper
        @remember
        def f(x): return x
    """,
    "counter": "N = 0\ndef f(x):\n    global N\n    N += 1",
    "counter in a dict": "STATS = {'rows': 0}\ndef f(x): STATS['rows'] += 1",
    "Counter": "import collections\nSEEN = collections.Counter()\ndef f(x): SEEN[x] += 1; SEEN['all'] += 1",
    "counter on the function": "def f(x): f.calls += 1\nf.calls = 0",
    "itertools.count": "import itertools\nN = itertools.count()\ndef f(x): next(N)",
    "counter in another module": "import s\nfrom s import LOG\ndef f(x): s.N += 1; LOG.append(x); s.read()\n--- s.py\nN = 0\nLOG = []\nread = lambda: (N, LOG)",
    "counter on a class": "class C:\n    made = 0\n    def __init__(self): C.made += 1; type(self).last = 1\nf = lambda x: C() and 1",
    "singleton": """
        class C:
            _one = None
            @classmethod
            def get(cls):
                if cls._one is None:
                    cls._one = cls()
                return cls._one
        f = lambda x: C.get() and 1
    """,
    "service object": """
        import functools, sqlite3, time
        class Service:
            def __init__(self):
                self.db, self.calls, self.cache, self.model = sqlite3.connect(":memory:"), 0, {}, None
                self.started = time.time()
            @functools.cached_property
            def table(self): return {1: 2}
            def look_up(self, x):
                self.calls += 1
                self.cache[x] = self.table
                self.model = self.model or object()
                return 1
        SERVICE = Service()
        def f(x): return SERVICE.look_up(x)
    """,
    "clock": "import time\nSTART = time.time()\nDEADLINE = START + 9\ndef f(x): return START < DEADLINE",
    "clock in a dict": "from datetime import datetime\nRUN = {'at': datetime.now(), 'k': 1}\ndef f(x): return RUN['k']",
    "run id": "import os, uuid\nRUN = f'{uuid.uuid4()}-{os.getpid()}'\ndef f(x): return bool(RUN)",
    "random generator": "import random\nRNG = random.Random()\ndef f(x): RNG.shuffle([1, 2])",
    "connection": "import sqlite3\nDB = sqlite3.connect(':memory:')\ndef f(x): return DB.execute('select 1').fetchone()",
    "connection on a class": "import sqlite3\nclass C: db = sqlite3.connect(':memory:')\nf = lambda x: C.db and 1",
    "thread pool": "from concurrent.futures import ThreadPoolExecutor\nP = ThreadPoolExecutor(1)\nf = lambda x: P.submit(abs, x).result()",
    "queue": "import queue\nQ = queue.Queue()\ndef f(x): Q.put(x)",
    "thread-local": "import threading\nT = threading.local()\ndef f(x): T.session = object()",
    "something unreadable in a list": "import mmap\nM = [mmap.mmap(-1, 1)]\nf = lambda x: len(M)",
    "device from the rank": "import os\nos.environ['LOCAL_RANK'] = str(os.getpid())\nD = 'cuda:' + os.environ['LOCAL_RANK']\nf = lambda x: D[:4]",
}

SETTINGS = {
    "a memo's first entries": module("M = {}\nM[3] = «1|2»\ndef f(x): return M.setdefault(x, 0)"),
    "what a memo is filled from": module("K = 0\nM = {}\ndef f(x): return M.setdefault(x, K)", "h.K = «1|2»"),
    "what a lazy model is loaded by": module(LAZY.replace("«None|None»", "None").replace("2}", "«1|2»}")),
    "a counter's start": module("B = «1|2»\nN = B\ndef f(x):\n    global N\n    N += 1\n    return N"),
    "a start set by a call": module(
        "def reset():\n    global N\n    N = «1|2»\nreset()\ndef f(x):\n    global N\n    N += 1\n    return N"
    ),
    "a setting beside a counter": module(
        "C = {'k': 0, 'n': 0}\ndef f(x):\n    C['n'] += 1\n    return C['k']", "h.C['k'] = «1|2»"
    ),
    "a setting beside a connection": module(
        "import sqlite3\nC = {'k': 0, 'db': sqlite3.connect(':memory:')}\nf = lambda x: C['k']", "h.C['k'] = «1|2»"
    ),
    "a lazy model with a setter": module(
        LAZY + "    def use(m):\n        global _MODEL\n        _MODEL = m\n", "h.use({'weight': «1|2»})"
    ),
    "a table that only unreached code writes": module(
        "R = []\ndef add(rule): R.append(rule)\nf = lambda x: R", "h.add(«1|2»)"
    ),
    "a field that a method sets": module(
        """
        class C:
            k = calls = 0
            def configure(self, k): self.k = k
            def apply(self):
                self.calls += 1
                return self.k
        c = C()
        f = lambda x: c.apply()
        """,
        "h.c.configure(«1|2»)",
    ),
    "a field that the constructor loads": "open('d', 'w').write('«a|b»')\n"
    + module(
        """
        class C:
            def __init__(self): self._load()
            def _load(self): self.words = open("d").read()
        c = C()
        f = lambda x: c.words
        """
    ),
    "a class attribute that a class method sets": module(
        "class C:\n    k = 0\n    @classmethod\n    def set(cls, k): cls.k = k\nf = lambda x: C.k", "h.C.set(«1|2»)"
    ),
    "the schema of a connection": module(
        """
        import sqlite3
        DB = sqlite3.connect(":memory:")
        DB.execute("create table t as select «1|2»")
        f = lambda x: DB.execute("select * from t").fetchone()
        """
    ),
    "a generator's seed": module("import random\nS = «1|2»\nRNG = random.Random(S)\nf = lambda x: RNG.random()"),
    "a draw after a seed": module("import random\nrandom.seed(«1|2»)\nK = random.random()\nf = lambda x: K"),
    "a model that was put on the rank's device": "open('d', 'w').write('«a|b»')\n"
    + module(
        """
        import os
        class Model:
            def __init__(self, device): self.weights = open("d").read()
        DEVICE = os.environ.get("LOCAL_RANK")
        MODEL = Model(DEVICE)
        f = lambda x: MODEL.weights
        """
    ),
    "a counter in the main script": "N = 0\ndef f(x):\n    global N\n    N += 1\n    return N\n«|f(0)»",
    "a counter in a closure that is passed in": """
        import h
        f = h.counter(«1|2»)
        --- h.py
        def counter(n):
            def f(x):
                nonlocal n
                n += 1
                return n
            return f
        """,
}

NAMED = """
    _MODEL = None
    def model(name="base"):
        global _MODEL
        if _MODEL is None:
            folder = f"models/{name}"
            _MODEL = {"weight": folder}
        return _MODEL
    def f(x): return model()["weight"]
"""
MEMO = "M = {}\ndef f(x): return M.setdefault(x, 0)"
DRAW = "import random\nRNG = random.Random()\ndef seed(s): RNG.seed(s)\ndef f(x): return RNG.random()"
SERVICE = """
    class C:
        one = model = None
        def load(self, name="base"):
            self.model = self.model or name
            return self.model
    c = C()
    def f(x):
        C.one = C.one or 1
        return c.load(), C.one
"""

SET_BY_THE_SCRIPT = {
    "a lazy model, assigned": module(NAMED, "h._MODEL = {'weight': «1|2»}"),
    "a lazy model, loaded with another argument": module(NAMED, "h.model('«large|small»')"),
    "the same in main()": module(NAMED, "def main():\n    from h import model\n    model(name=«1|2»)\nmain()"),
    "after a local import": "def set_up():\n    import h\n    h._MODEL = {'weight': «1|2»}\nset_up()\nfrom h import f\n--- h.py\n"
    + textwrap.dedent(NAMED),
    "for a function that imports the module": "import h\nh.model(«1|2»)\ndef f(x):\n    import h\n    return h.f(x)\n--- h.py\n"
    + textwrap.dedent(NAMED),
    "a memo's entry": module(MEMO, "h.M[3] = «1|2»"),
    "a memo under another name": module(MEMO, "from h import M as table\ntable.update({3: «1|2»})"),
    "a generator, replaced": module(DRAW, "import random\nh.RNG = random.Random(«1|2»)"),
    "a generator, seeded": module(DRAW, "h.RNG.seed(«1|2»)"),
    "a generator, seeded by its module": module(DRAW, "h.seed(«1|2»)"),
    "a draw, replaced": module("import random\nSEED = random.randint(0, 99)\nf = lambda x: SEED", "h.SEED = «1|2»"),
    "an object's field": module(SERVICE, "h.c.model = «1|2»"),
    "an object's field, by its method": module(SERVICE, "h.c.load(«1|2»)"),
    "a class's field": module(SERVICE, "h.C.one = «1|2»"),
}

LEFT_BY_THE_SCRIPT = {
    "warmed up": module(NAMED, "«|h.model()»"),
    "a library's function of the same name": module(SERVICE, "import io, json\njson.load(io.StringIO('1'))"),
    "freed": module(NAMED, "h._MODEL = None"),
    "emptied": module(MEMO, "h.M.clear()\nh.M = {}\nh.M = dict()"),
    "tried out": module("LAST = None\ndef f(x):\n    global LAST\n    LAST = x\n    return 1", "h.f(«1|2»)"),
    "a running maximum": module(
        "TOP = 0\ndef g(x):\n    global TOP\n    TOP = max(TOP, x)\n    return 1\nf = lambda x: g(x)", "h.g(«1|2»)"
    ),
    "loaded by the job": "import h\ndef f(x): return h.model('large')\n«|f(1)»\n--- h.py\n" + textwrap.dedent(NAMED),
    "loaded by another job": module(
        NAMED, "def g(x): return h.model('large')\nsteps = [g, lambda x: h.model('large')]"
    ),
    "a clock, restarted": module("import time\nT = time.time()\nf = lambda x: T > 0", "import time\nh.T = time.time()"),
    "a generator, never seeded": module(DRAW + " < 2"),
    "a connection, replaced": module(WORKING["connection"], "import sqlite3\nh.DB = sqlite3.connect(':memory:')"),
}


@pytest.mark.parametrize("name", SET_BY_THE_SCRIPT)
def test_what_the_main_script_sets_counts_by_value(project, name):
    assert_apart(project, SET_BY_THE_SCRIPT[name])


@pytest.mark.parametrize("name", LEFT_BY_THE_SCRIPT)
def test_what_it_only_uses_or_resets_stays_working_state(project, name):
    assert_alike(project, LEFT_BY_THE_SCRIPT[name])


@needs("IPython")
def test_what_a_notebook_sets_counts_by_value(project):
    project.write("h.py", NAMED)
    cells = ["import h, shims\nkeys = []", "h.model()", "not python (", "%time h.f(1)", "h._MODEL = {'weight': 1}"]
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in {cells!r}:
            shell.run_cell(cell, store_history=True)
            shell.run_cell("keys.append(shims.fingerprint(h.f))", store_history=True)
        keys = shell.user_ns["keys"]
        print([keys.index(key) for key in keys])
    """
    assert project.run(script, env={"IPYTHONDIR": str(project.root)}) == [0, 0, 0, 0, 4]


@pytest.mark.parametrize("name", WORKING)
def test_working_state_does_not_move_the_fingerprint(project, name):
    assert_alike(project, module(WORKING[name]))


@pytest.mark.parametrize("name", SETTINGS)
def test_what_configures_it_does(project, name):
    assert_apart(project, SETTINGS[name])


@needs("httpx", "requests")
def test_http_clients_count_by_their_statement(project):
    clients = """
        import httpx, requests
        A, B = httpx.Client(timeout=1), requests.Session()
        def f(x): A.cookies.set("a", "b"); B.cookies.set("a", "b")
    """
    assert_alike(project, module(clients))


def test_results_of_old_code_do_not_get_the_key_of_code_edited_since_the_import(project):
    new = "N = 200\ndef f(x):\n    global N\n    N += 1\n    return N"
    edited_late = run(
        project,
        module(new.replace("200", "1"), f"open('h.py', 'w').write({new!r})"),
        1,
        {"PYTHONDONTWRITEBYTECODE": ""},
    )
    fresh = run(project, module(new), 2)
    assert edited_late["result"] != fresh["result"]
    assert edited_late["before"] != fresh["before"]
