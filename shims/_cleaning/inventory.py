"""What the caches hold."""

from __future__ import annotations

import collections
import os
from dataclasses import dataclass, field
from typing import Dict, Iterable, NamedTuple

from .._inputs.descriptors import FileId
from .._usage import marks

Files = Dict[str, os.stat_result]  # by path

# The states of an entry.
FINISHED = "finished"
UNFINISHED = "unfinished"  # the kept rows of a run that broke off, or is still computing
LEFTOVER = "leftover"  # files that no run could use


class Mark(NamedTuple):
    path: str
    use: marks.Use
    is_mine: bool
    owner: int  # a user id
    time: int  # of the last use, in nanoseconds since the epoch


@dataclass(eq=False)
class Entry:
    """One result, or the files of one computation that has given none. Two entries may share a file."""

    folder: str
    name: str
    marks: list[Mark]
    state: str = LEFTOVER
    data: Files = field(default_factory=dict)  # the files with its rows
    records: Files = field(default_factory=dict)  # without which no step finds the rows
    others: Files = field(default_factory=dict)  # what goes with it, such as locks and private files
    keys: set[str] = field(default_factory=set)  # of the steps that it is stored for
    needs: set[str] = field(default_factory=set)  # the names of other entries
    rows: int | None = None
    seconds: float | None = None  # that it took to compute

    @property
    def kind(self) -> str:
        return self.marks[0].use.kind

    @property
    def files(self) -> Files:
        return {**self.records, **self.data, **self.others}

    @property
    def size(self) -> int:
        return size_of(self.files.values())

    @property
    def made(self) -> int:
        return max((status.st_mtime_ns for status in self.data.values()), default=self.last_used)

    @property
    def last_used(self) -> int:
        return max(mark.time for mark in self.marks)


class Sum(NamedTuple):
    files: int
    size: int

    @classmethod
    def of(cls, files: Files) -> Sum:
        return cls(len(files), size_of(files.values()))


class Inventory(NamedTuple):
    folders: list[str]  # that were searched
    entries: list[Entry]
    of_earlier_releases: Sum  # the results that have a record and no mark
    not_ours: Sum


def size_of(statuses: Iterable[os.stat_result]) -> int:
    """The size of some files, in which the hard links to one file count once."""
    return sum({FileId.of(status): status.st_size for status in statuses}.values())


def size_of_entries(entries: Iterable[Entry]) -> int:
    return size_of(status for entry in entries for status in entry.files.values())


def size_freed_by(files: Files) -> int:
    """The space that deleting these files frees. A file with a hard link elsewhere frees none."""
    links = collections.Counter(FileId.of(status) for status in files.values())
    return size_of(status for status in files.values() if links[FileId.of(status)] >= status.st_nlink)
