"""Telling other processes that a file is in use, by a lock that ends with the processes that have the file open."""

from __future__ import annotations

import sys


def lock(descriptor: int, *, is_shared: bool) -> bool:
    """Try to lock an open file, and return whether that worked. It never does on Windows."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def may_be_in_use(path: str) -> bool:
    """Whether a process may have a lock on the file. Where there are no locks, any file that exists may be in use."""
    try:
        with open(path, "r+b") as file:
            return not lock(file.fileno(), is_shared=False)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
