"""Two ways to look inside an argument, for a hasher that has to know whether a shimmed object is in there.

`held_by` follows the references that the garbage collector knows, and runs none of the object's code.
`pickles_shimmed` really pickles the object, and so passes over whatever the object's ``__getstate__`` leaves out.
`pickles_unstably` does the same, and also looks for sets, which pickle writes in another order in each process.
"""

from __future__ import annotations

import gc
import pickle
from functools import lru_cache
from types import FrameType, FunctionType, ModuleType
from typing import Any, Callable, Iterator

from ..._base import hashing
from .selection import is_shimmed
from .sets import has_salted_order

# Types are compared by id, as a metaclass may make classes unhashable.
_SCALAR_TYPE_IDS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))
# A search stops at these, since all of the program can be reached through them.
_CODE_TYPES = (type, FunctionType, ModuleType, FrameType)


def held_by(obj: object, ends_at: Callable[[type], bool] = lambda cls: False) -> Iterator[tuple[type, list[object]]]:
    """Yield an object and all that it holds, breadth first, as pairs of a type and some objects of that type.

    Numbers and text are left out. Classes, functions, modules, frames and the types for which ``ends_at`` is true are
    yielded, but not entered. For ``[(1,), ("a",)]`` the pairs are ``(list, [obj])`` and ``(tuple, [("a",), (1,)])``.
    """
    visited: dict[int, object] = {}  # keeps each object alive, so that no other object takes its id
    level = [obj]
    while level:
        by_type_id: dict[int, list[object]] = {}
        for part in level:
            if id(type(part)) not in _SCALAR_TYPE_IDS and id(part) not in visited:
                visited[id(part)] = part
                by_type_id.setdefault(id(type(part)), []).append(part)
        level = []
        for parts in by_type_id.values():
            cls = type(parts[0])
            yield cls, parts
            if not (issubclass(cls, _CODE_TYPES) or ends_at(cls)):
                level += gc.get_referents(*parts)


class _Found(BaseException):
    """Ends the pickling. As a `BaseException`, this gets past any ``except Exception`` in a reducer."""


def pickles_shimmed(obj: object, pickler: type = pickle.Pickler) -> bool:
    """Whether a cache that pickles an object with this class of pickler would meet a shimmed object."""
    return _finds(_searching_subclass(pickler, for_sets=False), obj)


def pickles_unstably(obj: object, pickler: type = pickle.Pickler) -> bool:
    """Whether such a cache would meet a shimmed object, or a set whose order may differ in the next process."""
    return _finds(_searching_subclass(pickler, for_sets=True), obj)


def _finds(search: type, obj: object) -> bool:
    try:
        # With a `buffer_callback`, the data of large arrays isn't copied into the pickle.
        search(hashing.NOWHERE, protocol=5, buffer_callback=lambda buffer: None).dump(obj)
    except _Found:
        return True
    except Exception:  # the cache will meet the same failure, and has its own answer to it
        pass
    return False


@lru_cache(maxsize=None)
def _searching_subclass(pickler: type, *, for_sets: bool) -> type:
    """A subclass of a pickler that raises `_Found` at the first object that is searched for."""
    inherited = getattr(pickler, "reducer_override", lambda self, obj: NotImplemented)

    def reducer_override(self: pickle.Pickler, obj: object) -> Any:
        if is_shimmed(type(obj)):
            raise _Found
        return inherited(self, obj)

    def persistent_id(self: pickle.Pickler, obj: object) -> None:
        """The only hook that pickle calls for a plain set."""
        if has_salted_order(obj):
            raise _Found

    hooks: dict[str, object] = {"reducer_override": reducer_override}
    if for_sets:
        hooks["persistent_id"] = persistent_id
    return type("Search", (pickler,), hooks)
