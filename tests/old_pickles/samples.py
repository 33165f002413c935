"""Storing pickles, which every later release must load, and the digests that it should give them.

`tests/libraries/test_<shim>.py` lists its own in `STORED`: a name, the expression that makes the object, and one that
uses it as `x`. `python -m tests.old_pickles.samples <shim>` stores what is missing. A stored pickle is never
rewritten: it is what a user's old pickle looks like.
"""

import importlib
import importlib.util
import io
import os
import pickle
import sys
import tempfile
from pathlib import Path

import shims
from shims._base.catalog import entries
from shims._loader import FORMAT, Later

FOLDER = Path(__file__).parent
OF_THE_CORE = {
    "shims": "tests.files.test_file",
    "keeps": "tests.explain.test_losses",
    "pickle": "tests.declare.test_standard",
    "recorded": "tests.declare.test_recorded",
    "secret": "tests.declare.test_credentials",
}


def is_wide(name):
    return (FOLDER.parent / "libraries" / "wide" / f"test_{name.partition('-')[0]}.py").exists()


def libraries(name):
    shim = name.partition("-")[0]
    # torch's and Hugging Face's own classes, which these hold, load only in the current lane, which has peft.
    more = ["peft"] * (shim in ("tokenizers", "torch", "transformers"))
    return [row.trigger.partition(".")[0] for row in entries() if row.name == shim][:1] + more


def is_available(name):
    return all(map(importlib.util.find_spec, libraries(name)))


def _tests_of(shim):
    return importlib.import_module(OF_THE_CORE.get(shim) or f"tests.libraries.{'wide.' * is_wide(shim)}test_{shim}")


def evaluate(name, part, **names):
    shim, _, kind = name.partition("-")
    return eval(_tests_of(shim).STORED[kind][part], {**vars(_tests_of(shim)), **names})


def behaviour(name, obj):
    return repr(evaluate(name, 1, x=obj))


def digest(path):
    os.environ["SHIMS_VERSIONS"] = "0"
    return shims.fingerprint(pickle.loads(path.read_bytes()))


class _FromAnotherHost(pickle.Pickler):
    """Writes each file's path as one that exists nowhere, so that it has to be found by its package or its bytes."""

    def reducer_override(self, obj):
        if type(obj) is not Later or obj.kind != "file":
            return NotImplemented
        kind, path, manifest, live, hints = obj.__reduce__()[1]
        place = f"site-packages/{hints['package']}" if "package" in hints else os.path.basename(path)
        return Later, (kind, f"/nowhere/{place}", manifest, live, hints)


def main(*wanted):
    importlib.import_module("shims.auto")
    os.environ["SHIMS_EMBED"] = "1"
    for name in (f"{shim}-{kind}" for shim in wanted for kind in _tests_of(shim).STORED):
        path = FOLDER / f"format_{FORMAT}" / f"{name}.pickle"
        if not path.exists():
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                obj, data = evaluate(name, 0), io.BytesIO()
                _FromAnotherHost(data, 4).dump(obj)
                path.with_suffix(".txt").write_text(behaviour(name, obj) + "\n", encoding="utf-8")
                path.write_bytes(data.getvalue())
                os.chdir(FOLDER)
            print(f"stored {name}")
        if not path.with_suffix(".digest").exists():
            path.with_suffix(".digest").write_text(digest(path) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
