"""What watching a step costs, beside datasets alone: `python benchmarks/steps.py [compute] [rows] [check] [hits]`."""

import os
import subprocess
import sys
import tempfile
import time

from fingerprint import ms, table
from measure import extra_megabytes, seconds

# Each side is a process that maps once for each line that it is sent, so that the two can take turns.
WORKER = """
import sys, time
if sys.argv[1] == "on":
    import shims.auto
import datasets
from PIL import Image
datasets.disable_progress_bar()
data = datasets.load_from_disk("data")
def count(row): return {"words": len(row["text"].split())}
def decode(row): return {"pixel": Image.open(row["path"]).convert("L").getpixel((0, 0))}
for line in sys.stdin:
    start = time.perf_counter()
    result = eval(line)
    print(time.perf_counter() - start, flush=True)
    data.cleanup_cache_files()
"""
COMPUTING = {
    "counts the words of 20,000 rows": "data.map(count, load_from_cache_file=False)",
    "opens and decodes 20,000 images of 64 by 64 pixels": "data.map(decode, load_from_cache_file=False)",
}


def compute(rounds=9):
    import datasets
    import numpy as np
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        paths = [os.path.join(folder, f"{index}.jpg") for index in range(20_000)]
        image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), "uint8"))
        for path in paths:
            image.save(path)
        datasets.Dataset.from_dict({"path": paths, "text": ["a few words " * 9] * len(paths)}).save_to_disk(
            f"{folder}/data"
        )
        pipes = {"cwd": folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sides = {side: subprocess.Popen([sys.executable, "-c", WORKER, side], **pipes) for side in ("on", "off")}

        def once(side, call):
            print(call, file=sides[side].stdin, flush=True)
            return float(sides[side].stdout.readline())

        def row(name, call):
            on, off = map(min, zip(*[(once("on", call), once("off", call)) for _ in range(rounds)]))
            return name, ms(on), ms(off), f"{on / off - 1:+.1%}"

        table(["A map that", "shims", "Without", "Difference"], (row(*case) for case in COMPUTING.items()))
        for process in sides.values():
            process.communicate()


def rows():
    import datasets

    from shims.hashers.datasets import rows

    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict({"text": [f"{n} words " * 50 for n in range(200_000)]}).save_to_disk(folder)
        data = datasets.load_from_disk(folder)

        def row(name, **options):
            def copy():
                return data.map(dict, load_from_cache_file=False, new_fingerprint="copy", **options)

            result = copy()
            times = seconds({"map": copy, "digest": lambda: rows.of(result)}, 5)
            return name, ms(times["map"]), ms(times["digest"]), f"{times['digest'] / times['map']:.1%}"

        header = ["Copying 200,000 rows of 600 bytes", "The map, without shims", "Their digest", "Share"]
        table(header, [row("row by row"), row("in batches", batched=True)])


def check():
    import datasets

    import shims

    shims.install("datasets")

    def row(count):
        with tempfile.TemporaryDirectory() as folder:
            paths = [os.path.join(folder, str(index // 1000), f"{index}.jpg") for index in range(count)]
            for path in paths:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.close(os.open(path, os.O_CREAT))
            time.sleep(0.1)
            datasets.Dataset.from_dict({"path": paths}).save_to_disk(f"{folder}/data")
            data = datasets.load_from_disk(f"{folder}/data")

            def step():
                data.map(lambda rows: {"size": list(map(os.path.getsize, rows["path"]))}, batched=True)

            def bare():
                for path in paths:
                    os.stat(path)

            step()
            times = seconds({"hit": step, "stat": bare}, 5)
            ratio = f"{times['hit'] / times['stat']:.1f}"
            return f"{count:,}", f"{ms(times['hit'])}, +{extra_megabytes(step):,.0f} MB", ms(times["stat"]), ratio

    table(["Recorded files", "A hit", "A loop of `os.stat`", "Ratio"], map(row, (100_000, 1_000_000)))


HITS = """
import os, sys, timeit
if sys.argv[1] == "on":
    import shims.auto
import datasets, joblib
datasets.disable_progress_bar()
data = datasets.load_from_disk("data")
def count(row): return {"words": len(row["text"].split())}
cached = joblib.Memory("store", verbose=0).cache(count)
work = eval(f"lambda: {sys.argv[2]}")
work()
print(min(timeit.repeat(work, number=20, repeat=15)) / 20)
"""


def hits(rounds=5):
    import datasets

    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict({"text": ["a few words"] * 1000}).save_to_disk(f"{folder}/data")

        def once(call, side, notes):
            environment = {**os.environ, "SHIMS_NOTES": notes, "SHIMS_CACHE": f"{folder}/shims"}
            return float(subprocess.check_output([sys.executable, "-c", HITS, side, call], cwd=folder, env=environment))

        def row(name, call):
            sides = ("on", "1"), ("on", "0"), ("off", "0")
            return name, *map(ms, map(min, zip(*[[once(call, *side) for side in sides] for _ in range(rounds)])))

        calls = {"`map`": "data.map(count)", "`joblib.Memory`": "cached({'text': 'a'})"}
        table(["A hit on a small function", "shims", "With no notes", "Without"], map(row, calls, calls.values()))


if __name__ == "__main__":
    import datasets

    datasets.disable_progress_bar()
    parts = {"compute": compute, "rows": rows, "check": check, "hits": hits}
    for part in sys.argv[1:] or parts:
        parts[part]()
