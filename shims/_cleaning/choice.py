"""Choosing what `clean` deletes.

Some entries stay whatever the user asks for. The others are put in the order in which they deserve to stay, each after
the entries that it needs. A limit then only decides where that list is cut, so no entry outlasts one that it needs.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import glob
import os
import time
from typing import Iterable, Iterator, NamedTuple

from .._base.stamps import COARSE_TICK
from .._files.own_cache import is_my_file
from .._inputs.descriptors import FileId
from .._usage import marks, runs
from .inventory import FINISHED, LEFTOVER, Entry, Files, Mark

_SECOND = 10**9

# Why an entry always stays.
NAMED = "you gave it its name"
SHARED = "another user has it"
RUNNING = "a running job uses it"


class Limits(NamedTuple):
    """With neither, what no script needs goes. With both, what is beyond either goes."""

    seconds: float | None = None  # since the last use
    size: int | None = None


class Choice(NamedTuple):
    deleted: list[Entry]
    files: Files  # of those entries, without any that a kept entry has too
    kept: list[Entry]
    withdrawn: list[Mark]  # this user's marks on shared entries, which the last user to leave can then delete


class Judge:
    """Answers questions about entries, by how things are now."""

    def __init__(self) -> None:
        self.timeline_of = functools.lru_cache(maxsize=None)(runs.timeline_of)
        self._mapped = _mapped_files()

    def is_needed(self, mark: Mark) -> bool:
        """Whether the mark's script has used the result since its last complete run began, or has had no such run."""
        last_complete = self.timeline_of(mark.use.script).last_complete
        return last_complete is None or _is_since(mark, last_complete)

    def is_running(self, mark: Mark) -> bool:
        start = self.timeline_of(mark.use.script).running_since
        return start is not None and _is_since(mark, start)

    def protection(self, entry: Entry) -> str:
        """Why an entry must stay, or "" if it may go."""
        if any(mark.is_mine and self.is_running(mark) for mark in entry.marks) or not self._mapped.isdisjoint(
            entry.data
        ):
            return RUNNING
        if entry.kind == marks.NAMED and entry.state == FINISHED:
            return NAMED
        if not all(mark.is_mine for mark in entry.marks) or not all(map(is_my_file, entry.data.values())):
            return SHARED
        return ""


def _is_since(mark: Mark, start: int) -> bool:
    is_rounded_down = mark.time % _SECOND == 0
    return mark.time + is_rounded_down * COARSE_TICK >= start


def _mapped_files() -> set[str]:
    """The Arrow files that any process of this machine has mapped, as far as Linux tells us, with or without shims."""
    paths = set()
    for maps in glob.glob("/proc/[0-9]*/maps"):
        with contextlib.suppress(OSError), open(maps, "rb") as file:
            paths |= {os.fsdecode(line[line.index(b"/") : -1]) for line in file if line.endswith(b".arrow\n")}
    return paths


def choose(entries: list[Entry], limits: Limits, judge: Judge) -> Choice:
    oldest = time.time_ns() - int((limits.seconds or 0) * _SECOND)

    def is_within_limits(mark: Mark) -> bool:
        if limits.seconds is not None:
            return mark.time >= oldest
        return limits.size is not None or judge.is_needed(mark)

    def merit(entry: Entry) -> tuple[bool, int]:
        return any(map(judge.is_needed, entry.marks)), entry.last_used

    needs = _Needs(entries)
    protections = {entry: judge.protection(entry) for entry in entries}
    kept = list(needs.with_needed(entry for entry in entries if protections[entry]))
    wanted = [
        entry
        for entry in entries
        if entry.state != LEFTOVER and not protections[entry] and any(map(is_within_limits, entry.marks))
    ]
    kept += _as_many_as_fit(needs.with_needed(sorted(wanted, key=merit, reverse=True)), kept, limits.size)

    staying = set(kept)
    deleted = [entry for entry in entries if entry not in staying]
    staying_paths = {path for entry in kept for path in entry.files}
    files = {path: status for entry in deleted for path, status in entry.files.items() if path not in staying_paths}
    unwanted = [
        entry
        for entry in entries
        if protections[entry] == SHARED and not any(mark.is_mine and is_within_limits(mark) for mark in entry.marks)
    ]
    return Choice(deleted, files, kept, [mark for entry in unwanted for mark in _marks_to_withdraw(entry)])


def _as_many_as_fit(entries: Iterable[Entry], kept: list[Entry], limit: int | None) -> list[Entry]:
    if limit is None:
        return list(entries)
    sizes = {FileId.of(status): status.st_size for entry in kept for status in entry.files.values()}
    total = sum(sizes.values())
    fitting = []
    for entry in entries:
        for status in entry.files.values():
            if FileId.of(status) not in sizes:
                sizes[FileId.of(status)] = status.st_size
                total += status.st_size
        if total > limit:
            break
        fitting.append(entry)
    return fitting


def _marks_to_withdraw(entry: Entry) -> list[Mark]:
    """Only the owner of a result's files deletes them, so the owner's marks stay unless another has the same id."""
    owners = {status.st_uid for status in entry.data.values()}
    if owners <= {mark.owner for mark in entry.marks if not mark.is_mine}:
        return [mark for mark in entry.marks if mark.is_mine]
    return []


class _Needs:
    """Which entries an entry is of no use without, or would make a later run compute.

    Those are its input and its rowwise pieces, the results of the steps that ran inside it, and for a run that broke
    off the kept rows of earlier runs of its step.
    """

    def __init__(self, entries: list[Entry]) -> None:
        self._by_name: dict[str, list[Entry]] = collections.defaultdict(list)
        self._inside: dict[str, list[Entry]] = collections.defaultdict(list)  # by the key of the step around them
        self._unfinished: dict[str, list[Entry]] = collections.defaultdict(list)  # by key
        self._seen: set[Entry] = set()
        for entry in entries:
            if entry.state == LEFTOVER:
                continue
            self._by_name[entry.name].append(entry)
            for key in {key for mark in entry.marks for key in mark.use.inside}:
                self._inside[key].append(entry)
            for key in entry.keys if entry.state != FINISHED else ():
                self._unfinished[key].append(entry)

    def with_needed(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the entries, each after those that it needs. No entry comes twice, even over several calls."""
        for first in entries:
            if first in self._seen:
                continue
            self._seen.add(first)
            stack = [(first, self._of(first))]
            while stack:
                entry, needed = stack[-1]
                other = next((each for each in needed if each not in self._seen), None)
                if other is None:
                    stack.pop()
                    yield entry
                else:
                    self._seen.add(other)
                    stack.append((other, self._of(other)))

    def _of(self, entry: Entry) -> Iterator[Entry]:
        for name in entry.needs:
            yield from self._by_name.get(name, ())
        for key in entry.keys:
            yield from self._inside.get(key, ())
            if entry.state != FINISHED:
                yield from self._unfinished.get(key, ())
