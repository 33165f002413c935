"""Telling a shim's author which line the shim lacks, when an object won't hash, won't pickle or changes its key.

The usual slip is a `shims.recorded` class that keeps its native handle in a Python attribute. The calls would make that
handle again, but shims can't know so, and tries to hash and pickle it like any attribute of the user's. The failure is
then at ``Tagger._handle``, and the cure is ``rebuilds("_handle")``.
"""

from __future__ import annotations

import re
from typing import Iterable, NamedTuple

from .._base.definitions import namespace_of
from .._base.errors import type_name
from .._base.printing import as_name
from .._registry import declared
from .graph import Node


class _Attribute(NamedTuple):
    name: str  # as a message may show it
    owner: type
    shim: str = ""  # the module that declares the owner with `shims.recorded`, if one does


class MissingLines:
    """Looks up the line for a path, such as "encode.<globals>.tagger._handle", among the objects of these nodes."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        # By path, so that an object with thousands of failing parts is gone through only once.
        self._of_recorded_objects: dict[str, _Attribute] = {}
        for node in nodes:
            for cls, declaration in list(declared.recorded.items()):
                if cls in type(node.obj).__mro__:
                    for name in map(as_name, declaration.counted_attributes(node.obj)):
                        self._of_recorded_objects[f"{node.path()}.{name}"] = _Attribute(name, cls, declaration.shim)

    def added_to(self, advice: str, path: str) -> str:
        """The advice for a part that fails, followed by the `rebuilds` line that would skip it, if there is one."""
        line = self._rebuilds_line(path)
        return f"{advice}\n{line}" if line else advice

    def for_difference(self, root: Node, path: str) -> str:
        """The line that would leave out a field which differs between objects that behave alike, or else empty."""
        return self._rebuilds_line(path) or _noise_line(root, path)

    def _rebuilds_line(self, path: str) -> str:
        attribute = _innermost_on(path, self._of_recorded_objects)
        if attribute is None:
            return ""
        return (
            f"If {type_name(attribute.owner)} sets {attribute.name} by itself, its shim lacks a line: "
            f'add rebuilds("{attribute.name}") to the declaration in {attribute.shim}.'
        )


def _noise_line(root: Node, path: str) -> str:
    """For the attribute of the root's object that the path leads through."""
    cls = type(root.obj)
    names = map(as_name, namespace_of(root.obj))
    attribute = _innermost_on(path, {f"{root.path()}.{name}": _Attribute(name, cls) for name in names})
    if attribute is None:
        return ""
    target = f"{cls.__module__}:{cls.__qualname__}"
    return f'If {attribute.name} changes no result, leave it out: shims.noise("{target}", "why", "{attribute.name}").'


def _innermost_on(path: str, attributes: dict[str, _Attribute]) -> _Attribute | None:
    """Of the attributes that the path ends in or leads through, the last."""
    segment_ends = [match.start() for match in re.finditer(r"[.\[]|$", path)]
    for end in reversed(segment_ends):
        if path[:end] in attributes:
            return attributes[path[:end]]
    return None
