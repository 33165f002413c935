"""`shims.keeps`: mending a pickle that works, but drops some attributes.

The object still travels by its own pickle. The recipe wraps that, and sets the dropped attributes afterwards:

    restore(<what the object's own pickle builds>, {"threshold": 0.5})

Stored pickles name `restore` and `call`, so their names and arguments must stay.
"""

from __future__ import annotations

import copy
import copyreg
import sys
from typing import Any, Callable, Sequence

from .._base.errors import ShimsError
from .._registry import activation
from . import patching
from .recipes import recipe

# What ``__reduce__`` returns is (rebuild, args, state, list items, dict items, state setter). These two are iterators.
_ITERATOR_POSITIONS = (3, 4)


def keeps(cls: type | str, *fields: str) -> None:
    """The pickle of ``cls`` drops these attributes. They now count in its fingerprint, and are set on a copy."""
    if not fields:
        raise ShimsError(f"shims.keeps({cls!r}) names no attribute. Give those that a copy lacks.")
    shim = sys._getframe(1).f_globals.get("__name__", "")

    def declare(found: Any) -> None:
        # Read before our recipe takes their place.
        own = found.__reduce_ex__
        registered = copyreg.dispatch_table.get(found)

        def reducer(obj: object) -> object:
            reduced = registered(obj) if registered else own(obj, 4)
            kept = {name: getattr(obj, name) for name in fields if hasattr(obj, name)}
            return restore, (_OwnPickle(reduced), kept)

        recipe(found)(patching.named(reducer, shim))

    activation.with_class(shim, cls, declare)


class _OwnPickle:
    """Holds what an object's own ``__reduce__`` returned, and loads as the object that this builds."""

    def __init__(self, reduced: Sequence[Any]) -> None:
        self.reduced = list(reduced)
        for position, part in enumerate(reduced):
            if position in _ITERATOR_POSITIONS and part:
                self.reduced[position] = list(part)  # an iterator could be read only once

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.reduced.copy()
        for position, part in enumerate(parts):
            if position in _ITERATOR_POSITIONS and part is not None:
                parts[position] = iter(part)
        rebuild, args, *rest = parts
        # Given `copyreg.__newobj__` or `__newobj_ex__`, pickle insists that they make an instance of this very class.
        if getattr(rebuild, "__name__", "").startswith("__newobj"):
            return (call, (rebuild, *args), *rest)
        return (rebuild, args, *rest)


def call(function: Callable[..., object], *args: object) -> object:
    return function(*args)


def restore(obj: object, kept: dict[str, object]) -> object:
    if type(obj) is _OwnPickle:  # `copy.copy` hands a recipe's arguments over as they are
        obj = copy.copy(obj)
    for name, value in kept.items():
        setattr(obj, name, value)
    return obj
