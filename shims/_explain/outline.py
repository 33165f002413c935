"""A fingerprint's graph as an *outline*: plain data of bounded size, with digests in place of values.

The graph holds the user's objects and lives only during a walk. An outline is a list of `Part`s that can be printed,
saved and compared later. The root comes first, and a part refers to another by its position in the list. A scalar gets
no part, only a digest. The outline of ``{"rate": 0.1, "sizes": [1, 2]}`` is::

    0   Part(type="dict", count=2, children={"['rate']": "<digest>", "['sizes']": 1})
    1   Part(type="list", count=2, children={"[0]": "<digest>", "[1]": "<digest>"})

The keys of ``children`` are *segments*: joined from the root down, they spell a path such as ``dict['sizes'][0]``.

Two kinds of container are hashed in bulk, and have no node for each entry (see `graph.Style`). A *flat* one, such as a
set of scalars or a long list of them, has a ``count`` but no ``children``. A *table* holds many small objects; its
first entries are walked again here, to give it some children.

The root also has entries for what counts in the fingerprint but lies in no object: ``"$NAME"`` for each environment
variable that the code reads, and ``"$"`` for which equal mutable objects are one and the same.
"""

from __future__ import annotations

import copy
import marshal
import os
import re
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice
from types import FunctionType
from typing import Any, Dict, Union

from .._base.catalog import entry_of
from .._base.errors import type_name
from .._base.printing import as_name, hidden
from .._files.file import File
from .._fingerprint.graph import BUFFER, FIELDS, FLAT, KEYS, MARSHAL_VERSION, TABLE, UNORDERED, Node, Reference, Style
from .._fingerprint.graph_hash import hash_graph, sharing
from .._fingerprint.walk import Walk, is_inline

Child = Union[int, str]  # a position in the outline, or the digest of a scalar
Children = Dict[str, Child]  # by segment, such as ".bias" or "[0]"

MAX_PARTS = 50_000
MAX_CHILDREN = 2_000

ENVIRONMENT_PREFIX = "$"
SHARING_SEGMENT = "$"

_FIELD_NAME = re.compile(r"(?:[\w.]|<[\w ]+>)*")  # such as `<globals>.model` and `<base 0>`
_MAX_SHOWN_KEY_LENGTH = 24


@dataclass
class Part:
    """One object in the graph. The names of the fields are part of the stored format."""

    type: str
    kind: str  # how the object was read: "function", "installed class", "shimmed", "dict"...
    digest: str
    size: int = 0  # the bytes of buffer data in the object and below it
    # How many entries the object has, which may be more than ``children`` lists. A "dict of objects", whose keys aren't
    # all scalars, counts each key and each value.
    count: int = 0
    shim: str | None = None  # the name of the shim that described the object
    note: str = ""  # a function's name and file, a package's name and version, or a file's name; not a `Note`
    children: Children = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # from a field, or "*" for all, to why it doesn't count


@dataclass
class Problem:
    """A part that can't be fingerprinted, pickled or copied. The names of the fields are part of the stored format."""

    path: str
    type: str
    fails_in: list[str]  # some of "fingerprint", "pickle", "dill" and "copy"
    advice: str  # the cause, then the fix


def own_children(part: Part) -> Children:
    """The part's children, without the root's entries for the environment and for sharing."""
    return {segment: child for segment, child in part.children.items() if not segment.startswith(ENVIRONMENT_PREFIX)}


def outline(walk: Walk, hide_keys: bool, limit: int = MAX_PARTS) -> list[Part]:
    """The outline of a walk whose graph has been hashed. It goes breadth first, and stops at about ``limit`` parts.

    With ``hide_keys``, a dict key that may be the user's data is replaced by a digest.
    """
    sizes = _sizes(walk.nodes)
    included = _IncludedNodes(walk.nodes[0])
    parts = []
    for node in included.nodes:  # which grows as children are included
        part = _part_of(node, sizes[node])
        parts.append(part)
        if node.parts.style not in (FLAT, TABLE, BUFFER) and len(included.nodes) <= limit:
            part.children = _children_of(node, included, hide_keys)
    # Tables come last, and get what room is left.
    for position, node in enumerate(included.nodes):
        if node.parts.style is TABLE and len(parts) < limit:
            parts[position].children = _add_table_entries(walk, node, parts, hide_keys, limit)
    for name, value in walk.facts.environment().items():
        parts[0].children[f"{ENVIRONMENT_PREFIX}{name}"] = _conceal(value)
    sharing_pattern = sharing(walk.nodes)
    if sharing_pattern:
        parts[0].children[SHARING_SEGMENT] = _conceal(sharing_pattern)
    return parts


class _IncludedNodes:
    """The nodes that get a part, in the outline's order."""

    def __init__(self, root: Node) -> None:
        self.nodes = [root]
        self._positions = {root: 0}

    def include(self, node: Node) -> int:
        """Add a node if it is new, and return its position."""
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]


