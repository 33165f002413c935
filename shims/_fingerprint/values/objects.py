"""The rule for an object that no shim and no other rule knows: it counts by what its own pickle would keep.

Nothing is pickled. The rule asks the object for the tuple that ``__reduce_ex__`` returns, and makes named fields of it,
which the walk then follows like any others. An ordinary instance comes out as its class and its attributes:

    Point(x=1, y=2)      {"__class__": Point, "x": 1, "y": 2}
    deque([1], 5)        {"__class__": deque, "<arguments>": ((), 5), "<items>": [1]}
"""

from __future__ import annotations

import copyreg
import struct
from types import FunctionType
from typing import Any

from ..._base import origins
from ..._base.definitions import namespace_of
from ..._declare.instances import slots_from
from .. import endless, packages
from ..graph import FIELDS, Parts, Walker

_PROTOCOL = 4
_NEW = copyreg.__newobj__  # type: ignore[attr-defined]  # the rebuild function of an ordinary instance
_DICT_AND_WEAKREF_BYTES = 2 * struct.calcsize("P")  # what a class statement adds to the size of an instance


def by_protocol(walk: Walker, obj: object) -> Parts:
    """Describe an object by the result of its pickle methods."""
    cls = type(obj)
    reduced = own_pickle(cls, obj)
    if isinstance(reduced, str):
        return _by_name(obj, reduced)
    # Only the first two items are required. A sixth is a function that sets the state.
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
        mapping = dict(pairs)
        fields["<entries>"] = mapping if len(mapping) == len(pairs) else pairs  # a dict would lose a repeated key
    _add_state(fields, cls, state)
    if reduced[5:]:
        fields["<setter>"] = reduced[5]
    plan = walk.plan(cls)
    has_state = len(reduced) > 2
    if plan.is_users and not has_state and issubclass(cls, dict):
        fields.update(namespace_of(obj))  # the pickle of a dict's subclass often has only the entries
    if plan.inherits_stdlib_pickle:
        for name, value in _users_attributes(obj).items():
            fields.setdefault(name, value)
    return Parts("object", FIELDS, fields)


def inherits_stdlib_pickle(cls: type) -> bool:
    """Whether a class is pickled by methods that a type of the standard library wrote for itself.

    Those mostly know nothing of a subclass: the pickle of a `random.Random`, a `defaultdict` or a `Path` drops the
    attributes that a subclass adds. Nobody chose to leave these out, so they have to count.
    """
    authors = set()
    for name in ("__reduce_ex__", "__reduce__", "__getstate__"):
        for base in cls.__mro__[:-1]:  # but for `object`, whose pickle keeps all attributes
            if name in vars(base):
                authors.add(origins.of_module(base.__module__))
                break
    return authors == {origins.PYTHON}


def _users_attributes(obj: object) -> dict[str, object]:
    """The ``__dict__``, and the slots that the user's classes add. A `Path`'s own slots are caches."""
    with_slots = [base for base in type(obj).__mro__ if "__slots__" in vars(base)]
    of_the_user = [base for base in with_slots if origins.of_module(base.__module__) is None]
    return {**namespace_of(obj), **slots_from(of_the_user, obj)}


def _add_state(fields: dict[str, Any], cls: type, state: Any) -> None:
    """Add a pickle's state to the fields: each attribute under its own name if possible, or else all as "<state>"."""
    is_dict_and_slots = type(state) is tuple and len(state) == 2 and not hasattr(cls, "__setstate__")
    pieces = state if is_dict_and_slots else (state,)
    for piece in pieces:
        if type(piece) is dict and set(map(type, piece)) <= {str} and fields.keys().isdisjoint(piece):
            fields.update(piece)
        elif piece is not None:
            fields["<state>"] = state


def own_pickle(cls: Any, obj: Any) -> Any:
    """Return what pickle would get from an object: a tuple that says how to rebuild it, or the name of a global.

    `walk.fault_behind` takes any exception that passes through this function for the object's, and not for ours.
    """
    reducer = copyreg.dispatch_table.get(cls)
    if reducer is not None:
        return reducer(obj)
    if not _asks_getattr_for_state(cls):
        return cls.__reduce_ex__(obj, _PROTOCOL)

    # Read the state directly, if all of it is the `__dict__` and the items.
    base: type = object
    for container in (tuple, list, dict):
        if issubclass(cls, container):
            base = container
            break
    has_more_storage = cls.__basicsize__ > base.__basicsize__ + _DICT_AND_WEAKREF_BYTES  # slots, or native state
    if has_more_storage or slot_names(cls):
        return cls.__reduce_ex__(obj, _PROTOCOL)
    args = () if base is object else (base(obj),)
    return cls, args, dict(namespace_of(obj))


def _asks_getattr_for_state(cls: Any) -> bool:
    """Whether pickle would look ``__getstate__`` up through the class's ``__getattr__``, as it does before Python 3.11.

    A proxy answers that with the state of another object, and a mock with a new mock.
    """
    has_default_pickle = cls.__reduce__ is object.__reduce__ and cls.__reduce_ex__ is object.__reduce_ex__
    if hasattr(cls, "__getstate__") or not has_default_pickle:
        return False
    return type(getattr(cls, "__getattr__", None)) is FunctionType


def slot_names(cls: type) -> list[str]:
    """Return the names of the slots that pickle saves for instances of a class."""
    names: list[str] = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    return names


def _by_name(obj: object, name: str) -> Parts:
    """Describe an object that is pickled as the name of a global: a singleton, or a native function."""
    module = getattr(obj, "__module__", None) or type(obj).__module__
    origin = origins.of_module(module)
    fields = {"name": name, "__class__": type(obj)}
    if origin is None:
        return Parts("global", FIELDS, {**fields, "<attributes>": dict(namespace_of(obj))})
    if not all(map(str.isidentifier, name.split("."))):  # as with a native closure, whose variables would be lost
        raise TypeError(f"it is pickled as {name!r}, a name that says nothing of what it holds")
    return Parts("global", FIELDS, {**fields, "<module>": module, "<package>": packages.loaded(origin)})
