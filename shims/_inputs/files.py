"""The state of the files that a step looked at, and whether they are still in it."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from os import stat as _stat  # the real one, also while a step is watched
from typing import Any, Dict, Iterator, Mapping, Sequence, Tuple

from xxhash import xxh3_128_digest

from .._base import file_times, hashing
from .._base.errors import ShimsError
from .._files import checksums

BY_CONTENT = 1000  # files in one step; the rest count by size and time
BY_CONTENT_BYTES = 16 << 30
ABSENT, FOLDER, UNKNOWN = (-1, 0, 0), (-2, 0, 0), (-3, 0, 0)  # a pipe or a device is a FOLDER here: it has no content
_CHUNK = 2000
_SLOW = 50e-6  # seconds for one stat: that is a network, where threads help
_THREADS = 32

State = Tuple[int, int, int]  # size, mtime and ctime
Files = Dict[str, Any]  # as stored: paths, sizes and times in step; and for some paths [ctime, checksum]


def state(path: str) -> State:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ABSENT
    if not stat.S_ISREG(status.st_mode):
        return FOLDER
    if not status.st_size and path.endswith("-wal"):  # SQLite makes and removes an empty log as readers come and go
        return ABSENT
    return status.st_size, status.st_mtime_ns, file_times.changed_at(status)


def settle(seen: Mapping[str, State], *, by_time: bool) -> Files:
    """For storing, from each path's state when the step first looked at it."""
    contents: dict[str, list[Any]] = {}
    states, room, held_open = dict(seen), BY_CONTENT_BYTES, open_files()
    for path, first in seen.items():
        if by_time or len(contents) == BY_CONTENT:
            break
        if 0 <= first[0] <= room:
            room -= first[0]
            checksum = _checksum(path, first, held_open)
            contents[path] = [0 if checksum and _may_change_unseen(first) else first[2], checksum]
            if state(path) != first:  # someone wrote to it meanwhile, so the rows may have either content
                states[path] = UNKNOWN
    sizes, times = ([each[index] for each in states.values()] for index in (0, 1))
    return {"paths": list(states), "sizes": sizes, "times": times, "contents": contents}


def changed(files: Files) -> Iterator[tuple[str, str]]:
    """Each path that is not as it was stored, and how."""
    paths, sizes, times, contents = (files[name] for name in ("paths", "sizes", "times", "contents"))
    held_open = None
    for index, now in _suspects(paths, sizes, times, contents):
        path, size = paths[index], sizes[index]
        ctime, checksum = contents.get(path, (now[2], None))
        if now == (size, times[index], ctime):
            continue
        if now[0] == size and checksum:
            held_open = open_files() if held_open is None else held_open
            if _checksum(path, now, held_open) == checksum:
                continue
        if size == UNKNOWN[0]:
            yield path, "changed while the step ran"
        else:
            yield path, "is gone" if now == ABSENT else "has appeared" if size == ABSENT[0] else "changed"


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
    return not file_times.IS_RELIABLE or bool(checksums.Stamp(0, 0, *found).unsettled())


def _checksum(path: str, found: State, held_open: Mapping[tuple[int, int], bool]) -> str | None:
    try:
        status = _stat(path)
        if (status.st_dev, status.st_ino) in held_open:
            return None  # closing our descriptor would drop this process's locks on it, and SQLite relies on those
        if found[0] > hashing.BLOCK:
            return checksums.of_path(path)
        with open(path, "rb", buffering=0) as file:  # quicker than remembering it
            return xxh3_128_digest(file.readall()).hex()
    except (OSError, ShimsError):
        return None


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
