"""Are the files that a step read or wrote still as they were? This module stores their state, and checks it later.

`state` looks at one path. `as_stored` turns many states into `Files`, the form that a record has. In a later run,
`changed` compares those `Files` with the disk.

A file counts in one of two ways:

- *By content*, with a checksum. The file is read again only if its times have moved, and still counts as unchanged if
  it was merely touched, or copied from elsewhere.
- *By size and mtime* alone. This is for the files beyond the limits below, which would take too long to read, and for
  all files of a step whose code asks for their times.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from os import stat as _stat  # the real one, also while a step is watched
from typing import TYPE_CHECKING, Any, Container, Iterable, Iterator, Mapping, NamedTuple, Sequence, TypedDict

from xxhash import xxh3_128_digest

from .._base import file_times, hashing, stamps
from .._base.errors import ShimsError
from .._files import checksums
from .._files.progress import progress
from .._fingerprint.values import sqlite
from . import descriptors

if TYPE_CHECKING:
    from concurrent.futures import Executor

# In one call of `as_stored`, at most this many files and bytes count by content.
MAX_FILES_BY_CONTENT = 1000
MAX_BYTES_BY_CONTENT = 16 << 30

# How a file differs from its stored state. Each completes the sentence "file words.txt ...".
GONE = "is gone"
CHANGED_MEANWHILE = "changed while the step ran"
_APPEARED = "has appeared"
_CHANGED = "changed"

_NEVER_MATCHING_CTIME = 0  # stored in place of a ctime that can't be trusted, so that each check reads the file

_FILES_PER_CHUNK = 2000  # a check is timed, and its progress is shown, after each chunk
_SLOW_STAT_SECONDS = 50e-6  # a `stat` that takes longer goes over a network, where threads help
_THREADS = 32
_FILES_PER_TASK = 20  # what one of the threads checks at a time


class State(NamedTuple):
    """What is at a path: a file's size and times, or one of the three constants below.

    The fields are those of a `stamps.Stamp`, without the device and the inode. A stamp follows one file on one machine.
    A state goes into a record, which may be checked on another host or in a copy of the project's folder, where the
    same data has another inode.
    """

    size: int  # negative for the constants. Records store those numbers, so they must not change.
    mtime: int  # nanoseconds
    ctime: int  # nanoseconds

    @property
    def is_file(self) -> bool:
        return self.size >= 0

    def may_change_unnoticed(self) -> bool:
        """Whether a write could leave this very state: the file's clock hasn't ticked yet, or can be set back."""
        return not file_times.IS_RELIABLE or bool(stamps.seconds_until_settled(self.ctime))


ABSENT = State(-1, 0, 0)
FOLDER = State(-2, 0, 0)  # also a pipe or a device, which has no content either
# The file changed while the step ran, so the rows may come from either content. `state` never returns this, so a record
# that has it never gives a cache hit.
VOID = State(-3, 0, 0)


class Files(TypedDict):
    """The states of many paths, as the JSON of a record has them.

    The three lists are parallel, which is compact enough for a million files.
    """

    paths: list[str]
    sizes: list[int]
    times: list[int]  # the mtimes
    # For each path that counts by content: [ctime, checksum]. The checksum is None if the file couldn't be read.
    contents: dict[str, list[Any]]


# One file


def state(path: str) -> State:
    """What is at this path now. Links are followed."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return FOLDER
    if not status.st_size and sqlite.is_write_ahead_log(path):
        return ABSENT
    # The same as calling `State`, whose constructor is slower. This runs twice for each file that a step reads.
    return tuple.__new__(State, (status.st_size, status.st_mtime_ns, file_times.changed_at(status)))


def checksum(path: str, size: int, open_files: descriptors.OpenFiles) -> str | None:
    """The checksum of a file of about this size. None if the file can't be read, or if this process has it open."""
    if descriptors.file_id(path) in open_files:
        return None  # closing our descriptor would drop this process's locks on the file, and SQLite relies on those
    try:
        if size > hashing.BLOCK:
            return checksums.of_path(path)
        # To read a small file is quicker than to go through the remembered checksums.
        with open(path, "rb", buffering=0) as file:
            return xxh3_128_digest(file.readall()).hex()
    except (OSError, ShimsError):
        return None


# Storing


def as_stored(states: Mapping[str, State], *, by_time: bool) -> Files:
    """Turn the state that each path must be in into the form that a record stores.

    The first files get checksums, up to the limits. With ``by_time``, none does.
    """
    stored = dict(states)
    contents: dict[str, list[Any]] = {}
    if not by_time and any(wanted.is_file for wanted in states.values()):
        open_files = descriptors.open_files()
        for path, wanted in _first_files_within_limits(states):
            contents[path] = _content(path, wanted, open_files)
            if state(path) not in (wanted, ABSENT):  # then the checksum may be of other bytes than the step read
                stored[path] = VOID
    return {
        "paths": list(stored),
        "sizes": [wanted.size for wanted in stored.values()],
        "times": [wanted.mtime for wanted in stored.values()],
        "contents": contents,
    }


def _first_files_within_limits(states: Mapping[str, State]) -> Iterator[tuple[str, State]]:
    """The files that count by content. A file that is too large is passed over, and smaller ones may follow it."""
    files_left = MAX_FILES_BY_CONTENT
    bytes_left = MAX_BYTES_BY_CONTENT
    for path, wanted in states.items():
        if not files_left:
            return
        if 0 <= wanted.size <= bytes_left:
            files_left -= 1
            bytes_left -= wanted.size
            yield path, wanted


