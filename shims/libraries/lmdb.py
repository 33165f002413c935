"""lmdb: an Environment can't be pickled, and can't be opened twice in a process, even by a forked child.

So a read-only one is rebuilt as the one that its process already has open, if there is one.
"""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from typing import Any, NamedTuple

import lmdb

import shims
from shims import kit

_Native: Any = lmdb.Environment
_DATA = "data.mdb"


class _Record(NamedTuple):
    path: str  # of the data file, absolute
    inode: tuple[int, int]
    options: dict[str, Any]  # those that can't be read back


_records: kit.Records[_Record] = kit.Records()
_by_inode: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()
_locks: dict[int, threading.Lock] = {}  # by process, as a fork can catch a lock while it is held


class _PassesForNative(type):
    def __instancecheck__(cls, obj: object) -> bool:
        return isinstance(obj, _Native)

    def __subclasscheck__(cls, other: type) -> bool:
        return other is cls or issubclass(other, _Native)

    def __getattr__(cls, name: str) -> Any:
        return getattr(_Native, name)


class Environment(metaclass=_PassesForNative):
    """Opens a native Environment and notes how. That type can be neither subclassed nor patched."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        env = _Native(*args, **kwargs)
        given = {**dict(zip(("max_dbs", "max_spare_txns"), args[13:])), **kwargs}
        options: dict[str, Any] = {name: given[name] for name in ("max_dbs", "max_spare_txns") if name in given}
        with contextlib.suppress(OSError, UnicodeError):  # it works; it just can't be pickled
            path = os.path.join(os.getcwd(), env.path(), *([_DATA] if env.flags()["subdir"] else []))
            inode = _inode(path)
            _records.set(env, _Record(path, inode, {"max_dbs": 0, **options}))
            _by_inode[inode] = env
        return env


def _inode(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _flags(env: Any) -> dict[str, Any] | None:
    """None once it is closed."""
    try:
        return dict(env.flags())
    except lmdb.Error:
        return None


@shims.recipe(_Native)
def _reduce(env: Any) -> Any:
    flags = _flags(env)
    if flags is None:
        raise shims.ShimsError(kit.CLOSED)
    if not flags["readonly"]:
        raise shims.ShimsError(
            "it is open for writing, so its content can change under a copy. Close it, and open it with readonly=True."
        )
    path, inode, options = kit.require(_records.get(env))
    if not os.path.exists(path) or _inode(path) != inode:
        raise shims.ShimsError(f"{path} was replaced or removed since it was opened. Open it again.")
    info = env.info()
    # Each transaction sees the latest commit, so the content that counts is that of now, not that of the opening.
    file = shims.File(path, live=True)
    return _environment, (file, {**flags, **options, "map_size": info["map_size"], "max_readers": info["max_readers"]})


def _environment(file: shims.File, options: dict[str, Any]) -> Any:
    path = os.fspath(file)
    with _locks.setdefault(os.getpid(), threading.Lock()):
        env = _by_inode.get(_inode(path))
        flags = None if env is None else _flags(env)
        if flags is None:
            subdir = options["subdir"] and os.path.basename(path) == _DATA
            return Environment(os.path.dirname(path) if subdir else path, **{**options, "subdir": subdir})
    if not flags["readonly"] or kit.require(_records.get(env)).options["max_dbs"] < options["max_dbs"]:
        raise shims.ShimsError(f"this process has {path} open for writing, or with a lower max_dbs. Close that first.")
    return env


@shims.identity(_Native)
def _identity(env: Any) -> Any:
    file, options = _reduce(env)[1]
    # A commit through a writable map need not move the file's times, by which checksums are remembered.
    return {**options, "data": file, "commit": env.info()["last_txnid"], "path": env.path()}


shims.noise(_Native, "where the data lies", "path", "subdir", unless=("path", "flags"))
shims.noise(
    _Native,
    "how the data is reached, not what it is",
    *("lock", "readahead", "meminit", "map_size", "max_readers", "max_spare_txns"),
    unless=("flags", "info", "max_readers"),
)


@shims.recipe(lmdb.Transaction)
@shims.recipe(lmdb.Cursor)
@shims.recipe(lmdb._Database)
def _refuse(handle: Any) -> Any:
    raise shims.ShimsError(
        "lmdb doesn't tell which database it belongs to.\n"
        "Keep only the Environment, and call begin() or open_db() on it where you read."
    )


def sample() -> Any:
    folder = kit.sample_folder()
    with lmdb.open(folder) as env, env.begin(write=True) as txn:
        txn.put(b"key", b"value")
    return lmdb.open(folder, readonly=True)


def install() -> None:
    kit.put(lmdb, "open", Environment)
    if _Native.__module__ != "lmdb.cffi":  # there it is a Python class, which users may subclass
        kit.put(lmdb, "Environment", Environment)
