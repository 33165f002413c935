"""What the shims of hashlib and xxhash share.

A running hash keeps its state in a C structure that nothing reads back. But what it would answer from here on can be
asked of a copy, and is its key. A new hash that gives the same answers can take its place in a pickle.

Most programs import hashlib, and shims itself imports xxhash. So no recipe is declared until a hash is pickled.
"""

from __future__ import annotations

import copyreg

import shims
from shims import kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# A short digest, such as xxh32's, shows only a part of the state. Each further input shows another part.
_FURTHER_INPUTS = (b"", bytes(range(256)), b"\1" * 1031, b"\2" * 67)
_SHAKE_BYTES = 64


def answers(running: Any) -> list[bytes]:
    """The digests that a hash would give now, and after each further input. The hash itself stays as it is."""
    probe = running.copy()
    length = () if running.digest_size else (_SHAKE_BYTES,)  # SHAKE's digest has any length that is asked for
    digests = []
    for data in _FURTHER_INPUTS:
        probe.update(data)
        digests.append(probe.digest(*length))
    return digests


def as_new(running: Any, make: Callable[..., Any], *args: Any) -> Any:
    """The recipe ``make(*args)``, if that gives a hash in the same state."""
    new = make(*args)
    if type(new) is not type(running) or answers(new) != answers(running):
        raise shims.ShimsError(
            "it was given data or a key, and its state can't be read back. Hold those, and create it where it is used."
        )
    return make, args


def recipe_on_first_pickle(cls: type, reducer: Callable[[Any], Any]) -> None:
    """Put off `shims.recipe`, which loads the code for files and workers. Call this from a shim's ``install()``."""
    table: dict[type, Any] = copyreg.dispatch_table

    def declare_and_reduce(running: Any) -> Any:
        if table.get(cls) is not declare_and_reduce:  # the recipe is in place, and falls back on this function
            return object.__reduce_ex__(running, 4)
        shims.recipe(cls)(reducer)
        return table.get(cls, cls.__reduce_ex__)(running)  # pickle looks in the same two places

    if cls not in table:  # a reducer of the program's own stays
        target = f"copyreg.dispatch_table[{cls.__name__}]"
        kit.change(target, lambda: table.update({cls: declare_and_reduce}), lambda: table.pop(cls, None))
