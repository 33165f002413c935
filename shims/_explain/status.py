"""`list` and `doctor`: which shims are on here, what they change, and whether they work."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import json
import os
import pickle
import platform
import subprocess
import sys
from typing import Any, Callable

from .._base import import_hook, ledger, releases
from .._base.catalog import Entry, entries, entry_of
from .._base.errors import ShimsError, cause_of
from .._base.origins import of_path
from .._registry import activation, declared
from .diff import diff
from .render import printable

_Probe = Callable[["list[Entry]"], "dict[str, Any]"]  # gives more fields for the report of a shim that is on

_SECONDS = 300
_PICKLERS = ("dill", "cloudpickle", "xxhash")


def names() -> list[str]:
    return sorted({row.name for row in entries()})


def list_shims(wanted: list[str], *, with_changes: bool, as_json: bool) -> int:
    return _report(wanted, {}, _changes if with_changes else None, as_json)


def doctor(wanted: list[str], *, as_json: bool) -> int:
    return _report(wanted, _about(), _trial, as_json)


def _report(wanted: list[str], about: dict[str, Any], probe: _Probe | None, as_json: bool) -> int:
    """The exit status is 1 if a shim is broken, or if one that was asked for by name is not on."""
    found = [_describe(name) for name in wanted or names()]
    found.sort(key=lambda shim: shim["version"] is None)
    for shim in found:
        if probe is not None and shim["state"] == "on":
            shim.update(_elsewhere(probe, shim["name"]))
    if as_json:
        print(json.dumps({**about, "shims": found}, indent=2))
    else:
        lines = [f"{name}: {value}" for name, value in about.items()] + [""] * bool(about)
        print("\n".join(printable(line, 2000) for line in lines + _table(found)))
    return int(any(shim["state"] == "broken" or (wanted and shim["state"] != "on") for shim in found))


def _table(found: list[dict[str, Any]]) -> list[str]:
    found = [{"name": "shim", "version": "version", "state": "state", "why": ""}, *found]
    table = [(shim["name"], shim["version"] or "-", shim["state"]) for shim in found]
    widths = [max(map(len, column)) for column in zip(*table)]
    lines = []
    for shim, cells in zip(found, table):
        lines.append("  ".join([*map(str.ljust, cells, widths), shim["why"]]).rstrip())
        lines += [f"    {change['target']} ({change['kind']})" for change in shim.get("changes", ())]
    return lines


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


def _describe(name: str) -> dict[str, Any]:
    row = next(row for row in entries() if row.name == name)
    spec = importlib.util.find_spec(row.trigger.partition(".")[0])
    origin = of_path(spec.origin) if spec and spec.origin else None  # also finds it under another distribution's name
    version = (_version(row.distribution) or (origin and origin.version) or None) if spec else None
    version = platform.python_version() if row.distribution == "python" else version
    if spec is None:
        state, why = "off", f"{row.distribution} is not installed"
    elif activation.is_disabled(row):
        state, why = "off", "SHIMS_DISABLE names it"
    elif objection := releases.objection(row, version or ""):
        state, why = "off", objection
    else:
        state, why = "on", f"when {row.trigger} is imported"
    known = {"name": name, "distribution": row.distribution, "version": version, "oldest": row.oldest or None}
    return {**known, "state": state, "why": why}


def _elsewhere(probe: _Probe, name: str) -> dict[str, Any]:
    """In a process of its own, with that shim alone, since a native library may crash."""
    code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as s; s._run(s.{probe.__name__}, {name!r})"
    variables = {**os.environ, "SHIMS_AUTO": "0"}
    try:
        child = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return {"state": "broken", "why": f"no answer in {_SECONDS} seconds"}
    for line in child.stdout.decode(errors="replace").splitlines():
        if line.startswith("shims-doctor "):
            return dict(json.loads(line.partition(" ")[2]))
    return {"state": "broken", "why": f"the process ended with status {child.returncode}"}


def _run(probe: _Probe, name: str) -> None:
    try:
        activation.install(name)
        outcome = probe([row for row in entries() if row.name == name])
    except Exception as error:
        outcome = {"state": "broken", "why": cause_of(error).partition("\n")[0]}
    print("\nshims-doctor", json.dumps(outcome))


def _changes(own: list[Entry]) -> dict[str, Any]:
    """With those that wait for a part of the library, and with the hooks that it shares with other shims."""
    tried: set[str] = set()
    while untried := sorted(set(import_hook.awaited()) - tried):
        tried.update(untried)
        for module in untried:
            with contextlib.suppress(Exception):  # it is not in this release, or needs what isn't installed
                importlib.import_module(module)
    activation.install(own[0].name)  # raises if a part that waited doesn't fit
    owners = {ledger.CORE, *(row.module for row in own)}
    found = {(change.target, change.kind) for change in ledger.changes if change.shim in owners and change.target}
    return {"changes": [{"target": target, "kind": kind} for target, kind in sorted(found)]}


def _trial(own: list[Entry]) -> dict[str, Any]:
    return {"why": [_round_trip(row) for row in own][-1]}


def _round_trip(row: Entry) -> str:
    own = [each for each in declared.recorded.values() if entry_of(each.shim) is row]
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
