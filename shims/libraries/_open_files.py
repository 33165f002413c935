"""What the shims of open files share. Programs open one for each row, so opening only notes which file it is.

zipfile's and tarfile's shims load in most processes, so this imports nothing more until it is used.
"""

from __future__ import annotations

import contextlib
import io
import os
import stat
import time

import shims
from shims import kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Container

    # The path, the file's stamp, and a sample of it if it was new.
    Opening = tuple[str, tuple[int, ...], int | None]

NOTE = "_shims_opened"  # the attribute in which an object keeps what its constructor's wrapper noted
CLOSED = "it is closed. Open it again, or drop it from the object that holds it."
WRITING = "it is open for writing, so its content can change under a copy. Close it, and open it for reading."
_TICK = 30_000_000  # nanoseconds within which a second write may leave a file's times as they were
_SAMPLE = 32 << 10


def note(path: Any, descriptor: int | None = None) -> Opening | None:
    """Which file a library is about to open, or has open. None for all but a regular file."""
    try:
        path = path if type(path) is str else os.fsdecode(path)
        status = os.stat(path if descriptor is None else descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        is_new = abs(time.time_ns() - status.st_ctime_ns) < _TICK
        path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        return path, _stamp(status), _sample(path, status.st_size) if is_new else None
    except (OSError, TypeError, ValueError):  # bad input is the library's to report
        return None


def folder() -> str:
    """The working folder, for the relative names that a library is given. It may have been removed."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _sample(path: str, size: int) -> int:
    with open(path, "rb", buffering=0) as file:
        start = file.read(_SAMPLE)
        file.seek(max(_SAMPLE, size - _SAMPLE))
        return hash((start, file.read(_SAMPLE)))


def file_of(opening: Opening | None) -> shims.File:
    """The file that was opened, if it is still as it was then."""
    if opening is None:
        raise shims.ShimsError("it reads from no regular local file. Open a local copy by its path.")
    path, stamp, sample = opening
    try:
        status = os.stat(path)
        if _stamp(status) == stamp and (sample is None or sample == _sample(path, status.st_size)):
            return shims.File(path, live=True)
    except OSError:
        pass
    raise changed(path)


def side_file(path: Any, opened_at: int) -> shims.File:
    """A file that the library found by itself, such as an index, if it is no newer than that `time.time_ns()`."""
    if not os.path.isfile(path) or opened_at < os.stat(path).st_ctime_ns < time.time_ns() + _TICK:
        raise changed(os.fsdecode(path))
    return shims.File(path, live=True)


def changed(path: str) -> shims.ShimsError:
    return shims.ShimsError(f"{path} changed or was removed since it was opened. Close it, and open it again.")


def is_local(stream: Any) -> bool:
    """Whether it is what ``open(path, "rb")`` returns."""
    raw = stream.raw if type(stream) is io.BufferedReader else stream
    return type(raw) is io.FileIO and not raw.closed and raw.mode == "rb"


def note_stream(stream: Any) -> Opening | None:
    """For a local stream. Its name may be a number, or relative to a folder that we have left."""
    name, descriptor = stream.name, stream.fileno()
    with contextlib.suppress(OSError):
        if not isinstance(name, int) and os.path.samestat(os.stat(name), os.fstat(descriptor)):
            return note(name, descriptor)
    with contextlib.suppress(OSError):
        name = os.readlink(f"/proc/self/fd/{descriptor}").replace(" (deleted)", "")
    return note(name, descriptor)


def given_name(name: Any, source: Any) -> Any:
    """The name for a copy to report, or None if that is wherever its file is found."""
    return None if type(source) is shims.File and name == source.path else name


def reduced(obj: Any, rebuild: Any, args: tuple[Any, ...], internal: Container[str]) -> Any:
    """A recipe that also carries the attributes, past any ``__setstate__`` of the library's."""
    from . import _handles

    if hasattr(type(obj), "__setstate__"):
        return _handles.with_attributes, (rebuild, args, {**kit.attributes(obj, internal), **kit.slots(obj)})
    return rebuild, args, kit.state(obj, internal)


def on_first_pickle(cls: Any, declare: Callable[[], object]) -> None:
    """Put off declaring a recipe, as that loads the code for files and workers."""

    def __reduce_ex__(obj: Any, protocol: int = 4) -> Any:
        if vars(cls)["__reduce_ex__"] is not __reduce_ex__:  # the recipe has passed
            return object.__reduce_ex__(obj, protocol)
        declare()
        return cls.__reduce_ex__(obj, protocol)

    kit.put(cls, "__reduce_ex__", __reduce_ex__)


def is_being_imported(module: Any) -> bool:
    """If so, it has made no objects yet, and a shim can wait for the first."""
    return bool(getattr(module.__spec__, "_initializing", False))
