"""How often the cache is right, beside datasets alone: `python benchmarks/outcomes.py [changes] [kinds]`.

A change is a small script that is run, edited and run again. Its rows are judged against a run with an empty cache.
A kind is the first of a library's stored samples in the tests. Libraries that aren't installed are left out.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = str(Path(__file__).resolve().parents[1])
SIDES = {"datasets alone": "", "with shims": "import shims.auto\n"}
START = """\
import argparse, dataclasses, functools, glob, json, logging, os, random, re, sqlite3, time
from datasets import Dataset, load_from_disk
ds = load_from_disk("data")
"""
MAP = "\nds = ds.map(lambda row: {'out': f(row['text'])})"
ARGS = "args = argparse.Namespace(length={}, rate={})\ndef f(text): return text[: args.length]"
WORDS = "def f(text): return [word for word in text.split() if word not in open('stop.txt').read()]"

# `«a|b»` is a in the first run and b in the second. `--- name` starts another file.
CHANGES = {
    "a constant": "def f(text): return text[:«3|4»]" + MAP,
    "a global": "N = «3|4»\ndef f(text): return text[:N]" + MAP,
    "a helper": "def g(text): return text.«upper|title»()\ndef f(text): return g(text)" + MAP,
    "a pattern": "P = re.compile('«a|t»')\ndef f(text): return P.sub('', text)" + MAP,
    "an option that is read": ARGS.format("«3|4»", 1) + MAP,
    "a function in a module": "from h import f" + MAP + "\n--- h.py\ndef f(text): return text[:«3|4»]",
    "a module's constant": "import h\ndef f(text): return text[: h.N]" + MAP + "\n--- h.py\nN = «3|4»",
    "a method in a module": "import h\nf = h.C().m" + MAP + "\n--- h.py\nclass C:\n def m(self, t): return t[:«3|4»]",
    "a late import": "def f(text):\n import h\n return text[: h.N]" + MAP + "\n--- h.py\nN = «3|4»",
    "a file that is read first": "S = open('s').read()\ndef f(text): return text + S" + MAP + "\n--- s\n«a|b»",
    "a file that the function reads": WORDS + MAP + "\n--- stop.txt\n«the|cat»",
    "a lazily read file": "@functools.lru_cache\ndef s(): return open('s').read()\nf = lambda t: t + s()"
    + MAP
    + "\n--- s\n«a|b»",
    "a new file in a folder": "def f(text): return sorted(glob.glob('d/*'))" + MAP + "\n--- d/«a|b»\n",
    "a generator's file": "def g(): yield {'x': open('s').read()}\nds = Dataset.from_generator(g)\n--- s\n«a|b»",
    "an environment variable": "os.environ['N'] = '«3|4»'\ndef f(text): return os.environ['N']" + MAP,
    "a seed": "random.seed(«1|2»)\ndef f(text): return random.random()" + MAP,
    "the clock": "def f(text): return time.time()" + MAP,
    "nothing": "def f(text): return text.upper()" + MAP,
    "nothing, with a set": "S = {'a', 'the', 'cat', 'of'}\ndef f(text): return [w in S for w in text.split()]" + MAP,
    "nothing, with a stemmer": "import Stemmer\nS = Stemmer.Stemmer('english')\nf = lambda t: S.stemWord(t)" + MAP,
    "nothing, with a connection": "db = sqlite3.connect(':memory:')\n"
    "def f(text): return db.execute('select upper(?)', [text]).fetchone()[0]" + MAP,
    "a comment": "«|# why\n»def f(text): return text.upper()" + MAP,
    "a docstring": "def f(text):\n '«Loud|Upper case»'\n return text.upper()" + MAP,
    "a local's name": "def f(text):\n «a|loud» = text.upper()\n return «a|loud»" + MAP,
    "an unused function": "from h import f" + MAP + "\n--- h.py\ndef f(text): return text\ndef g(): return «1|2»",
    "an option that isn't read": ARGS.format(3, "«1|2»") + MAP,
    "a key that isn't read": "C = {'n': 3, 'out': '«a|b»'}\ndef f(text): return text[: C['n']]" + MAP,
    "a field that isn't read": "class C:\n def m(self, t): return t[: self.n]\nc = C()\nc.n, c.d = 3, '«a|b»'\nf = c.m"
    + MAP,
    "the number of workers": "ds = ds.map(lambda row: {'n': len(row['text'])}, num_proc=«None|2»)",
    "a file's time": WORDS + "\nos.utime('stop.txt')" + MAP + "\n--- stop.txt\nthe",
    "a log's text": "def f(text):\n logging.debug('«row|a row»')\n return text" + MAP,
    "a memo that is warmed": "M = {}\ndef f(text): return M.setdefault(text, text.upper())\n«|f('a')»" + MAP,
}


def python(folder, *arguments, seed="1"):
    homes = {"HF_HOME": f"{folder}/cache", "SHIMS_CACHE": f"{folder}/shims", "PYTHONPATH": ROOT}
    environment = {**os.environ, **homes, "PYTHONHASHSEED": seed, "SHIMS_AUTO": "0"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    return None if done.returncode else done.stdout


def run(folder, first_line, change, number):
    """Its rows, and whether it computed any."""
    main, *others = re.split(r"(?m)^--- (.+)\n", re.sub(r"(?s)«(.*?)\|(.*?)»", lambda match: match[number], change))
    files = {"main.py": f"{first_line}{START}{main}\nprint(ds.to_list())", **dict(zip(others[::2], others[1::2]))}
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    before = set(Path(folder).rglob("*.arrow")), set(Path(folder).rglob("*.record"))
    rows = python(folder, "main.py", seed=str(number))
    assert rows is not None, change
    return rows, before != (set(Path(folder).rglob("*.arrow")), set(Path(folder).rglob("*.record")))


def judge(data, change):
    def runs(first_line, numbers=(1, 2)):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(data, f"{folder}/data")
            return [run(folder, first_line, change, number) for number in numbers]

    old, new = (runs("", [number])[0][0] for number in (1, 2))  # each in a new folder
    verdicts = []
    for (first, _), (second, computed) in map(runs, SIDES.values()):
        if old != new:
            verdicts.append("stale" if first == second else "followed")
        else:
            verdicts.append("stale" if second != new else "needless" if computed else "hit")
    return old != new, verdicts


def changes(pool):
    import datasets

    datasets.disable_progress_bar()
    with tempfile.TemporaryDirectory() as data:
        datasets.Dataset.from_dict({"text": ["the cat sat", "a dog ran far"]}).save_to_disk(data)
        found = dict(zip(CHANGES, pool.map(lambda change: judge(data, change), CHANGES.values())))
    for title, verdict, matters in (("Stale rows", "stale", True), ("Needless recomputes", "needless", False)):
        count = sum(does_matter == matters for does_matter, _ in found.values())
        wrong = [[name for name, (_, each) in found.items() if each[side] == verdict] for side in range(len(SIDES))]
        print(f"| {title}, in {count} changes | {len(wrong[0])} | {len(wrong[1])}: {'; '.join(wrong[1])} |", flush=True)


MAKE = """
import pickle, sys, dill
from datasets.fingerprint import Hasher
from tests.old_pickles import samples
name = sys.argv[1]
x = samples.evaluate(name, 0)
holder = lambda: x
before = Hasher.hash(holder)
does = samples.behaviour(name, x)
assert Hasher.hash(holder) == before
try:
    data = pickle.dumps(x)
