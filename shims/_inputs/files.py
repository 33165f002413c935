"""The state of the files that a step read or wrote, and whether they are still in it."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from os import stat as _stat  # the real one, also while a step is watched
from typing import Any, Container, Iterable, Iterator, Mapping, Sequence, Tuple, TypedDict

from xxhash import xxh3_128_digest

from .._base import file_times, hashing, stamps
from .._base.errors import ShimsError
from .._files import checksums
from .._fingerprint.values import sqlite

BY_CONTENT = 1000  # files in one step; the rest count by size and time
BY_CONTENT_BYTES = 16 << 30
ABSENT = (-1, 0, 0)
FOLDER = (-2, 0, 0)  # also a pipe or a device, which has no content either
VOID = (-3, 0, 0)  # it changed while the step ran, so the rows may have either content. No file is ever in this state.
GONE, CHANGED_MEANWHILE = "is gone", "changed while the step ran"
_CHUNK = 2000
_SLOW = 50e-6  # seconds for one stat: that is a network, where threads help
_THREADS = 32

State = Tuple[int, int, int]  # size, mtime and ctime


class Files(TypedDict):
    """As a record has them. The three lists are in step, which is compact enough for a million files."""

    paths: list[str]
    sizes: list[int]
    times: list[int]
    contents: dict[str, list[Any]]  # [ctime, checksum] for those that count by content


def state(path: str) -> State:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return FOLDER
    if not status.st_size and sqlite.is_write_ahead_log(path):
        return ABSENT
    return status.st_size, status.st_mtime_ns, file_times.changed_at(status)


def settle(seen: Mapping[str, State], *, by_time: bool) -> Files:
    """For storing, from the state that each path must be in. ``by_time`` takes no checksums."""
    contents: dict[str, list[Any]] = {}
    states, room = dict(seen), BY_CONTENT_BYTES
    held_open = open_files() if seen and not by_time else {}
    for path, wanted in seen.items():
        if by_time or len(contents) == BY_CONTENT:
            break
        if 0 <= wanted[0] <= room:
            room -= wanted[0]
            found = checksum(path, wanted, held_open)
            contents[path] = [0 if found and _may_change_unseen(wanted) else wanted[2], found]
            if state(path) not in (wanted, ABSENT):
                states[path] = VOID
    sizes, times = ([each[index] for each in states.values()] for index in (0, 1))
    return {"paths": list(states), "sizes": sizes, "times": times, "contents": contents}


def as_they_are(paths: Iterable[str], *, by_time: bool) -> Files:
    return settle({path: state(path) for path in paths}, by_time=by_time)


def without(files: Files, left_out: Container[str]) -> Files:
    """``left_out`` has absolute paths."""
    kept = [index for index, path in enumerate(files["paths"]) if os.path.abspath(path) not in left_out]
    paths = [files["paths"][index] for index in kept]
    return {
        "paths": paths,
        "sizes": [files["sizes"][index] for index in kept],
        "times": [files["times"][index] for index in kept],
        "contents": {path: files["contents"][path] for path in paths if path in files["contents"]},
    }


def joined(parts: Sequence[Files]) -> Files:
    return {
        "paths": [path for part in parts for path in part["paths"]],
        "sizes": [size for part in parts for size in part["sizes"]],
        "times": [time for part in parts for time in part["times"]],
        "contents": {path: content for part in parts for path, content in part["contents"].items()},
    }


def summary(files: Files) -> list[tuple[str, int, Any]]:
    """Each path with its size, and its checksum or else its time."""
    found = zip(files["paths"], files["sizes"], files["times"])
    return sorted((path, size, files["contents"].get(path, [0, None])[1] or time) for path, size, time in found)


def changed(files: Files) -> Iterator[tuple[str, str]]:
    """Each path that is not as it was stored, and how."""
    paths, sizes, times, contents = files["paths"], files["sizes"], files["times"], files["contents"]
    held_open = None
    for index, now in _suspects(paths, sizes, times, contents):
        path, size = paths[index], sizes[index]
        ctime, stored = contents.get(path, (now[2], None))
        if now == (size, times[index], ctime):
            continue
        if now[0] == size and stored:
            held_open = open_files() if held_open is None else held_open
            if checksum(path, now, held_open) == stored:
                continue
        if size == VOID[0]:
            yield path, CHANGED_MEANWHILE
        elif now == ABSENT:
            yield path, GONE
        else:
            yield path, "has appeared" if size == ABSENT[0] else "changed"


def _suspects(
    paths: Sequence[str], sizes: Sequence[int], times: Sequence[int], contents: Mapping[str, Any]
) -> Iterator[tuple[int, State]]:
    """The files that size and time alone don't clear. This is the loop that runs a million times."""

    def check(start: int, count: int = _CHUNK) -> list[tuple[int, State]]:
        found = []
        for index in range(start, min(start + count, len(paths))):
            path = paths[index]
            try:
                status = _stat(path)
                if status.st_mtime_ns == times[index] and status.st_size == sizes[index] and path not in contents:
                    continue
            except (OSError, ValueError):
                if sizes[index] == ABSENT[0]:
                    continue
            found.append((index, state(path)))
        return found

    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(checksums.progress(len(paths) > _CHUNK, len(paths), "Checking files", " files"))
        pool = None
        for start in range(0, len(paths), _CHUNK):
            began, end = time.perf_counter(), min(start + _CHUNK, len(paths))
            if pool is None:
                found = check(start)
            else:
                found = [each for part in pool.map(lambda at: check(at, 20), range(start, end, 20)) for each in part]
            if pool is None and time.perf_counter() - began > _SLOW * _CHUNK:
                from concurrent.futures import ThreadPoolExecutor

                pool = stack.enter_context(ThreadPoolExecutor(_THREADS))
            if bar is not None:
                bar.update(end - start)
            yield from found


def _may_change_unseen(found: State) -> bool:
    return not file_times.IS_RELIABLE or bool(stamps.seconds_until_settled(found[2]))


def checksum(path: str, found: State, held_open: Mapping[tuple[int, int], bool]) -> str | None:
    if inode_of(path) in held_open:
        return None  # closing our descriptor would drop this process's locks on it, and SQLite relies on those
    try:
        if found[0] > hashing.BLOCK:
            return checksums.of_path(path)
        with open(path, "rb", buffering=0) as file:  # quicker than remembering it
            return xxh3_128_digest(file.readall()).hex()
    except (OSError, ShimsError):
        return None


def inode_of(path: str) -> tuple[int, int]:
    """As `open_files` knows it."""
    try:
        status = _stat(path)
    except OSError:
        return 0, 0
    return status.st_dev, status.st_ino


def open_files() -> dict[tuple[int, int], bool]:
    """The device and inode of each file that this process has open, and whether that is for writing."""
    found: dict[tuple[int, int], bool] = {}
    if os.path.isdir("/dev/fd"):
        import fcntl

        for descriptor in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):  # the listing's own is closed by now
                status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
                place = status.st_dev, status.st_ino
                found[place] = found.get(place, False) or bool(flags & (os.O_WRONLY | os.O_RDWR))
    return found
