"""Reusing file-backed objects in a worker, which would otherwise load its model again for every task.

A pool unpickles its function for each task. So a worker keeps the last few objects that it built from files, and when a
pickle asks for the same rebuild call again, it hands out the kept object. It does so only if the task can't tell that
object from a new one:

- nothing holds the object, a part of it, or a result that points into it;
- its recipe and attributes are as they were when it was built;
- its files are unchanged.

For example, in a worker, with ``data`` the pickle of a stand-in that was loaded from a file::

    a = pickle.loads(data)      # built, and kept
    b = pickle.loads(data)      # built too, since `a` holds the first
    b.note = "mine"
    del b
    c = pickle.loads(data)      # the object that was `b`, with `note` taken off
    c.load("other.txt")
    del c
    d = pickle.loads(data)      # built again: the recipe of `c` has changed, so that object is thrown away

Some stand-ins change with every use, and so would never be as they were built. Their shim declares ``rewinds`` (see
`_declare.recorded`), which gives the class a method ``_rewind(attributes)``. That method takes the object back to when
it had those attributes, and is called here before the comparison.

Whether anything holds an object is decided by counting references (see `references`). **A variable that holds the
object or a part of it while `shared_parts` runs can silently turn reuse off.** tests/loader/test_reuse.py counts loads
to catch that.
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
from typing import Any, Callable, NamedTuple

from .._base import switches
from .._files.file import File, is_current, is_held_open, manifest_of
from .._registry import declared, stand_ins
from . import references
from .references import ById

MAX_OBJECTS = 8
_CONSTANTS = (type, BuiltinFunctionType, enum.Enum)

_kept_objects: list[_KeptObject] = []  # the most recently used last
_inherited: list[_KeptObject] = []  # from the parent of a fork: never used, and never freed
_lock = threading.RLock()


class Built(NamedTuple):
    """A new object, and the files that it was built from."""

    obj: object
    files: list[File]


def is_allowed() -> bool:
    return switches.is_on("SHIMS_REUSE", default=True) and references.has_exact_counts()


def obtain(call: tuple[object, ...], build: Callable[[], Built]) -> object:
    """An idle object that an equal ``call`` built before, or else a new one from ``build()``."""
    arguments_by_id: ById = {}
    call_bytes = _comparable(call, arguments_by_id)
    # An argument that is neither plain data nor a constant is an object that the rest of the pickle may share.
    if call_bytes is None or not all(isinstance(argument, _CONSTANTS) for argument in arguments_by_id.values()):
        return build().obj
    with _lock:
        kept = _take(call_bytes)
        if kept is not None:
            return kept.obj
    kept = _KeptObject(call_bytes, arguments_by_id, build())  # the result of `build()` must not stay in a variable
    with _lock:
        if kept.remember_as_new():
            _kept_objects.append(kept)
            del _kept_objects[:-MAX_OBJECTS]
        return kept.obj


def _take(call_bytes: bytes) -> _KeptObject | None:
    """As `_take_idle`, with a second try after a garbage collection if this call's objects all seem to be held."""
    kept = _take_idle(call_bytes)
    if kept is None and gc.isenabled() and any(other.call_bytes == call_bytes for other in _kept_objects):
        gc.collect(1)  # the last task may have left its object in a cycle; the young generations are quick to search
        kept = _take_idle(call_bytes)
    return kept


def _take_idle(call_bytes: bytes) -> _KeptObject | None:
    """An object for this call that nothing holds and that is as new. Idle objects that are not as new are dropped."""
    candidates = [kept for kept in reversed(_kept_objects) if kept.call_bytes == call_bytes]
    for kept in candidates:
        shared = kept.shared_parts()
        if shared is None:  # still in use
            continue
        _kept_objects.remove(kept)  # so that two large models aren't in memory where one will do
        if kept.reset(shared):
            kept.handed_out_at = references.collection_counts()
            _kept_objects.append(kept)
            return kept
    return None


