"""Hyperscan: a Database can be serialized, but not pickled, and one that is loaded lacks the space to scan in."""

from __future__ import annotations

from typing import Any

import hyperscan

import shims
from shims import kit

kit.expect(hyperscan, "dumpb", "loadb")
_Invalid = getattr(hyperscan, "InvalidError", hyperscan.error)  # 0.3 has one class for all errors


def _compiled(database: Any) -> bytes | None:
    try:
        return bytes(hyperscan.dumpb(database))
    except _Invalid:  # nothing is compiled yet
        return None
    except RuntimeError:
        raise shims.ShimsError("Chimera can't save what it compiled. Compile it inside the function.") from None


@shims.identity(hyperscan.Database)
def _identity(database: Any) -> Any:
    cls: Any = type(database)
    if cls.__reduce__ is not object.__reduce__:  # a subclass that knows its patterns
        return NotImplemented
    return {**kit.attributes(database), "mode": database.mode, "<compiled>": _compiled(database)}


@shims.recipe(hyperscan.Database)
def _reduce(database: Any) -> Any:
    return (_database, (_compiled(database), database.mode)) if type(database) is hyperscan.Database else NotImplemented


def _database(compiled: bytes | None, mode: int) -> Any:
    if compiled is None:
        return hyperscan.Database(mode=mode)
    try:
        database = hyperscan.loadb(compiled, mode)
    except TypeError:  # an older version
        database = hyperscan.loadb(compiled)  # type: ignore[call-arg,unused-ignore]
    if database.mode != mode:  # an older version takes no mode, or takes it for another argument
        database.mode = mode
    database.scratch = hyperscan.Scratch(database)
    return database


# It doesn't keep its database alive, so that reading the attribute can crash.
shims.refuse(hyperscan.Scratch, "it is one thread's working memory. Create it inside the function, from the database.")
shims.refuse(hyperscan.Stream, "what it has matched so far can't be read. Open it inside the function.")


def sample() -> Any:
    database = hyperscan.Database()
    database.compile([b"word"])
    return database
