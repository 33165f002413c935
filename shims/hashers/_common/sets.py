"""Sets, whose members come in another order in each process.

Python salts the hashes of strings, and hashes most other objects by their address. So caches sort a set before they
hash it. But they forget `frozenset` and subclasses, and sorting does nothing for a set of frozensets, where ``<`` means
"is a subset of". We put such sets in order. A set that already has one hash in all processes keeps that hash.
"""

from __future__ import annotations

from typing import Any, Collection, Iterable, Tuple

from ..._base.errors import ShimsError
from ..._declare import instances

SortKey = Tuple[str, Any]  # a kind of value, and something that orders the values of that kind

_NUMBERS = (int, float, complex)
# Types are compared by id, as a metaclass may make classes unhashable.
_SCALAR_TYPE_IDS = frozenset(map(id, (type(None), bool, str, bytes, *_NUMBERS)))


def has_salted_order(obj: Any) -> bool:
    """Whether an object is a set or frozenset whose order may differ in the next process."""
    return issubclass(type(obj), (set, frozenset)) and len(obj) > 1 and not all(map(_has_fixed_hash, obj))


def _has_fixed_hash(member: Any) -> bool:
    if issubclass(type(member), (tuple, frozenset)):
        return all(map(_has_fixed_hash, member))
    return issubclass(type(member), _NUMBERS)


def defy_sorting(members: Iterable[Any]) -> bool:
    """Whether some of these are, or are tuples with, frozensets that hold more than numbers."""
    for member in members:
        if issubclass(type(member), frozenset) and not _has_fixed_hash(member):
            return True
        if issubclass(type(member), tuple) and defy_sorting(member):
            return True
    return False


def reduce_in_order(obj: Any, *, is_sorted_by_cache: bool) -> tuple[Any, ...] | None:
    """Like ``obj.__reduce__()``, with the members in order, and only for hashing. None leaves it to the cache."""
    if not has_salted_order(obj) or (is_sorted_by_cache and not defy_sorting(obj)):
        return None
    cls: Any = type(obj)
    if cls.__reduce__ not in (set.__reduce__, frozenset.__reduce__) or cls.__reduce_ex__ is not object.__reduce_ex__:
        return None  # a subclass has a pickle of its own
    members = in_order(obj)
    if members is None:
        return None
    _, _, state = obj.__reduce__()
    return cls, (members,), (state, instances.slots(obj))  # before Python 3.11, the state lacks the slots


def in_order(members: Collection[Any]) -> list[Any] | None:
    """Return the members in an order that is the same in every process, or None if one of them has no fingerprint."""
    if all(type(member) is str for member in members):  # the usual case
        return sorted(members)
    try:
        return sorted(members, key=_sort_key)
    except ShimsError:
        return None


def _sort_key(member: Any) -> SortKey:
    if type(member) is int:
        return "int", member  # Python refuses to write a huge one in decimal
    if id(type(member)) in _SCALAR_TYPE_IDS:
        return "scalar", repr(member)
    if type(member) is tuple:
        return "tuple", list(map(_sort_key, member))
    if type(member) is frozenset:
        return "frozenset", sorted(map(_sort_key, member))

    from ..._fingerprint import fingerprint

    return "object", fingerprint(member)
