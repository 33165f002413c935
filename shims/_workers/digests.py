"""Telling whether a class or global has changed since it was last sent, by a digest of its pickle.

A worker gets these again with each task. If each arrival replaced what it has, it would lose what its initializer or an
earlier task has put there, such as a model in a dict. If none did, it would miss what the driver changes between tasks.

The pickle is made without multiprocessing's reducers, which hand out file descriptors, and it is never loaded. It
leaves out the globals of functions, since each global has a digest of its own.
"""

from __future__ import annotations

import copyreg
import functools
import io
import pickle
import uuid
import weakref
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import cloudpickle
from xxhash import xxh3_128

from .._base.definitions import ABSENT, MAIN, look_up
from .._loader import functions
from . import members, names

_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def token(cls: type, known_as: str | None = None) -> str:
    """A class's name in all processes. A notebook's cell that runs again makes another class, with another token."""
    return _tokens.get(cls) or _tokens.setdefault(cls, known_as or uuid.uuid4().hex)


def of(value: object, *, by_dill: bool = False) -> bytes:
    """Raises what pickling the value raises. With ``by_dill``, that is only what dill can't pickle either."""
    try:
        return _digest(value, Pickler)
    except Exception:
        if not by_dill:
            raise
    import dill

    return _digest(value, dill.Pickler)


def _digest(value: object, pickler: Any) -> bytes:
    hasher = xxh3_128()
    pickler(SimpleNamespace(write=hasher.update)).dump(value)
    return hasher.digest()


def members_of(cls: type) -> object:
    """A class's members, without the note that `copyreg` leaves on a class when it first pickles an instance."""
    parts = cloudpickle.CloudPickler(io.BytesIO()).reducer_override(cls)
    if parts is NotImplemented or len(parts) == 2:  # it has a name after all, or is a built-in type
        return cls.__qualname__
    own, _slots = parts[2]
    return cls.__qualname__, sorted((name, value) for name, value in own.items() if name != "__slotnames__")


class Pickler(pickle.Pickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file, 4)
        self.dispatch_table = {**members.reducers(), **copyreg.dispatch_table}

    def reducer_override(self, obj: Any) -> Any:
        cls = type(obj)
        if cls is MethodType:
            return tuple, ((obj.__func__, obj.__self__),)
        if cls is CellType:
            content = functions.content(obj)
            return list, (), [] if content is ABSENT else [content]
        if isinstance(obj, functools.cached_property):
            return members.reduce_cached_property(obj)
        if not issubclass(cls, (FunctionType, type, names.CachedFunction)):
            return NotImplemented
        is_found = look_up(obj) is obj
        if is_found and obj.__module__ not in MAIN:
            return names.reduce_while_importing(obj)
        if cls is names.CachedFunction:
            return members.reduce_cached_function(obj)
        if cls is FunctionType:
            return list, (), [obj.__code__, obj.__closure__, obj.__defaults__, obj.__kwdefaults__, vars(obj)]
        if is_found:
            return str, (token(obj),)
        return list, (), [id(obj), members_of(obj)]
