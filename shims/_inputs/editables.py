"""Reads and sets the content of mutable objects in place, without running any of the user's code.

A cache hit has to leave the user's objects as the step would have. That is safe only for some mutable objects, called
*editables*: those whose whole content is a collection of *entries*, each under a *label*.

    Editable                                          Its labels
    a dict, `defaultdict`, `Counter`, `OrderedDict`   its dict keys
    a list or a deque                                 its indexes
    a set                                             its members
    a global variable, which is a `Global`            "", for its one value
    a function                                        "<closure>.name" and "<attributes>.name"
    a class, or an instance of the user's class       the names of its attributes
    a random generator, or a file open for reading    `STATE`, for its one state or position

`entries` copies an editable's content, `difference` gives the `Edit` between two copies, and `apply` makes that edit:

    >>> counts = {"a": 1, "b": 1}
    >>> edit = difference(entries(counts), {"a": 2, "c": 1})
    >>> edit
    Edit(removed=['b'], changed={'a': 2, 'c': 1})
    >>> apply(counts, edit)
    >>> counts
    {'a': 2, 'c': 1}

An array is no editable, but can be set as a whole. Any other object is *opaque*: a change to it can't be replayed.

Edits are pickled into SHIMS_CACHE. So this module's name, `Edit`'s name and fields, and the labels are a stored format.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Hashable, Iterable, NamedTuple

from .._base import origins
from .._base.definitions import member, namespace_of
from .._declare.instances import slots
from .._fingerprint.code.scopes import cells_of
from .._fingerprint.code.variables import Global
from .._fingerprint.graph import SCALARS
from .._registry import declared

if TYPE_CHECKING:
    from types import CellType

# The code below branches on exact types, which mypy can't follow.
Editable = Any  # an editable, or an array where a docstring says so
Entries = Any  # a copy of an editable's content: a set for a set, a list for a list or a deque, and otherwise a dict
Label = Any  # as in the module's docstring

MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
CONTAINERS = (*MAPPINGS, set, list, deque)

STATE = "<state>"  # the label of the one entry of a random generator, an open file or an array
_VALUE = ""  # the label of a global variable's value
_CELL_PREFIX = "<closure>."
_ATTRIBUTE_PREFIX = "<attributes>."

_WITHOUT_ATTRIBUTES = (*CONTAINERS, Global, FunctionType)  # the editables whose labels aren't plain attribute names
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_STATELESS_MODULES = ("abc", "typing")  # their classes add nothing to an instance
_READERS = (io.TextIOWrapper, io.BufferedReader, io.FileIO)
# The position of a file that is open for reading is read and set like the state of a random generator.
_POSITION = declared.GeneratorKind(lambda stream: stream.tell(), lambda stream, position: stream.seek(position))


class Edit(NamedTuple):
    """A change to one editable or array: first some entries are removed, and then some are set."""

    removed: list[Label] | None  # None stands for all the entries that the object has when the edit is applied
    changed: dict[Label, Any]


# What kind of object is this?


def is_editable(obj: object) -> bool:
    return not is_instance(obj) or has_only_fields(type(obj))


def is_instance(obj: object) -> bool:
    """Whether this is an ordinary object, whose entries could only be its attributes.

    Classes, containers, variables, functions and objects with one state are not.
    """
    cls = type(obj)
    return not (issubclass(cls, type) or is_one_of(cls, _WITHOUT_ATTRIBUTES) or has_one_state(obj))


def has_only_fields(cls: type) -> bool:
    """Whether all the state of an instance is in its `__dict__` and slots.

    That is known only if the user wrote the class and all its bases. A library's base class may keep more.
    """
    if is_one_of(cls, _NAMESPACES):
        return True
    bases = cls.__mro__[:-1]  # all but `object`
    modules = [base.__module__ for base in bases if base.__module__ not in _STATELESS_MODULES]
    return bool(modules) and not any(map(origins.of_module, modules))


def has_one_state(obj: object) -> bool:
    """Whether this is a random generator or a file that is open for reading, whose only entry is `STATE`."""
    return _state_accessors(obj) is not None


def is_array(obj: Any) -> bool:
    """Whether this is a bytearray, or a numpy array of plain values that can be written.

    An array is too large to copy before each step, so one that changed is stored whole.
    """
    if type(obj) is bytearray:
        return True
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    return type(obj) is ndarray and not obj.dtype.hasobject and obj.flags.writeable


def is_one_of(cls: type, classes: Iterable[type]) -> bool:
    """As ``cls in classes``, but by identity, so that no metaclass's `__eq__` runs."""
    return any(cls is other for other in classes)


