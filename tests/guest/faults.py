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
from typing import Callable, NamedTuple

import shims.auto

HOME = os.path.dirname(shims.__file__) + os.sep
GUARD = HOME + "_base/guard.py"
UNGUARDABLE = (GUARD, HOME + "_base/replacements.py")  # the guard itself
WORDS = ["one", "two", "one"]  # the input file's text in each of the three runs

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


class Job(NamedTuple):
    run: Callable
    expected: Callable  # takes the input file's text, and returns what `run` must


JOBS = {
    "datasets": Job(with_datasets, lambda word: ([f"{word} 0", f"{word} 1"], [word])),
    "joblib": Job(with_joblib, lambda word: [f"{word} {number}" for number in (0, 1, 2, 0)]),
}


class Fault(NamedTuple):
    place: str  # a function of shims, as "file:line:name"
    call_number: int  # which of its calls fails, counting from 1


class Outcome(NamedTuple):
    result: object  # the job's, or a traceback's text
    counts: collections.Counter  # of the calls, by place
    has_failed: bool  # whether the run reached the fault


class Tracer:
    """A trace function that counts the calls of our functions by our own code, and makes one of those calls fail.

    A call from outside shims is left alone: that function is a wrapper, reducer or hook, whose guard is inside it.
    """

    def __init__(self, fault=None):
        self.counts = collections.Counter()
        self.fault = fault
        self.has_failed = False

    def __call__(self, frame, event, argument):
        code = frame.f_code
        caller = frame.f_back.f_code.co_filename
        if not code.co_filename.startswith(HOME) or not caller.startswith(HOME):
            return
        if code.co_filename in UNGUARDABLE or caller == GUARD:
            return
        place = f"{code.co_filename[len(HOME) :]}:{code.co_firstlineno}:{code.co_name}"
        self.counts[place] += 1
        if (place, self.counts[place]) == self.fault:
            self.has_failed = True
            raise ZeroDivisionError("on purpose")


def run(job, fault=None, *, traced=True):
    """Run a job in a child process, and return its `Outcome`."""
    reading, writing = os.pipe()
    if not os.fork():
        tracer = Tracer(fault)
        try:
            sys.settrace(tracer if traced else None)
            result = job.run()
        except BaseException:
            result = traceback.format_exc(limit=-8)
        sys.settrace(None)
        with open(writing, "wb") as pipe:
            pickle.dump(Outcome(result, tracer.counts, tracer.has_failed), pipe)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        outcome = pickle.load(pipe)
    os.wait()
    return outcome


def prepare(name, root):
    """Move to a new folder, with an empty cache."""
    os.chdir(tempfile.mkdtemp(dir=root))
    os.environ["SHIMS_CACHE"] = os.path.abspath("cache")
    if name == "datasets":
        import datasets

        datasets.disable_progress_bar()
        datasets.Dataset.from_dict({"n": [0, 1, 2]}).save_to_disk("rows")


def three_runs(name, root, faulty_run=None, fault=None):
    """Yield the input and the `Outcome` of each run. With no ``faulty_run``, all three are traced and none fails."""
    prepare(name, root)
    for index, word in enumerate(WORDS):
        Path("word.txt").write_text(word)
        if index == faulty_run:
            yield word, run(JOBS[name], fault)
        else:
            yield word, run(JOBS[name], traced=faulty_run is None)


def main(name, seed, tries):
    warnings.simplefilter("ignore")
    root = os.getcwd()
    draw = random.Random(int(seed))
    job = JOBS[name]

    prepare(name, root)
    Path("word.txt").write_text("none")
    for _ in range(2):  # a miss and a hit, so that the children have nothing to import
        job.run()

    counts_of_run = [outcome.counts for _, outcome in three_runs(name, root)]
    places = sorted((index, place) for index, counts in enumerate(counts_of_run) for place in counts)
    wrong = []
    reached = 0
    for index, place in draw.sample(places, min(int(tries), len(places))):
        fault = Fault(place, draw.randint(1, counts_of_run[index][place]))
        for word, outcome in three_runs(name, root, index, fault):
            reached += outcome.has_failed
            if outcome.result != job.expected(word):
                wrong.append(f"after a fault in run {index} at {fault}, with {word!r}: {outcome.result}")
    print(json.dumps({"places": len(places), "reached": reached, "wrong": wrong}))


if __name__ == "__main__":
    main(*sys.argv[1:])
