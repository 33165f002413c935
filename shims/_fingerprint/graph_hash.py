"""Hashing the graph: giving each node of a finished walk its digest, and the whole its fingerprint.

A node's digest is the hash of its head and of its children's digests, so children are hashed first. The digest depends
only on what can be reached from the node, which lets `diff` and the snapshots compare two graphs part by part. Three
things need more than that.

**Sets.** ``{x, y}`` lists its members in an order that changes between processes. So the digests of the children of an
UNORDERED node are sorted before they are hashed.

**Cycles.** After ``a = ["a"]; b = ["b", a]; a.append(b)``, neither list can be hashed before the other. Nodes that all
reach each other (a strongly connected component, here just a *cycle*) are numbered, and hashed as one listing in which
a member is named by its number:

    0: list ["a", member 1]
    1: list ["b", member 0]

Each member's digest is the hash of the listing and of its own number. Which member is number 0 follows from the
content, and not from where the walk came in. So the node of ``b`` has one digest in the graphs of ``a`` and of ``b``.

**Sharing.** With ``a, b = [], []``, the roots of ``[a, a]`` and ``[a, b]`` have one digest, but the two behave
differently. `shared_objects` finds such differences, and they are hashed into the fingerprint beside the root's digest.
"""

from __future__ import annotations

import marshal
from collections import Counter
from typing import Callable

from xxhash import xxh3_128, xxh3_128_digest

from .._base import hashing
from . import shared_objects
from .graph import BUFFER, MARSHAL_VERSION, SAME, UNORDERED, Node
from .walk import Walk, failure

_COLOURING_ROUNDS = 16  # two members of a cycle are told apart by a difference that is at most so many links away
_NUMBER_BYTES = 8  # of a member's number in the listing of a cycle


def hash_graph(walk: Walk) -> bytes:
    """Set the digest of each node, and return the fingerprint.

    The fingerprint covers the root's digest, the environment variables that the code names, and the sharing.
    """
    root = walk.nodes[0]
    _hash_buffers([node for node in walk.nodes if node.parts.style is BUFFER])
    _hash_nodes(root)
    counted = (root.digest, walk.facts.environment(), sharing(walk.nodes))
    return xxh3_128_digest(marshal.dumps(counted, MARSHAL_VERSION))


def sharing(nodes: list[Node]) -> list[int]:
    """Return numbers that say which equal mutable objects of a hashed graph are the same object. Usually none are."""
    return shared_objects.among_nodes(nodes) + shared_objects.across_tables(nodes)


def rehash_with(walk: Walk, digests: dict[Node, bytes]) -> None:
    """Hash a hashed graph again, as if some of its nodes had other digests. All that leads to those nodes changes."""
    old_digests = {node: node.digest for node in walk.nodes if node.children}
    for node in old_digests:
        node.digest = b""
        node.low_link = 0
    for node, digest in digests.items():
        node.digest = digest
    _hash_nodes(walk.nodes[0])
    for node, digest in old_digests.items():
        if not node.digest:  # it lies only below the given nodes, where the search doesn't go
            node.digest = digest


def _hash_buffers(nodes: list[Node]) -> None:
    """Set the digests of BUFFER nodes: first all memoryviews together, on several threads, and then each stream."""
    in_memory = [node for node in nodes if type(node.parts.content) is memoryview]
    for node, digest in zip(in_memory, hashing.of_buffers([node.parts.content for node in in_memory])):
        node.digest = xxh3_128_digest(node.head + digest)
    for node in nodes:
        if node.digest:
            continue
        try:
            digest, node.parts.size = hashing.of_pieces(node.parts.content)
        except Exception as error:
            # The stream is a shim's generator. The object that the user knows is its parent.
            raise failure(node.parent or node, error) from error
        node.digest = xxh3_128_digest(node.head + digest)


