"""Scalars, buffers and the built-in containers."""

from __future__ import annotations

import marshal
import pickle
from itertools import chain, repeat
from operator import countOf
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Sequence

from xxhash import xxh3_128, xxh3_128_digest

from .._digest import as_bytes
from .graph import BUFFER, FIELDS, FLAT, ITEMS, KEYS, SCALARS, UNORDERED, Parts, Reference
from .rules import RULES

if TYPE_CHECKING:
    from .walk import Walk

_BATCH = 512  # this many entries stay in the processor's cache from the check of their types to their hash
_DIGITS = 2**128 - 1  # the remainder by this adds up a number's 128-bit digits
_MANY = 64  # from here on, scalars skip the walk; below it, `diff` can still point at the one that changed


class Stream(Reference):
    """Bytes that come in pieces. They hash like the same bytes in one buffer."""

    __slots__ = ("pieces",)

    def __init__(self, pieces: Iterator[Any]) -> None:
        self.pieces = pieces

    def describe(self, walk: Walk) -> Parts:
        return Parts("buffer", BUFFER, self.pieces)


@RULES.exactly(*SCALARS)
def _scalar(walk: Walk, value: Any) -> Parts:
    if type(value) is bytes:
        return Parts("bytes", BUFFER, memoryview(value), len(value))
    return Parts("scalar", FLAT, _of_flat([value]), 1)


@RULES.exactly(bytearray)
def _bytearray(walk: Walk, value: bytearray) -> Parts:
    return Parts("bytearray", BUFFER, memoryview(value), len(value))


@RULES.exactly(memoryview)
def _memoryview(walk: Walk, view: memoryview) -> Parts:
    data = as_bytes(view)
    is_plain = view.ndim == 1 and view.format == "B"
    return Parts("buffer" if is_plain else f"buffer of {view.format} {view.shape}", BUFFER, data, len(data))


@RULES.exactly(list, tuple)
def _sequence(walk: Walk, sequence: Any) -> Parts:
    kind, size = type(sequence).__name__, len(sequence)
    digest = _of_flat(sequence) if size > _MANY else None
    # A copy, as another thread may be writing.
    return Parts(kind, ITEMS, sequence[:]) if digest is None else Parts(kind, FLAT, digest, size)


@RULES.exactly(dict)
def _dict(walk: Walk, mapping: dict[Any, Any]) -> Parts:
    if len(mapping) > _MANY:
        values = _of_flat(list(mapping.values()))
        keys = values and _of_flat(list(mapping))
        if keys:
            return Parts("dict", FLAT, (keys, values), len(mapping))
    mapping = mapping.copy()
    if SCALARS.issuperset(map(type, mapping)):
        return Parts("dict", KEYS, mapping)
    return Parts("dict of objects", ITEMS, list(chain.from_iterable(mapping.items())))


@RULES.exactly(set, frozenset)
def _set(walk: Walk, members: Any) -> Parts:
    kind, members = type(members).__name__, list(members)
    sums = _sums(members)
    return Parts(kind, UNORDERED, members) if sums is None else Parts(kind, FLAT, sums, len(members))


def _sums(members: list[Any]) -> tuple[int, int, int] | None:
    """The count, and sums of the digests of the strings and of the rest: blind to order, and faster than a sort."""

    def add(encoded: Iterable[bytes]) -> int:
        return int.from_bytes(b"".join(map(xxh3_128_digest, encoded)), "little")

    strings = others = 0
    for start in range(0, len(members), _BATCH):
        batch = members[start : start + _BATCH]
        if countOf(map(type, batch), str) < len(batch):
            if not _is_flat(batch):
                return None
            others += add(map(marshal.dumps, [item for item in batch if type(item) is not str], repeat(2)))
            batch = [item for item in batch if type(item) is str]
        pieces = "\0".join(batch).encode(errors="surrogatepass").split(b"\0")  # quicker than encoding each
        strings += add(pieces if len(pieces) == len(batch) else (text.encode(errors="surrogatepass") for text in batch))
    return len(members), strings % _DIGITS, others % _DIGITS


@RULES.subclasses_of(set, frozenset)
def _set_subclass(walk: Walk, members: Any) -> Parts:
    # Its pickle lists the members in hash order.
    fields = {"__class__": type(members), "<members>": set(members), **getattr(members, "__dict__", {})}
    return Parts("set subclass", FIELDS, fields)


def _is_flat(items: Sequence[Any]) -> bool:
    """Whether these are all scalars, or tuples of scalars such as a tokenizer's merges."""
    if items and type(items[0]) in SCALARS and countOf(map(type, items), type(items[0])) == len(items):
        return True  # the usual case, at half the cost of the set below
    types = set(map(type, items))
    if tuple not in types:
        return types <= SCALARS
    tuples = items if len(types) == 1 else (item for item in items if type(item) is tuple)
    return types - {tuple} <= SCALARS and SCALARS.issuperset(map(type, chain.from_iterable(tuples)))


def _of_flat(items: Sequence[Any]) -> bytes | None:
    """The digest of a flat sequence, at the speed of the C pickler. None if it isn't flat."""
    digest = xxh3_128()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo, so it doesn't matter which equal strings are one object
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        if not _is_flat(batch):
            return None
        pickler.dump(batch)
    return digest.digest()
