"""What `why` says of time: how long a step took when it was last computed, and the steps that came after it."""

from __future__ import annotations

import os
from typing import Container, Iterable

from .._base.amounts import as_duration
from .earlier import Match, Past, script_of
from .notes import Note
from .render import at_most

_MAX_LATER_STEPS = 20


def last_time(note: Note, matches: Iterable[Match]) -> str:
    """The last line of a miss. Empty if the call has never finished."""
    for earlier, _ in matches:
        if earlier["seconds"] >= 0:
            then, now = (os.path.normpath(script_of(each)) for each in (earlier, note))
            where = "" if then == now else f", as {then},"
            return f"last time{where} it took {as_duration(earlier['seconds'])}"
    return ""


def later_steps(note: Note, past: Past, limits: Container[int]) -> list[str]:
    """The last lines of a dry run. ``limits`` are the numbers of calls after which no more are noted."""
    later = _notes_after(note, past)
    if not later:
        return []
    seconds_by_title: dict[str, list[float]] = {}
    for other in later:
        seconds_by_title.setdefault(other["title"], []).append(other["seconds"])
    cut_short = {other["title"] for other in later if other["number"] in limits}
    lines = []
    for title, seconds in seconds_by_title.items():
        calls = f" for {len(seconds)} calls" if len(seconds) > 1 else ""
        lines.append(f"  {title}: {_total(seconds)}{calls}{', and there may be more' if title in cut_short else ''}")
    total = _total([other["seconds"] for other in later])
    return [
        f"shims: last time these steps came later. To compute them took {total}:",
        *at_most(lines, _MAX_LATER_STEPS, "  "),
    ]


def _notes_after(note: Note, past: Past) -> list[Note]:
    """A step that is new takes the place of the one that the last run had after as many steps."""
    for earlier, run in past.matches(note):
        if all(other["ran"] for other in run):
            return [other for other in run if other["index"] > earlier["index"] and not other["is_inner"]]
    unstopped = (run for run in past.runs(note) if all(other["ran"] for other in run))
    return [other for other in next(unstopped, []) if other["index"] >= note["index"] and not other["is_inner"]]


def _total(seconds: list[float]) -> str:
    known = [each for each in seconds if each >= 0]
    if not known:
        return "an unknown time"
    return as_duration(sum(known)) + ("" if len(known) == len(seconds) else " or more")