def _hash_nodes(root: Node) -> None:
    """Set the digest of each node that the root reaches and that has none.

    This is Tarjan's algorithm for strongly connected components, as a loop. It is a depth-first search that completes
    each cycle as a whole, after everything that the cycle refers to. ``unhashed`` lists the nodes that were entered and
    have no digest yet, and a node's *position* is its place in that list, counted from 1. `Node.low_link` is the lowest
    position that the node is known to reach, or 0 if the node was not entered.
    """
    if root.digest:
        return
    root.low_link = 1
    unhashed = [root]
    stack = [(root, iter(root.children), 1)]  # (node, its children that are still to visit, its position)
    while stack:
        node, children, position = stack[-1]
        for child in children:
            if child.digest:
                continue
            if not child.children:
                child.digest = xxh3_128_digest(child.head)
            elif child.low_link:  # entered and not finished, so this link closes a cycle
                node.low_link = min(node.low_link, child.low_link)
            else:
                unhashed.append(child)
                child.low_link = len(unhashed)
                stack.append((child, iter(child.children), child.low_link))
                break  # go down; the iterator resumes here afterwards
        else:  # all children are visited
            stack.pop()
            if node.low_link < position:  # the node is in a cycle that began further up, and waits for it
                holder, _, _ = stack[-1]
                holder.low_link = min(holder.low_link, node.low_link)
                continue
            digests = [child.digest for child in node.children]
            if not all(digests):
                _hash_cycle(unhashed[position - 1 :])
            elif node.parts.kind == SAME:
                node.digest = digests[0]
            else:
                if node.parts.style is UNORDERED:
                    digests.sort()
                node.digest = xxh3_128_digest(node.head + b"".join(digests))
            del unhashed[position - 1 :]


def _hash_cycle(members: list[Node]) -> None:
    """Set the digests of nodes that all reach each other. Their children outside the cycle have digests already."""
    colours = _colours(members)
    counts = Counter(colours.values())
    first = min(members, key=lambda node: (counts[colours[node]], colours[node]))  # of the rarest colour

    # Number the members breadth first from there, and hash a line for each.
    listing = [first]
    numbers = {first: bytes(_NUMBER_BYTES)}
    listing_hash = xxh3_128()
    for node in listing:
        inside = [child for child in node.children if not child.digest]
        if node.parts.style is UNORDERED:
            inside.sort(key=colours.__getitem__)
        for child in inside:
            if child not in numbers:
                numbers[child] = len(listing).to_bytes(_NUMBER_BYTES, "little")
                listing.append(child)
        listing_hash.update(_line(node, numbers.__getitem__))

    for node in listing:
        node.digest = xxh3_128_digest(b"cycle" + listing_hash.digest() + numbers[node])


def _colours(members: list[Node]) -> dict[Node, bytes]:
    """Give each member of a cycle a *colour*: a hash that tells it from the others without depending on any order.

    The first colour is the hash of the member's own content. Each round then mixes in the colours of its children. In
    the ring ``x -> x -> y -> (back)``, the two x have one colour at first, and differ after a round.
    """
    colours = {node: xxh3_128_digest(_line(node, lambda child: b"")) for node in members}
    counts = Counter(colours.values())
    has_sets = any(node.parts.style is UNORDERED for node in members)
    for _ in range(_COLOURING_ROUNDS):
        if len(counts) == len(members):
            break
        if not has_sets and 1 in counts.values():
            break  # one unique member is enough as a start, since the order of the children settles the rest
        colours_before = len(counts)
        colours = {node: xxh3_128_digest(_line(node, colours.__getitem__)) for node in members}
        counts = Counter(colours.values())
        if len(counts) == colours_before:
            break
    return colours


def _line(node: Node, name_of: Callable[[Node], bytes]) -> bytes:
    """Spell out a member of a cycle: its head, then "d" and the digest of each child, or "m" and a member's name."""
    names = [b"d" + child.digest if child.digest else b"m" + name_of(child) for child in node.children]
    if node.parts.style is UNORDERED:
        names.sort()
    return node.head + b"".join(names)
