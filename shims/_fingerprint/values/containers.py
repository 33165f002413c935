"""Scalars, buffers and the built-in containers."""

from __future__ import annotations

import marshal
from itertools import chain, repeat
from typing import Any, Iterable, Iterator

from xxhash import xxh3_128_digest

from ..._base.hashing import as_bytes
from ..graph import BUFFER, FIELDS, FLAT, ITEMS, KEYS, SCALARS, UNORDERED, Parts, Reference, Walker
from ..rules import RULES
from . import tables
from .scalars import MANY, are_all, batches, is_flat, joined, of_flat

_DIGITS = 2**128 - 1  # the remainder by this adds up a number's 128-bit digits


class Stream(Reference):
    """Bytes that come in pieces. They hash like the same bytes in one buffer."""

    __slots__ = ("pieces",)

    def __init__(self, pieces: Iterator[Any]) -> None:
        self.pieces = pieces

    def describe(self, walk: Walker) -> Parts:
        return Parts("buffer", BUFFER, self.pieces)


class Unordered(Reference):
    """A dict or list whose order a shim has declared to be noise."""

    __slots__ = ("container",)

    def __init__(self, container: Any) -> None:
        self.container = container

    def describe(self, walk: Walker) -> Parts:
        members = self.container.items() if isinstance(self.container, dict) else self.container
        return _in_any_order(f"unordered {type(self.container).__name__}", list(members))


@RULES.exactly(*SCALARS)
def _scalar(walk: Walker, value: Any) -> Parts:
    if type(value) is bytes:
        return Parts("bytes", BUFFER, memoryview(value), len(value))
    return Parts("scalar", FLAT, of_flat([value]), 1)


@RULES.exactly(bytearray)
def _bytearray(walk: Walker, value: bytearray) -> Parts:
    return Parts("bytearray", BUFFER, memoryview(value), len(value))


@RULES.exactly(memoryview)
def _memoryview(walk: Walker, view: memoryview) -> Parts:
    data = as_bytes(view)
    is_plain = view.ndim == 1 and view.format == "B"
    return Parts("buffer" if is_plain else f"buffer of {view.format} {view.shape}", BUFFER, data, len(data))


@RULES.exactly(list, tuple)
def _sequence(walk: Walker, sequence: Any) -> Parts:
    kind, size = type(sequence).__name__, len(sequence)
    digest = of_flat(sequence) if size > MANY else None
    if digest is not None:
        return Parts(kind, FLAT, digest, size)
    return tables.describe(walk, sequence) or Parts(kind, ITEMS, sequence[:])  # a copy: another thread may write


@RULES.exactly(dict)
def _dict(walk: Walker, mapping: dict[Any, Any]) -> Parts:
    if len(mapping) > MANY:
        try:
            values = of_flat(mapping.values())
            keys = values and of_flat(mapping)
        except RuntimeError:  # another thread changed it
            return _dict(walk, mapping.copy())
        if keys:
            return Parts("dict", FLAT, (keys, values), len(mapping))
    if table := tables.describe(walk, mapping):
        return table
    mapping = mapping.copy()
    if SCALARS.issuperset(map(type, mapping)):
        return Parts("dict", KEYS, mapping)
    return Parts("dict of objects", ITEMS, list(chain.from_iterable(mapping.items())))


@RULES.exactly(set, frozenset)
def _set(walk: Walker, members: Any) -> Parts:
    return _in_any_order(type(members).__name__, list(members))


def _in_any_order(kind: str, members: list[Any]) -> Parts:
    is_large = len(members) >= tables.SMALLEST
    if is_large and type(members[0]) is frozenset and are_all(frozenset, members) and _are_small_and_ordered(members):
        lists = map(marshal.dumps, map(sorted, members), repeat(2))
        return Parts(f"{kind} of frozensets", FLAT, (len(members), _add(lists) % _DIGITS), len(members))
    sums = _sums(members)
    return Parts(kind, UNORDERED, members) if sums is None else Parts(kind, FLAT, sums, len(members))


def _are_small_and_ordered(sets: list[Any]) -> bool:
    return max(map(len, sets)) <= MANY and tables.have_one_order(sets)


def _add(encoded: Iterable[bytes]) -> int:
    return sum(int.from_bytes(b"".join(batch), "little") for batch in batches(map(xxh3_128_digest, encoded)))


def _sums(members: list[Any]) -> tuple[int, int, int] | None:
    """The count, and sums of the digests of the strings and of the rest: blind to order, and faster than a sort."""
    strings = others = 0
    for batch in batches(members):
        text = joined(batch)
        if text is not None:
            strings += _add(text.split(b"\0"))  # quicker than encoding each
        elif is_flat(batch):
            strings += _add(item.encode(errors="surrogatepass") for item in batch if type(item) is str)
            others += _add(map(marshal.dumps, [item for item in batch if type(item) is not str], repeat(2)))
        else:
            return None
    return len(members), strings % _DIGITS, others % _DIGITS


@RULES.subclasses_of(set, frozenset)
def _set_subclass(walk: Walker, members: Any) -> Parts:
    # Its pickle lists the members in hash order.
    fields = {"__class__": type(members), "<members>": set(members), **getattr(members, "__dict__", {})}
    return Parts("set subclass", FIELDS, fields)
