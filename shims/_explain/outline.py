"""A walked graph as plain data of bounded size, with digests in place of values."""

from __future__ import annotations

import copy
import marshal
import os
import re
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice
from types import FunctionType
from typing import Any

from .._base.catalog import entry_of
from .._base.errors import type_name
from .._base.printing import as_name, hidden
from .._files.file import File
from .._fingerprint.graph import BUFFER, FIELDS, FLAT, KEYS, TABLE, UNORDERED, Node, Reference
from .._fingerprint.graph_hash import hash_graph, sharing
from .._fingerprint.walk import Walk, is_inline

MAX_PARTS = 50_000
MAX_CHILDREN = 2_000
_FIELD = re.compile(r"(?:[\w.]|<[\w ]+>)*")  # such as `<globals>.model` and `<base 0>`


@dataclass
class Part:
    """One object in the graph. Part of the stored format."""

    type: str
    kind: str  # how it was read: "function", "installed class", "shimmed", "dict"...
    digest: str
    size: int = 0  # the bytes of data in it and below it
    count: int = 0  # its entries, which may be more than the children recorded
    shim: str | None = None
    note: str = ""  # a function's file, a package's version, a file's name
    # From a step in a path, such as ".bias", to a position in `Explanation.parts`, or to the digest of a scalar.
    children: dict[str, int | str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # field -> why


@dataclass
class Problem:
    """A part that can't be fingerprinted or pickled."""

    path: str
    type: str
    fails_in: list[str]  # of "fingerprint", "pickle", "dill" and "copy"
    advice: str  # the cause, then the fix


class _Opened(Walk):
    """Of a table's first entries, which get the nodes that they lack in the fingerprint's own walk."""

    def may_be_table(self) -> bool:
        return self._current.parent is not None


def outline(walk: Walk, hide_keys: bool, limit: int = MAX_PARTS) -> list[Part]:
    sizes = {node: node.parts.size if node.parts.style is BUFFER else 0 for node in walk.nodes}
    for node in reversed(walk.nodes):
        if node.parent is not None:
            sizes[node.parent] += sizes[node]
    kept, positions, parts = [walk.nodes[0]], {walk.nodes[0]: 0}, []
    for node in kept:
        part = _part(node, sizes[node])
        parts.append(part)
        style, content, kids = node.parts.style, node.parts.content, iter(node.kids)
        if style in (FLAT, TABLE, BUFFER) or len(kept) > limit:
            continue
        for label, value in islice(content.items() if style in (FIELDS, KEYS) else enumerate(content), MAX_CHILDREN):
            kid = next(kids) if style is UNORDERED or not is_inline(value) else None
            if kid is not None and kid not in positions:
                positions[kid] = len(kept)
                kept.append(kid)
            step = f"[{hidden(repr(label))}]" if hide_keys and _is_data(style, label) else node.parts.step(label)
            part.children[step if step not in part.children else f"{step}#{len(part.children)}"] = (
                _conceal(value) if kid is None else positions[kid]
            )
    for node in kept:
        if node.parts.style is TABLE and len(parts) < limit:
            _open(walk, node, parts[positions[node]], parts, hide_keys, limit)
    parts[0].children.update({f"${name}": _conceal(value) for name, value in walk.facts.environment().items()})
    if pattern := sharing(walk.nodes):
        parts[0].children["$"] = _conceal(pattern)
    return parts


def _open(walk: Walk, node: Node, part: Part, parts: list[Part], hide_keys: bool, limit: int) -> None:
    """Add as many of a table's entries as there is room for. A power of two, so that like tables show as many."""
    root, room = node.parts.table.root, limit * len(node.parts.table.root) // node.parts.table.size
    count = min(MAX_CHILDREN, 1 << room.bit_length())
    opened = _Opened(type(root)(islice(root.items() if type(root) is dict else root, count)), keep_going=True)
    opened.facts = copy.copy(walk.facts)
    with opened:
        hash_graph(opened)
        top, *below = outline(opened, hide_keys, limit - len(parts))
    for each in (top, *below):
        each.children = {step: at + len(parts) - 1 if isinstance(at, int) else at for step, at in each.children.items()}
    part.children = {step: at for step, at in top.children.items() if step[:1] != "$"}
    parts += below


def _is_data(style: Any, label: Any) -> bool:
    """Whether a key or a field's name is not one that code would spell."""
    if style is FIELDS:
        return not _FIELD.fullmatch(label)
    return style is KEYS and not (type(label) is str and label.isidentifier() and len(label) < 25)


def _conceal(value: Any) -> str:
    # xxh3 can be run backwards on short input, and closures hold API keys.
    return blake2b(marshal.dumps(value, 2), digest_size=8).hexdigest()


def _part(node: Node, size: int) -> Part:
    obj, parts = node.obj, node.parts
    row = entry_of(parts.shim) if parts.shim else None
    return Part(
        type=parts.kind if issubclass(type(obj), Reference) else type_name(type(obj)),
        kind=parts.kind,
        digest=_conceal(node.digest),
        size=size,
        count=parts.size if parts.style in (FLAT, TABLE) else 0 if parts.style is BUFFER else len(parts.content),
        shim=row.name if row else parts.shim,
        note=_note(node),
        left_out={as_name(name): why for name, why in parts.left_out[:MAX_CHILDREN]},
    )


def _note(node: Node) -> str:
    obj, content = node.obj, node.parts.content
    if node.parts.kind == "package":
        return f"{content['package']} {content.get('version', '')}".strip()
    if type(obj) is FunctionType and node.parts.kind == "function":
        return f"{obj.__qualname__.rpartition('<locals>.')[2]} ({os.path.basename(obj.__code__.co_filename)})"
    if node.parts.kind.startswith("installed"):
        return str(content["<name>"])
    return os.path.basename(obj.path) if type(obj) is File else ""
