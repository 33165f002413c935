"""What having shims on costs a job that has no use for it: `python benchmarks/overhead.py [word in a row's name]`.

For each row, two new processes take turns, one with shims and one without. Each has caches of its own.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from typing import NamedTuple

from fingerprint import ms, table

# `n` is new in each call, so a call that uses it is a miss.
SIDE = """
import itertools, os, sys, time
if sys.argv[1] == "on":
    import shims.auto
def count(row, extra=0): return {"words": len(row["text"].split()) + extra}
def count_all(rows, extra): return {"words": [len(text.split()) + extra for text in rows["text"]]}
def stored(size, name="data", column=None):
    import datasets
    datasets.disable_progress_bar()
    datasets.Dataset.from_dict({"text": column or [f"a few words, {n} " * 3 for n in range(size)]}).save_to_disk(name)
    return datasets.load_from_disk(name)
def cached(function):
    import joblib
    return joblib.Memory("store", verbose=0).cache(function)
def files(size, content=b""):
    os.makedirs("data", exist_ok=True)
    for index in range(size):
        with open(f"data/{index}", "wb") as file:
            file.write(content)
    return [f"data/{index}" for index in range(size)]
exec(compile(open("setup.py").read(), os.path.abspath("setup.py"), "exec"))
work = eval("lambda n: " + sys.argv[2])
numbers = itertools.count()
for line in sys.stdin:
    start = time.process_time()
    for n in itertools.islice(numbers, int(line)):
        work(n)
    print((time.process_time() - start) / int(line), flush=True)
"""
MAP = "data.map(count, fn_kwargs={'extra': n})"
MEMORY = "f = cached(count)"
IMAGES = """
import io, numpy
from PIL import Image
Image.fromarray(numpy.random.default_rng(0).integers(0, 255, (64, 64, 3), "uint8")).save(jpeg := io.BytesIO(), "jpeg")
data = stored(0, "paths", files(5_000, jpeg.getvalue()))
def decode(row, extra): return {"pixel": Image.open(row["text"]).convert("L").getpixel((0, 0)) + extra}
"""
NESTED = """
data, others = stored(50), stored(200, "others")
def pick(row, extra): return {"others": len(others.filter(lambda other: (other["text"], extra) != (row["text"], -1)))}
"""
FILE_LIST = """
FILES = files(3_000)
@cached
def load(index): return open(FILES[index]).read()
"""


class Case(NamedTuple):
    name: str
    setup: str
    work: str
    calls: int = 1  # in a turn
    turns: int = 15


CASES = [
    Case("A `map` hit on a small function", "data = stored(1_000)", "data.map(count)", 10),
    Case("A `map` miss on 100 rows", "data = stored(100)", MAP, 5),
    Case("The same in a folder of 20,000 files", "data = stored(100); files(20_000)", MAP, 2),
    Case("A miss on 20,000 rows", "data = stored(20_000)", MAP),
    Case(
        "A batched miss on 500,000 rows",
        "data = stored(500_000)",
        "data.map(count_all, batched=True, fn_kwargs={'extra': n})",
    ),
    Case("A miss that decodes 5,000 small images", IMAGES, "data.map(decode, fn_kwargs={'extra': n})", turns=9),
    Case("A `filter` inside each of 50 rows", NESTED, "data.map(pick, fn_kwargs={'extra': n})", turns=9),
    Case("A `joblib.Memory` hit on a small function", MEMORY, "f({'text': 'a'})", 100),
    Case("A miss on one", MEMORY, "f({'text': 'a'}, n)", 50),
    Case(
        "The same with torch and transformers imported",
        f"import torch, transformers; {MEMORY}",
        "f({'text': 'a'}, n)",
        50,
    ),
    Case("A miss that opens one of 3,000 listed files", FILE_LIST, "load(n)", 10),
    Case(
        "A hit with a 200 MB array",
        "import numpy; values = numpy.arange(25_000_000.0)\n@cached\ndef size(values): return len(values)",
        "size(values)",
        turns=5,
    ),
]


def start(case, side, folder):
    folder = os.path.join(folder, side)
    os.mkdir(folder)
    for name, text in (("job.py", SIDE), ("setup.py", case.setup)):
        with open(os.path.join(folder, name), "w") as file:
            file.write(text)
    variables = {**os.environ, "SHIMS_CACHE": f"{folder}/shims", "HF_DATASETS_CACHE": f"{folder}/datasets"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "job.py", side, case.work], cwd=folder, env=variables, **pipes)


def turn(process, calls):
    print(calls, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def row(case):
    with tempfile.TemporaryDirectory() as folder:
        sides = [start(case, side, folder) for side in ("on", "off")]
        first_on, first_off = (turn(process, 1) for process in sides)
        pairs = [[turn(process, case.calls) for process in sides] for _ in range(case.turns)]
        for process in sides:
            process.communicate()
    on, off = map(statistics.median, zip(*pairs))
    ratio = statistics.median(with_shims / without for with_shims, without in pairs)
    return case.name, ms(on), ms(off), f"{ratio:.2f}", f"{(first_on - first_off) * 1000:+,.0f} ms"


if __name__ == "__main__":
    chosen = [case for case in CASES if not sys.argv[1:] or any(word in case.name for word in sys.argv[1:])]
    table(["Work", "shims", "Without", "Ratio", "The process's first call"], map(row, chosen))
