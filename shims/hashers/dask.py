"""Dask: shimmed objects count by their fingerprints in ``tokenize``, and so in the keys of tasks.

``tokenize`` passes each argument to ``normalize_token``, which picks a *normalizer* for the argument's class, and then
hashes what the normalizers return. The default normalizer, ``normalize_object``, hashes the object's pickle. It also
loads that pickle at least twice as a check, which rebuilds a model each time. A tensor's pickle holds a memory address,
so equal tensors get different tokens.

We wrap the choice of normalizer. A shimmed object is normalized to its fingerprint. So is an object that Dask would
pickle with a shimmed one inside, or with a set that has another order in each process. Dask tokenizes all else in its
own way, as it does any object with a ``__dask_tokenize__`` method or a normalizer of the user's.
"""

from __future__ import annotations

import contextvars
import dataclasses
import gc
import sys
from collections import OrderedDict
from typing import Any, Callable, Sequence

import cloudpickle

from .._base import hashing
from .._base.replacements import Original, guarded, wrap
from .._files import versions
from ._common import Keys, is_shimmed, needs_fingerprint, pickles_shimmed, pickles_unstably, sets

Normalizer = Callable[[object], object]

_SCALAR_TYPES = (type(None), bool, int, float, str)

# For the outermost call of `tokenize`, or of a delayed function, that is under way.
_current_keys: contextvars.ContextVar[Keys | None] = contextvars.ContextVar("current_keys", default=None)


def install() -> None:
    home = sys.modules.get("dask.tokenize") or sys.modules["dask.base"]  # older releases have only the second
    default_normalizer = home.normalize_object

    def dispatch(original: Original, cls: type) -> Normalizer:
        """Wraps ``normalize_token.dispatch``, which returns the normalizer for a class."""
        normalizer: Normalizer = original(cls)
        if cls is tuple or cls is list:  # Dask normalizes their items one by one
            return normalizer
        if not str(getattr(normalizer, "__module__", "")).startswith("dask."):  # the user has registered this one
            return normalizer
        if normalizer is default_normalizer or is_shimmed(cls) or issubclass(cls, (dict, set, frozenset)):
            return guarded(normalizer, normalize, "dask.tokenize")
        return normalizer

    def normalize(original: Original, obj: object) -> object:
        """Wraps one of Dask's normalizers."""
        would_be_pickled = original.function is default_normalizer
        if not (needs_fingerprint(obj) or hasattr(type(obj), "__dask_tokenize__")):
            ordered = _in_order(obj, is_sorted_by_dask=not would_be_pickled)
            if ordered is not None:
                return "in order", home.normalize_token(ordered)
        return _our_token(obj, would_be_pickled=would_be_pickled) or original(obj)

    # `normalize_token.register` wouldn't do: Dask remembers which normalizer a class got, and shims are declared late.
    wrap(home.normalize_token, "dispatch", dispatch)
    wrap(home, "normalize_object", normalize)
    wrap(sys.modules["dask.delayed"], "call_function", _call_function)
    if hasattr(home, "_tokenize"):
        wrap(home, "_tokenize", _tokenize)


def _call_function(original: Original, /, *args: object, **kwargs: object) -> object:
    """Wraps ``call_function``, which makes the task for a call of a delayed function, its first argument."""
    return _call_with_keys(args[:1], original, *args, **kwargs)


def _tokenize(original: Original, /, *args: object, **kwargs: object) -> object:
    """Wraps the body of ``tokenize``. Any of its arguments may be a function that is to be called with the others."""
    return _call_with_keys(args, original, *args, **kwargs)


def _call_with_keys(candidates: Sequence[object], original: Original, /, *args: object, **kwargs: object) -> object:
    """Call Dask's function, with the callables among ``candidates`` as the code that will read the arguments."""
    keys = _current_keys.get()
    if keys is None:
        functions = list(filter(callable, candidates))
        keys = Keys("Dask", functions, (args, kwargs), ends_at=_is_collection)
    previous = _current_keys.set(keys)
    try:
        return original(*args, **kwargs)
    finally:
        _current_keys.reset(previous)


def _is_collection(cls: type) -> bool:
    """Whether a class is one of Dask's lazy results, such as a `Delayed` or an array.

    A collection holds the graph of all that came before it, so to search each one in a chain of calls would take
    quadratic time. A `DelayedLeaf` is searched, as it holds only the object that was passed to ``delayed``.
    """
    return hasattr(cls, "__dask_graph__") and cls is not getattr(sys.modules["dask.delayed"], "DelayedLeaf", None)


def _in_order(obj: object, *, is_sorted_by_dask: bool) -> object:
    """What to normalize in the place of a set or dict that Dask puts in another order in each process, or else None.

    Dask sorts the members of a set and the keys of a dict by their text, and the text of a frozenset shows its order.
    """
    if not issubclass(type(obj), dict):
        return sets.reduce_in_order(obj, is_sorted_by_cache=is_sorted_by_dask)
    mapping: Any = obj
    if not is_sorted_by_dask or isinstance(mapping, OrderedDict) or not sets.defy_sorting(mapping):
        return None
    keys = sets.in_order(mapping)
    return None if keys is None else (dict, [(key, mapping[key]) for key in keys])


def _our_token(obj: object, *, would_be_pickled: bool) -> tuple[str, str] | None:
    """What an object is normalized to, or None if that is left to Dask.

    ``would_be_pickled`` says that the object is headed for Dask's default normalizer.
    """
    is_ours = needs_fingerprint(obj)
    if not (is_ours or would_be_pickled):
        return None
    if not isinstance(obj, type) and getattr(obj, "__dask_tokenize__", None) is not None:
        return None
    if not is_ours:
        # Dask normalizes a dataclass field by field, so each field comes here by itself.
        if dataclasses.is_dataclass(obj) or _holds_only_scalars(obj):
            return None
        if not pickles_unstably(obj, cloudpickle.CloudPickler):
            return None
    key = _key_of(obj)
    if key is None:
        return None
    return "shimmed", key


def _holds_only_scalars(obj: object) -> bool:
    """Whether an object is an instance whose attributes are all scalars. Such an object needn't be searched."""
    cls = type(obj)
    referents = gc.get_referents(obj)
    if not any(referent is cls for referent in referents):  # an instance of a class written in Python refers to it
        return False
    if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__:
        return False  # a class that can't be imported is pickled by value, and may itself hold anything
    for referent in referents:
        if referent is cls:
            continue
        values = referent.values() if type(referent) is dict else [referent]
        if not all(type(value) in _SCALAR_TYPES for value in values):
            return False
    return True


def _key_of(obj: object) -> str | None:
    # Dask is for data that is too large to read at once. So a file that a library goes on reading (a live `File`)
    # counts by its inode, size and times, and not by its content.
    previous = versions.by_stamp.set(True)
    try:
        keys = _current_keys.get() or Keys("Dask")
        return keys.of(obj, is_safe_without=_is_safe_without_key)
    finally:
        versions.by_stamp.reset(previous)


def _is_safe_without_key(obj: object) -> bool:
    """Whether Dask's own token is never stale, so that an object without a fingerprint needs no warning.

    Dask gives a random token to what can't be pickled, such as an HDF5 file that it is to write to. And the order of a
    set only costs a miss.
    """
    try:
        cloudpickle.dump(obj, hashing.NOWHERE)
    except Exception:
        return True
    return not pickles_shimmed(obj, cloudpickle.CloudPickler)
