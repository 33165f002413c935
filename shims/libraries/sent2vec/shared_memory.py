"""In inference mode sent2vec shares its vectors under the file's base name, and never removes them.

Loading through a link that is named after the checksum shares them by content instead. Every user of a segment holds a
shared lock on a file beside it, so whoever can lock that file exclusively may create or remove the segment.
"""

from __future__ import annotations

import contextlib
import glob
import os
import random
import shutil
import tempfile
import time
import weakref
from typing import Callable

import shims

if os.name == "posix":
    import fcntl

_PATH = "/dev/shm/s2v_{}_input_matrix"


class Segment:
    """Loads a model, and keeps its segment there for other processes for as long as this object lives."""

    def __init__(self, file: shims.File, size: int, load: Callable[[str], None]) -> None:
        name = f"shims-{os.getuid()}-{file.checksum}"
        path = _PATH.format(name)
        sweep()
        fd = _lock(path)
        release = weakref.finalize(self, _release, fd)
        if not os.path.exists(path):
            _remove(f"{path}.init")  # left by a process that died filling it; the library would wait for ever
            if shutil.disk_usage(os.path.dirname(path)).free < size:  # the library would die of SIGBUS
                release()
                raise shims.ShimsError(f"/dev/shm has no room for {file.path}. Load it without inference_mode.")
        with tempfile.TemporaryDirectory(prefix="shims-sent2vec-") as scratch:
            link = os.path.join(scratch, f"{name}.bin")
            os.symlink(os.fspath(file), link)
            load(link)
        fcntl.flock(fd, fcntl.LOCK_SH)


def _lock(path: str) -> int:
    """A shared lock if the segment is there, else an exclusive one."""
    while True:
        fd = os.open(f"{path}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(fd, fcntl.LOCK_SH)
            if not os.path.exists(path):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(fd).st_nlink:  # or it was swept away in between
                return fd
        os.close(fd)
        time.sleep(random.SystemRandom().uniform(0.001, 0.05))


def _release(fd: int) -> None:
    os.close(fd)
    sweep()


def sweep() -> None:
    """Remove this user's segments that no process holds."""
    if not hasattr(os, "getuid"):
        return
    for lock in glob.glob(_PATH.format(f"shims-{os.getuid()}-*") + ".lock"):
        with contextlib.suppress(OSError), open(lock, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:
                _remove(lock[: -len(".lock")], lock[: -len(".lock")] + ".init", lock)


def _remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
