"""Objects that no shim or rule knows: follow their own pickle protocol."""

from __future__ import annotations

import copyreg
import struct
from types import FunctionType
from typing import Any

from ..._base import origins
from ..._base.definitions import namespace_of
from .. import endless, packages
from ..graph import FIELDS, Parts, Walker

_NEW = copyreg.__newobj__  # type: ignore[attr-defined]


def by_protocol(walk: Walker, obj: Any) -> Parts:
    cls: Any = type(obj)
    reduced = own_pickle(cls, obj)
    if isinstance(reduced, str):
        return _by_name(obj, reduced)
    padded: Any = (*reduced, None, None, None)
    rebuild, args, state, items, pairs = padded[:5]
    fields: dict[str, Any] = {"__class__": cls}
    if rebuild is _NEW and args[0] is cls:
        args = args[1:]
    elif rebuild is not cls:
        fields["<rebuild>"] = rebuild
    if args:
        fields["<arguments>"] = args
    if items is not None:
        fields["<items>"] = endless.listed(items, obj)
    if pairs is not None:
        pairs = endless.listed(pairs, obj)
        fields["<entries>"] = mapping if len(mapping := dict(pairs)) == len(pairs) else pairs
    has_slots = type(state) is tuple and len(state) == 2 and not hasattr(cls, "__setstate__")
    for part in state if has_slots else (state,):
        if type(part) is dict and set(map(type, part)) <= {str} and fields.keys().isdisjoint(part):
            fields.update(part)
        elif part is not None:
            fields["<state>"] = state
    if reduced[5:]:
        fields["<setter>"] = reduced[5]
    if len(reduced) < 3 and walk.plan(cls).is_users and issubclass(cls, dict):
        fields.update(namespace_of(obj))  # Counter and defaultdict forget a subclass's attributes
    return Parts("object", FIELDS, fields)


def own_pickle(cls: Any, obj: Any) -> Any:
    reducer = copyreg.dispatch_table.get(cls)
    if reducer is not None:
        return reducer(obj)
    # Before Python 3.11, pickle asks `__getattr__` for a state: a proxy gives another object's, a mock a new mock.
    is_default = cls.__reduce__ is object.__reduce__ and cls.__reduce_ex__ is object.__reduce_ex__
    if hasattr(cls, "__getstate__") or not is_default or type(getattr(cls, "__getattr__", None)) is not FunctionType:
        return cls.__reduce_ex__(obj, 4)
    base: Any = next((base for base in (tuple, list, dict) if issubclass(cls, base)), object)
    extras = struct.calcsize("P") * 2  # room for __dict__ and __weakref__; any more is slots or native state
    if cls.__basicsize__ > base.__basicsize__ + extras or copyreg._slotnames(cls):  # type: ignore[attr-defined]
        return cls.__reduce_ex__(obj, 4)
    return cls, () if base is object else (base(obj),), dict(namespace_of(obj))


def _by_name(obj: Any, name: str) -> Parts:
    """A singleton, or a native function."""
    module = getattr(obj, "__module__", None) or type(obj).__module__
    origin = origins.of_module(module)
    fields = {"name": name, "__class__": type(obj)}
    if origin is None:
        return Parts("global", FIELDS, {**fields, "<attributes>": dict(namespace_of(obj))})
    if not all(map(str.isidentifier, name.split("."))):  # as with a native closure, whose variables would be lost
        raise TypeError(f"it is pickled as {name!r}, a name that says nothing of what it holds")
    return Parts("global", FIELDS, {**fields, "<module>": module, "<package>": packages.loaded(origin)})
