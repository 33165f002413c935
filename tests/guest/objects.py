"""Run as a script, `with` or `without` shims: print how the objects of every installed shim's `STORED` behave."""

import copy
import gc
import importlib
import json
import os
import pickle
import sys
import tempfile
import tracemalloc
import weakref

import shims

from ..old_pickles import samples
from ..support import LANE

REPEATS = 20
# The first outlives its model, which only the shim keeps alive. The second doesn't survive a weak reference.
CRASHES_ALONE = {"mecab-models-tagger", "kiwipiepy-kiwi"}

copies = []  # never freed, as some libraries would close a handle twice


def names():
    """Return the names of the stored samples whose libraries are installed here."""
    stored = {path.stem for path in samples.FOLDER.glob("format_*/*.pickle")} - CRASHES_ALONE
    in_lane = [name for name in stored if LANE is None or samples.is_wide(name) == (LANE == "wide")]
    return sorted(name for name in in_lane if samples.libraries(name) and samples.is_available(name))


def outcome(function, *args):
    """Return the result of a call, or None if it raises."""
    try:
        return function(*args)
    except Exception:
        return None


def shared_by_a_copy(obj):
    """For each attribute, whether a shallow copy has the same object."""
    copies.append(copy.copy(obj))
    copied = getattr(copies[-1], "__dict__", {})
    return {name: name in copied and copied[name] is value for name, value in getattr(obj, "__dict__", {}).items()}


def is_freed(name):
    """Whether an object is freed after it has been used, fingerprinted and pickled."""
    obj = samples.evaluate(name, 0)
    samples.behaviour(name, obj)
    if "shims.auto" in sys.modules:
        shims.fingerprint(obj)
        outcome(pickle.dumps, obj)
    reference = weakref.ref(obj)
    del obj
    gc.collect()
    return reference() is None


def blocks_kept(name, obj):
    """Return how many more blocks of memory shims holds after more uses of an object, as when a call log grows."""
    ours = tracemalloc.Filter(True, os.path.join(os.path.dirname(shims.__file__), "*"))
    kept = []
    tracemalloc.start()
    for _ in range(2):  # the first round fills what is bounded, such as Python's lists of free blocks
        for _ in range(REPEATS):
            samples.behaviour(name, obj)
        gc.collect()
        kept.append(len(tracemalloc.take_snapshot().filter_traces([ours]).traces))
    tracemalloc.stop()
    return kept[1] - kept[0]


def after_uninstall(names, folder):
    """Uninstall shims. Yield each name, with the behaviour of an object made before that and of one made after."""
    made = {}
    for name in names:
        os.chdir(tempfile.mkdtemp(dir=folder))
        made[name] = os.getcwd(), samples.evaluate(name, 0)
    shims.uninstall()
    for name, (home, obj) in made.items():
        os.chdir(home)
        old = outcome(samples.behaviour, name, obj)
        os.chdir(tempfile.mkdtemp(dir=folder))
        yield name, [old, outcome(lambda name: samples.behaviour(name, samples.evaluate(name, 0)), name)]


def main(how, folder):
    if how == "with":
        importlib.import_module("shims.auto")
    report = {}
    for name in names():
        os.chdir(tempfile.mkdtemp(dir=folder))
        obj = outcome(samples.evaluate, name, 0)
        if obj is None:  # it takes shims, or a newer release, to make
            continue
        report[name] = {"use": outcome(samples.behaviour, name, obj), "shared": outcome(shared_by_a_copy, obj)}
        report[name]["kept"] = outcome(blocks_kept, name, obj) if how == "with" else None
        del obj
        os.chdir(tempfile.mkdtemp(dir=folder))
        report[name]["freed"] = outcome(is_freed, name)
        gc.freeze()  # so that the next collection has little to look at
    if how == "with":
        for name, uses in after_uninstall(report, folder):
            report[name]["after uninstall"] = uses
    print(json.dumps(report), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
