"""`list` and `doctor`: which shims are on here, and whether they work."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import json
import os
import pickle
import platform
import subprocess
import sys
from typing import Any

from .._base.errors import ShimsError, cause_of
from .._base.origins import of_path
from .._base.table import Row, row_of, rows
from .._registry import activation, declared
from .diff import diff
from .render import printable

_SECONDS = 300
_PICKLERS = ("dill", "cloudpickle", "xxhash")


def names() -> list[str]:
    return sorted({row.name for row in rows()})


def report(wanted: list[str], *, try_them: bool, as_json: bool) -> int:
    """The exit status is 1 if a shim is broken, or if one that was asked for by name is not on."""
    found = [_describe(name, try_them) for name in wanted or names()]
    found.sort(key=lambda shim: shim["version"] is None)
    about = _about() if try_them else {}
    if as_json:
        print(json.dumps({**about, "shims": found}, indent=2))
    else:
        table = [
            ("shim", "version", "state", ""),
            *((s["name"], s["version"] or "-", s["state"], s["why"]) for s in found),
        ]
        widths = [max(len(line[column]) for line in table) for column in range(3)]
        lines = [f"{name}: {value}" for name, value in about.items()] + [""] * bool(about)
        lines += ["  ".join([*map(str.ljust, line, widths), line[3]]).rstrip() for line in table]
        print("\n".join(printable(line, 2000) for line in lines))
    return int(any(shim["state"] == "broken" or (wanted and shim["state"] != "on") for shim in found))


def _about() -> dict[str, Any]:
    return {
        "pickle-shims": _version("pickle-shims"),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": platform.platform(),
        **{name: _version(name) for name in _PICKLERS},
        "settings": {name: value for name, value in sorted(os.environ.items()) if name.startswith("SHIMS_")},
    }


def _version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _describe(name: str, try_it: bool) -> dict[str, Any]:
    row = next(row for row in rows() if row.name == name)
    spec = importlib.util.find_spec(row.trigger.partition(".")[0])
    origin = of_path(spec.origin) if spec and spec.origin else None  # also finds it under another distribution's name
    version = (_version(row.distribution) or (origin and origin.version) or None) if spec else None
    version = platform.python_version() if row.distribution == "python" else version
    if spec is None:
        state, why = "off", f"{row.distribution} is not installed"
    elif activation.is_disabled(row):
        state, why = "off", "SHIMS_DISABLE names it"
    else:
        state, why = _try_elsewhere(name) if try_it else ("on", f"when {row.trigger} is imported")
    return {"name": name, "distribution": row.distribution, "version": version, "state": state, "why": why}


def _try_elsewhere(name: str) -> tuple[str, str]:
    """In a process of its own, since a native library may crash."""
    code = f"import sys; sys.path[:] = {sys.path!r}; from shims._explain.status import _try; _try({name!r})"
    try:
        child = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return "broken", f"no answer in {_SECONDS} seconds"
    for line in child.stdout.decode(errors="replace").splitlines():
        if line.startswith("shims-doctor "):
            state, why = json.loads(line.partition(" ")[2])
            return state, why
    return "broken", f"the process ended with status {child.returncode}"


def _try(name: str) -> None:
    try:
        activation.install(name)
        results = [_round_trip(row) for row in rows() if row.name == name]
        outcome = "on", results[-1]
    except Exception as error:
        outcome = "broken", cause_of(error).partition("\n")[0]
    print("\nshims-doctor", json.dumps(outcome))


def _round_trip(row: Row) -> str:
    own = [each for each in declared.recorded.values() if row_of(each.shim) is row]
    if unknown := [name for each in own for name in each.undeclared()]:
        return f"it doesn't know {', '.join(unknown)}, so a call of that gets an object refused. Upgrade pickle-shims"
    sample = getattr(sys.modules[row.module], "sample", None)
    if sample is None:
        return "it fits; there is no object to try without files of yours"
    try:
        obj = sample()
    except Exception as error:  # the library's trouble, such as a dictionary that isn't installed
        return f"it fits; the library could not make an object to try ({cause_of(error).strip().splitlines()[0]})"
    differences = diff(obj, pickle.loads(pickle.dumps(obj)))
    if differences:
        raise ShimsError(f"a copy has another fingerprint: {differences[0]}")
    return "a round trip keeps its fingerprint"
