"""Telling whether anything still holds an object, or a part of it.

Native types take no weak references, and a weak one would only tell us once the object was gone. So this counts.
"""

from __future__ import annotations

import gc
import sys
from collections import Counter
from types import FunctionType, ModuleType
from typing import Any

from .._files.file import File

_DATA = frozenset({type(None), bool, int, float, complex, str, bytes, File})
_CODE = (type, ModuleType, FunctionType)
_HAS_MIDDLE_GENERATION = sys.version_info < (3, 14)
_SEARCHED = 1000  # longer containers are data, not handles


def has_exact_counts() -> bool:
    """A free-threaded build defers some references, and another interpreter may count none."""
    import sysconfig

    return sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")


def shared_parts(root: int, kept: dict[int, Any]) -> dict[int, Any] | None:
    """The nearest parts of ``kept[root]`` that something else holds too; None if something holds the object itself.

    The references in ``kept`` are the caller's, and don't count. It must have no others.
    """
    parts = {root: kept[root]}
    inner: Counter[int] = Counter()

    def is_owned(key: int) -> bool:
        return sys.getrefcount(parts[key]) - 2 - (key in kept) <= inner[key]  # less `parts` and the argument

    owned, todo = {root}, [root]
    while todo:
        keys = _add_parts(parts, todo.pop())
        inner.update(keys)
        found = [key for key in set(keys) - owned if is_owned(key)]
        owned.update(found)
        todo += found
    return {key: part for key, part in parts.items() if key not in owned} if is_owned(root) else None


def _add_parts(parts: dict[int, Any], key: int) -> list[int]:
    attributes = vars(parts[key]) if type(parts[key]).__dictoffset__ else None
    held = gc.get_referents(parts[key]) if not _is_long(parts[key]) else []
    if id(attributes) not in map(id, held):  # SWIG's types don't tell the collector of theirs
        held.append(attributes)
    held = [part for part in held if type(part) not in _DATA and not issubclass(type(part), _CODE)]
    parts.update({id(part): part for part in held})
    return list(map(id, held))


def _is_long(part: Any) -> bool:
    return type(part) in (dict, list, tuple, set, frozenset) and len(part) > _SEARCHED


def collections() -> list[int]:
    """A point in time, as the number of garbage collections so far in each generation."""
    return [generation["collections"] for generation in gc.get_stats()]


def has_offspring(obj: Any, since: list[int]) -> bool:
    """Whether results made ``since`` may be alive that point into a native object's memory, without holding it.

    Their only tie to it is the callback that a library copies from the object into each.
    """
    cls = type(obj)
    callbacks = [part for part in gc.get_referents(obj) if callable(part) and part is not cls]
    if not callbacks:
        return False
    # New objects start in generation 0, and each collection moves them up by one. Searching the oldest is slow.
    suspects = gc.get_objects(0)
    if collections() != since:
        suspects += gc.get_objects(1)
        if collections()[1:] != since[1:] or not _HAS_MIDDLE_GENERATION:
            suspects = gc.get_referrers(*callbacks)
    kinds = set(map(type, suspects))
    libraries = {base.__module__ for base in cls.__mro__[1:-1]} or {cls.__module__}
    # Others of its own kind hold the callback too; so do the tuples that the callback made, which are plain data.
    return any(kind.__module__ in libraries and not issubclass(kind, (*cls.__mro__[:-1], tuple)) for kind in kinds)
