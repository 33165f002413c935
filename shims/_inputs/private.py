"""Private files: the store for a step's changes to the user's data, which a cache hit replays.

A record is shared with all who can read the dataset. The changes are the user's own data and may hold secrets, so they
lie apart: in a pickle in SHIMS_CACHE that only its owner can read. The record has just the digest of that file.

An object that existed before the step is pickled as its *address* (see `Snapshot.addresses`), and not by value. If the
step did ``groups["all"] = words``, then after a hit ``groups["all"]`` is the very list `words`, and not a copy.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import time
from hashlib import blake2b
from types import FunctionType
from typing import Any, Callable, Hashable, Mapping

from .._base import origins
from .._base.definitions import member
from .._files import own_cache

LIMIT = 256 << 20  # bytes in one pickle
_FOLDER = "steps"  # in SHIMS_CACHE
_PROTOCOL = 5
_MAX_IDLE_SECONDS = 30 * 24 * 3600  # A file that no hit has used for this long is deleted.
_SALT_BYTES = 16  # Each file starts with random bytes, so that its digest can't confirm a guess at a password.

# The methods through which a class can run its own code when an instance is pickled, rebuilt or dropped.
_PICKLE_METHODS = (
    "__reduce__",
    "__reduce_ex__",
    "__getstate__",
    "__setstate__",
    "__getnewargs_ex__",
    "__del__",
    "__new__",
)

_has_pruned = False


class Refused(Exception):
    """The data can't be stored so that a hit would put it back exactly. The message says why."""


# Pickling


def dump(
    data: object,
    addresses: Mapping[int, Hashable],
    *,
    limit: int = LIMIT,
    allows: Callable[[type], bool] = lambda cls: True,
) -> bytes:
    """Return the pickle of ``data``, or raise `Refused`.

    ``addresses`` has the address of each object that existed before the step, by the object's id. ``allows`` is asked
    about the type of every other object, except for the built-in containers and scalars.
    """
    buffer = _LimitedBuffer(limit)
    try:
        _Pickler(buffer, addresses, allows).dump(data)
    except Refused:
        raise
    except Exception as error:
        raise Refused(f"it can't be pickled ({type(error).__name__})") from None
    return buffer.getvalue()


class _LimitedBuffer(io.BytesIO):
    """Stops a pickle as soon as it grows too large."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise Refused(f"it is larger than {self._limit >> 20} MB")
        return super().write(data)


class _Pickler(pickle.Pickler):
    """Writes existing objects as addresses, and refuses what could not be loaded without running the user's code."""

    def __init__(self, file: io.BytesIO, addresses: Mapping[int, Hashable], allows: Callable[[type], bool]) -> None:
        super().__init__(file, protocol=_PROTOCOL)
        self._addresses = addresses
        self._allows = allows

    def persistent_id(self, obj: object) -> Hashable | None:
        return self._addresses.get(id(obj))

    def reducer_override(self, obj: Any) -> Any:
        """Pickle calls this for all but the built-in containers and scalars. It only checks, and changes no pickle."""
        cls = type(obj)
        if cls is FunctionType or issubclass(cls, type):
            if origins.of_module(obj.__module__) is None:  # To find it by name, a hit would have to import its module.
                raise Refused(f"it holds {obj.__qualname__}, which the step defined or imported")
        elif not self._allows(cls):
            raise Refused(f"it holds a {cls.__name__}")
        elif origins.of_module(cls.__module__) is None and _rebuilding_runs_users_code(obj):
            raise Refused(f"to rebuild a {cls.__name__} would run its code")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    """Turns each address into the object that has this address in the running process."""

    def __init__(self, file: io.BytesIO, objects: Mapping[Hashable, object]) -> None:
        super().__init__(file)
        self._objects = objects

    def persistent_load(self, address: Hashable) -> object:
        return self._objects[address]


def _rebuilding_runs_users_code(obj: object) -> bool:
    cls = type(obj)
    if any(_is_users_method(cls, name) for name in _PICKLE_METHODS):
        return True
    # Pickle calls `__init__` only for an object that is rebuilt by calling its class, as an exception is.
    return _is_users_method(cls, "__init__") and obj.__reduce_ex__(_PROTOCOL)[0] is cls


def _is_users_method(cls: type, name: str) -> bool:
    method = member(cls, name)
    function = getattr(method, "__func__", method)  # `__new__` is a staticmethod
    return type(function) is FunctionType and origins.is_users(function)


# The files


def store(key: str, pickled: bytes) -> str:
    """Write a private file for the step ``key``, and return its digest for the record. This may raise OSError."""
    _prune_once()
    content = os.urandom(_SALT_BYTES) + pickled
    digest = _digest(content)
    own_cache.write_privately(path_of(key, digest), content)
    return digest


def load(key: str, digest: str, objects: Mapping[Hashable, object]) -> Any:
    """Return the data in a private file. ``objects`` has the objects of this process, by address.

    Returns None if the file is gone, belongs to another user, is damaged, or has an address that ``objects`` lacks.
    """
    try:
        with open(path_of(key, digest), "rb") as file:
            content = file.read() if own_cache.is_my_file(os.fstat(file.fileno())) else b""
        if _digest(content) != digest:
            return None
        pickled = io.BytesIO(content)
        pickled.seek(_SALT_BYTES)
        data = _Unpickler(pickled, objects).load()
    except Exception:
        return None
    with contextlib.suppress(OSError):
        os.utime(path_of(key, digest))  # Keeps the file from being pruned.
    return data


def remove(key: str, digest: str) -> None:
    """Remove a private file if that is possible."""
    with contextlib.suppress(OSError):
        os.unlink(path_of(key, digest))


def path_of(key: str, digest: str) -> str:
    """Return a file's path. The key is in the name, so that a forged record can't replay another step's changes."""
    return os.path.join(own_cache.cache_folder(_FOLDER), f"{key}-{digest}")


def _digest(content: bytes) -> str:
    return blake2b(content, digest_size=16).hexdigest()


def _prune_once() -> None:
    """Delete the files that have long been unused, once per process. Nothing tells us when a record is deleted."""
    global _has_pruned
    if _has_pruned:
        return
    _has_pruned = True
    with contextlib.suppress(OSError), os.scandir(own_cache.cache_folder(_FOLDER)) as entries:
        for entry in entries:
            if entry.stat().st_mtime < time.time() - _MAX_IDLE_SECONDS:
                os.unlink(entry.path)
