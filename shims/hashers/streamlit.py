"""Streamlit hashes an unknown argument by `__reduce__`, and refuses it if that names a function, as nearly all do.

`st.cache_data` and `st.cache_resource` take the fingerprint of a shimmed object instead, and of an object that they
would refuse if it holds one. So do frames and arrays, of which Streamlit hashes only a sample if they are large
(streamlit#14622). The user's `hash_funcs` come first. All else is hashed, or refused, as it was.
"""

from __future__ import annotations

import contextvars
import dataclasses
import inspect
import sys
from collections import deque
from types import BuiltinFunctionType

from .._base import replacements
from .._declare.views import noise

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_PLAIN = frozenset(map(id, (type(None), bool, int, float, str, bytes)))
_SAMPLED = (("numpy", "ndarray"), ("pandas", "DataFrame"), ("pandas", "Series"))  # polars has a shim
_call: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


def install() -> None:
    if not hasattr(sys.modules["streamlit"], "cache_data"):
        return
    hashing: Any = sys.modules["streamlit.runtime.caching.hashing"]
    utilities: Any = sys.modules["streamlit.runtime.caching.cache_utils"]
    make_key, to_bytes = utilities._make_value_key, hashing._CacheFuncHasher._to_bytes
    refusal, name_of_type = hashing.UnhashableTypeError, hashing.type_util.get_fqn
    if list(inspect.signature(make_key).parameters)[:4] != ["cache_type", "func", "func_args", "func_kwargs"]:
        raise TypeError("_make_value_key has other parameters")

    def make_value_key(
        own: Any, cache_type: Any, func: Any, func_args: Any, func_kwargs: Any, *a: Any, **k: Any
    ) -> Any:
        token = _call.set(_Call(func, (func_args, func_kwargs), to_bytes, refusal, name_of_type))
        try:
            return own(cache_type, func, func_args, func_kwargs, *a, **k)
        finally:
            _call.reset(token)

    def _to_bytes(own: Any, hasher: Any, obj: Any) -> Any:
        call = None if id(type(obj)) in _PLAIN else _call.get()
        return own(hasher, obj) if call is None else call.to_bytes(own, hasher, obj)

    replacements.wrap(utilities, "_make_value_key", make_value_key)
    replacements.wrap(hashing._CacheFuncHasher, "_to_bytes", _to_bytes)
    # A fingerprint meets cached functions as the methods and helpers of the user's classes.
    for name in ("CachedFunc", "BoundCachedFunc"):
        if hasattr(utilities, name):
            noise(getattr(utilities, name), "counts of hits and misses", "_metrics", unless=())


class _Call:
    """The hashing of one call's arguments."""

    def __init__(
        self,
        function: Any,
        arguments: Any,
        own: Callable[[Any, Any], bytes],
        refusal: type[Exception],
        name_of_type: Callable[[type], str],
    ) -> None:
        self._function, self._arguments = function, arguments
        self._own, self._refusal, self._name_of_type = own, refusal, name_of_type
        self._keys: Any = None

    def to_bytes(self, own: Callable[[Any, Any], bytes], hasher: Any, obj: Any) -> bytes:
        cls = type(obj)
        if cls is not list and cls is not tuple and cls is not dict:  # there are many, and their items come back here
            if self._has_rule(hasher, obj):
                return own(hasher, obj)
            if _is_shimmed(obj) or _is_sampled(obj):
                return self._key(hasher, obj) or own(hasher, obj)
            members = _members(obj)
            if members is not None and _holds_shimmed(members):
                members = sorted(map(hasher.to_bytes, members)) if isinstance(obj, (set, frozenset)) else members
                return bytes(hasher.to_bytes(members))
        try:
            return own(hasher, obj)
        except self._refusal:
            key = not self._has_rule(hasher, obj) and _holds_shimmed(obj) and self._key(hasher, obj)
            if not key:
                raise
            return key

    def _has_rule(self, hasher: Any, obj: Any) -> bool:
        rules = getattr(hasher, "_hash_funcs", None)
        if not rules:
            return False
        cls = type(obj)
        name, original = map(self._name_of_type, (cls, vars(cls).get("__shims_original__", cls)))
        if original in rules:  # a rule that spells the library's name for a class is also for its stand-in
            rules.setdefault(name, rules[original])
        return name in rules

    def _key(self, hasher: Any, obj: Any) -> bytes | None:
        from ._common import Keys

        def users_key(part: Any) -> bytes | None:
            # A rule for dicts or functions would also get those that a fingerprint makes of an object and its class.
            is_meant = type(part).__module__ != "builtins" and self._has_rule(hasher, part)
            return self._own(hasher, part) if is_meant else None

        self._keys = self._keys or Keys("Streamlit", [self._function], self._arguments)
        key = self._keys.of(obj, users_key=users_key if getattr(hasher, "_hash_funcs", None) else None)
        return key and key.encode()  # type: ignore[no-any-return]


def _is_shimmed(obj: Any) -> bool:
    """Or is a native method of such an object, which Streamlit would know by its name alone."""
    from ._common import is_shimmed

    return is_shimmed(type(obj.__self__ if type(obj) is BuiltinFunctionType else obj))


def _is_sampled(obj: Any) -> bool:
    """Whatever its size, so that no release's threshold matters. An image's pixels come back here as an array."""
    classes = (getattr(sys.modules.get(module), name, None) for module, name in _SAMPLED)
    return any(type(obj) is cls for cls in classes)


def _holds_shimmed(obj: Any) -> bool:
    from ._common import held_by, is_shimmed

    return any(is_shimmed(cls) for cls, _ in held_by(obj))


def _members(obj: Any) -> Any:
    """What is in a container that Streamlit would hash badly with a shimmed object in it. None for all others."""
    cls = type(obj)
    if dataclasses.is_dataclass(cls):  # by a deep copy
        return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    if cls is set or cls is frozenset:  # in the order of the addresses
        return list(obj)
    if cls is deque:  # without its items
        return [obj.maxlen, *obj]
    return None
