"""Working state in the user's imported modules: lazy models, memos, counters, clocks, connections.

Its live value differs from run to run without changing any result, so it counts by the statement that first sets it.
A *mask* is the set of an object's fields that are working state; with `ANY` in it, the whole object is.
"""

from __future__ import annotations

import sys
from collections.abc import MutableMapping, MutableSequence, MutableSet
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, Hashable, Iterator

from . import origins, source
from .bytecode import summarize
from .facts import Facts
from .graph import FIELDS, KEYS, SCALARS, Node, Parts, Reference
from .origins import is_module, namespace_of
from .syntax import ANY, Write, Writer

if TYPE_CHECKING:
    from .walk import Walk

_WHY = "working state, which counts by the statement that first sets it"
_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__setstate__", "__init_subclass__")
# Methods that mark a library's object as a client, a connection, a queue, an iterator or a random generator.
_RESOURCES = ("request", "urlopen", "cursor", "qsize", "__next__", "getrandbits", "standard_normal", "manual_seed")


def is_imported(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that was imported from a source file. `__main__` is not."""
    spec = namespace.get("__spec__")
    return namespace.get("__name__") not in origins.MAIN and str(getattr(spec, "origin", "")).endswith(".py")


def _source(namespace: dict[str, Any]) -> source.Source | None:
    return source.of_namespace(namespace) if is_imported(namespace) else None


def look_up(definition: Any) -> Any:
    """What is found under a class's or function's own name, without running any code."""
    found = sys.modules.get(definition.__module__)
    for name in definition.__qualname__.split("."):
        found = (vars(found) if issubclass(type(found), type) else namespace_of(found)).get(name)
    return found


def functions_in(member: Any) -> Iterator[FunctionType]:
    """The functions that make up a member of a class or module."""
    kind = type(member)
    if kind is FunctionType:
        yield member
        inner = [member.__dict__.get("__wrapped__")]
    elif kind in (staticmethod, classmethod):
        inner = [member.__func__]
    else:
        inner = [member.fget, member.fset] if kind is property else []
    for each in inner:
        if each is not member:
            yield from functions_in(each)


def _writer(function: FunctionType) -> Writer | None:
    text = _source(function.__globals__)
    return text.writer(function.__code__) if text else None


def note_writer(facts: Facts, function: FunctionType) -> None:
    writer = _writer(function)
    if writer is not None and writer.writes:
        facts.writers[function] = writer


def _is_called(facts: Facts, name: str) -> bool:
    """Whether reached code may call a function of this name, constructors aside."""
    is_implicit = name == "forward" or (name.startswith("__") and name.endswith("__") and name not in CONSTRUCTORS)
    return is_implicit or name in facts.attributes or name in facts.own_names or name in facts.variables


def _working_writes(facts: Facts, function: FunctionType, writer: Writer) -> Iterator[Write]:
    """The function's writes, except to what the module also has a setter for: that is configuration, and counts."""
    writes = writer.writes
    if writer.name in CONSTRUCTORS:  # it may have run before the job, so only what it counts or keeps once is taken
        writes = frozenset(write for write in writes - writer.settings if write[0] != "self")
    elif function in facts.listed and not _is_called(facts, writer.name):
        return
    text = _source(function.__globals__)
    others = [w for w in text.setters if w != writer and w.name not in CONSTRUCTORS] if text else []
    settings = [write for w in others if not _is_called(facts, w.name) for write in w.settings]
    for root, steps in writes:
        if not any(root == name and (steps[:1] == other[:1] or not steps or not other) for name, other in settings):
            yield root, steps


def resolve_writes(facts: Facts) -> dict[Hashable, set[Any]]:
    """Masks for what reached code writes: by ``(id(namespace), name)`` for a global's name, else by the object's id."""
    masks: dict[Hashable, set[Any]] = {}
    for function, writer in facts.writers.items():
        summary = summarize(function.__code__)
        known = {chain[0] for chain in summary.globals} | summary.stored_globals
        for root, steps in _working_writes(facts, function, writer):
            if root not in known:  # a closure variable, a mutable default, or a local
                masks.setdefault(id(function), set()).update(_own_labels(function, root, steps))
                continue
            namespace = function.__globals__
            while steps and is_module(namespace.get(root)):
                namespace, root, steps = namespace_of(namespace[root]), steps[0], steps[1:]
            if not steps:
                masks[id(namespace), root] = {ANY}
            elif root in namespace:
                masks.setdefault(id(namespace[root]), set()).update(_written_fields(namespace[root], steps))
    return masks


def _own_labels(function: FunctionType, name: str, steps: tuple[Any, ...]) -> list[str]:
    code = function.__code__
    if name not in code.co_freevars:
        return [f"<defaults>.{name}"] if steps else []
    if not steps:
        return [f"<closure>.{name}"]
    try:
        held = (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
    except ValueError:
        return []
    if held is function:  # `wrapper.calls += 1`
        return _written_fields(function, steps)
    return [f"<closure>.{name}"] if isinstance(held, _CONTAINERS) else []


def _written_fields(value: Any, steps: tuple[Any, ...]) -> list[Any]:
    if type(value) is FunctionType:
        return [f"<attributes>.{steps[0]}"]
    is_container = isinstance(value, _CONTAINERS)
    if steps[0] is ANY or (is_container and not isinstance(value, dict)):
        return [ANY] if is_container else []
    if is_container or len(steps) == 1:
        return [steps[0]]
    # `x.cache[key] = ...` makes the cache working state; `x.model.config.flag = ...` must not hide the model.
    held = vars(value) if isinstance(value, type) else namespace_of(value)
    return [steps[0]] if isinstance(held.get(steps[0], {}), _CONTAINERS) or held[steps[0]] is None else []


def is_rebound(namespace: dict[str, Any], name: str) -> bool:
    """Whether some function of the module assigns this global, as with a module that is imported on first use."""
    text = _source(namespace)
    return text is not None and name in text.rebound


def _is_resource(walk: Walk, value: Any) -> bool:
    plan = walk.plan(type(value))
    if type(value) in SCALARS or plan.is_users or isinstance(value, (type, *_CONTAINERS)):
        return False
    return any(name in vars(base) for base in type(value).__mro__ for name in _RESOURCES)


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


def _written_by_methods(walk: Walk, obj: Any, cls: type) -> Iterator[Any]:
    """The fields of an instance, or of the class itself, that reached methods write or that a clock sets."""
    for base in cls.__mro__:
        for name, member in list(vars(base).items()) if origins.of_module(base.__module__) is None else ():
            if isinstance(member, cached_property) and obj is not cls:
                yield name
            for function in functions_in(member):
                writer = _writer(function)
                if writer is None or not writer.writes:
                    continue
                walk.facts.listed.add(function)
                for root, steps in (*_working_writes(walk.facts, function, writer), *writer.volatile):
                    # `self.x = ...` leaves the class's own x alone; `self.x.append(...)` doesn't.
                    reaches = obj is not cls or root == "cls" or (len(steps) > 1 and steps[0] in vars(cls))
                    if root in (writer.first_parameter, "cls") and steps and reaches:
                        yield from _written_fields(obj, steps)


def _mask_of_global(walk: Walk, namespace: dict[str, Any], name: str, text: source.Source) -> set[Any]:
    facts, key, value = walk.facts, (id(namespace), name), namespace.get(name)
    mask = {*facts.writes.get(key, ()), *facts.unreadable.get(key, ())}
    if isinstance(value, (type, FunctionType)):  # these mask their own fields
        return mask
    plan = walk.plan(type(value))
    mask.update(facts.writes.get(id(value), ()))
    mask.update(_volatile_fields(value, text.volatile.get(name, set())))
    if _is_resource(walk, value):
        mask.add(ANY)
    if plan.is_users:
        mask.update(_written_by_methods(walk, value, type(value)))
    fields = value if type(value) is dict else namespace_of(value) if plan.is_users else {}
    if len(fields) <= 64:
        mask.update(field for field, held in list(fields.items()) if _is_resource(walk, held))
    return mask


def describe_global(walk: Walk, namespace: dict[str, Any], name: str) -> Parts:
    text = _source(namespace)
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
    if not is_imported(namespace) or origins.of_module(definition.__module__) is not None:
        return
    text, name, found = _source(namespace), definition.__qualname__.partition(".")[0], look_up(definition)
    if text is None or not (found is definition or definition in functions_in(found)):
        return

    def ask() -> set[Any]:
        mask = {*walk.facts.writes.get(id(definition), ()), *walk.facts.unreadable.get(id(definition), ())}
        if isinstance(definition, type):
            mask.update(_written_by_methods(walk, definition, definition))
            mask.update(_volatile_fields(definition, text.volatile.get(name, set())))
            mask.update(field for field, held in list(vars(definition).items()) if _is_resource(walk, held))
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
