"""The user's attributes on an object whose own pickle drops them.

A copy gets each one that can travel. One that can't must not break a copy that works without shims.
"""

from __future__ import annotations

import _thread
import contextlib
import copy
import operator
import pickle
import threading
from typing import Any, Callable

from .._base import refusal
from .._base.errors import ShimsError, type_name, warn_once

_LOCKS: dict[type, Callable[[], Any]] = {type(make()): make for make in (_thread.allocate_lock, threading.RLock)}
_PLAIN = (type(None), bool, int, float, str, bytes, type)
_carrying: set[tuple[int, int]] = set()  # an owner's id, and the thread's


def carry(owner: object, attributes: dict[str, Any]) -> dict[str, Any]:
    """For a recipe's arguments."""
    if (id(owner), threading.get_ident()) in _carrying:
        raise ShimsError("one of its attributes leads back to it")
    return {name: value if type(value) in _PLAIN else _Extra(owner, name, value) for name, value in attributes.items()}


def carried(attributes: dict[str, Any]) -> dict[str, Any]:
    """For its rebuild function. After `copy.copy` they are still wrapped."""
    values = {name: value.value if type(value) is _Extra else value for name, value in attributes.items()}
    return {name: value for name, value in values.items() if value is not NotImplemented}


class _Extra:
    def __init__(self, owner: object, name: str, value: Any) -> None:
        self.owner = owner
        self.name = name
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if type(self.value) in _LOCKS:
            return _LOCKS[type(self.value)]()
        return self._first(lambda: copy.deepcopy(self.value, memo))

    def __reduce__(self) -> Any:
        import dill

        def as_it_is() -> Any:
            pickle.dumps(self.value)
            return operator.itemgetter(0), ((self.value,),)

        if type(self.value) in _LOCKS:
            return _LOCKS[type(self.value)], ()
        reduced = self._first(as_it_is, lambda: (dill.loads, (dill.dumps(self.value, recurse=True),)))
        return (operator.itemgetter(0), ((NotImplemented,),)) if reduced is NotImplemented else reduced

    def _first(self, *ways: Callable[[], Any]) -> Any:
        """The result of the first way that works."""
        mark = id(self.owner), threading.get_ident()
        _carrying.add(mark)
        try:
            for way in ways:
                with contextlib.suppress(Exception):
                    return way()
        finally:
            _carrying.discard(mark)
        if hasattr(type(self.owner), self.name):
            reason = f"its {self.name} method was replaced, which a copy would lose. Wrap the object instead."
            raise refusal.of(type(self.owner), reason)
        warn_once(
            f"a copy of this {type_name(type(self.owner))} lacks its attribute {self.name}, as it does without shims: "
            "that can't be copied. Set it again on the copy."
        )
        return NotImplemented
