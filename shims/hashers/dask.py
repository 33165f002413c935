"""Dask's token for an unknown object is its pickle, which it loads twice to check. A tensor's holds an address.

A shimmed object, and an object that Dask would pickle with one inside, get their fingerprint instead. All else, and
whatever has a `__dask_tokenize__` or a normalizer of the user's, is tokenized as it was.
"""

from __future__ import annotations

import contextvars
import dataclasses
import gc
import sys
from typing import Any, Sequence

import cloudpickle

from .._base import hashing
from .._base.replacements import guarded, wrap
from .._files import versions
from ._common import Keys, covers, is_shimmed, pickles_shimmed

_keys: contextvars.ContextVar[Keys | None] = contextvars.ContextVar("keys", default=None)


def install() -> None:
    home: Any = sys.modules.get("dask.tokenize") or sys.modules["dask.base"]
    own_default = home.normalize_object

    # Not through `register`: Dask remembers which normalizer a class got, and shims are declared late.
    def dispatch(original: Any, cls: type) -> Any:
        own = original(cls)
        if cls is tuple or cls is list or not str(getattr(own, "__module__", "")).startswith("dask."):
            return own
        is_ours = own is own_default or is_shimmed(cls) or issubclass(cls, (dict, set, frozenset))
        return guarded(own, _normalize, "dask.tokenize") if is_ours else own

    def _normalize(own: Any, obj: Any) -> Any:
        return _token(obj, pickles=own.function is own_default) or own(obj)

    wrap(home.normalize_token, "dispatch", dispatch)
    wrap(home, "normalize_object", _normalize)
    wrap(sys.modules["dask.delayed"], "call_function", lambda call, /, *a, **k: _read_by(a[:1], call, *a, **k))
    if hasattr(home, "_tokenize"):
        wrap(home, "_tokenize", lambda call, /, *args, **kwargs: _read_by(args, call, *args, **kwargs))


def _read_by(functions: Sequence[Any], call: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The tokens made in the call are for arguments of these, as far as they are functions."""
    token = _keys.set(_keys.get() or Keys("Dask", list(filter(callable, functions)), (args, kwargs), _is_collection))
    try:
        return call(*args, **kwargs)
    finally:
        _keys.reset(token)


def _is_collection(cls: type) -> bool:
    """One holds the graph of all that came before it, so searching a chain of calls would take quadratic time."""
    return hasattr(cls, "__dask_graph__") and cls is not getattr(sys.modules["dask.delayed"], "DelayedLeaf", None)


def _token(obj: Any, *, pickles: bool) -> tuple[str, str] | None:
    """None if it is Dask's to make. ``pickles`` is whether Dask would pickle the object for that."""
    is_ours = covers(obj)
    if (is_ours or pickles) and (isinstance(obj, type) or getattr(obj, "__dask_tokenize__", None) is None):
        # Dask goes through a dataclass field by field, and so comes back here.
        if not (is_ours or dataclasses.is_dataclass(obj) or _holds_only_scalars(obj)):
            is_ours = pickles_shimmed(obj, cloudpickle.CloudPickler)
        key = _key(obj) if is_ours else None
        if key is not None:
            return "shimmed", key
    return None


def _holds_only_scalars(obj: Any) -> bool:
    """Then it needn't be pickled once more to see what is in it. A class that can't be imported may hold anything."""
    cls, held = type(obj), gc.get_referents(obj)
    if not any(part is cls for part in held) or cls.__module__ == "__main__" or "<locals>" in cls.__qualname__:
        return False
    values = (value for part in held if part is not cls for value in (part.values() if type(part) is dict else [part]))
    return all(type(value) in (type(None), bool, int, float, str) for value in values)


def _key(obj: Any) -> str | None:
    token = versions.by_stamp.set(True)  # Dask is for data that is too large to read at once
    try:
        return (_keys.get() or Keys("Dask")).of(obj, is_safe_without=_cannot_be_pickled)
    finally:
        versions.by_stamp.reset(token)


def _cannot_be_pickled(obj: Any) -> bool:
    """Then Dask takes a random token, as it does without shims: for a file that it is to write to, say."""
    try:
        cloudpickle.dump(obj, hashing.NOWHERE)
    except Exception:
        return True
    return False
