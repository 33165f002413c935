"""Carrying the user's attributes on an object whose own pickle drops them.

A polars frame, say, pickles without shims, but the copy lacks ``frame.source = "a.csv"``. Its shim carries such
attributes along. Yet an attribute that can't be pickled must not break a pickle that works without shims. So each one
is tried apart, and one that fails is left out with a warning:

    def _reduce(frame):
        return _frame, (frame.serialize(), kit.carry(frame, vars(frame)))

    def _frame(data, attributes):
        frame = deserialize(data)
        vars(frame).update(kit.carried(attributes))
        return frame
"""

from __future__ import annotations

import _thread
import contextlib
import copy
import operator
import pickle
import threading
from typing import Any, Callable, NamedTuple

from .._base import refusal
from .._base.errors import ShimsError, type_name, warn_once
from .._loader import callbacks

# A copy gets a new lock in the place of each. From the lock's type to the function that makes one.
_NEW_LOCK: dict[type, Callable[[], object]] = {type(make()): make for make in (_thread.allocate_lock, threading.RLock)}
_ALWAYS_PICKLE = (type(None), bool, int, float, str, bytes, type)
_LEFT_OUT = NotImplemented  # stands in a pickle for an attribute that couldn't travel, so it is a stored format


class _Trial(NamedTuple):
    owner_id: int
    thread_id: int


_trials: set[_Trial] = set()  # the objects of which an attribute is being tried just now


def carry(owner: object, attributes: dict[str, Any]) -> dict[str, Any]:
    """Prepare the attributes of ``owner`` for a recipe's arguments. The rebuild function gives them to `carried`."""
    if _Trial(id(owner), threading.get_ident()) in _trials:
        raise ShimsError("one of its attributes leads back to it")  # which fails the trial, and ends the recursion
    prepared = {}
    for name, value in attributes.items():
        prepared[name] = value if type(value) in _ALWAYS_PICKLE else _Extra(owner, name, value)
    return prepared


def carried(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that have arrived, of those that were given to `carry`."""
    arrived = {}
    for name, value in attributes.items():
        if type(value) is _Extra:  # `copy.copy` hands a recipe's arguments over as they are
            value = value.value
        if value is not _LEFT_OUT:
            arrived[name] = value
    return arrived


def _pickled_as(value: object) -> tuple[Any, ...]:
    """A result for ``__reduce__`` that loads as this very value."""
    return operator.itemgetter(0), ((value,),)


class _Extra:
    """One attribute on its way. Pickled or deep-copied, it turns into a copy of the value, or into `_LEFT_OUT`."""

    def __init__(self, owner: object, name: str, value: object) -> None:
        self.owner = owner
        self.name = name
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        if type(self.value) in _NEW_LOCK:
            return _NEW_LOCK[type(self.value)]()
        return self._first_that_works(lambda: copy.deepcopy(self.value, memo))

    def __reduce__(self) -> Any:
        def by_pickle() -> object:
            pickle.dumps(self.value)  # only a trial: the caller's pickler does it again, and keeps what is shared
            return _pickled_as(self.value)

        def by_value() -> object:
            prepared = callbacks.prepare(self.value)
            if prepared is not self.value:
                pickle.dumps(prepared)
            return _pickled_as(prepared)

        if type(self.value) in _NEW_LOCK:
            return _NEW_LOCK[type(self.value)], ()
        reduced = self._first_that_works(by_pickle, by_value)
        if reduced is _LEFT_OUT:
            return _pickled_as(_LEFT_OUT)
        return reduced

    def _first_that_works(self, *ways: Callable[[], object]) -> object:
        """The result of the first way that doesn't raise. If all do, the attribute is left out, or the copy refused."""
        trial = _Trial(id(self.owner), threading.get_ident())
        _trials.add(trial)
        try:
            for way in ways:
                with contextlib.suppress(Exception):
                    return way()
        finally:
            _trials.discard(trial)

        if hasattr(type(self.owner), self.name):  # the copy would quietly use the class's method instead
            reason = f"its {self.name} method was replaced, which a copy would lose. Wrap the object instead."
            raise refusal.of(type(self.owner), reason)
        warn_once(
            f"a copy of this {type_name(type(self.owner))} lacks its attribute {self.name}, as it does without shims: "
            "that can't be copied. Set it again on the copy."
        )
        return _LEFT_OUT
