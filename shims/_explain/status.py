"""The commands `list` and `doctor`: a table of the shims, with whether each is on here and why.

The table itself imports no library. `doctor` and `list --changes` have to turn a shim on, and do that for each in a
process of its own; see `trials`.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import platform
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec
from typing import Callable

from .._base import releases
from .._base.catalog import Entry, entries, package_of
from .._base.origins import of_path
from .._registry import activation
from . import trials
from .render import printable

_PICKLERS = ("dill", "cloudpickle", "xxhash")
_WIDEST_LINE = 2000


@dataclass
class _Status:
    """One line of the table. With ``--json`` these are its fields, so programs rely on their names."""

    name: str
    distribution: str
    version: str | None  # of the library; None if it is not installed
    oldest: str | None  # the oldest release that the shim is on for
    state: trials.State
    why: str
    changes: list[trials.ListedChange] | None = None  # only for `list --changes`

    def as_json(self) -> dict[str, object]:
        fields = asdict(self)
        if self.changes is None:
            del fields["changes"]
        return fields


def names() -> list[str]:
    return sorted({entry.name for entry in entries()})


def list_shims(wanted: list[str], *, with_changes: bool, as_json: bool) -> int:
    trial = trials.list_changes if with_changes else None
    return _report(wanted, {}, trial, as_json)


def doctor(wanted: list[str], *, as_json: bool) -> int:
    return _report(wanted, _about_this_python(), trials.try_sample, as_json)


def _report(
    wanted: list[str], about: dict[str, object], trial: Callable[[list[Entry]], trials.Outcome] | None, as_json: bool
) -> int:
    """Print the table, and return the exit status: 1 if a shim is broken, or if one that was named is not on."""
    statuses = [_status_of(name) for name in wanted or names()]
    statuses.sort(key=lambda status: status.version is None)  # the installed ones first
    for status in statuses:
        if trial is not None and status.state == "on":
            outcome = trials.in_new_process(trial, status.name)
            status.state = outcome.state
            status.why = outcome.why or status.why
            status.changes = outcome.changes

    if as_json:
        print(json.dumps({**about, "shims": [status.as_json() for status in statuses]}, indent=2))
    else:
        for line in _heading(about) + _table(statuses):
            print(printable(line, _WIDEST_LINE))

    bad_states = ("broken", "off") if wanted else ("broken",)
    return int(any(status.state in bad_states for status in statuses))


def _heading(about: dict[str, object]) -> list[str]:
    if not about:
        return []
    return [*(f"{name}: {value}" for name, value in about.items()), ""]


def _table(statuses: list[_Status]) -> list[str]:
    titles = ("shim", "version", "state")
    cells = [(status.name, status.version or "-", status.state) for status in statuses]
    widths = [max(map(len, column)) for column in zip(titles, *cells)]

    def line(texts: tuple[str, ...], why: str) -> str:
        return "  ".join([*map(str.ljust, texts, widths), why]).rstrip()

    lines = [line(titles, "")]
    for status, texts in zip(statuses, cells):
        lines.append(line(texts, status.why))
        for change in status.changes or ():
            lines.append(f"    {change['target']} ({change['kind']})")
    return lines


def _about_this_python() -> dict[str, object]:
    """What a bug report needs."""
    return {
        "pickle-shims": _installed_version("pickle-shims"),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": platform.platform(),
        **{name: _installed_version(name) for name in _PICKLERS},
        "settings": {name: value for name, value in sorted(os.environ.items()) if name.startswith("SHIMS_")},
    }


def _status_of(name: str) -> _Status:
    entry = next(entry for entry in entries() if entry.name == name)
    package = package_of(entry.trigger)
    spec = importlib.util.find_spec(package.partition(".")[0]) and importlib.util.find_spec(package)
    version = _library_version(entry, spec)

    state: trials.State = "off"
    if spec is None:
        why = f"{entry.distribution} is not installed"
    elif activation.is_disabled(entry):
        why = "SHIMS_DISABLE names it"
    elif objection := releases.objection(entry, version or ""):
        why = objection
    else:
        state = "on"
        why = "always" if entry.trigger == "sys" else f"when {entry.trigger} is imported"
    return _Status(name, entry.distribution, version, entry.oldest or None, state, why)


def _library_version(entry: Entry, spec: ModuleSpec | None) -> str | None:
    if entry.distribution == "python":
        return platform.python_version()
    if spec is None:
        return None
    version = _installed_version(entry.distribution)
    if not version and spec.origin:  # it may be installed under another name, as faiss is by faiss-gpu
        origin = of_path(spec.origin)
        version = origin.version if origin else None
    return version or None


def _installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None