except Exception:
    data = dill.dumps(x)
open("copy", "wb").write(data)
print(before, does)
"""
LOAD = """
import pickle, sys
from tests.old_pickles import samples
print(samples.behaviour(sys.argv[1], pickle.load(open("copy", "rb"))))
"""


def works(first_line, name):
    """Its key holds after use and in a second process, and a copy in a third does what it does."""
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder, "work")  # the same path each time, which favours datasets alone
        made = []
        for seed in "12":
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            made.append(python(work, "-c", first_line + MAKE, name, seed=seed))
            if made[-1] is None or made[-1] != made[0]:
                return False
        return python(work, "-c", first_line + LOAD, name) == made[0].partition(" ")[2]


def kinds(pool):
    sys.path.insert(0, ROOT)
    from tests.old_pickles import samples

    names = [path.stem for path in sorted(samples.FOLDER.glob("format_1/*.pickle"))]
    names = [name for name in names if samples.libraries(name) and samples.is_available(name)]
    names = list({name.partition("-")[0]: name for name in reversed(names)}.values())
    found = [list(pool.map(works, [line] * len(names), names)) for line in SIDES.values()]
    failed = "; ".join(name for name, good in zip(names, found[1]) if not good)
    print(f"| Objects that travel and keep their key, of {len(names)} | {sum(found[0])} | {sum(found[1])}: {failed} |")


if __name__ == "__main__":
    print(f"| | {' | '.join(SIDES)} |\n|---|---|---|")
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for part in sys.argv[1:] or ("changes", "kinds"):
            {"changes": changes, "kinds": kinds}[part](threads)
