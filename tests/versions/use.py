"""What one process sees of a library: `python -m tests.versions.use NAME STAGE FOLDER`, which writes FOLDER/STAGE.json.

The stage is `with` shims, `without` them, or `copies`, which loads the pickles that `with` left.
"""

import importlib
import importlib.util
import json
import os
import pkgutil
import sys
import tempfile
import traceback
from pathlib import Path

import cloudpickle

import shims
from shims._base import import_hook

from . import ordinary
from .environments import ROWS

# These run something when they are imported, or are not for users.
SKIPPED = ("_", "test", "conftest", "setup", "cli", "demo", "example")


def submodules(library):
    """The public ones, and those that the shim waits for."""
    found = pkgutil.iter_modules(getattr(sys.modules[library], "__path__", []))
    public = [f"{library}.{each.name}" for each in found if not each.name.startswith(SKIPPED)]
    return [name for name in import_hook.awaited() if name.startswith(f"{library}.")] + public


def outcome(function, *args):
    try:
        return {"value": function(*args)}
    except shims.ShimsError as error:
        return {"refused": str(error)}
    except (Exception, SystemExit):
        return {"error": traceback.format_exc(limit=-4)}


class Cases:
    def __init__(self, name, library, folder):
        self.folder = folder
        tests = [f"tests.libraries.{lane}test_{name}" for lane in ("", "wide.")]
        self.names = {library: sys.modules[library], **vars(ordinary)}
        for module in filter(importlib.util.find_spec, tests):
            self.names.update(vars(importlib.import_module(module)))
        self.table = {**self.names.get("STORED", {}), **ordinary.ORDINARY.get(name, {})}

    def make(self, kind):
        os.chdir(tempfile.mkdtemp(dir=self.folder))
        return eval(self.table[kind][0], self.names)

    def use(self, kind, obj):
        return repr(eval(self.table[kind][1], {**self.names, "x": obj}))

    def run(self, kind):
        return self.use(kind, self.make(kind))

    def dump(self, kind):
        obj = self.make(kind)
        key = shims.fingerprint(obj)
        if kind not in ordinary.KEY_ONLY:
            (self.folder / f"{kind}.pickle").write_bytes(cloudpickle.dumps(obj))
        return key

    def load(self, kind):
        os.chdir(tempfile.mkdtemp(dir=self.folder))
        if kind in ordinary.KEY_ONLY:
            obj = self.make(kind)
        else:
            obj = cloudpickle.loads((self.folder / f"{kind}.pickle").read_bytes())
        return shims.fingerprint(obj), self.use(kind, obj)


def main(name, stage, folder):
    folder = Path(folder)
    if stage != "without":
        importlib.import_module("shims.auto")
    importlib.import_module(ROWS[name].trigger)
    library = ROWS[name].trigger.partition(".")[0]
    cases = Cases(name, library, folder)

    first = None if stage == "with" else json.loads((folder / "with.json").read_text())
    if stage == "copies":
        seen = {kind: outcome(cases.load, kind) for kind, key in first["keys"].items() if "value" in key}
    else:
        modules = first["imports"] if first else submodules(library)
        seen = {"imports": {each: outcome(lambda name: bool(__import__(name)), each) for each in modules}}
        seen["uses"] = {kind: outcome(cases.run, kind) for kind in cases.table}
        if stage == "with":
            usable = [kind for kind in cases.table if "value" in seen["uses"][kind]]
            seen["keys"] = {kind: outcome(cases.dump, kind) for kind in usable}
    (folder / f"{stage}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
