"""joblib hashes an object's pickle, which for a tensor holds an address and for a tokenizer how it was last called.

`joblib.hash` and `Memory` take the fingerprint of each shimmed object instead. All else is hashed as it was.
"""

from __future__ import annotations

import contextvars
import functools
import sys
from typing import Any, Callable

from ._common import Keys

_PLAIN = frozenset(map(id, (type(None), bool, int, float, str, bytes, tuple, list)))
_readers: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("readers", default=())


def install() -> None:
    hasher = sys.modules["joblib.hashing"].Hasher
    hasher.save = _wrap_save(hasher.save)
    memorized = sys.modules["joblib.memory"].MemorizedFunc
    name = "_get_args_id" if hasattr(memorized, "_get_args_id") else "_get_argument_hash"
    setattr(memorized, name, _wrap_arguments(getattr(memorized, name)))


def _wrap_save(original: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    @functools.wraps(original)
    def save(hasher: Any, obj: Any) -> None:
        if id(type(obj)) not in _PLAIN:
            if "_shims_keys" not in vars(hasher):
                hasher._shims_keys = Keys("joblib", _readers.get())
            key = hasher._shims_keys.of(obj) if hasher._shims_keys.covers(obj) else None
            if key is not None:
                hasher.save_reduce(str, (key,))  # which no string pickles as
                return
        original(hasher, obj)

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
