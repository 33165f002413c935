"""Working state in the user's imported modules: lazy models, memos, counters, clocks, connections.

Its live value differs from run to run without changing any result, so it counts by the statement that first sets it.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import TYPE_CHECKING, Any

from . import origins, source
from .definitions import functions_in, look_up
from .facts import Facts
from .graph import FIELDS, KEYS, SCALARS, Node, Parts, Reference
from .origins import namespace_of
from .syntax import ANY
from .writes import CONTAINERS, configured, written_by_methods

if TYPE_CHECKING:
    from .walk import Walk

_WHY = "working state, which counts by the statement that first sets it"
# Methods that mark a library's object as a client, a connection or a queue; or else as an iterator or random generator.
_CLIENTS = ("request", "urlopen", "cursor", "qsize")
_RESOURCES = (*_CLIENTS, "__next__", "getrandbits", "standard_normal", "manual_seed")


def _is_resource(walk: Walk, value: Any, marks: tuple[str, ...] = _RESOURCES) -> bool:
    plan = walk.plan(type(value))
    if type(value) in SCALARS or plan.is_users or isinstance(value, (type, *CONTAINERS)):
        return False
    return any(name in vars(base) for base in type(value).__mro__ for name in marks)


def _volatile_fields(value: Any, fields: set[Any]) -> list[Any]:
    """Those that hold the standard library's kind of data. A model counts, though a rank or a seed went into it."""
    held = value if isinstance(value, dict) else vars(value) if isinstance(value, type) else namespace_of(value)
    return [field for field in fields if _is_standard(value if field is ANY else held.get(field))]


def _is_standard(value: Any, depth: int = 3) -> bool:
    if origins.of_module(type(value).__module__) is not origins.PYTHON or callable(value) or not depth:
        return False
    if isinstance(value, (dict, list, tuple, set)):
        return all(_is_standard(item, depth - 1) for item in list(value.values() if isinstance(value, dict) else value))
    return True


def _mask_of_global(walk: Walk, namespace: dict[str, Any], name: str, text: source.Source) -> set[Any]:
    facts, key, value = walk.facts, (id(namespace), name), namespace.get(name)
    mask, places = set(facts.writes.get(key, ())), {ANY: value}
    if not isinstance(value, (type, FunctionType)):  # these mask their own fields
        plan = walk.plan(type(value))
        mask.update(facts.writes.get(id(value), ()))
        mask.update(_volatile_fields(value, text.volatile.get(name, set())))
        if plan.is_users:
            mask.update(written_by_methods(walk, value, type(value)))
        fields = value if type(value) is dict else namespace_of(value) if plan.is_users else {}
        places.update(fields.copy() if len(fields) <= 64 else {})
    return _finish(walk, mask, places, (namespace, name, text)).union(facts.unreadable.get(key, ()))


def _finish(walk: Walk, mask: set[Any], places: dict[Any, Any], where: tuple[Any, str, source.Source]) -> set[Any]:
    """Add the places that hold a resource, and take out what the main script sets. A client never counts by value."""
    resources = {field for field, held in places.items() if _is_resource(walk, held)}
    mask = mask | resources
    namespace, name, text = where
    given = configured(walk.facts, namespace, [name], text).get(name) if mask else None
    if given:
        mask = set() if ANY in given else mask - given - {ANY}
    return mask.union(field for field in resources if _is_resource(walk, places[field], _CLIENTS))


def describe_global(walk: Walk, namespace: dict[str, Any], name: str) -> Parts:
    text = source.of_imported(namespace)
    mask = walk.decide(lambda: _mask_of_global(walk, namespace, name, text)) if text else set()
    parts = Parts("global", FIELDS, {"": namespace[name]} if name in namespace else {})
    if text is not None:
        parts.guard = (id(namespace), name)
        if ANY in mask:
            parts.content.clear()
            parts.leave_out("*", _WHY)
        elif mask:
            parts.content[""] = walk.once(("masked", parts.guard, *mask), lambda: _Masked(namespace[name], mask))
        if mask:
            parts.content["<first set>"] = _FirstSet(namespace, name, text)
    return parts


