"""What the objects in a walked graph are like at one moment, so that a later walk shows which of them changed."""

from __future__ import annotations

import functools
from types import MethodType
from typing import Any, Dict, Hashable, NamedTuple

from .._fingerprint.graph import TABLE, UNORDERED, Node, Reference, place_of
from .._fingerprint.walk import Walk
from .._registry import declared
from . import editables
from .settings import Settings

# Kinds of part that are shared by many objects, and so are never a part of one.
_CODE = ("function", "class", "cached function", "installed class", "installed function", "installed module")
_WRAPPERS = (tuple, frozenset, MethodType, functools.partial, property, staticmethod, classmethod, Reference)


class Seen(NamedTuple):
    obj: Any  # kept alive, so that its id stays its own
    address: int  # from the steps that lead to it; the same in any walk with the same key
    digest: bytes
    own: int  # a digest that leaves out the code it holds, and what that can reach
    entries: Any  # None if it is opaque
    is_client: bool  # whether it holds something that can't be read, as a client holds a socket
    is_table: bool  # then what its entries hold has no place here


Snapshot = Dict[Hashable, Seen]


def take(walk: Walk) -> Snapshot:
    """Of a sealed walk. It has the editables, and the outermost of the opaque objects."""
    own, clients = own_digests(walk)
    found: Snapshot = {}
    addresses: dict[Node | None, int] = {None: 0}
    closed: set[Node | None] = set()  # opaque, or a part of something that is
    for node in walk.nodes:
        obj, kind, parent = node.obj, node.parts.kind, node.parent
        is_member = parent is not None and parent.parts.style is UNORDERED
        addresses[node] = hash((addresses[parent], int.from_bytes(node.digest, "little") if is_member else node.index))
        if parent in closed and kind not in _CODE:
            closed.add(node)
            continue
        is_editable = kind != "trace" and editables.is_editable(walk, obj, kind)
        is_wrapper = kind.startswith("installed") or kind.endswith("module") or issubclass(type(obj), _WRAPPERS)
        is_opaque = not (is_editable or is_wrapper) or type(obj) is Settings
        if is_opaque or declared.generator_kind(type(obj)):
            closed.add(node)
        if (is_editable or is_opaque) and type(obj) is not memoryview:  # a view would stop a bytearray from growing
            entries = editables.entries(obj) if is_editable else None
            flags = node in clients, node.parts.style is TABLE
            found[place_of(obj)] = Seen(obj, addresses[node], node.digest, own[node], entries, *flags)
    return found


def own_digests(walk: Walk) -> tuple[dict[Node, int], set[Node]]:
    """`Seen.own` for each node, and the nodes that hold something unreadable."""
    own: dict[Node, int] = {}
    clients: set[Node] = set()
    for node in reversed(walk.nodes):
        kids = [kid for kid in node.kids if kid.parent is node and kid.parts.kind not in _CODE]
        own[node] = hash((node.head, *map(own.__getitem__, kids)) if node.kids else node.digest)
        if node.parts.kind == "unreadable" or not clients.isdisjoint(kids):
            clients.add(node)
    return own, clients


def rewind(snapshot: Snapshot) -> None:
    """Put every editable back as it was."""
    for seen in snapshot.values():
        if seen.entries is not None:
            editables.apply(seen.obj, editables.difference(editables.entries(seen.obj), seen.entries))
