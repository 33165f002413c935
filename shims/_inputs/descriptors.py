"""Which files does this process have open?

Two things depend on the answer. shims must not open and close such a file to take its checksum, because that would drop
the process's locks on the file. And a file that the process is writing to is taken for a log, not for an input.

A descriptor doesn't tell its path, so files are matched by device and inode.
"""

from __future__ import annotations

import contextlib
import os
from os import stat as _stat  # the real one, also while a step is watched
from typing import Dict, NamedTuple


class FileId(NamedTuple):
    """Which file a path or a descriptor leads to. Unlike a whole `Stamp`, this stays equal when the file is written."""

    device: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> FileId:
        return cls(status.st_dev, status.st_ino)


OpenFiles = Dict[FileId, bool]  # for each open file, whether any of its descriptors can write

_NO_FILE = FileId(device=0, inode=0)


def file_id(path: str) -> FileId:
    """The id of the file or folder at this path, or zeros if there is none."""
    try:
        return FileId.of(_stat(path))
    except OSError:
        return _NO_FILE


def open_files() -> OpenFiles:
    """The files that this process has open. The result is empty on a system without /dev/fd, such as Windows."""
    if not os.path.isdir("/dev/fd"):
        return {}
    import fcntl  # Windows has no such module

    result: OpenFiles = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # the descriptor that `listdir` itself used is closed by now
            file = FileId.of(os.fstat(descriptor))
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            can_write = bool(flags & (os.O_WRONLY | os.O_RDWR))
            result[file] = result.get(file, False) or can_write
    return result
