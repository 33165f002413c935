"""Scalars, buffers and the built-in containers."""

from __future__ import annotations

import marshal
import pickle
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Collection, Iterator

from xxhash import xxh3_128, xxh3_128_digest

from .._digest import as_bytes
from .graph import BUFFER, FIELDS, FLAT, ITEMS, KEYS, SCALARS, UNORDERED, Parts, Reference
from .rules import RULES

if TYPE_CHECKING:
    from .walk import Walk

_CACHED = 1024  # a set's members are scattered over memory, and this many stay in the processor's cache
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
    return Parts("scalar", FLAT, _flat_digest(value), 1)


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
    kind, items = type(sequence).__name__, sequence[:]  # a copy, as another thread may be writing
    if len(items) > _MANY and _is_flat(items):
        return Parts(kind, FLAT, _flat_digest(items), len(items))
    return Parts(kind, ITEMS, items)


@RULES.exactly(dict)
def _dict(walk: Walk, mapping: dict[Any, Any]) -> Parts:
    if len(mapping) > _MANY:
        keys, values = list(mapping), list(mapping.values())
        if _is_flat(values) and _is_flat(keys):
            return Parts("dict", FLAT, _flat_digest((keys, values)), len(keys))
    mapping = mapping.copy()
    if SCALARS.issuperset(map(type, mapping)):
        return Parts("dict", KEYS, mapping)
    return Parts("dict of objects", ITEMS, list(chain.from_iterable(mapping.items())))


@RULES.exactly(set, frozenset)
def _set(walk: Walk, members: Any) -> Parts:
    kind, items = type(members).__name__, list(members)
    total = 0  # a sum is blind to order, and several times faster than a sort
    for start in range(0, len(items), _CACHED):
        batch = items[start : start + _CACHED]
        if not _is_flat(batch):
            return Parts(kind, UNORDERED, items)
        digests = b"".join(map(xxh3_128_digest, map(marshal.dumps, batch, repeat(2))))
        total += int.from_bytes(digests, "little")
    return Parts(kind, FLAT, (len(items), total % (2**128 - 1)), len(items))  # adds up the number's 128-bit digits


@RULES.subclasses_of(set, frozenset)
def _set_subclass(walk: Walk, members: Any) -> Parts:
    # Its pickle lists the members in hash order.
    fields = {"__class__": type(members), "<members>": set(members), **getattr(members, "__dict__", {})}
    return Parts("set subclass", FIELDS, fields)


def _is_flat(items: Collection[Any]) -> bool:
    """Whether these are all scalars, or tuples of scalars such as a tokenizer's merges."""
    types = set(map(type, items))
    if tuple not in types:
        return types <= SCALARS
    tuples = items if len(types) == 1 else (item for item in items if type(item) is tuple)
    return types - {tuple} <= SCALARS and SCALARS.issuperset(map(type, chain.from_iterable(tuples)))


class _Sink:
    def __init__(self) -> None:
        self.hash = xxh3_128()
        self.write = self.hash.update


def _flat_digest(value: Any) -> bytes:
    sink = _Sink()
    pickler = pickle.Pickler(sink, protocol=4)
    pickler.fast = True  # no memo, so it doesn't matter which equal strings are one object
    pickler.dump(value)
    return sink.hash.digest()
