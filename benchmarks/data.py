"""Many small objects, beside the fastest peer and C pickle: `python benchmarks/data.py [SCALE [NAME]]`.

CPU time, the least of interleaved runs. Memory is the peak that tracemalloc sees, in sizes of the data. The peers
take minutes on larger data, so they run only at scale 1.
"""

import dataclasses
import gc
import pickle
import random
import sys
import time
import tracemalloc

import joblib
import numpy
import pandas
from dask.tokenize import tokenize
from datasets.fingerprint import Hasher

import shims


@dataclasses.dataclass
class Example:
    id: int
    text: str
    score: float
    labels: list


def words(count):
    draw = random.Random(0)
    return ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(3, 9))) for _ in range(count)]


def json_rows(count):
    def row(i):
        return {"id": i, "question": f"q {i}", "answers": {"text": [f"t {i}"], "start": [i]}, "tags": ["a", f"b {i}"]}

    return list(map(row, range(count)))


def trie(count):
    root = {}
    for word in words(count):
        node = root
        for letter in word:
            node = node.setdefault(letter, {})
        node["$"] = True
    return root


def vectors(count):
    return {f"word {i}": numpy.full(50, i, "float32") for i in range(count)}


def frame(count):
    cells = {"text": [f"t {i}" for i in range(count)], "tokens": [["a", f"b {i}"] for i in range(count)]}
    return pandas.DataFrame(cells, dtype=object)


SHAPES = {
    "{} JSON rows": (20_000, json_rows),
    "a dict of {} short lists": (50_000, lambda n: {f"word {i}": [i, i + 1, i + 2] for i in range(n)}),
    "{} dataclasses": (30_000, lambda n: [Example(i, f"text {i}", i / 7, ["a", "b"]) for i in range(n)]),
    "a trie of {} words": (10_000, trie),
    "a dict of {} numpy vectors": (10_000, vectors),
    "a set of {} frozensets": (30_000, lambda n: {frozenset((word, f"{i}")) for i, word in enumerate(words(n))}),
    "a frame of {} rows of objects": (50_000, frame),
    "{} keys that share one list": (50_000, lambda n: dict.fromkeys(map(str, range(n)), words(10_000))),
    "{} keys that share one text": (50_000, lambda n: dict.fromkeys(map(str, range(n)), " ".join(words(10_000)))),
}
PEERS = {"datasets": Hasher.hash, "joblib": joblib.hash, "Dask": tokenize}


def least_seconds(functions, data):
    times = {name: [] for name in functions}
    for turn in range(9):
        for name, function in functions.items():
            if not turn or sum(times[name]) < 1.5:
                gc.collect()
                start = time.process_time()
                function(data)
                times[name].append(time.process_time() - start)
    return {name: min(found) for name, found in times.items()}


def row(name, count, make, peers):
    tracemalloc.start()
    data = make(count)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    tracemalloc.start()
    shims.fingerprint(data)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    peers = {} if "share" in name else peers  # some hash the value once for each holder, for minutes
    times = least_seconds({"shims": shims.fingerprint, "pickle": pickle.dumps, **peers}, data)
    ours = times["shims"]
    faster = f"{min(map(times.get, peers)) / ours:.1f}" if peers else ""
    cells = f"{ours * 1000:,.1f} ms", faster, f"{ours / times['pickle']:.1f}", f"{extra / size:.2f}"
    return " | ".join([name.format(f"{count:,}"), *cells])


if __name__ == "__main__":
    scale, only = int((sys.argv[1:] or [1])[0]), "".join(sys.argv[2:])
    shims.fingerprint([frame(1), vectors(1), Example(1, "", 1, [])])  # imports the shims
    print("| Data | Time | Times faster than the fastest peer | Times pickle's time | Extra memory |")
    print("|---" * 5 + "|")
    for name, (count, make) in SHAPES.items():
        if only in name:
            print(f"| {row(name, count * scale, make, PEERS if scale == 1 else {})} |", flush=True)