def _state_accessors(obj: Any) -> declared.GeneratorKind | None:
    """The functions that get and put the state of an object with one state. None for any other object."""
    if not is_one_of(type(obj), _READERS):
        return declared.generator_kind(type(obj))
    if not obj.closed and obj.seekable() and not obj.writable():
        return _POSITION
    return None


# Reading and comparing


def entries(editable: Editable) -> Entries:
    """A shallow copy of an editable's content. Where that is a dict, it has the labels that the fingerprint uses."""
    cls = type(editable)
    if cls in MAPPINGS:
        return dict(editable)
    if cls is set:
        return set(editable)
    if cls in CONTAINERS:
        return list(editable)
    if cls is Global:
        if editable.name not in editable.namespace:
            return {}
        return {_VALUE: editable.namespace[editable.name]}
    if cls is FunctionType:
        cells = {_CELL_PREFIX + name: value for name, value in cells_of(editable).items()}
        attributes = {_ATTRIBUTE_PREFIX + name: value for name, value in vars(editable).items()}
        return {**cells, **attributes}
    if issubclass(cls, type):
        # Without special names: Python itself adds `__slotnames__` and `__annotations__` when they are first needed.
        return {name: value for name, value in vars(editable).copy().items() if not name.startswith("__")}
    accessors = _state_accessors(editable)
    if accessors is not None:
        return {STATE: accessors.get(editable)}
    return {**namespace_of(editable), **slots(editable)}


def difference(old: Entries, new: Entries) -> Edit:
    """The edit that turns one copy of an editable's content into another."""
    if type(new) is set:
        return Edit(removed=list(old - new), changed=dict.fromkeys(new - old))
    if type(new) is list:
        return _list_difference(old, new)
    return _dict_difference(old, new)


def _list_difference(old: list[object], new: list[object]) -> Edit:
    """Items are compared index by index, so only indexes at the end are ever removed."""
    changed = {index: item for index, item in enumerate(new) if index >= len(old) or not is_same(old[index], item)}
    return Edit(removed=list(range(len(new), len(old))), changed=changed)


def _dict_difference(old: dict[Hashable, object], new: dict[Hashable, object]) -> Edit:
    kept = [label for label in old if label in new]
    # Setting an entry leaves it in its place, or adds it at the end. Any other order takes a dict that is filled anew.
    if kept != list(new)[: len(kept)]:
        return Edit(removed=list(old), changed=new)
    removed = [label for label in old if label not in new]
    changed = {label: value for label, value in new.items() if label not in old or not is_same(old[label], value)}
    return Edit(removed, changed)


def as_a_whole(obj: Editable) -> Edit:
    """The edit that makes an array or an editable what it is now, whatever it was before.

    For a numpy array, the edit has a view and not a copy.
    """
    if type(obj) is bytearray:
        return Edit(removed=None, changed={STATE: memoryview(obj).tobytes()})
    if is_array(obj):
        return Edit(removed=None, changed={STATE: obj[...]})
    now = entries(obj)
    empty = type(now)()
    return Edit(removed=None, changed=difference(empty, now).changed)


