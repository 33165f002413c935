"""One process computes a step, and the others wait for it.

The ranks of a training job reach the same step at the same moment. The first to lock the file ``shims-<key>.lock``, in
the folder of the records, is the *holder*. It computes, and touches that file as it finishes rows. A process that waits
watches for one of three things:

The file is gone
    The holder has ended, and the step is looked up again. If there is no usable result, each process computes at once.
    Taking turns would only make them fail, or store a result that the others can't use, one after the other.
The lock is free, but the file is there
    The holder was killed. The process that gets the lock is the new holder, and the others wait on.
The file hasn't been touched for long
    The holder may be waiting for us, as with an ``all_gather`` inside the function. So we remove the file, which sends
    all the processes that wait to work together.

No result depends on the lock, since each computation writes files of its own. Where a file can't be made or locked,
every process just computes.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
from typing import Iterator

from .._base import guard
from .._base.printing import say
from . import listeners

PATIENCE_SECONDS = 30.0  # how long a holder may show no progress
# A holder that has long made progress gets this share of that time on top, as a large result takes long to finish.
_EARNED_PATIENCE = 0.1
_POLL_SECONDS = 0.1

# The lock files that this process holds or waits for, each with a token of the call that does so.
_in_use: dict[str, object] = {}


def lock_path(folder: str, key: str) -> str:
    return os.path.join(folder, f"shims-{key}.lock")


def show_progress(folder: str, key: str) -> None:
    """Tell the processes that wait for this step that rows are being finished. Any of the step's workers calls this."""
    with listeners.unwatched(), contextlib.suppress(OSError):
        os.utime(lock_path(folder, key))


@contextlib.contextmanager
def turn(folder: str, key: str, step_name: str) -> Iterator[bool]:
    """Wait while another process computes the step, and yield whether there was one. The block may then compute.

    A process never waits for itself, nor a forked worker for its driver. A step that is nested in itself would wait in
    vain. And threads share the step's values, so after one has changed those, its result is no hit for another.
    """
    with listeners.unwatched():
        path = lock_path(os.path.realpath(folder), key)
    token = object()
    if _in_use.setdefault(path, token) is not token:
        yield False
        return

    lock = _Lock(path)
    try:
        try:
            with listeners.unwatched():
                lock.take_or_wait(step_name)
        except OSError as error:
            if not guard.is_fault(error):  # a TimeoutError from the program's own alarm, say
                raise
        yield lock.has_waited
    finally:
        with listeners.unwatched():
            lock.close()
        del _in_use[path]


class _Lock:
    """One process's use of a lock file."""

    def __init__(self, path: str) -> None:
        self.has_waited = False
        self._path = path
        self._descriptor: int | None = None
        self._removes_file = False

    def take_or_wait(self, step_name: str) -> None:
        """Return as the holder, or when there is no more reason to wait. This raises OSError if the file is gone."""
        if sys.platform == "win32":  # it has neither POSIX locks nor a way to remove a file that is open
            return
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        start = last_progress = time.monotonic()
        last_sign = self._sign_of_progress()
        while _is_locked_by_another(self._descriptor):
            if not self.has_waited:
                self.has_waited = True
                say(f"{step_name}: waiting for another process that computes it")
            time.sleep(_POLL_SECONDS)
            if not self._is_in_place():
                return
            sign = self._sign_of_progress()
            if sign != last_sign:
                last_sign = sign
                last_progress = time.monotonic()
            elif time.monotonic() - last_progress > PATIENCE_SECONDS + _EARNED_PATIENCE * (last_progress - start):
                self._remove_file()
                return
        self._removes_file = True
        os.utime(self._descriptor)  # after a takeover, the others' patience starts anew

    def close(self) -> None:
        """The file goes before the lock does, so that no process takes an orderly end for a death."""
        if self._descriptor is None:
            return
        if self._removes_file:
            self._remove_file()
        with contextlib.suppress(OSError):
            os.close(self._descriptor)

    def _sign_of_progress(self) -> int:
        """The file's time. It is only compared with its earlier values, as the holder's host may have another clock.

        The file is opened anew, since NFS may otherwise answer from its cache for a minute. Closing it would drop a
        lock of this process, so this must not be called by the holder.
        """
        with open(self._path, "r+b", buffering=0) as file:
            return os.fstat(file.fileno()).st_mtime_ns

    def _is_in_place(self) -> bool:
        """Whether the path still leads to the file that we have open, and not to that of a later holder."""
        assert self._descriptor is not None
        return os.path.samestat(os.stat(self._path), os.fstat(self._descriptor))

    def _remove_file(self) -> None:
        with contextlib.suppress(OSError):
            if self._is_in_place():
                os.unlink(self._path)


def _is_locked_by_another(descriptor: int) -> bool:
    """Take the lock unless another process has it. On a file system without locks, no process has it.

    This is a POSIX lock, and not `flock`, which forked workers would inherit and keep after their driver's death.
    """
    import fcntl

    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
