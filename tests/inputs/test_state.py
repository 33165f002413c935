"""A hit leaves the process as the run would have: later steps hit on the second run, and are right when they don't."""

import textwrap
import zlib

import pytest

from ..support import needs

pytestmark = needs("datasets")

# Three splits share the module. In the second version the last split is another, so it alone has to compute.
SPLITS = """\
import h
parts = [ds.select([0, 1]), ds.select([2, 3]), ds.select(«[4, 5]|[5, 2, 1]»)]
show(*[part.map(h.f) for part in parts])
--- h.py
"""
MODEL = "class Model:\n    def __init__(self): self.width = len(open('w.txt').read())\n    def __call__(self, row): return {'x': row['text'][: self.width]}\n"
WIDTH = "\n--- w.txt\nabc"

# Those that a hit restores, or that needn't be: only the last split computes.
RESTORED = {
    "a counter": "N = 0\ndef f(row):\n    global N\n    N += 1\n    return {'x': N}",
    "a seen-set": "S = set()\ndef f(row):\n    new = row['text'] not in S\n    S.add(row['text'])\n    return {'x': new}",
    "a vocabulary": "V = {}\ndef f(row): return {'x': [V.setdefault(w, len(V)) for w in row['text'].split()]}",
    "lists in a defaultdict": "import collections\nD = collections.defaultdict(list)\ndef f(row):\n    D[len(row['text']) % 2].append(row['id'])\n    return {'x': str(D)}",
    "one of many objects": "class C:\n    def __init__(self): self.n = 0\nL = [C() for _ in range(500)]\ndef f(row):\n    L[7].n += 1\n    return {'x': L[7].n}",
    "a bounded queue": "import collections\nQ = collections.deque(maxlen=3)\ndef f(row):\n    Q.append(row['id'])\n    return {'x': list(Q)}",
    "the last row": "LAST = None\ndef f(row):\n    global LAST\n    was, LAST = LAST, row['text']\n    return {'x': str(was)}",
    "a mean from the first row": "M = None\ndef f(row):\n    global M\n    M = M or len(row['text'])\n    return {'x': M}",
    "a field": "class C:\n    n = 0\n    def __call__(self, row):\n        self.n += 1\n        return {'x': self.n}\nf = C()",
    "a class's field": "class C:\n    n = 0\ndef f(row):\n    C.n += 1\n    return {'x': C.n}",
    "a closure": "def make(n):\n    def f(row):\n        nonlocal n\n        n += 1\n        f.calls += 1\n        return {'x': n + f.calls}\n    f.calls = 0\n    return f\nf = make(0)",
    "a generator of its own": "import random\nR = random.Random(1)\nf = lambda row: {'x': R.random()}",
    "numpy's": "import numpy as np\nR = np.random.default_rng(1)\nf = lambda row: {'x': R.random()}",
    "a lazy model": MODEL + "M = None\ndef f(row):\n    global M\n    M = M or Model()\n    return M(row)" + WIDTH,
    "a lazy model, a flag and a counter": MODEL
    + "class S:\n    def __init__(self): self.loaded, self.model, self.calls = False, None, 0\n    def __call__(self, row):\n        if not self.loaded:\n            self.loaded, self.model = True, Model()\n        self.calls += 1\n        return {**self.model(row), 'n': self.calls}\nf = S()"
    + WIDTH,
    "models by name": MODEL
    + "MODELS = {}\ndef f(row):\n    if 'a' not in MODELS:\n        MODELS['a'] = Model()\n    return MODELS['a'](row)"
    + WIDTH,
    "a cached_property": MODEL
    + "import functools\nclass S:\n    @functools.cached_property\n    def model(self): return Model()\ns = S()\nf = lambda row: s.model(row)"
    + WIDTH,
    "an lru_cache": "import functools\n@functools.lru_cache(2)\ndef g(text): return text.upper()\nf = lambda row: {'x': g(row['text'])}",
    "a module that is imported late": "def f(row):\n    from late import M\n    return M(row)\n--- late.py\n"
    + MODEL
    + "M = Model()"
    + WIDTH,
    "a module that is imported by name": "import importlib\nf = lambda row: importlib.import_module('late').M(row)\n--- late.py\n"
    + MODEL
    + "M = Model()"
    + WIDTH,
    "a lazy client": "import mmap\nC = None\ndef f(row):\n    global C\n    C = C or {'link': mmap.mmap(-1, 1)}\n    return {'x': len(C)}",
    "a rate limit's clock": "import time\nLAST = 0.0\ndef f(row):\n    global LAST\n    LAST = time.monotonic()\n    return {'x': 1}",
    "a start time that is logged": "import logging, time\nT = time.time()\ndef f(row):\n    logging.debug(time.time() - T)\n    return {'x': 1}",
}
# Those that can't be restored: the skipped splits run again first.
REPLAYED = {
    "itertools.count": "import itertools\nN = itertools.count()\nf = lambda row: {'x': next(N)}",
    "a running generator": "G = (n * n for n in range(99))\nf = lambda row: {'x': next(G)}",
    "one of many rows": "R = [{'id': n, 'tags': []} for n in range(500)]\ndef f(row):\n    R[7]['tags'].append(row['id'])\n    return {'x': str(R[7])}",
    "an array": "import numpy as np\nT = np.zeros(1)\ndef f(row):\n    T[0] += row['id']\n    return {'x': T[0]}",
    "objects in a list, and a counter": "class C: pass\nL, N = [], [0]\ndef f(row):\n    L.append(C())\n    N[0] += 1\n    return {'x': len(L) + N[0]}",
    "a database in memory": "import sqlite3\nD = sqlite3.connect(':memory:')\nD.execute('create table t (a)')\nf = lambda row: {'x': D.execute('insert into t values (1)').lastrowid}",
    "a counter in a module that is imported late": "def f(row):\n    import late\n    late.N += 1\n    return {'x': late.N}\n--- late.py\nN = 0",
}


