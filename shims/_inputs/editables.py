"""Editables: the objects whose content can be read and set entry by entry. All others are opaque."""

from __future__ import annotations

import argparse
import copyreg
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any, Dict, List, Tuple

from .._base import origins
from .._fingerprint.code.imports import Unloaded
from .._fingerprint.code.scopes import cells_of
from .._fingerprint.code.variables import Global
from .._fingerprint.graph import SCALARS
from .._registry import declared

if TYPE_CHECKING:
    from .._fingerprint.walk import Walk

MAPPINGS = (dict, defaultdict, Counter, OrderedDict)
CONTAINERS = (*MAPPINGS, set, list, deque)
LOADED = "<loaded>"  # the one entry of a module that was yet to be imported
_NAMESPACES = (SimpleNamespace, argparse.Namespace)
_CELL, _ATTRIBUTE = "<closure>.", "<attributes>."

Edit = Tuple[List[Any], Dict[Any, Any]]  # the labels to remove, then the entries to set


def is_editable(walk: Walk, obj: Any, kind: str) -> bool:
    cls = type(obj)
    if cls in CONTAINERS or cls in (Global, Unloaded, *_NAMESPACES) or kind in ("function", "class"):
        return True
    if declared.generator_kind(cls):
        return True
    # The user's own objects, if all their state is in `__dict__`.
    is_theirs = all(origins.of_module(base.__module__) is None for base in cls.__mro__ if base.__module__ not in _BARE)
    return kind == "object" and walk.plan(cls).is_users and is_theirs and _has_only_a_dict(cls)


_BARE = ("abc", "typing", "builtins")


def _has_only_a_dict(cls: type) -> bool:
    is_bare = all(base is object or base.__module__ != "builtins" for base in cls.__mro__)
    return is_bare and not copyreg._slotnames(cls)  # type: ignore[attr-defined]


def entries(editable: Any) -> Any:
    """A shallow copy: a set, a list, or a dict under the labels that the fingerprint uses."""
    cls = type(editable)
    if cls in CONTAINERS:
        return dict(editable) if cls in MAPPINGS else set(editable) if cls is set else list(editable)
    if cls is Global:
        return {"": editable.namespace[editable.name]} if editable.name in editable.namespace else {}
    if cls is Unloaded:
        return {LOADED: sys.modules[editable.spec.name]} if editable.spec.name in sys.modules else {}
    if cls is FunctionType:
        cells = {_CELL + name: value for name, value in cells_of(editable).items()}
        return {**cells, **{_ATTRIBUTE + name: value for name, value in vars(editable).items()}}
    kind = declared.generator_kind(cls)
    if kind is not None:
        return {"": kind.get(editable)}
    # Pickling a class's instance notes its slots on it.
    return {name: value for name, value in vars(editable).copy().items() if name != "__slotnames__"}


def difference(old: Any, new: Any) -> Edit:
    """The edit that turns one copy into another."""
    if type(new) is set:
        return list(old - new), dict.fromkeys(new - old)
    if type(new) is list:
        changed = {index: item for index, item in enumerate(new) if index >= len(old) or not is_same(old[index], item)}
        return list(range(len(new), len(old))), changed
    removed = [label for label in old if label not in new]
    if [label for label in old if label in new] != list(new)[: len(old) - len(removed)]:  # the order changed
        return list(old), new
    return removed, {label: value for label, value in new.items() if label not in old or not is_same(old[label], value)}


def is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in SCALARS and a == b)


def apply(editable: Any, edit: Edit) -> None:
    cls, (removed, changed) = type(editable), edit
    kind = declared.generator_kind(cls)
    if kind is not None:
        kind.put(editable, changed[""]) if changed else None
    elif cls is set:
        editable.difference_update(removed)
        editable.update(changed)
    elif cls in (list, deque):
        for _ in removed:
            editable.pop()
        for index, item in changed.items():
            editable.append(item) if index == len(editable) else editable.__setitem__(index, item)
    else:
        for label in removed:
            _set(editable, label)
        for label, value in changed.items():
            _set(editable, label, value)


def _set(editable: Any, label: Any, *value: Any) -> None:
    """Without a value, remove it."""
    cls = type(editable)
    if cls is FunctionType and label.startswith(_CELL):
        cell = editable.__closure__[editable.__code__.co_freevars.index(label[len(_CELL) :])]
        (setattr if value else delattr)(cell, "cell_contents", *value)
    elif issubclass(cls, type):
        (type.__setattr__ if value else type.__delattr__)(editable, label, *value)
    elif cls is not Unloaded:
        if cls is Global:
            editable, label = editable.namespace, editable.name
        elif cls not in MAPPINGS:
            editable, label = vars(editable), label[len(_ATTRIBUTE) :] if cls is FunctionType else label
        editable.__setitem__(label, *value) if value else editable.pop(label, None)