def _sizes(nodes: list[Node]) -> dict[Node, int]:
    """The bytes of buffer data in and below each node. A shared buffer counts only under its first parent."""
    sizes = {node: node.parts.size if node.parts.style is BUFFER else 0 for node in nodes}
    for node in reversed(nodes):  # a node comes after its parent
        if node.parent is not None:
            sizes[node.parent] += sizes[node]
    return sizes


def _children_of(node: Node, included: _IncludedNodes, hide_keys: bool) -> Children:
    style = node.parts.style
    content = node.parts.content
    labelled = content.items() if style in (FIELDS, KEYS) else enumerate(content)
    child_nodes = iter(node.children)  # one for each value that the walk didn't hash inline, in the same order
    children: Children = {}
    for label, value in islice(labelled, MAX_CHILDREN):
        is_hidden = hide_keys and _may_be_data(style, label)
        segment = f"[{hidden(repr(label))}]" if is_hidden else node.parts.segment(label)
        if segment in children:  # all members of a set are spelled alike, and so are long keys with the same start
            segment = f"{segment}#{len(children)}"
        if style is UNORDERED or not is_inline(value):
            children[segment] = included.include(next(child_nodes))
        else:
            children[segment] = _conceal(value)
    return children


def _may_be_data(style: Style, label: Any) -> bool:
    """Whether a dict key or a field's name is not one that code would spell, and so may be the user's data."""
    if style is FIELDS:
        return not _FIELD_NAME.fullmatch(label)
    if style is KEYS:
        return not (type(label) is str and label.isidentifier() and len(label) <= _MAX_SHOWN_KEY_LENGTH)
    return False


class _EntriesWalk(Walk):
    """A walk whose root is never made a table, so that each of the root's entries gets a node."""

    def may_be_table(self) -> bool:
        return self.current.parent is not None


def _add_table_entries(walk: Walk, node: Node, parts: list[Part], hide_keys: bool, limit: int) -> Children:
    """Append parts for a table's first entries to ``parts``, and return the children for the table's own part.

    The fingerprint's walk made no nodes for the entries, so a container with just the first ones is walked here.
    """
    entries_walk = _EntriesWalk(_first_entries(node, limit), keep_going=True)
    entries_walk.facts = copy.copy(walk.facts)
    with entries_walk:
        hash_graph(entries_walk)
        entries_outline = outline(entries_walk, hide_keys, limit - len(parts))
    # The new outline's root is dropped, since the table has a part already. So its position 1 becomes `len(parts)`.
    shift = len(parts) - 1
    for part in entries_outline:
        for segment, child in part.children.items():
            if isinstance(child, int):
                part.children[segment] = child + shift
    parts += entries_outline[1:]
    return own_children(entries_outline[0])


def _first_entries(node: Node, limit: int) -> object:
    """A container of the table's type, with about as many of its first entries as ``limit`` parts have room for."""
    table = node.parts.table
    container = table.root
    room = limit * len(container) // table.size
    count = min(MAX_CHILDREN, 1 << room.bit_length())  # a power of two, so that similar tables show equally many
    entries = container.items() if type(container) is dict else container
    return type(container)(islice(entries, count))


def _conceal(value: Any) -> str:
    """A digest that is safe to save. xxh3 can be run backwards on short input, and closures hold API keys."""
    return blake2b(marshal.dumps(value, MARSHAL_VERSION), digest_size=8).hexdigest()


def _part_of(node: Node, size: int) -> Part:
    """The node's part, as yet without children."""
    cls = type(node.obj)
    return Part(
        type=node.parts.kind if issubclass(cls, Reference) else type_name(cls),
        kind=node.parts.kind,
        digest=_conceal(node.digest),
        size=size,
        count=_count_of(node),
        shim=_shim_name(node.parts.shim),
        note=_note_of(node),
        left_out={as_name(name): why for name, why in node.parts.left_out[:MAX_CHILDREN]},
    )


def _count_of(node: Node) -> int:
    if node.parts.style in (FLAT, TABLE):
        return node.parts.size
    if node.parts.style is BUFFER:
        return 0
    return len(node.parts.content)


def _shim_name(module: str | None) -> str | None:
    """The catalog's name for a shim. One that is not in the catalog goes by its module."""
    entry = entry_of(module) if module else None
    return module if entry is None else entry.name


def _note_of(node: Node) -> str:
    obj = node.obj
    kind = node.parts.kind
    content = node.parts.content
    if kind == "package":
        return f"{content['package']} {content.get('version', '')}".strip()
    if kind == "function" and type(obj) is FunctionType:
        name = obj.__qualname__.rpartition("<locals>.")[2]
        return f"{name} ({os.path.basename(obj.__code__.co_filename)})"
    if kind.startswith("installed"):
        return str(content["<name>"])
    if type(obj) is File:
        return os.path.basename(obj.path)
    return ""
