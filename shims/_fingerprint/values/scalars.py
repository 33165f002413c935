"""Hashing long runs of scalars, such as a vocabulary, without running Python code for each one.

Items are *flat* if each is a scalar or a short tuple of scalars. `of_flat` cuts them into batches, and turns each batch
into bytes in one of two ways:

    ["a", "b", "c"]        short strings are joined:    b"s5:" + b"a\\0b\\0c"
    [1, "a", ("b", 2.5)]   all else goes to the C pickler

The pickler runs without its memo, so the digest never shows which equal items are one object. Without a memo, a long
text that is held a million times would be hashed a million times, so such a text is first replaced by its own digest.
"""

from __future__ import annotations

import pickle
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, Iterable, Iterator, NamedTuple, Sequence, TypeVar

from xxhash import xxh3_128, xxh3_128_digest

from ..graph import SCALARS

T = TypeVar("T")

MANY = 64  # a longer container of scalars is hashed flat; in a shorter one, `diff` can point at the item that changed
_BATCH = 512  # this many items stay in the processor's cache from the check of their types until they are hashed
_LONGEST_JOINED = 256  # characters; joining a batch of documents would copy megabytes
_LONG_TEXT = 4096  # longer text is hashed once, however often it is held
_SAMPLE_EVERY = 32  # only one in so many items is looked at to find out whether a batch has long text
_TEXT = (str, bytes)


class _LongText(NamedTuple):
    """A long text that has been hashed."""

    text: str | bytes  # kept alive, so that its id stays its own
    substitute: list[object]  # whether it is a str, and its digest; no flat item is a list, so none is taken for this


def of_flat(items: Iterable[Any], *, are_scalars: bool = False) -> bytes | None:
    """Return the digest of flat items, or None if they aren't flat. ``are_scalars`` skips the check of their types."""
    digest = xxh3_128()
    long_text_by_id: dict[int, _LongText] = {}
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo
    for batch in batches(items):
        has_long_text = any(map(_has_long_text, batch[::_SAMPLE_EVERY]))
        text = None if has_long_text else joined(batch, are_scalars=are_scalars)
        if text is not None:
            digest.update(b"s%d:" % len(text))  # no pickle starts with "s"
            digest.update(text)
        elif not (are_scalars or is_flat(batch)):
            return None
        elif has_long_text:
            pickler.dump(_all_shortened(batch, long_text_by_id))
        else:
            pickler.dump(batch)
    return digest.digest()


def batches(items: Iterable[T]) -> Iterator[Sequence[T]]:
    """Cut items into batches. Those of a tuple are tuples, and all others are lists."""
    if isinstance(items, (list, tuple)):
        return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BATCH)), [])  # until a batch is empty


def are_all(cls: type, items: Sequence[object]) -> bool:
    """Whether each item is of exactly this type. Counting costs half as much as making a set of the types."""
    return [*map(type, items)].count(cls) == len(items)


def is_flat(items: Sequence[Any]) -> bool:
    """Whether the items are all scalars, or short tuples of scalars such as a tokenizer's merges."""
    if items and type(items[0]) in SCALARS and are_all(type(items[0]), items):  # the usual case
        return True
    types = set(map(type, items))
    if not types - {tuple} <= SCALARS:
        return False
    if tuple not in types:
        return True
    tuples = items if len(types) == 1 else [item for item in items if type(item) is tuple]
    return max(map(len, tuples)) <= MANY and SCALARS.issuperset(map(type, chain.from_iterable(tuples)))


def joined(batch: Sequence[Any], *, are_scalars: bool = False) -> bytes | None:
    """Encode a batch of short strings with a NUL between them, which is quicker than the pickler.

    Return None for any other batch, and for one in which a string holds a NUL, as the result would be ambiguous.
    """
    if not batch or type(batch[0]) is not str or len(batch[0]) > _LONGEST_JOINED:
        return None
    if not are_scalars and not are_all(str, batch):  # `join` would accept a subclass of str
        return None
    try:
        text = "\0".join(batch).encode(errors="surrogatepass")
    except TypeError:  # a scalar of another type
        return None
    if text.count(0) != len(batch) - 1:
        return None
    return text


def _has_long_text(item: Any) -> bool:
    """Whether an item is a long str or bytes, or is a tuple that holds one."""
    if type(item) is tuple:
        return any(type(part) in _TEXT and len(part) > _LONG_TEXT for part in item[:MANY])
    return type(item) in _TEXT and len(item) > _LONG_TEXT


def _all_shortened(batch: Sequence[Any], long_text_by_id: dict[int, _LongText]) -> list[object]:
    """Return a batch with a substitute for each long text. Python code runs only once for each distinct object."""
    ids = list(map(id, batch))
    item_by_id = dict(zip(ids, batch))
    shortened_by_id = {item_id: _shortened(item, long_text_by_id) for item_id, item in item_by_id.items()}
    return list(map(shortened_by_id.__getitem__, ids))


def _shortened(item: Any, long_text_by_id: dict[int, _LongText]) -> object:
    if type(item) is tuple:
        return tuple(_shortened(part, long_text_by_id) for part in item)
    if not _has_long_text(item):
        return item
    if id(item) not in long_text_by_id:
        is_str = type(item) is str
        data = item.encode(errors="surrogatepass") if is_str else item
        long_text_by_id[id(item)] = _LongText(item, [is_str, xxh3_128_digest(data)])
    return long_text_by_id[id(item)].substitute
