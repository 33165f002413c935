"""Telling a shim's author which line the shim lacks, when an object won't hash, won't pickle or changes its key.

The usual slip is a `shims.recorded` class that keeps its native handle in a Python attribute. The calls would make that
handle again, but shims can't know so, and tries to hash and pickle it like any attribute of the user's. The failure is
then at ``Tagger._handle``, and the cure is ``rebuilds("_handle")``.
"""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from .._base.errors import type_name
from .._base.printing import as_name
from .._declare import instances
from .._registry import declared
from .graph import Node


class _Attribute(NamedTuple):
    path: str  # such as "encode.<globals>.tagger._handle"
    name: str  # as a message may show it
    owner: type
    shim: str  # the module that declares the owner with `shims.recorded`, or else empty


def added_to(advice: str, nodes: Iterable[Node], path: str) -> str:
    """The advice for the part at this path, followed by the line that would skip that part, if there is one."""
    line = _rebuilds_line(nodes, path)
    return f"{advice}\n{line}" if line else advice


def _rebuilds_line(nodes: Iterable[Node], path: str) -> str:
    """A sentence on the `rebuilds` line that would skip the part at this path. Empty if there is no such line."""
    attribute = _innermost_on(path, _of_recorded_objects(nodes))
    if attribute is None:
        return ""
    return (
        f"If {type_name(attribute.owner)} sets {attribute.name} by itself, its shim lacks a line: "
        f'add rebuilds("{attribute.name}") to the declaration in {attribute.shim}.'
    )


def for_difference(nodes: list[Node], path: str) -> str:
    """The line that would leave out a field which differs between objects that behave alike. Empty if there is none."""
    if rebuilds := _rebuilds_line(nodes, path):
        return rebuilds
    attribute = _innermost_on(path, _of_root(nodes[0]))
    if attribute is None:
        return ""
    name = f"{attribute.owner.__module__}:{attribute.owner.__qualname__}"
    return f'If {attribute.name} changes no result, leave it out: shims.noise("{name}", "why", "{attribute.name}").'


def _of_recorded_objects(nodes: Iterable[Node]) -> Iterator[_Attribute]:
    for node in nodes:
        for cls, declaration in list(declared.recorded.items()):
            if cls in type(node.obj).__mro__:
                for name in map(as_name, declaration.counted_attributes(node.obj)):
                    yield _Attribute(f"{node.path()}.{name}", name, cls, declaration.shim)


def _of_root(root: Node) -> Iterator[_Attribute]:
    for name in map(as_name, instances.attributes(root.obj)):
        yield _Attribute(f"{root.path()}.{name}", name, type(root.obj), "")


def _innermost_on(path: str, attributes: Iterable[_Attribute]) -> _Attribute | None:
    """Of the attributes that the path ends in or leads through, the last."""
    on_path = [attribute for attribute in attributes if _leads_through(path, attribute.path)]
    return max(on_path, key=lambda attribute: len(attribute.path), default=None)


def _leads_through(path: str, start: str) -> bool:
    return path == start or path.startswith((f"{start}.", f"{start}["))
