"""Scalars, buffers and the built-in containers."""

from __future__ import annotations

import marshal
import pickle
from itertools import chain, islice, repeat
from types import SimpleNamespace
from typing import Any, Iterable, Iterator, Sequence

from xxhash import xxh3_128, xxh3_128_digest

from ..._base.hashing import as_bytes
from ..graph import BUFFER, FIELDS, FLAT, ITEMS, KEYS, SCALARS, UNORDERED, Parts, Reference, Walker
from ..rules import RULES

_BATCH = 512  # this many entries stay in the processor's cache from the check of their types to their hash
_SHORT = 256  # characters; joining a batch of documents would copy megabytes
_DIGITS = 2**128 - 1  # the remainder by this adds up a number's 128-bit digits
_MANY = 64  # from here on, scalars skip the walk; below it, `diff` can still point at the one that changed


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
    return Parts("scalar", FLAT, _of_flat([value]), 1)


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
    digest = _of_flat(sequence) if size > _MANY else None
    # A copy, as another thread may be writing.
    return Parts(kind, ITEMS, sequence[:]) if digest is None else Parts(kind, FLAT, digest, size)


@RULES.exactly(dict)
def _dict(walk: Walker, mapping: dict[Any, Any]) -> Parts:
    if len(mapping) > _MANY:
        try:
            values = _of_flat(mapping.values())
            keys = values and _of_flat(mapping)
        except RuntimeError:  # another thread changed it
            return _dict(walk, mapping.copy())
        if keys:
            return Parts("dict", FLAT, (keys, values), len(mapping))
    mapping = mapping.copy()
    if SCALARS.issuperset(map(type, mapping)):
        return Parts("dict", KEYS, mapping)
    return Parts("dict of objects", ITEMS, list(chain.from_iterable(mapping.items())))


@RULES.exactly(set, frozenset)
def _set(walk: Walker, members: Any) -> Parts:
    return _in_any_order(type(members).__name__, list(members))


def _in_any_order(kind: str, members: list[Any]) -> Parts:
    sums = _sums(members)
    return Parts(kind, UNORDERED, members) if sums is None else Parts(kind, FLAT, sums, len(members))


def _sums(members: list[Any]) -> tuple[int, int, int] | None:
    """The count, and sums of the digests of the strings and of the rest: blind to order, and faster than a sort."""

    def add(encoded: Iterable[bytes]) -> int:
        return int.from_bytes(b"".join(map(xxh3_128_digest, encoded)), "little")

    strings = others = 0
    for batch in _batches(members):
        joined = _joined(batch)
        if joined is not None:
            strings += add(joined.split(b"\0"))  # quicker than encoding each
        elif _is_flat(batch):
            strings += add(item.encode(errors="surrogatepass") for item in batch if type(item) is str)
            others += add(map(marshal.dumps, [item for item in batch if type(item) is not str], repeat(2)))
        else:
            return None
    return len(members), strings % _DIGITS, others % _DIGITS


@RULES.subclasses_of(set, frozenset)
def _set_subclass(walk: Walker, members: Any) -> Parts:
    # Its pickle lists the members in hash order.
    fields = {"__class__": type(members), "<members>": set(members), **getattr(members, "__dict__", {})}
    return Parts("set subclass", FIELDS, fields)


def _batches(items: Iterable[Any]) -> Iterator[Sequence[Any]]:
    if isinstance(items, (list, tuple)):
        return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
    rest = iter(items)
    return iter(lambda: list(islice(rest, _BATCH)), [])


def _are_all(cls: type, items: Sequence[Any]) -> bool:
    """The usual case, at half the cost of a set of their types."""
    return [*map(type, items)].count(cls) == len(items)


def _is_flat(items: Sequence[Any]) -> bool:
    """Whether these are all scalars, or tuples of scalars such as a tokenizer's merges."""
    if items and type(items[0]) in SCALARS and _are_all(type(items[0]), items):
        return True
    types = set(map(type, items))
    if tuple not in types:
        return types <= SCALARS
    tuples = items if len(types) == 1 else (item for item in items if type(item) is tuple)
    return types - {tuple} <= SCALARS and SCALARS.issuperset(map(type, chain.from_iterable(tuples)))


def _of_flat(items: Iterable[Any]) -> bytes | None:
    """The digest of flat items, at the speed of the C pickler. None if they aren't flat."""
    digest = xxh3_128()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo, so it doesn't matter which equal strings are one object
    for batch in _batches(items):
        joined = _joined(batch)
        if joined is not None:
            digest.update(b"s%d:" % len(joined))  # no pickle starts so
            digest.update(joined)
        elif _is_flat(batch):
            pickler.dump(batch)
        else:
            return None
    return digest.digest()


def _joined(batch: Sequence[Any]) -> bytes | None:
    """Short strings with a NUL between them, which is quicker still. None for anything else, or if one holds a NUL."""
    if not batch or type(batch[0]) is not str or len(batch[0]) > _SHORT or not _are_all(str, batch):
        return None
    joined = "\0".join(batch).encode(errors="surrogatepass")
    return joined if joined.count(0) == len(batch) - 1 else None
