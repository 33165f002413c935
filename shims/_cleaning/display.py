"""Showing entries by script and step, as a table or as JSON."""

from __future__ import annotations

import collections
import datetime
import os
from typing import Any, Iterator, NamedTuple

from .._base.amounts import as_duration, as_size
from .._base.printing import escaped
from .._usage import marks
from .choice import NAMED, RUNNING, Judge
from .inventory import FINISHED, LEFTOVER, UNFINISHED, Entry, Mark, size_of_entries

_MAX_LINES_OF_STEP = 8  # beyond that, the results of a step that are in the same state share a line
_HEADER = ("step", "size", "rows", "made", "last used", "took", "last run")
_NUMERIC_COLUMNS = (1, 2, 5)


class Use(NamedTuple):
    """An entry, as one script uses it."""

    entry: Entry
    mark: Mark  # that script's latest


def uses_of(entries: list[Entry]) -> list[Use]:
    """The user's own scripts come first, and within a step the latest use. An entry with no files is left out."""
    latest: dict[tuple[Entry, str, bool], Mark] = {}
    for entry in entries:
        for mark in sorted(entry.marks, key=lambda mark: mark.time) if entry.data else ():
            latest[entry, mark.use.script, mark.is_mine] = mark
    uses = [Use(entry, mark) for (entry, _, _), mark in latest.items()]
    return sorted(uses, key=lambda use: (not use.mark.is_mine, use.mark.use.script, _step(use), -use.mark.time))


def table(uses: list[Use], judge: Judge) -> Iterator[str]:
    """Yield the lines of one table for each script."""
    by_script: dict[str, dict[str, list[Use]]] = {}
    headings: dict[tuple[str, bool], str] = {}
    for use in uses:
        script = use.mark.use.script, use.mark.is_mine
        if script not in headings:
            headings[script] = _heading(use.mark, judge)
        by_script.setdefault(headings[script], {}).setdefault(_step(use), []).append(use)
    for heading, by_step in by_script.items():
        rows = [_HEADER, *(row for step, its_uses in by_step.items() for row in _rows(step, its_uses, judge))]
        widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADER))]
        yield escaped(heading)
        for row in rows:
            cells = [
                cell.rjust(width) if column in _NUMERIC_COLUMNS else cell.ljust(width)
                for column, (cell, width) in enumerate(zip(row, widths))
            ]
            yield "  " + "  ".join(cells).rstrip()
        yield ""


def _heading(mark: Mark, judge: Judge) -> str:
    script = mark.use.script or "An unknown script"
    if not mark.is_mine:
        return f"{script}, run by another user"
    last_complete = judge.timeline_of(script).last_complete
    if os.path.isabs(script) and " in " not in script and not os.path.exists(script):
        script += " (gone)"
    if last_complete is None:
        return f"{script}, with no complete run"
    return f"{script}, last complete run {_minute(last_complete)}"


def _step(use: Use) -> str:
    step = escaped(use.mark.use.step)
    return f"{step}, rowwise pieces" if use.entry.kind == marks.ROWWISE else step


def _rows(step: str, uses: list[Use], judge: Judge) -> Iterator[tuple[str, ...]]:
    groups: dict[tuple[str, int], list[Use]] = collections.defaultdict(list)
    for index, use in enumerate(uses):
        groups[_status(use, judge), index if len(uses) <= _MAX_LINES_OF_STEP else 0].append(use)
    for (status, _), group in groups.items():
        entries = [use.entry for use in group]
        counts = [entry.rows for entry in entries if entry.rows is not None]
        seconds = [entry.seconds for entry in entries if entry.seconds is not None]
        yield (
            step if len(group) == 1 else f"{step}, {len(group):,} results",
            as_size(size_of_entries(entries)),
            f"{sum(counts):,}" if counts else "",
            _minute(max(entry.made for entry in entries)),
            _minute(group[0].mark.time),
            as_duration(sum(seconds)) if seconds else "",
            status,
        )


def _status(use: Use, judge: Judge) -> str:
    protection = judge.protection(use.entry)
    if protection == RUNNING:
        return "running"
    if use.entry.state == LEFTOVER:
        return "left over"
    words = {True: "used", False: "not used", None: "unknown"}[_is_used_by_last_run(use.mark, judge)]
    if use.entry.state == UNFINISHED:
        words = "broke off here" if words == "used" else "broke off earlier"
    return f"{words}; {NAMED}" if protection == NAMED else words


def _is_used_by_last_run(mark: Mark, judge: Judge) -> bool | None:
    """True also if only a run after the last complete one has used it. None for another user's."""
    return judge.is_needed(mark) if mark.is_mine else None


def as_json(use: Use, judge: Judge) -> dict[str, Any]:
    entry, mark = use
    return {
        "script": mark.use.script,
        "step": mark.use.step,
        "kind": entry.kind,
        "state": entry.state,
        "files": sorted(entry.data),
        "size": entry.size,
        "rows": entry.rows,
        "made": _moment(entry.made).isoformat(timespec="seconds"),
        "last_used": _moment(mark.time).isoformat(timespec="seconds"),
        "seconds": entry.seconds if entry.state == FINISHED else None,
        "used_by_last_run": _is_used_by_last_run(mark, judge),
        "always_kept": judge.protection(entry) or None,
    }


def _moment(nanoseconds: int) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(nanoseconds // 10**9, datetime.timezone.utc).astimezone()


def _minute(nanoseconds: int) -> str:
    return _moment(nanoseconds).strftime("%Y-%m-%d %H:%M")
