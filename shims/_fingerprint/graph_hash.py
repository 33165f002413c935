"""Digests for a walked graph: each node's comes from its own head and its kids' digests."""

from __future__ import annotations

import marshal
from collections import Counter
from typing import Callable

from xxhash import xxh3_128, xxh3_128_digest

from .._base import hashing
from .graph import BUFFER, SAME, TABLE, UNORDERED, Node, is_mutable
from .walk import Walk, failure

MUTABLE = "<mutable>"  # the field by which an identity says that it matters which equal instances are one
_ROUNDS = 16  # how far apart two look-alike members of a cycle may be told apart


def hash_graph(walk: Walk) -> bytes:
    _hash_buffers([node for node in walk.nodes if node.parts.style is BUFFER])
    _hash_nodes(walk.nodes[0])
    return xxh3_128_digest(marshal.dumps((walk.nodes[0].digest, walk.facts.environment(), sharing(walk.nodes)), 2))


def with_digests(walk: Walk, digests: dict[Node, bytes]) -> None:
    """For a sealed walk: give these nodes these digests, and the nodes that lead to them what follows."""
    old = {node: node.digest for node in walk.nodes if node.kids}
    for node in old:
        node.digest, node.low_link = b"", 0
    for node, digest in digests.items():
        node.digest = digest
    _hash_nodes(walk.nodes[0])
    for node, digest in old.items():
        node.digest = node.digest or digest


def _hash_buffers(nodes: list[Node]) -> None:
    whole = [node for node in nodes if type(node.parts.content) is memoryview]
    for node, digest in zip(whole, hashing.of_buffers([node.parts.content for node in whole])):
        node.digest = xxh3_128_digest(node.head + digest)
    for node in nodes:
        if not node.digest:
            try:
                digest, node.parts.size = hashing.of_pieces(node.parts.content)
            except Exception as error:
                raise failure(node.parent or node, error) from error
            node.digest = xxh3_128_digest(node.head + digest)


def _hash_nodes(root: Node) -> None:
    """Tarjan's algorithm, which yields each cycle whole, after everything that it refers to."""
    if root.digest:
        return
    root.low_link = 1
    open_nodes = [root]  # `low` is a position in here, from 1
    stack = [(root, iter(root.kids), 1)]
    while stack:
        node, kids, position = stack[-1]
        for kid in kids:
            if kid.digest:
                continue
            if not kid.kids:
                kid.digest = xxh3_128_digest(kid.head)
            elif kid.low_link:
                node.low_link = min(node.low_link, kid.low_link)
            else:
                open_nodes.append(kid)
                kid.low_link = len(open_nodes)
                stack.append((kid, iter(kid.kids), kid.low_link))
                break
        else:
            stack.pop()
            if node.low_link < position:
                stack[-1][0].low_link = min(stack[-1][0].low_link, node.low_link)
                continue
            digests = [kid.digest for kid in node.kids]
            if node.parts.kind is SAME and all(digests):
                node.digest = digests[0]
            elif all(digests):
                if node.parts.style is UNORDERED:
                    digests.sort()
                node.digest = xxh3_128_digest(node.head + b"".join(digests))
            else:
                _hash_cycle(open_nodes[position - 1 :])
            del open_nodes[position - 1 :]


