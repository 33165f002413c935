"""Declaring PyICU's classes, which are sealed."""

from __future__ import annotations

import functools
import gc
from typing import Any, Callable

import icu

import shims

Reducer = Callable[[Any], Any]


def recipe(cls: type) -> Callable[[Reducer], Reducer]:
    """The recipe is the identity too, with the release of ICU, which PyICU's own doesn't fix."""

    def register(reducer: Reducer) -> Reducer:
        def reduce(obj: Any) -> Any:
            return reducer(obj) if type(obj) is cls else NotImplemented  # a subclass sees to its own pickle

        def identity(obj: Any) -> Any:
            return {"<recipe>": reducer(obj), "<ICU>": icu.ICU_VERSION} if type(obj) is cls else NotImplemented

        shims.recipe(cls)(reduce)
        shims.identity(cls)(identity)
        return reducer

    return register


def watch(cls: type, name: str, note: Callable[..., object]) -> None:
    """Call ``note(result, *args)`` after each call of a class method.

    A stand-in would fail `isinstance` for all that ICU makes, so this writes into the class's own dictionary, as PyICU
    does for its constants. Where that has no effect, nothing is noted, and the objects are refused.
    """
    import ctypes

    original = getattr(cls, name)

    @functools.wraps(original)
    def watched(*args: Any) -> Any:
        result = original(*args)
        note(result, *args)
        return result

    watched.__module__ = cls.__module__  # for pickle, which finds it by name
    (members,) = gc.get_referents(vars(cls))
    vars(watched)["replaced"], members[name] = members[name], staticmethod(watched)  # Python's caches may point to it
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(cls)
