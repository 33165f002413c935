"""Which equal mutable objects in a hashed graph are one and the same object.

Digests depend only on content. But with ``a, b = [], []``, a write to the first item of ``[a, a, b]`` shows in the
second, and in ``[a, b, b]`` it doesn't, so the two need different keys. This module turns the difference into a
*pattern*, a list of numbers that is hashed into the fingerprint. It goes through the graph in a fixed order, and
numbers the objects that have one digest as it meets them. The search takes the last child first:

    [a, b, []]   nothing is met twice     []
    [a, a, b]    meets b, a, a            [the digest of an empty list, 3 meetings, 0, 1, 1]
    [a, b, b]    meets b, b, a            [the digest of an empty list, 3 meetings, 0, 0, 1]

The search doesn't look inside sets, which have no order to number their members in. Libraries share the parts of their
objects at whim, so inside a shimmed object sharing counts only for a part whose identity has the field `MUTABLE`, as
with tied weights.
"""

from __future__ import annotations

from typing import Dict

from .graph import TABLE, UNORDERED, Node, is_mutable
from .values.tables import ROOT_PLACE

MUTABLE = "<mutable>"  # the field by which an identity says that it matters which equal instances are one object

Places = Dict[int, int]  # from an object's id to its number in a table, as in `Table.places`


def among_nodes(nodes: list[Node]) -> list[int]:
    """Return the pattern of the objects that have nodes."""
    root = nodes[0]
    shared = [node for node in nodes if node.is_shared and is_mutable(node.obj)]
    marked = [node for node in shared if node.parts.shim is not None and MUTABLE in node.parts.content]
    return _pattern(root, shared, enter_shims=False) + _pattern(root, marked, enter_shims=True)


def _pattern(root: Node, shared: list[Node], *, enter_shims: bool) -> list[int]:
    """Return the pattern of the ``shared`` nodes, and of all others that have the same digests."""
    if not shared:
        return []
    digests = {node.digest for node in shared}
    meetings_by_digest: dict[bytes, list[Node]] = {}
    entered = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if node.digest in digests:
            meetings_by_digest.setdefault(node.digest, []).append(node)
        if node not in entered and (enter_shims or node.parts.shim is None) and node.parts.style is not UNORDERED:
            entered.add(node)
            stack.extend(node.children)

    pattern = []
    for digest, meetings in meetings_by_digest.items():
        numbers = {node: number for number, node in enumerate(dict.fromkeys(meetings))}
        if len(numbers) < len(meetings):
            pattern += [int.from_bytes(digest, "little"), len(meetings)]
            pattern += map(numbers.__getitem__, meetings)
    return pattern


def across_tables(nodes: list[Node]) -> list[int]:
    """Return the pattern of the objects in a table that are also in another table, or that also have a node.

    An object in a table has no node, and the table's digest covers only the repeats within that table. So for a large
    list ``rows``, this is what tells ``(rows, rows[5])`` from ``(rows, copy.deepcopy(rows[5]))``.
    """
    if not any(node.parts.style is TABLE for node in nodes):
        return []
    reached = _outside_shims_and_sets(nodes[0])
    tables = [node for node in reached if node.parts.style is TABLE]
    if not _ids_in_several_nodes(reached, {node: node.parts.table.places for node in tables}):
        return []

    # `Table.places` omits the objects that have a single holder. But if that holder is shared, they are shared too.
    places_by_table = {node: node.parts.table.all_places() for node in tables}
    common_ids = _ids_in_several_nodes(reached, places_by_table)
    digests = {
        node.digest
        for node in reached
        if id(node.obj) in common_ids or not common_ids.isdisjoint(places_by_table.get(node, ()))
    }

    # For each node with such a digest: where its shared objects lie in it, and which ones those are.
    pattern: list[int] = []
    number_by_id: dict[int, int] = {}
    for node in reached:
        if node.digest not in digests:
            continue
        places = places_by_table.get(node, {id(node.obj): ROOT_PLACE})
        shared_ids = [object_id for object_id in places if object_id in common_ids]
        pattern += [int.from_bytes(node.digest, "little"), len(shared_ids)]
        pattern += [places[object_id] for object_id in shared_ids]
        pattern += [number_by_id.setdefault(object_id, len(number_by_id)) for object_id in shared_ids]
    return pattern


def _outside_shims_and_sets(root: Node) -> list[Node]:
    """Return, in a fixed order, the nodes that can be reached without going through a shimmed object or a set."""
    reached: dict[Node, None] = {}  # an ordered set
    stack = [root]
    while stack:
        node = stack.pop()
        if node in reached:
            continue
        reached[node] = None
        if node.parts.shim is None and node.parts.style is not UNORDERED:
            stack += node.children
    return list(reached)


def _ids_in_several_nodes(nodes: list[Node], places_by_table: dict[Node, Places]) -> set[int]:
    """Return the ids of the objects that are in one table, and also in another or in a node of their own."""
    seen_ids = {id(node.obj) for node in nodes if node not in places_by_table}
    common_ids: set[int] = set()
    for places in places_by_table.values():
        common_ids |= places.keys() & seen_ids
        if len(places_by_table) > 1:  # a single table's ids, which may be millions, needn't be copied
            seen_ids.update(places)
    return common_ids
