"""Turning one shim on to see what happens: does it work (`doctor`), and what does it change (`list --changes`)?

Each trial runs in a process of its own, with that shim alone, since a native library may crash. The process prints its
`Outcome` as a marked line of JSON, among whatever the library prints.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import pickle
import subprocess
import sys
from typing import Callable, Literal, NamedTuple, TypedDict

from .._base import import_hook, ledger
from .._base.catalog import Entry, entries, entry_of
from .._base.errors import ShimsError, cause_of
from .._registry import activation, declared
from .diff import diff
from .explanation import of_object

State = Literal["on", "off", "broken"]

_SECONDS = 300
_MARK = "shims-doctor "


class ListedChange(TypedDict):
    target: str
    kind: str


class Outcome(NamedTuple):
    state: State = "on"
    why: str = ""
    changes: list[ListedChange] | None = None


def in_new_process(trial: Callable[[list[Entry]], Outcome], name: str) -> Outcome:
    """Run `list_changes` or `try_sample` for the shim of this name."""
    code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as t; t._run(t.{trial.__name__}, {name!r})"
    variables = {**os.environ, "SHIMS_AUTO": "0"}
    try:
        child = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return Outcome("broken", f"no answer in {_SECONDS} seconds")
    for line in child.stdout.decode(errors="replace").splitlines():
        if line.startswith(_MARK):
            return Outcome(*json.loads(line[len(_MARK) :]))
    return Outcome("broken", f"the process ended with status {child.returncode}")


def _run(trial: Callable[[list[Entry]], Outcome], name: str) -> None:
    try:
        activation.install(name)
        outcome = trial([entry for entry in entries() if entry.name == name])  # datasets has a shim and a hasher
    except Exception as error:
        outcome = Outcome("broken", cause_of(error).partition("\n")[0])
    print(f"\n{_MARK}{json.dumps(outcome)}")


def list_changes(its_entries: list[Entry]) -> Outcome:
    """All that the shim changes, with the hooks that it shares with other shims."""
    _import_awaited_modules()
    activation.install(its_entries[0].name)  # raises if a change that waited for one of those has failed
    owners = {ledger.CORE, *(entry.module for entry in its_entries)}
    listed = {(change.target, change.kind) for change in ledger.changes if change.shim in owners and change.target}
    return Outcome(changes=[ListedChange(target=target, kind=kind) for target, kind in sorted(listed)])


def _import_awaited_modules() -> None:
    """Some changes wait for a submodule of the library. Importing one may make the shim wait for others."""
    tried: set[str] = set()
    while untried := sorted(set(import_hook.awaited()) - tried):
        tried.update(untried)
        for module in untried:
            with contextlib.suppress(Exception):  # it is not in this release, or needs what isn't installed
                importlib.import_module(module)


def try_sample(its_entries: list[Entry]) -> Outcome:
    """Pickle and load the object that the shim's ``sample()`` returns. Raises if the shim is broken."""
    verdicts = [_verdict_on(entry) for entry in its_entries]
    return Outcome(why=verdicts[-1])


def _verdict_on(entry: Entry) -> str:
    """What `doctor` says of an active shim. "It fits" means that activating it with this release raised no error."""
    mistakes: list[str] = []
    for declaration in declared.recorded.values():
        if entry_of(declaration.shim) is entry:
            mistakes += declaration.mistakes()
    if mistakes:
        return f"{' '.join(mistakes)} If the shim is not yours, upgrade pickle-shims"

    sample = getattr(sys.modules[entry.module], "sample", None)
    if sample is None:
        return "it fits; it has no sample(), so no object was tried"
    try:
        obj = sample()
    except Exception as error:  # the library's trouble, such as a dictionary that isn't installed
        return f"it fits; the library could not make an object to try ({cause_of(error).strip().splitlines()[0]})"
    _round_trip(obj)
    return "a round trip keeps its fingerprint"


def _round_trip(obj: object) -> None:
    try:
        differences = diff(obj, pickle.loads(pickle.dumps(obj)))
    except Exception:
        _raise_for_failing_part(obj)
        raise
    if differences:
        _raise_for_failing_part(obj)
        raise ShimsError(f"a copy has another fingerprint: {differences[0]}")


def _raise_for_failing_part(obj: object) -> None:
    """Raise for the first part that won't hash or pickle, if there is one.

    Pickle's own error names only a type. An explanation has the part's path, and the line that the shim lacks.
    """
    for problem in of_object(obj, try_pickling=True).problems:
        advice = problem.advice.replace("\n", " ")
        raise ShimsError(f"{problem.path} fails in {', '.join(problem.fails_in)}: {advice}")
