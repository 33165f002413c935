"""joblib hashes an object's pickle, which for a tensor holds an address and for a tokenizer how it was last called.

`joblib.hash` and `Memory` take the fingerprint of each shimmed object instead. All else is hashed as it was.
"""

from __future__ import annotations

import contextvars
import copyreg
import functools
import sys
from typing import Any, Callable, Iterator

from ._common import Keys, covers, is_shimmed

_readers: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("readers", default=())


def install() -> None:
    hasher = sys.modules["joblib.hashing"].Hasher
    # Neither is reached by a string, a number or a list, which so take no longer than without shims.
    hasher.dispatch_table = property(_Reducers)
    for cls in (dict, set, frozenset):
        hasher.dispatch[cls] = _wrap_save(hasher.dispatch[cls])
    memorized = sys.modules["joblib.memory"].MemorizedFunc
    name = "_get_args_id" if hasattr(memorized, "_get_args_id") else "_get_argument_hash"
    setattr(memorized, name, _wrap_arguments(getattr(memorized, name)))


def _reduced(hasher: Any, obj: Any) -> Any:
    if "_shims_keys" not in vars(hasher):
        hasher._shims_keys = Keys("joblib", _readers.get())
    key = hasher._shims_keys.of(obj)
    return key and (str, (key,), None, _forget(hasher, obj))  # which no string pickles as


def _forget(hasher: Any, obj: Any) -> Iterator[Any]:
    """As the items of a list, of which there are none. One object twice then hashes as two equal ones do."""
    hasher.memo.pop(id(obj), None)
    yield from ()


class _Reducers:
    """What pickle asks for each object that is not of a built-in type."""

    def __init__(self, hasher: Any) -> None:
        self._hasher = hasher

    def get(self, cls: type, default: Any = None) -> Any:
        is_ours = is_shimmed(cls) or issubclass(cls, (dict, set, frozenset))
        return self._reduce if is_ours else copyreg.dispatch_table.get(cls, default)

    def _reduce(self, obj: Any) -> Any:
        reduced, own = covers(obj) and _reduced(self._hasher, obj), copyreg.dispatch_table.get(type(obj))
        return reduced or (own(obj) if own else obj.__reduce_ex__(self._hasher.proto))


def _wrap_save(original: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    def save(hasher: Any, obj: Any) -> None:
        reduced = covers(obj) and _reduced(hasher, obj)
        hasher.save_reduce(*reduced) if reduced else original(hasher, obj)

    return save


def _wrap_arguments(original: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(original)
    def hash_arguments(memorized: Any, /, *args: Any, **kwargs: Any) -> str:
        token = _readers.set((memorized.func,))
        try:
            return original(memorized, *args, **kwargs)
        finally:
            _readers.reset(token)

    return hash_arguments
