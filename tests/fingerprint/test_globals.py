"""A global counts by its live value, in any module. What can't be read is the one exception.

Each case is a small project in two variants, written as `variants` describes: «a|b» is `a` in one and `b` in the other.
"""

import textwrap

import pytest

from ..support import needs
from .variants import assert_alike, assert_apart, run


def module(text, main=""):
    """A project whose `f` is in the module `h`, with the source ``text``. The script runs ``main`` after the import."""
    return f"import shims.auto, h\n{main}\nf = h.f\n--- h.py\n{textwrap.dedent(text)}"


def from_file(text):
    """Like `module`, with a file `d` for the module to read, which holds 1 in one variant and 2 in the other."""
    return "open('d', 'w').write('«1|2»')\n" + module(text)


LAZY = "M = None\ndef get(name='a'):\n    global M\n    M = M or name\n    return M\nf = lambda x: get()"
CACHED = (
    "import functools, os\n@functools.lru_cache({})\ndef get(): return os.environ.pop(chr(75))\nf = lambda x: get()"
)
# An mmap plays the part of a connection, since neither can be read.
CLIENT = "import mmap\nclass Client:\n    def __init__(self, k): self.k, self.link = k, mmap.mmap(-1, 1)\n"

# A global has another value in each variant, or in each run, so the keys must differ.
LIVE = {
    "a lazy model that is loaded": module(LAZY, "h.get('«a|b»')"),
    "a lazy model that is set by name": module(LAZY, "setattr(h, chr(77), '«a|b»')"),
    "a memo": module("M = {}\ndef f(x): return M.setdefault(x, 0)", "h.M[3] = «1|2»"),
    "a counter": module("N = 0\ndef f(x):\n    global N\n    N += 1\n    return N", "«|h.f(0)»"),
    "a memo in a default": module("def f(x, m={}): return m.setdefault(0, x)", "h.f(«1|2»)"),
    "an unbounded lru_cache": module(CACHED.format(None), "import os; os.environ['K'] = '«a|b»'; h.get()"),
    "a bounded lru_cache": module(CACHED.format(1), "import os; os.environ['K'] = '«a|b»'; h.get()"),
    "a seeded generator": from_file("import random\nR = random.Random(open('d').read())\nf = lambda x: R.random()"),
    "a generator that is seeded later": module(
        "import random\nR = random.Random()\nf = lambda x: R.random()", "h.R.seed(«1|2»)"
    ),
    "a draw after a seed": module("import random\nrandom.seed(«1|2»)\nK = random.random()\nf = lambda x: K"),
    "a database in memory": module(
        "import sqlite3\nDB = sqlite3.connect(':memory:')\nf = lambda x: DB.execute('select * from t').fetchall()",
        "h.DB.execute('create table t as select «1|2»')",
    ),
    "a loaded module that is imported inside": "import h\nh.K = [«1|2»]\ndef f(x):\n    from h import K\n    return K\n--- h.py\nK = []",
    "a loaded module behind one that isn't": "import i\ni.K = «1|2»\ndef f(x):\n    import h\n    return h.g()\n--- h.py\nimport i\ng = lambda: i.K\n--- i.py\n",
    "a clock": module("import time\nSTART = time.time()\nf = lambda x: START"),
    "a cut-off": module("import datetime as d\nT = d.datetime.now() - d.timedelta(days=30)\nf = lambda x: T"),
    "the rank": "import os; os.environ['RANK'] = '«0|1»'\n"
    + module("import os\nR = os.environ['RANK']\nf = lambda x: R"),
    "an unseeded generator": module("import random\nR = random.Random()\nf = lambda x: R.random()"),
    "a neighbour of what can't be read": module(
        "import mmap\nC = [0, mmap.mmap(-1, 1)]\nf = lambda x: C[0]", "h.C[0] = «1|2»"
    ),
    "a client's setting": module(CLIENT + "C = Client(0)\nf = lambda x: C.k", "h.C.k = «1|2»"),
    "the code that makes what can't be read": module(
        "import mmap\nN = «1|2»\nM = mmap.mmap(-1, N)\nf = lambda x: len(M)"
    ),
    "a script that replaces what can't be read": module(
        "M = None\nf = lambda x: len(M)", "import mmap; h.M = mmap.mmap(-1, «1|2»)"
    ),
}

# A global can't be read, and counts by the statements that make it. Its key must be the same in every run.
EXCEPTIONS = {
    "what can't be read": module(CLIENT + "C = Client(1)\nf = lambda x: C.k"),
    "the same on a class": module("import mmap\nclass C: link = mmap.mmap(-1, 1)\nf = lambda x: len(C.link)"),
    "a thread pool": module(
        "from concurrent.futures import ThreadPoolExecutor\nP = ThreadPoolExecutor(1)\nf = lambda x: P.submit(abs, x).result()"
    ),
}


@pytest.mark.parametrize("name", LIVE)
def test_a_global_counts_as_it_is_now(project, name):
    assert_apart(project, LIVE[name])


@pytest.mark.parametrize("name", EXCEPTIONS)
def test_a_global_that_cannot_be_read_has_one_fingerprint_in_every_run(project, name):
    assert_alike(project, EXCEPTIONS[name])


@needs("numpy")
@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
def test_numpys_generators_count_by_their_state(project, make):
    text = "import numpy as np\nR = np.random.{}({})\nf = lambda x: R.random(){}"
    assert_alike(project, module(text.format(make, "1", "")), after_use=False)
    assert_apart(project, from_file(text.format(make, "int(open('d').read())", "")))


@needs("httpx", "requests")
def test_http_clients_have_one_fingerprint(project):
    assert_alike(
        project, module("import httpx, requests\nC = httpx.Client(), requests.Session()\nf = lambda x: len(C)")
    )


def test_results_of_old_code_do_not_get_the_key_of_code_edited_since_the_import(project):
    new = "import mmap\nM = mmap.mmap(-1, 200)\nf = lambda x: len(M)"
    edited_late = run(project, module(new.replace("200", "1"), f"open('h.py', 'w').write({new!r})"), 1)
    fresh = run(project, module(new), 2)
    assert edited_late["result"] != fresh["result"]
    assert edited_late["before"] != fresh["before"]


def test_reading_a_modules_source_repeats_none_of_its_warnings(project):
    project.write("h.py", 'import mmap\nT = mmap.mmap(-1, 1)\nf = lambda x: T is 1 or "\\d"')
    script = "import shims.auto, h, sys, warnings; warnings.simplefilter(sys.argv[1]); print(shims.fingerprint(h.f))"
    assert project.run(script, "error") == project.run(script, "ignore")