class _KeptObject:
    """An object that may be handed out again, with what is needed to tell whether it is still as new."""

    def __init__(self, call_bytes: bytes, arguments_by_id: ById, built: Built) -> None:
        obj = built.obj
        self.call_bytes = call_bytes
        self.files = built.files
        self.cls = type(obj)
        self.obj_id = id(obj)
        self.attribute_names = set(getattr(obj, "__dict__", ()))
        self.rewind_to: dict[str, object] | None = None
        if stand_ins.is_stand_in(self.cls) and hasattr(self.cls, "_rewind"):
            self.rewind_to = dict(vars(obj))
        # Every object that is known here by its id. Keeping them alive stops another object from getting that id.
        self.by_id = {**arguments_by_id, self.obj_id: obj}
        self.handed_out_at = references.collection_counts()
        self.state_when_new: bytes | None = None
        self.shared_when_new: set[int] = set()  # the ids of parts that were never its own, such as a library's globals

    @property
    def obj(self) -> Any:
        return self.by_id[self.obj_id]

    def shared_parts(self) -> ById | None:
        return references.shared_parts(self.obj_id, self.by_id)

    def remember_as_new(self) -> bool:
        """Remember the state of the object, which no task has had yet. Return whether it can be reused at all."""
        if self.cls is File:
            return False
        # An object that keeps its file open is taken for a handle on a database, which is quick to open again and would
        # lock others out while it is kept. A stand-in is taken for a model, and is kept even so.
        if not stand_ins.is_stand_in(self.cls) and is_held_open(self.files):
            return False
        self.state_when_new = self._state(self.by_id)
        shared = self.shared_parts()
        if shared is None:
            return False
        self.by_id.update(shared)
        self.shared_when_new = set(shared)
        return self.state_when_new is not None

    def reset(self, shared: ById) -> bool:
        """Take off what the last task added, and return whether the object is then as new.

        ``shared`` is what `shared_parts` has just returned. It may be emptied.
        """
        try:
            if self._strip_additions() and shared:
                # The shared parts may have come with what was taken off, so count again.
                shared.clear()  # or this dict would count as a holder
                recounted = self.shared_parts()
                if recounted is None:
                    return False
                shared = recounted
            return (
                self.shared_when_new.issuperset(shared)
                and self._state({}) == self.state_when_new
                and all(map(is_current, self.files))
                and not references.may_have_live_results(self.obj, self.handed_out_at)
            )
        except Exception:  # whatever a task did to the object, a new one can still be built
            return False

    def _strip_additions(self) -> bool:
        """Take a user's subclass and attributes off a stand-in, and rewind it. Return whether parts may have gone."""
        if not stand_ins.is_stand_in(self.cls):  # on other objects, we can't tell a shim's attributes from a user's
            return False
        obj = self.obj
        obj.__class__ = self.cls
        added = []
        if vars(obj).keys() != self.attribute_names:
            added = list(stand_ins.attributes(obj))
        for name in added:
            del vars(obj)[name]
        if self.rewind_to is not None:
            obj._rewind(self.rewind_to)
            return True
        return bool(added)

    def _state(self, by_id: ById) -> bytes | None:
        """All that a task could have changed in the object, in `_comparable` form. None if it has no working recipe."""
        obj = self.obj
        try:
            recipe = _recipe_of(obj, self.cls)
        except Exception:
            return None
        if recipe is NotImplemented:
            return None
        attributes = getattr(obj, "__dict__", None)
        slots = {name: getattr(obj, name, None) for name in copyreg._slotnames(self.cls)}  # type: ignore[attr-defined]
        return _comparable((type(obj), recipe, attributes, slots, weakref.getweakrefcount(obj)), by_id)


def _recipe_of(obj: object, cls: type) -> object:
    """What the nearest recipe among the bases of ``cls`` says of the object. `NotImplemented` if there is none."""
    for base in cls.__mro__:
        recipe = declared.recipes.get(base)
        if recipe:
            return recipe(obj)
    return NotImplemented


def _comparable(value: object, by_id: ById) -> bytes | None:
    """Bytes that are equal for two values if their plain data is equal and their other objects are the very same.

    Those other objects are added to ``by_id``. Returns None if the value can't be written, as when it has a cycle.
    """
    buffer = io.BytesIO()
    pickler = _IdPickler(buffer, protocol=4)
    pickler.by_id = by_id
    pickler.fast = True  # no memo, so that equal values give equal bytes
    try:
        pickler.dump(value)
    except Exception:
        return None
    return buffer.getvalue()


class _IdPickler(pickle.Pickler):
    """Writes plain data by value, a `File` by its content, and other objects by id. The result is never loaded."""

    by_id: ById

    def reducer_override(self, obj: Any) -> Any:
        # Pickle doesn't call this for plain scalars and containers. Each answer below is a call of `tuple`, so that
        # class itself must be written in the usual way.
        if obj is tuple:
            return NotImplemented
        if type(obj) is File:
            return tuple, (manifest_of(obj),)
        if issubclass(type(obj), tuple) and not hasattr(obj, "__dict__"):  # a named tuple
            return tuple, ((type(obj), tuple(obj)),)
        self.by_id[id(obj)] = obj
        return tuple, ((id(obj),),)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    # The parent's objects may share file positions with it or wait for its threads, even in their destructors.
    _inherited.extend(_kept_objects)
    _kept_objects.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
