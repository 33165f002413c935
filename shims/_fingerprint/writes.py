"""Which globals and fields of the user's imported modules the reached code changes as it works.

A *mask* is a set of an object's fields; with `ANY` in it, it stands for the whole object.
"""

from __future__ import annotations

import sys
from collections.abc import MutableMapping, MutableSequence, MutableSet
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, Hashable, Iterable, Iterator

from . import origins, script, source
from .bytecode import summarize
from .definitions import functions_in
from .facts import Facts
from .origins import is_module, namespace_of
from .syntax import ANY, Write, Writer

if TYPE_CHECKING:
    from .walk import Walk

CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "__setstate__", "__init_subclass__")


def _writer(function: FunctionType) -> Writer | None:
    text = source.of_imported(function.__globals__)
    return text.writer(function.__code__) if text else None


def note_writer(facts: Facts, function: FunctionType) -> None:
    facts.functions.add(function.__code__.co_name)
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
    text = source.of_imported(function.__globals__)
    others = [w for w in text.setters if w != writer and w.name not in CONSTRUCTORS] if text else []
    settings = [write for w in others if not _is_called(facts, w.name) for write in w.settings]
    settings += _loaded_by_script(facts, text) if text else ()
    for root, steps in writes:
        if not any(root == name and (steps[:1] == other[:1] or not steps or not other) for name, other in settings):
            yield root, steps


def _loaded_by_script(facts: Facts, text: source.Source) -> list[Write]:
    """What the main script fills by calling the module's functions with arguments of its own."""
    loaders = [writer for writer in text.loaders if script.calls(writer.name, facts.functions)]
    # One that is reached though no code names it is the job itself, and a trial call of that is use.
    return [write for w in loaders if _is_called(facts, w.name) or w.name not in facts.functions for write in w.loads]


def configured(
    facts: Facts, namespace: dict[str, Any], names: Iterable[str], text: source.Source
) -> dict[str, set[Any]]:
    """Masks for those of these globals of an imported module in which the main script sets something."""
    main = script.namespace()
    places = [_through_modules(namespace, *write) for write in _loaded_by_script(facts, text)]
    for root, steps in script.actions(facts.functions).settings:
        places.append(_through_modules(main if root in main else sys.modules, root, steps))  # or a local import
    masks = {name: set(_set_fields(places, namespace, name)) for name in names}
    return {name: mask for name, mask in masks.items() if mask}


def _set_fields(places: list[Any], namespace: dict[str, Any], name: str) -> Iterator[Any]:
    value = namespace.get(name)
    for home, root, steps in places:
        if steps and value is not None and home.get(root) is value:
            yield from _written_fields(value, steps) or ([ANY] if steps == (ANY,) else [])
        elif home is namespace and root == name:
            yield ANY


def _through_modules(namespace: dict[str, Any], root: str, steps: tuple[Any, ...]) -> tuple[Any, str, tuple[Any, ...]]:
    while steps and is_module(namespace.get(root)):
        namespace, root, steps = namespace_of(namespace[root]), steps[0], steps[1:]
    return namespace, root, steps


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
            namespace, root, steps = _through_modules(function.__globals__, root, steps)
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
    return [f"<closure>.{name}"] if isinstance(held, CONTAINERS) else []


def _written_fields(value: Any, steps: tuple[Any, ...]) -> list[Any]:
    if type(value) is FunctionType:
        return [f"<attributes>.{steps[0]}"]
    is_container = isinstance(value, CONTAINERS)
    if steps[0] is ANY or (is_container and not isinstance(value, dict)):
        return [ANY] if is_container else []
    if is_container or len(steps) == 1:
        return [steps[0]]
    # `x.cache[key] = ...` makes the cache working state; `x.model.config.flag = ...` must not hide the model.
    held = vars(value) if isinstance(value, type) else namespace_of(value)
    return [steps[0]] if isinstance(held.get(steps[0], {}), CONTAINERS) or held[steps[0]] is None else []


def is_rebound(namespace: dict[str, Any], name: str) -> bool:
    """Whether some function of the module assigns this global, as with a module that is imported on first use."""
    text = source.of_imported(namespace)
    return text is not None and name in text.rebound


def written_by_methods(walk: Walk, obj: Any, cls: type) -> Iterator[Any]:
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