def restoring(obj: Editable) -> Edit:
    """As `as_a_whole`, but the edit stays the same when an array is written to later."""
    if is_array(obj):
        return as_a_whole(obj.copy())
    return as_a_whole(obj)


def is_same(a: object, b: object) -> bool:
    """Whether two values are one object, or equal scalars of one type. A change inside an object is its own edit."""
    return a is b or (type(a) is type(b) and type(a) in SCALARS and a == b)


# Setting


def fits(obj: Editable, edit: Edit) -> bool:
    """Whether `apply` can make this edit. It can't if the step gave a numpy array another shape."""
    if type(obj) is bytearray or not is_array(obj):
        return True
    return bool(obj.shape == edit.changed[STATE].shape)


def apply(obj: Editable, edit: Edit) -> None:
    """Change an editable or an array in place."""
    cls = type(obj)
    if cls is bytearray:
        obj[:] = edit.changed[STATE]
        return
    if is_array(obj):
        obj[...] = edit.changed[STATE]
        return
    accessors = _state_accessors(obj)
    removed = edit.removed
    if removed is None:
        removed = list(entries(obj))
    if accessors is not None:
        if edit.changed:
            accessors.put(obj, edit.changed[STATE])
    elif cls is set:
        obj.difference_update(removed)
        obj.update(edit.changed)
    elif cls in (list, deque):
        _apply_to_sequence(obj, len(removed), edit.changed)
    else:
        for label in removed:
            with contextlib.suppress(KeyError, AttributeError, ValueError):  # a lazy load that a hit has left unset
                _remove_entry(obj, label)
        for label, value in edit.changed.items():
            _set_entry(obj, label, value)


def _apply_to_sequence(sequence: list[object] | deque[object], removed_count: int, changed: dict[int, object]) -> None:
    for _ in range(removed_count):
        sequence.pop()
    for index, item in changed.items():  # in rising order
        if index == len(sequence):
            sequence.append(item)
        else:
            sequence[index] = item


def _set_entry(editable: Editable, label: Label, value: object) -> None:
    """Set one entry, past any `__setattr__` or property of the user's."""
    if _is_cell(editable, label):
        _cell(editable, label).cell_contents = value
    elif issubclass(type(editable), type):
        type.__setattr__(editable, label, value)
    elif _is_slot(editable, label):
        member(type(editable), label).__set__(editable, value)
    else:
        holder, dict_key = _dict_and_key(editable, label)
        holder[dict_key] = value


def _remove_entry(editable: Editable, label: Label) -> None:
    """Remove one entry, past any `__delattr__` or property of the user's."""
    if _is_cell(editable, label):
        del _cell(editable, label).cell_contents
    elif issubclass(type(editable), type):
        type.__delattr__(editable, label)
    elif _is_slot(editable, label):
        member(type(editable), label).__delete__(editable)
    else:
        holder, dict_key = _dict_and_key(editable, label)
        del holder[dict_key]


def _is_cell(editable: Editable, label: Label) -> bool:
    return type(editable) is FunctionType and label.startswith(_CELL_PREFIX)


def _cell(function: FunctionType, label: str) -> CellType:
    assert function.__closure__ is not None
    name = label[len(_CELL_PREFIX) :]
    return function.__closure__[function.__code__.co_freevars.index(name)]


def _is_slot(editable: Editable, label: Label) -> bool:
    cls = type(editable)
    return cls not in MAPPINGS and type(member(cls, label)) is MemberDescriptorType


def _dict_and_key(editable: Editable, label: Label) -> tuple[dict[Label, object], Label]:
    """The dict in which this entry really lies, and the entry's dict key there."""
    cls = type(editable)
    if cls in MAPPINGS:
        return editable, label
    if cls is Global:
        return editable.namespace, editable.name
    if cls is FunctionType:
        return editable.__dict__, label[len(_ATTRIBUTE_PREFIX) :]
    return namespace_of(editable), label
