"""Declaring PyICU's classes, which are sealed."""

from __future__ import annotations

from typing import Any, Callable

import icu

import shims
from shims import kit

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
    kit.after(cls, name, note, sealed=True)
