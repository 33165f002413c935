"""The rules for scalars, buffers and the built-in containers.

A list, tuple or dict is described in the first of these ways that fits it:

1. A long one that holds only scalars is FLAT: one digest, from `scalars.of_flat`.
2. One that holds many small objects is a TABLE; see `tables`.
3. Any other lists its items as parts, so that `diff` can point at each.

A set has no order that is the same in two processes. A set of scalars is hashed as the sum of its members' digests. Any
other set is UNORDERED, and `graph_hash` sorts its members' digests.

Another thread may write to a container meanwhile, so the parts are always a copy.
"""

from __future__ import annotations

import marshal
from itertools import chain, repeat
from typing import Any, Iterable, Iterator

from xxhash import xxh3_128_digest

from ..._base.hashing import as_bytes
from ..._declare.instances import slots_from
from ..graph import BUFFER, FIELDS, FLAT, ITEMS, KEYS, MARSHAL_VERSION, SCALARS, UNORDERED, Parts, Reference, Walker
from ..rules import RULES
from . import tables
from .layouts import have_one_order
from .scalars import MANY, are_all, batches, is_flat, joined, of_flat

_DIGEST_MODULUS = 2**128 - 1  # see `_sum_of_digests`


class Stream(Reference):
    """Bytes that a shim's identity yields in pieces. They hash like the same bytes in one buffer."""

    __slots__ = ("pieces",)

    def __init__(self, pieces: Iterator[object]) -> None:
        self.pieces = pieces

    def describe(self, walk: Walker) -> Parts:
        return Parts("buffer", BUFFER, self.pieces)


class Unordered(Reference):
    """A dict, list or tuple whose order a shim has declared to be noise."""

    __slots__ = ("container",)

    def __init__(self, container: Iterable[object]) -> None:
        self.container = container

    def describe(self, walk: Walker) -> Parts:
        members = self.container.items() if isinstance(self.container, dict) else self.container
        return _in_any_order(f"unordered {type(self.container).__name__}", list(members))


@RULES.exactly(*SCALARS)
def _scalar(walk: Walker, value: object) -> Parts:
    """Describe a scalar that has a node of its own: the root, a long text, or a member of a set."""
    if type(value) is bytes:
        return Parts("bytes", BUFFER, memoryview(value), len(value))
    return Parts("scalar", FLAT, of_flat([value]), 1)


@RULES.exactly(bytearray)
def _bytearray(walk: Walker, value: bytearray) -> Parts:
    return Parts("bytearray", BUFFER, memoryview(value), len(value))


@RULES.exactly(memoryview)
def _memoryview(walk: Walker, view: memoryview) -> Parts:
    data = as_bytes(view)
    is_plain_bytes = view.ndim == 1 and view.format == "B"
    kind = "buffer" if is_plain_bytes else f"buffer of {view.format} {view.shape}"
    return Parts(kind, BUFFER, data, len(data))


@RULES.exactly(list, tuple)
def _sequence(walk: Walker, sequence: list[object] | tuple[object, ...]) -> Parts:
    kind = type(sequence).__name__
    size = len(sequence)
    if size > MANY:
        digest = of_flat(sequence)
        if digest is not None:
            return Parts(kind, FLAT, digest, size)
    return tables.describe(walk, sequence) or Parts(kind, ITEMS, sequence[:])


@RULES.exactly(dict)
def _dict(walk: Walker, mapping: dict[object, object]) -> Parts:
    if len(mapping) > MANY:
        try:
            values_digest = of_flat(mapping.values())
            keys_digest = None if values_digest is None else of_flat(mapping)
        except RuntimeError:  # another thread changed the dict
            return _dict(walk, mapping.copy())
        if keys_digest is not None:
            return Parts("dict", FLAT, (keys_digest, values_digest), len(mapping))
    table = tables.describe(walk, mapping)
    if table is not None:
        return table
    mapping = mapping.copy()
    if SCALARS.issuperset(map(type, mapping)):
        return Parts("dict", KEYS, mapping)
    # These dict keys need nodes too, so they are parts and not labels: key, value, key, value...
    return Parts("dict of objects", ITEMS, list(chain.from_iterable(mapping.items())))


@RULES.exactly(set, frozenset)
def _set(walk: Walker, members: Iterable[object]) -> Parts:
    return _in_any_order(type(members).__name__, list(members))


@RULES.subclasses_of(set, frozenset)
def _set_subclass(walk: Walker, members: Iterable[object]) -> Parts:
    # Its pickle would list the members in hash order.
    fields = {"__class__": type(members), "<members>": set(members), **getattr(members, "__dict__", {})}
    fields.update({f"<slot {name}>": value for name, value in slots_from(type(members).__mro__, members).items()})
    return Parts("set subclass", FIELDS, fields)


def _in_any_order(kind: str, members: list[Any]) -> Parts:
    """Describe a collection so that the order of its members doesn't count."""
    if _are_many_small_frozensets(members):
        encoded = map(marshal.dumps, map(sorted, members), repeat(MARSHAL_VERSION))
        digest = (len(members), _sum_of_digests(encoded) % _DIGEST_MODULUS)
        return Parts(f"{kind} of frozensets", FLAT, digest, len(members))
    sums = _sums_of_flat(members)
    if sums is None:
        return Parts(kind, UNORDERED, members)
    return Parts(kind, FLAT, sums, len(members))


def _are_many_small_frozensets(members: list[Any]) -> bool:
    """Whether there are too many members for a node each, and each is a small frozenset that can be sorted."""
    if len(members) < tables.SMALLEST or type(members[0]) is not frozenset or not are_all(frozenset, members):
        return False
    return max(map(len, members)) <= MANY and have_one_order(members)


def _sums_of_flat(members: list[Any]) -> tuple[int, int, int] | None:
    """Return the number of members, the sum of the strings' digests, and that of the rest. Return None if not flat.

    A sum is blind to order, and is quicker than sorting. A string must add the same amount whichever batch it is in.
    """
    strings_sum = 0
    others_sum = 0
    for batch in batches(members):
        text = joined(batch)
        if text is not None:
            strings_sum += _sum_of_digests(text.split(b"\0"))  # quicker than encoding each string
        elif is_flat(batch):
            strings = (item.encode(errors="surrogatepass") for item in batch if type(item) is str)
            others = [item for item in batch if type(item) is not str]
            strings_sum += _sum_of_digests(strings)
            others_sum += _sum_of_digests(map(marshal.dumps, others, repeat(MARSHAL_VERSION)))
        else:
            return None
    return len(members), strings_sum % _DIGEST_MODULUS, others_sum % _DIGEST_MODULUS


def _sum_of_digests(encoded: Iterable[bytes]) -> int:
    """Return a number that equals the sum of the items' digests, modulo `_DIGEST_MODULUS`.

    A batch of digests is read as one long number, whose digits in base 2**128 they are. Its remainder by 2**128 - 1 is
    that of the sum of its digits, just as 372 and 3 + 7 + 2 have the same remainder by 9.
    """
    digests = map(xxh3_128_digest, encoded)
    return sum(int.from_bytes(b"".join(batch), "little") for batch in batches(digests))
