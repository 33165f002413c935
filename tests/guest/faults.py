"""Run as a script: make one function of shims fail in a real job, many times over, and print what went wrong.

Each try is three runs of the job in forked processes, on one cache: a first run, one after its input file has changed,
and one after that has changed back. One of them has the fault. All three must give the right rows.
"""

import collections
import json
import os
import pickle
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import shims.auto

HOME = os.path.dirname(shims.__file__) + os.sep
GUARD = (HOME + "_base/guard.py", HOME + "_base/replacements.py")  # which nothing can guard
WORDS = ["one", "two", "one"]

calls = []


def word():
    calls.append(1)
    return Path("word.txt").read_text()


def label(row):
    return {"label": f"{word()} {row['n']}"}


def is_long(row):
    return len(row["label"]) > row["n"] + 3 and row["label"].startswith(word())


def generate():
    yield {"word": word()}


class Counter:
    def __init__(self, start):
        self.start = start


shims.recipe(Counter)(lambda counter: (Counter, (counter.start,)))


def count(counter, step):
    return f"{word()} {counter.start + step}"


def with_datasets():
    import datasets

    rows = datasets.load_from_disk("rows")
    kept = rows.map(label).filter(is_long)
    return list(kept["label"]), list(datasets.Dataset.from_generator(generate, cache_dir="generated")["word"])


def with_joblib():
    import joblib

    cached = joblib.Memory("memory", verbose=0).cache(count)
    return [cached(Counter(start), step) for start, step in [(0, 0), (0, 1), (1, 1), (0, 0)]]


JOBS = {
    "datasets": (with_datasets, lambda word: ([f"{word} 0", f"{word} 1"], [word])),
    "joblib": (with_joblib, lambda word: [f"{word} {number}" for number in (0, 1, 2, 0)]),
}


class Tracer:
    """Counts the calls of our functions by our own code. A call from outside is a door, and is guarded inside."""

    def __init__(self, fault=None):
        self.counts, self.fault, self.has_failed = collections.Counter(), fault, False

    def __call__(self, frame, event, argument):
        code, caller = frame.f_code, frame.f_back.f_code.co_filename
        if code.co_filename.startswith(HOME) and caller.startswith(HOME) and code.co_filename not in GUARD:
            if caller == GUARD[0]:
                return
            place = f"{code.co_filename[len(HOME) :]}:{code.co_firstlineno}:{code.co_name}"
            self.counts[place] += 1
            if (place, self.counts[place]) == self.fault:
                self.has_failed = True
                raise ZeroDivisionError("on purpose")


def run(job, fault=None, *, traced=True):
    """(result or traceback, counts, whether the fault was reached), from a child process."""
    reading, writing = os.pipe()
    if not os.fork():
        tracer = Tracer(fault)
        try:
            sys.settrace(tracer if traced else None)
            result = job()
        except BaseException:
            result = traceback.format_exc(limit=-8)
        sys.settrace(None)
        with open(writing, "wb") as pipe:
            pickle.dump((result, tracer.counts, tracer.has_failed), pipe)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        outcome = pickle.load(pipe)
    os.wait()
    return outcome


def prepare(name, root):
    os.chdir(tempfile.mkdtemp(dir=root))
    os.environ["SHIMS_CACHE"] = os.path.abspath("cache")
    if name == "datasets":
        import datasets

        datasets.disable_progress_bar()
        datasets.Dataset.from_dict({"n": [0, 1, 2]}).save_to_disk("rows")


def history(name, root, faulty=None, fault=None):
    prepare(name, root)
    for index, word in enumerate(WORDS):
        Path("word.txt").write_text(word)
        yield word, *run(JOBS[name][0], fault if index == faulty else None, traced=faulty in (None, index))


def main(name, seed, tries):
    warnings.simplefilter("ignore")
    root, draw, (job, expected) = os.getcwd(), random.Random(int(seed)), JOBS[name]
    prepare(name, root)
    Path("word.txt").write_text("none")
    job(), job()  # so that the children have nothing to import
    counts = [counts for _, _, counts, _ in history(name, root)]
    places = sorted((index, place) for index, counted in enumerate(counts) for place in counted)
    wrong, reached = [], 0
    for index, place in draw.sample(places, min(int(tries), len(places))):
        fault = place, draw.randint(1, counts[index][place])
        for word, result, _, has_failed in history(name, root, index, fault):
            reached += has_failed
            if result != expected(word):
                wrong.append(f"after a fault in run {index} at {fault}, with {word!r}: {result}")
    print(json.dumps({"places": len(places), "reached": reached, "wrong": wrong}))


if __name__ == "__main__":
    main(*sys.argv[1:])
