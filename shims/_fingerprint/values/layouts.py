"""Which types a table can read in bulk, and where their instances keep their parts.

A table (see `tables`) doesn't ask each object for its pickle. It reads the items, the ``__dict__`` or the slots of many
objects directly, which is right only for a type whose pickle has exactly those. `layout_of` decides that once for a
type.
"""

from __future__ import annotations

import copyreg
from enum import Enum
from itertools import chain
from types import FunctionType, SimpleNamespace
from typing import Any, Callable, Iterable, NamedTuple, Sequence

from ..._base.definitions import ABSENT, member, namespace_of
from ..._base.printing import as_name
from ..._declare.instances import slots
from ..graph import Walker, item_segment
from .objects import slot_names

CONTAINERS = (list, tuple, dict, set, frozenset)
_PICKLE_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")


class Storage(Enum):
    """Where the objects of one type keep their parts. The values are only explanations."""

    SEQUENCE = "a list or a tuple"
    DICT = "a dict"
    SET = "a set or a frozenset"
    NAMED_TUPLE = "a named tuple with no other attributes"
    ATTRIBUTES = "an instance whose whole state is its __dict__"
    SLOTS = "an instance whose whole state is its slots"
    SHIM = "an instance that its shim can hash many of at once, such as a numpy array"


class Layout(NamedTuple):
    """How a table reads the objects of one type."""

    storage: Storage
    slot_names: Sequence[str] = ()  # for SLOTS
    to_buffers: Callable[[list[Any]], Any] | None = None  # for SHIM: the function that `kit.column` registered


_CONTAINER_LAYOUTS = {
    id(list): Layout(Storage.SEQUENCE),
    id(tuple): Layout(Storage.SEQUENCE),
    id(dict): Layout(Storage.DICT),
    id(set): Layout(Storage.SET),
    id(frozenset): Layout(Storage.SET),
}


def layout_of(walk: Walker, cls: type, example: object) -> Layout | None:
    """Return how a table reads objects of a type, given one of them. Return None if each needs a node of its own."""
    plan = walk.plan(cls)
    if id(cls) in _CONTAINER_LAYOUTS:
        return None if plan.views else _CONTAINER_LAYOUTS[id(cls)]
    # A table groups objects by `==` on their types, and a metaclass may make one class equal to another.
    if member(type(cls), "__eq__") is not member(type, "__eq__"):
        return None
    to_buffers = plan.columns(walk)
    if to_buffers is not None:
        return Layout(Storage.SHIM, to_buffers=to_buffers)
    if not plan.is_plain or plan.ignored:
        return None
    return _layout_of_plain(cls, example)


def _layout_of_plain(cls: type, example: object) -> Layout | None:
    """Return the layout of a class that has no shim or rule. Return None if its pickle may have anything else."""
    if cls is SimpleNamespace:
        return Layout(Storage.ATTRIBUTES)
    if cls in copyreg.dispatch_table or member(cls, "__getattr__") is not ABSENT:
        return None
    overridden = [name for name in _PICKLE_METHODS if member(cls, name) is not member(object, name)]
    has_dict = bool(cls.__dictoffset__)
    if issubclass(cls, tuple):
        is_named_tuple = getattr(member(cls, "__getnewargs__"), "__module__", "") == "collections"
        if is_named_tuple and overridden == ["__getnewargs__"] and not has_dict:
            return Layout(Storage.NAMED_TUPLE)
        return None
    names = slot_names(cls)
    has_slots = bool(names)
    if overridden or has_slots == has_dict or issubclass(cls, (list, dict)):
        return None
    try:
        example.__reduce_ex__(4)  # raises if there is native state too
    except Exception:
        return None
    if has_slots:
        return Layout(Storage.SLOTS, slot_names=names)
    return Layout(Storage.ATTRIBUTES)


def have_one_order(sets: list[Any]) -> bool:
    """Whether the sets hold only strings or only integers, so that each can be read as a sorted list."""
    return set(map(type, chain.from_iterable(sets))) in ({str}, {int}, set())


def entries(holder: Any) -> Iterable[tuple[str, Any]]:
    """Return what one object holds, as pairs of a path's segment and a value. This is too slow for reading in bulk."""
    if type(holder) is dict:
        return ((item_segment(key), value) for key, value in holder.items())
    if issubclass(type(holder), (list, tuple)):
        return ((f"[{index}]", value) for index, value in enumerate(holder))
    if issubclass(type(holder), (type, FunctionType)):
        return ()
    attributes = {**namespace_of(holder), **slots(holder)}
    return ((f".{as_name(name)}", value) for name, value in attributes.items())