@pytest.mark.parametrize("name", [*RESTORED, *REPLAYED])
def test_splits_that_share_something_hit_on_the_second_run_and_are_right_after_a_change(judge, name):
    counts = judge.runs(SPLITS + {**RESTORED, **REPLAYED}[name], (1, 1, 2, 2))[1]
    assert counts == [3, 0, 1 if name in RESTORED else 3, 0]


@pytest.mark.parametrize("name", [name for name, text in RESTORED.items() if text.endswith(WIDTH)])
def test_what_a_lazy_load_read_is_followed_by_every_split(judge, name):
    judge.assert_follows(SPLITS.replace("«[4, 5]|[5, 2, 1]»", "[4, 5]") + RESTORED[name].replace("abc", "«ab|abcd»"))


def test_the_script_sees_what_a_skipped_step_would_have_filled(judge):
    text = """
        import collections
        counts = collections.Counter()
        ds = ds.map(lambda row: {"x": counts.update(row["text"].split()) or 0})
        common = [word for word, _ in counts.most_common(«1|2»)]
        show(ds.map(lambda row: {"y": common}), counts)
    """
    assert judge.runs(text, (1, 1, 2))[1] == [2, 0, 1]


def test_a_reset_between_two_steps_is_heeded(judge):
    text = """
        seen = set()
        def is_new(row): return row["text"] not in seen and not seen.add(row["text"])
        first = ds.select([0, 1]).filter(is_new)
        «|seen.clear()»
        show(first, ds.select([2, 3]).filter(is_new))
    """
    judge.assert_follows(text)


@pytest.mark.parametrize(
    "name", ["a lazy model", "models by name", "an lru_cache", *(name for name in RESTORED if "imported" in name)]
)
def test_running_a_cell_again_hits(judge, name):
    script = "import h, os\nds.map(h.f)\nbefore = sorted(os.listdir('data'))\nds.map(h.f)\nshow(sorted(os.listdir('data')) == before)\n--- h.py\n"
    assert judge.copy.write(script + RESTORED[name]).run().rows == "[True]"


@pytest.mark.parametrize("options", ["", "batched=True"])
def test_but_not_if_the_first_run_changed_what_the_second_gives(judge, options):
    text = f"""
        seen = set()
        def f(rows):
            size = len(seen)
            seen.add(str(rows["id"]))
            return {{"x": [size] * 6 if {bool(options)} else size}}
        show(ds.map(f, {options}), ds.map(f, {options}))
    """
    assert judge.runs(text, (1, 1))[1] == [2, 0]


def test_state_in_workers_makes_their_number_count(judge):
    text = "import h\nds = ds.map(h.f, num_proc=«None|6»)\nshow(sorted(ds['x']) == list(range(1, 7)) «|and 0 or 0»)\n--- h.py\n"
    assert judge.runs(text + RESTORED["a counter"], (1, 2))[1] == [1, 1]


def test_a_skipped_step_that_cannot_be_run_again_is_warned_of(judge):
    text = """
        import itertools
        N, STEP = itertools.count(), 1
        f = lambda row: {"x": next(N) * STEP}
        first = ds.map(f)
        STEP = «2|3»
        ds = ds.map(f)
    """
    errors = [judge.copy.write(text, side).run().errors for side in (1, 2)]
    assert ["load_from_cache_file=False" in each for each in errors] == [False, True]


def test_no_credential_enters_a_record(judge):
    text = """
        import os
        STATE, TOKEN = {"key": os.environ["A_KEY"], "calls": 0}, None
        def f(row):
            global TOKEN
            TOKEN = TOKEN or {"header": os.environ["A_KEY"]}
            STATE["calls"] += 1
            return {"x": len(STATE)}
        ds = ds.map(f)
    """
    import base64
    import json

    assert judge.copy.write(textwrap.dedent(text)).run(A_KEY="sk-secret").computed == 1
    for path in judge.copy.records():
        stored = zlib.decompress(path.read_bytes())
        edits = [base64.b64decode(edit) for _, edit in json.loads(stored)["edits"]]
        assert b"calls" in edits[0] and not any(b"secret" in each for each in (stored, *edits))
