"""Long runs of scalars, hashed a batch at a time by C code. Which equal ones are one object never shows."""

from __future__ import annotations

import pickle
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Iterable, Iterator, Sequence

from xxhash import xxh3_128, xxh3_128_digest

from ..graph import SCALARS

MANY = 64  # from here on, scalars skip the walk; below it, `diff` can still point at the one that changed
_BATCH = 512  # this many entries stay in the processor's cache from the check of their types to their hash
_SHORT = 256  # characters; joining a batch of documents would copy megabytes
_LONG = 4096  # text that is hashed once, however often it is held
_SAMPLED = 32  # every so many are looked at for their length
_TEXT = (str, bytes)


def batches(items: Iterable[Any]) -> Iterator[Sequence[Any]]:
    if isinstance(items, (list, tuple)):
        return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
    rest = iter(items)
    return iter(lambda: list(islice(rest, _BATCH)), [])


def are_all(cls: type, items: Sequence[Any]) -> bool:
    """The usual case, at half the cost of a set of their types."""
    return [*map(type, items)].count(cls) == len(items)


def is_flat(items: Sequence[Any]) -> bool:
    """Whether these are all scalars, or short tuples of scalars such as a tokenizer's merges."""
    if items and type(items[0]) in SCALARS and are_all(type(items[0]), items):
        return True
    types = set(map(type, items))
    if tuple not in types or not types - {tuple} <= SCALARS:
        return types <= SCALARS
    tuples = items if len(types) == 1 else [item for item in items if type(item) is tuple]
    return max(map(len, tuples)) <= MANY and SCALARS.issuperset(map(type, chain.from_iterable(tuples)))


def of_flat(items: Iterable[Any], *, are_scalars: bool = False) -> bytes | None:
    """The digest of flat items, at the speed of the C pickler. None if they aren't flat."""
    digest, known = xxh3_128(), {}  # type: ignore[var-annotated]
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo
    for batch in batches(items):
        has_long = any(map(_is_long, batch[::_SAMPLED]))
        text = None if has_long else joined(batch, are_scalars=are_scalars)
        if text is not None:
            digest.update(b"s%d:" % len(text))  # no pickle starts so
            digest.update(text)
        elif are_scalars or is_flat(batch):
            pickler.dump(_all_shortened(batch, known) if has_long else batch)
        else:
            return None
    return digest.digest()


def joined(batch: Sequence[Any], *, are_scalars: bool = False) -> bytes | None:
    """Short strings with a NUL between them, which is quicker still. None for anything else, or if one holds a NUL."""
    if not batch or type(batch[0]) is not str or len(batch[0]) > _SHORT or not (are_scalars or are_all(str, batch)):
        return None
    try:
        text = "\0".join(batch).encode(errors="surrogatepass")
    except TypeError:
        return None
    return text if text.count(0) == len(batch) - 1 else None


def _is_long(item: Any) -> bool:
    if type(item) is tuple:
        return any(type(each) in _TEXT and len(each) > _LONG for each in item[:MANY])
    return type(item) in _TEXT and len(item) > _LONG


def _all_shortened(batch: Sequence[Any], known: dict[int, tuple[Any, list[Any]]]) -> list[Any]:
    ids = list(map(id, batch))
    distinct = {key: _shortened(item, known) for key, item in dict(zip(ids, batch)).items()}
    return list(map(distinct.__getitem__, ids))


def _shortened(item: Any, known: dict[int, tuple[Any, list[Any]]]) -> Any:
    """Long text becomes a list, which no flat item is."""
    if type(item) is tuple:
        return tuple(_shortened(each, known) for each in item)
    if not _is_long(item):
        return item
    if id(item) not in known:
        data = item.encode(errors="surrogatepass") if type(item) is str else item
        known[id(item)] = item, [type(item) is str, xxh3_128_digest(data)]
    return known[id(item)][1]