def mask_definition(walk: Walk, definition: Any, parts: Parts) -> None:
    """Drop the working state of a class or function that an imported module defines at its top level."""
    namespace = namespace_of(sys.modules.get(definition.__module__))
    if not source.is_imported(namespace) or origins.of_module(definition.__module__) is not None:
        return
    text, name, found = source.of_imported(namespace), definition.__qualname__.partition(".")[0], look_up(definition)
    if text is None or not (found is definition or definition in functions_in(found)):
        return

    def ask() -> set[Any]:
        mask = set(walk.facts.writes.get(id(definition), ()))
        if isinstance(definition, type):
            mask.update(written_by_methods(walk, definition, definition))
            mask.update(_volatile_fields(definition, text.volatile.get(name, set())))
        places = dict(vars(definition)) if isinstance(definition, type) else {}
        mask = _finish(walk, mask, places, (namespace, name, text)).union(walk.facts.unreadable.get(id(definition), ()))
        # A default that isn't there is an ordinary argument.
        return {label for label in mask if label in labels or not str(label).startswith("<defaults>")}

    labels = set(parts.content)
    mask = walk.decide(ask)
    parts.guard = id(definition)
    for label in sorted(mask - {ANY}):
        parts.leave_out(label, _WHY)
    if mask:
        parts.content["<first set>"] = walk.once(
            ("first set", id(namespace), name), lambda: _FirstSet(namespace, name, text)
        )


def absorb(facts: Facts, failed: Node) -> bool:
    """If an unreadable object belongs to an imported module, make its place working state, and say so."""
    below, node = None, failed
    while node.parent is not None and node.parent.parts.guard is None:
        below, node = node, node.parent
    if node.parent is None:
        return False
    guard = node.parent.parts
    if guard.kind != "global":
        field = guard.label(node.index)
    else:
        value = node.obj.value if isinstance(node.obj, _Masked) else node.obj
        is_open = below is not None and (node.parts.style is KEYS or origins.of_module(type(value).__module__) is None)
        field = node.parts.label(below.index) if below is not None and is_open else ANY
    if isinstance(node.obj, _FirstSet):
        return False
    facts.unreadable.setdefault(guard.guard, set()).add(field)
    return True


class _Masked(Reference):
    """An object without some of its fields."""

    __slots__ = ("mask", "value")

    def __init__(self, value: Any, mask: set[Any]) -> None:
        self.value = value
        self.mask = mask

    def describe(self, walk: Walk) -> Parts:
        if isinstance(self.value, dict):
            kept = {key: value for key, value in list(self.value.items()) if key not in self.mask}
            if type(self.value) is not dict:
                fields = {"__class__": type(self.value), "<entries>": _Masked(kept, self.mask)}
                added = {name: held for name, held in namespace_of(self.value).items() if name not in self.mask}
                return Parts("object", FIELDS, {**added, **fields})
            parts = walk.plan(dict).describe(walk, kept)
        else:
            parts = walk.plan(type(self.value)).describe(walk, self.value)
        for field in sorted(self.mask, key=str):
            if parts.style in (FIELDS, KEYS):
                parts.leave_out(field, _WHY)
        return parts


class _FirstSet(Reference):
    """The statements that first set a global, as code: what they name counts too."""

    __slots__ = ("name", "namespace", "text")

    def __init__(self, namespace: dict[str, Any], name: str, text: source.Source) -> None:
        self.namespace = namespace
        self.name = name
        self.text = text

    def describe(self, walk: Walk) -> Parts:
        from .variables import global_fields

        summary = self.text.first_set(self.name)
        walk.facts.learn(summary, constructor=True)
        fields = {"<code>": summary.digest, "<stale>": self.text.stale}
        return Parts("statement", FIELDS, {**fields, **global_fields(walk, summary, self.namespace)})