def _hash_cycle(members: list[Node]) -> None:
    """Hash nodes that all reach each other as one listing, in an order that doesn't depend on the way in."""

    def line(node: Node, name: Callable[[Node], bytes]) -> bytes:
        names = [b"d" + kid.digest if kid.digest else b"m" + name(kid) for kid in node.kids]
        return node.head + b"".join(sorted(names) if node.parts.style is UNORDERED else names)

    # Colour the members by content, then by their neighbours' colours, until that tells no more of them apart.
    colours = {node: xxh3_128_digest(line(node, lambda kid: b"")) for node in members}
    counts = Counter(colours.values())
    ordered = all(node.parts.style is not UNORDERED for node in members)
    for _ in range(_ROUNDS):
        if len(counts) == len(members) or (ordered and 1 in counts.values()):
            break
        colours = {node: xxh3_128_digest(line(node, colours.__getitem__)) for node in members}
        before, counts = len(counts), Counter(colours.values())
        if len(counts) == before:
            break

    listing = [min(members, key=lambda node: (counts[colours[node]], colours[node]))]
    numbers = {listing[0]: bytes(8)}
    whole = xxh3_128()
    for node in listing:
        inside = [kid for kid in node.kids if not kid.digest]
        for kid in sorted(inside, key=colours.__getitem__) if node.parts.style is UNORDERED else inside:
            if kid not in numbers:
                numbers[kid] = len(listing).to_bytes(8, "little")
                listing.append(kid)
        whole.update(line(node, numbers.__getitem__))
    for node in listing:
        node.digest = xxh3_128_digest(b"cycle" + whole.digest() + numbers[node])


def sharing(nodes: list[Node]) -> list[int]:
    """Which equal mutable objects are one and the same: a write to ``[a, a][0]`` shows in both places.

    This doesn't look inside sets, which have no order to tell it in. Libraries share their parts at whim, so inside a
    shimmed object it only heeds those that their shim marks.
    """
    shared = [node for node in nodes if node.is_shared and is_mutable(node.obj)]
    marked = {node.digest for node in shared if node.parts.shim is not None and MUTABLE in node.parts.content}
    among_nodes = _pattern(nodes[0], {node.digest for node in shared}, False) + _pattern(nodes[0], marked, True)
    return among_nodes + _across_tables(nodes)


def _pattern(root: Node, suspects: set[bytes], inside_shims: bool) -> list[int]:
    met: dict[bytes, list[Node]] = {}
    stack, seen = [root] if suspects else [], set()
    while stack:
        node = stack.pop()
        if node.digest in suspects:
            met.setdefault(node.digest, []).append(node)
        if node not in seen and (inside_shims or node.parts.shim is None) and node.parts.style is not UNORDERED:
            seen.add(node)
            stack.extend(node.kids)
    pattern = []
    for group in met.values():
        numbers = {node: number for number, node in enumerate(dict.fromkeys(group))}
        if len(numbers) < len(group):
            pattern += [int.from_bytes(group[0].digest, "little"), len(group), *map(numbers.__getitem__, group)]
    return pattern


def _across_tables(nodes: list[Node]) -> list[int]:
    """Which objects in a table are also in another, or are nodes. A table's digest has only its own repeats."""
    places = {node: node.parts.table.places for node in nodes if node.parts.style is TABLE}
    if not places:
        return []
    met = _outside_shims(nodes[0])
    places = {node: places[node] for node in met if node in places}
    if not _common(met, places):
        return []
    # What such an object holds is shared too, though its reference counts don't show that.
    places = {node: node.parts.table.all_places() for node in places}
    common = _common(met, places)
    suspects = {node.digest for node in met if id(node.obj) in common or not common.isdisjoint(places.get(node, ()))}
    pattern: list[int] = []
    numbers: dict[int, int] = {}
    for node in (node for node in met if node.digest in suspects):
        own = {key: place for key, place in places.get(node, {id(node.obj): -1}).items() if key in common}
        pattern += [int.from_bytes(node.digest, "little"), len(own), *own.values()]
        pattern += [numbers.setdefault(key, len(numbers)) for key in own]
    return pattern


def _outside_shims(root: Node) -> list[Node]:
    met, stack = {}, [root]  # type: ignore[var-annotated]
    while stack:
        node = stack.pop()
        if node not in met:
            met[node] = None
            stack += node.kids if node.parts.shim is None and node.parts.style is not UNORDERED else ()
    return list(met)


def _common(nodes: list[Node], places: dict[Node, dict[int, int]]) -> set[int]:
    seen = {id(node.obj) for node in nodes if node not in places}
    common: set[int] = set()
    for own in places.values():
        common |= own.keys() & seen
        seen.update(own if len(places) > 1 else ())
    return common
