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
    stored = {path.stem for path in samples.FOLDER.glob("format_*/*.pickle")} - CRASHES_ALONE
    in_lane = [name for name in stored if LANE is None or samples.is_wide(name) == (LANE == "wide")]
    return sorted(name for name in in_lane if samples.libraries(name) and samples.is_available(name))


def outcome(function, *args):
    try:
        return function(*args)
    except Exception:
        return None


def shared_by_a_copy(obj):
    """For each attribute, whether a shallow copy has the same object."""
    copies.append(copy.copy(obj))
    held = getattr(copies[-1], "__dict__", {})
    return {name: held.get(name, held) is value for name, value in getattr(obj, "__dict__", {}).items()}


def is_freed(name):
    obj = samples.evaluate(name, 0)
    samples.behaviour(name, obj)
    if "shims.auto" in sys.modules:
        shims.fingerprint(obj), outcome(pickle.dumps, obj)
    reference = weakref.ref(obj)
    del obj
    gc.collect()
    return reference() is None


def blocks_kept(name, obj):
    """How many more blocks of memory the code of shims holds after more uses, if there is a log that grows."""
    ours, kept = tracemalloc.Filter(True, os.path.join(os.path.dirname(shims.__file__), "*")), []
    tracemalloc.start()
    for _ in range(2):  # the first round fills what is bounded, such as Python's lists of free blocks
        for _ in range(REPEATS):
            samples.behaviour(name, obj)
        gc.collect()
        kept.append(len(tracemalloc.take_snapshot().filter_traces([ours]).traces))
    tracemalloc.stop()
    return kept[1] - kept[0]


def after_uninstall(names, folder):
    """What an object from before it does, and what a new one does."""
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
    seen = {}
    for name in names():
        os.chdir(tempfile.mkdtemp(dir=folder))
        obj = outcome(samples.evaluate, name, 0)
        if obj is None:  # it takes shims, or a newer release, to make
            continue
        seen[name] = {"use": outcome(samples.behaviour, name, obj), "shared": outcome(shared_by_a_copy, obj)}
        seen[name]["kept"] = outcome(blocks_kept, name, obj) if how == "with" else None
        del obj
        os.chdir(tempfile.mkdtemp(dir=folder))
        seen[name]["freed"] = outcome(is_freed, name)
        gc.freeze()  # so that the next collection has little to look at
    if how == "with":
        for name, uses in after_uninstall(seen, folder):
            seen[name]["after uninstall"] = uses
    print(json.dumps(seen), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