def _content(path: str, wanted: State, open_files: descriptors.OpenFiles) -> list[Any]:
    """A file's entry in ``Files["contents"]``."""
    digest = checksum(path, wanted.size, open_files)
    if digest and wanted.may_change_unnoticed():
        return [_NEVER_MATCHING_CTIME, digest]
    return [wanted.ctime, digest]


def as_they_are(paths: Iterable[str], *, by_time: bool) -> Files:
    """The present state of these paths, in the form that a record stores."""
    return as_stored({path: state(path) for path in paths}, by_time=by_time)


def without(files: Files, left_out: Container[str]) -> Files:
    """A copy that lacks the files whose absolute paths are in ``left_out``."""
    kept = [index for index, path in enumerate(files["paths"]) if os.path.abspath(path) not in left_out]
    paths = [files["paths"][index] for index in kept]
    return {
        "paths": paths,
        "sizes": [files["sizes"][index] for index in kept],
        "times": [files["times"][index] for index in kept],
        "contents": {path: files["contents"][path] for path in paths if path in files["contents"]},
    }


def joined(parts: Sequence[Files]) -> Files:
    """The files of all the parts, in order. A path that two parts have is listed twice."""
    whole: Files = {"paths": [], "sizes": [], "times": [], "contents": {}}
    for part in parts:
        whole["paths"] += part["paths"]
        whole["sizes"] += part["sizes"]
        whole["times"] += part["times"]
        whole["contents"].update(part["contents"])
    return whole


def summary(files: Files) -> list[tuple[str, int, str | int]]:
    """Each path with its size, and with its checksum or else its mtime.

    The items must stay plain tuples, because their `ascii` goes into the fingerprint of a step's result.
    """
    items = []
    for path, size, mtime in zip(files["paths"], files["sizes"], files["times"]):
        _, digest = files["contents"].get(path, (None, None))
        items.append((path, size, digest or mtime))
    return sorted(items)


# Checking


def changed(files: Files) -> Iterator[tuple[str, str]]:
    """Yield each path that is not as it was stored, with words that say how, such as `GONE`.

    Files are checked as the caller iterates, so a caller that stops early saves the rest of the work.
    """
    if not files["paths"]:
        return
    open_files = None  # listed when the first checksum is needed
    for index, now in _suspects(files):
        path = files["paths"][index]
        stored_size = files["sizes"][index]
        # A file that counts by size and mtime has no stored ctime, so its present one will do.
        stored_ctime, stored_checksum = files["contents"].get(path, (now.ctime, None))
        if now.size == stored_size:
            if now.mtime == files["times"][index] and now.ctime == stored_ctime:
                continue
            if stored_checksum:
                if open_files is None:
                    open_files = descriptors.open_files()
                if checksum(path, now.size, open_files) == stored_checksum:
                    continue
        yield path, _how_changed(stored_size, now)


def _how_changed(stored_size: int, now: State) -> str:
    if stored_size == VOID.size:
        return CHANGED_MEANWHILE
    if now == ABSENT:
        return GONE
    if stored_size == ABSENT.size:
        return _APPEARED
    return _CHANGED


def _suspects(files: Files) -> Iterator[tuple[int, State]]:
    """Yield the index and present state of each path that size and mtime alone don't show to be unchanged.

    The check starts on this thread. If a chunk turns out to be slow, a pool of threads takes the remaining chunks.
    """
    total = len(files["paths"])
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(progress(total > _FILES_PER_CHUNK, total, "Checking files", " files"))
        pool: Executor | None = None
        for start in range(0, total, _FILES_PER_CHUNK):
            chunk = range(start, min(start + _FILES_PER_CHUNK, total))
            if pool is None:
                began = time.perf_counter()
                suspects = _suspects_among(files, chunk)
                if time.perf_counter() - began > _SLOW_STAT_SECONDS * _FILES_PER_CHUNK:
                    from concurrent.futures import ThreadPoolExecutor

                    pool = stack.enter_context(ThreadPoolExecutor(_THREADS))
            else:
                suspects = _suspects_on_threads(files, chunk, pool)
            if bar is not None:
                bar.update(len(chunk))
            yield from suspects


def _suspects_on_threads(files: Files, indexes: range, pool: Executor) -> list[tuple[int, State]]:
    tasks = [indexes[start : start + _FILES_PER_TASK] for start in range(0, len(indexes), _FILES_PER_TASK)]
    suspects = []
    for suspects_of_task in pool.map(lambda task: _suspects_among(files, task), tasks):
        suspects += suspects_of_task
    return suspects


def _suspects_among(files: Files, indexes: range) -> list[tuple[int, State]]:
    """The suspects among some of the paths. This loop may run a million times, so an unchanged file gets no `State`."""
    paths = files["paths"]
    sizes = files["sizes"]
    mtimes = files["times"]
    by_content = files["contents"]
    suspects = []
    for index in indexes:
        path = paths[index]
        try:
            status = _stat(path)
            if status.st_mtime_ns == mtimes[index] and status.st_size == sizes[index] and path not in by_content:
                continue
        except (OSError, ValueError):
            if sizes[index] == ABSENT.size:
                continue
        suspects.append((index, state(path)))
    return suspects
