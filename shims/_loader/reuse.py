"""Reusing file-backed objects in a worker, which would otherwise load its model again for every task.

An object is handed out again only if it can't be told from a new one: nothing holds it or a part of it, its recipe and
attributes are as they were, and so are its files. A stand-in whose every use leaves a trace may define
``_rewind(attributes)``, to go back to when it had those attributes.
"""

from __future__ import annotations

import copyreg
import enum
import gc
import io
import os
import pickle
import threading
import weakref
from types import BuiltinFunctionType
from typing import Any, Callable

from .._base import switches
from .._files.file import File, is_current, is_held_open, manifest_of
from .._registry import declared, stand_ins
from . import references

MAX_OBJECTS = 8
_CONSTANTS = (type, BuiltinFunctionType, enum.Enum)

_entries: list[_Entry] = []  # the most recently used last
_inherited: list[_Entry] = []
_lock = threading.RLock()


def is_allowed() -> bool:
    return switches.is_on("SHIMS_REUSE", default=True) and references.has_exact_counts()


def obtain(call: tuple[Any, ...], build: Callable[[], tuple[Any, list[File]]]) -> Any:
    """``build()``'s object, or one that the same call built before."""
    kept: dict[int, Any] = {}
    key = _describe(call, kept)
    # Any other argument is an object of its own, which the rest of the pickle may share.
    if key is None or not all(isinstance(held, _CONSTANTS) for held in kept.values()):
        return build()[0]
    with _lock:
        entry = _take(key)
        if entry is not None:
            return entry.kept[entry.root]
    entry = _Entry(key, kept, *build())
    with _lock:
        if entry.record():
            _entries.append(entry)
            del _entries[:-MAX_OBJECTS]
        return entry.kept[entry.root]


def _take(key: bytes) -> _Entry | None:
    for attempt in range(2):
        for entry in [entry for entry in reversed(_entries) if entry.key == key]:
            shared = references.shared_parts(entry.root, entry.kept)
            if shared is not None:
                _entries.remove(entry)  # so that two large models aren't in memory where one will do
                if entry.reset(shared):
                    entry.lent = references.collections()
                    _entries.append(entry)
                    return entry
        if attempt or not gc.isenabled() or all(entry.key != key for entry in _entries):
            break
        gc.collect(1)  # the last task may have left it in a cycle; the young generations are quick to search
    return None


class _Entry:
    def __init__(self, key: bytes, kept: dict[int, Any], obj: Any, files: list[File]) -> None:
        self.key = key
        self.files = files
        self.cls = type(obj)
        self.root = id(obj)
        self.names = set(getattr(obj, "__dict__", ()))
        self.start = dict(vars(obj)) if stand_ins.is_stand_in(self.cls) and hasattr(self.cls, "_rewind") else None
        self.kept = {**kept, self.root: obj}  # all that we know by its id, which so can't be given to another object
        self.lent = references.collections()
        self.state: bytes | None = None
        self.shared: set[int] = set()

    def record(self) -> bool:
        """Note how the new object is. Returns whether it can be reused at all."""
        if self.cls is File:
            return False
        # A handle on a database is quick to open, and while it is kept it locks others out. A stand-in is a model.
        if not stand_ins.is_stand_in(self.cls) and is_held_open(self.files):
            return False
        self.state = self._state(self.kept)
        shared = references.shared_parts(self.root, self.kept)
        self.kept.update(shared or {})
        self.shared = set(shared or ())
        return self.state is not None and shared is not None

    def reset(self, shared: dict[int, Any] | None) -> bool:
        """Take off what the last holder added. Returns whether the object is then as new."""
        try:
            if self._strip(self.kept[self.root]) and shared:
                shared.clear()  # or it would count as a holder
                shared = references.shared_parts(self.root, self.kept)
            return (
                shared is not None
                and self.shared.issuperset(shared)
                and self._state({}) == self.state
                and all(map(is_current, self.files))
                and not references.has_offspring(self.kept[self.root], self.lent)
            )
        except Exception:  # whatever a task did to the object, a new one can still be built
            return False

    def _strip(self, obj: Any) -> bool:
        """Returns whether there may have been something to take off."""
        if not stand_ins.is_stand_in(self.cls):  # then we can't tell a shim's attributes from a user's
            return False
        obj.__class__ = self.cls
        added = list(stand_ins.attributes(obj)) if vars(obj).keys() != self.names else []
        for name in added:
            del vars(obj)[name]
        if self.start is not None:
            obj._rewind(self.start)
        return bool(added) or self.start is not None

    def _state(self, kept: dict[int, Any]) -> bytes | None:
        obj = self.kept[self.root]
        try:
            recipe = next(filter(None, map(declared.recipes.get, self.cls.__mro__)))(obj)
        except Exception:
            return None
        if recipe is NotImplemented:
            return None
        slots = {name: getattr(obj, name, None) for name in copyreg._slotnames(self.cls)}  # type: ignore[attr-defined]
        return _describe((type(obj), recipe, getattr(obj, "__dict__", None), slots, weakref.getweakrefcount(obj)), kept)


def _describe(value: Any, kept: dict[int, Any]) -> bytes | None:
    """Plain data by value, and other objects by id. Those are added to ``kept``."""
    buffer = io.BytesIO()
    pickler = _Describer(buffer, 4)
    pickler.kept, pickler.fast = kept, True  # no memo, so that equal values give equal bytes
    try:
        pickler.dump(value)
    except Exception:
        return None
    return buffer.getvalue()


class _Describer(pickle.Pickler):
    kept: dict[int, Any]

    def reducer_override(self, obj: Any) -> Any:
        if obj is tuple:
            return NotImplemented
        if type(obj) is File:
            return tuple, (manifest_of(obj),)
        if issubclass(type(obj), tuple) and not hasattr(obj, "__dict__"):
            return tuple, ((type(obj), tuple(obj)),)
        self.kept[id(obj)] = obj
        return tuple, ((id(obj),),)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    # The parent's objects may share file positions with it or wait for its threads, even in their destructors.
    _inherited.extend(_entries)
    _entries.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
