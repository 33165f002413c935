"""An object that has a file open is copied by opening that file again, which is only right if the file is unchanged.

`shims.File` would tell, but reads the file for its checksum. A program may open a file for each row and never pickle
one, so the work is split in two:

    opening = remember_opening(path)    # in a wrapper of the constructor: one `stat`
    file = opened_file(opening)         # in the recipe: a `File`, or a refusal if the file has changed since
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
import time
from typing import Any, Iterable, Optional, Tuple

import shims  # whose `File` loads the code for files and workers, so it is only looked up for a pickle or a key

from .._base.errors import ShimsError
from .._base.stamps import TICK, Stamp

# The absolute path, the fields of the file's stamp, and a hash of its two ends if it had only just been written.
# Only built-in types: shims keep this in an attribute, which a subclass's own pickle may take to where shims is absent.
Opening = Tuple[str, Tuple[int, ...], Optional[int]]

CLOSED = "it is closed. Open it again, or drop it from the object that holds it."
WRITING = "it is open for writing, so its content can change under a copy. Close it, and open it for reading."
CHANGED = "{} changed or was removed since it was opened. Close it, and open it again."

_END = 32 << 10  # bytes that are hashed at each end of a file that was written within the last tick


def remember_opening(source: object) -> Opening | None:
    """Which file a library is about to open, or has open. ``source`` is a path, or a result of ``open(path, "rb")``.

    Gives None for anything but a regular local file. Bad input is left for the library to report.
    """
    if type(source) in (io.BufferedReader, io.FileIO):
        return _of_stream(source)
    return _of_path(source)


def _of_path(path: Any, descriptor: int | None = None) -> Opening | None:
    try:
        if type(path) is not str:
            path = os.fsdecode(path)
        status = os.stat(path if descriptor is None else descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        # A second write within this tick wouldn't show in the stamp, so the content has to tell.
        is_just_written = abs(time.time_ns() - status.st_ctime_ns) < TICK
        if not os.path.isabs(path):
            path = os.path.join(os.getcwd(), path)
        ends = _hash_of_ends(path, status.st_size) if is_just_written else None
        return path, tuple(Stamp.of(status)), ends
    except (OSError, TypeError, ValueError):
        return None


def _of_stream(stream: Any) -> Opening | None:
    raw = stream.raw if type(stream) is io.BufferedReader else stream
    if type(raw) is not io.FileIO or raw.closed or raw.mode != "rb":
        return None
    name = stream.name
    descriptor = stream.fileno()
    with contextlib.suppress(OSError):
        if not isinstance(name, int) and os.path.samestat(os.stat(name), os.fstat(descriptor)):
            return _of_path(name, descriptor)
    # The name is a number, or is relative to a folder that the program has left. Linux knows the real one.
    with contextlib.suppress(OSError):
        name = os.readlink(f"/proc/self/fd/{descriptor}").replace(" (deleted)", "")
    return _of_path(name, descriptor)


def _hash_of_ends(path: str, size: int) -> int:
    with open(path, "rb", buffering=0) as file:
        start = file.read(_END)
        file.seek(max(_END, size - _END))
        return hash((start, file.read(_END)))


def opened_file(opening: Opening | None) -> shims.File:
    """The live `File` for a result of `remember_opening`. Refuses if there was no file, or it has changed since."""
    if opening is None:
        raise ShimsError("it reads from no regular local file. Open a local copy by its path.")
    path, stamp, ends = opening
    with contextlib.suppress(OSError):
        now = Stamp.of(os.stat(path))
        if now == Stamp(*stamp) and (ends is None or ends == _hash_of_ends(path, now.size)):
            return shims.File(path, live=True)
    raise ShimsError(CHANGED.format(path))


def side_file(path: str, opened_at: int) -> shims.File:
    """The live `File` for one that the library found by itself, such as an index beside the main file.

    ``opened_at`` is `time.time_ns()` from when the main file was opened. A file that changed after that is refused.
    """
    # A time in the future is from another clock, and says nothing about the order.
    if not os.path.isfile(path) or opened_at < os.stat(path).st_ctime_ns < time.time_ns() + TICK:
        raise ShimsError(CHANGED.format(os.fsdecode(path)))
    return shims.File(path, live=True)


def working_folder() -> str:
    """The folder that a library's relative paths start from now, or "" if that folder has been removed."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def same_content(these: Iterable[shims.File | None], those: Iterable[shims.File | None]) -> bool:
    """Whether two sequences of files have the same checksums, wherever the files lie. None only matches None."""
    return _checksums(these) == _checksums(those)


def _checksums(files: Iterable[shims.File | None]) -> list[str | None]:
    return [None if file is None else file.checksum for file in files]
