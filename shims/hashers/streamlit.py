"""Streamlit: the shimmed arguments of ``st.cache_data`` and ``st.cache_resource`` count by their fingerprints.

Streamlit makes a call's key in ``_make_value_key``, which has ``_CacheFuncHasher._to_bytes`` turn each argument into
bytes. That method knows the common types, and calls itself for the items of a container. Two things go wrong:

- For an unknown object it hashes the result of ``__reduce__``, and refuses the argument if that result names a
  function, as nearly all do. So a tokenizer can't be an argument.
- Of a large frame or array it hashes only a sample (streamlit#14622), so a changed cell can give a stale result.

We wrap ``_make_value_key`` to learn which call is being hashed, and ``_to_bytes`` to give the fingerprint of a shimmed
object, of a frame or array, and of an object that Streamlit refuses if a shimmed object is inside. The user's
``hash_funcs`` come first. Streamlit hashes or refuses all else in its own way.

`_common` is imported inside the functions, so that an app with only plain arguments never loads it.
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
    from types import ModuleType
    from typing import Any, Callable

    from .._base.replacements import Original
    from ._common import Keys

    CacheFuncHasher = Any  # Streamlit's `_CacheFuncHasher`
    ToBytes = Callable[[CacheFuncHasher, object], bytes]

# Types are compared by id, as a metaclass may make classes unhashable.
_PLAIN_TYPE_IDS = frozenset(map(id, (type(None), bool, int, float, str, bytes)))
# The module and name of each type that Streamlit samples. It samples polars' frames too, but those are shimmed.
_SAMPLED_TYPES = (("numpy", "ndarray"), ("pandas", "DataFrame"), ("pandas", "Series"))
_FIRST_PARAMETERS = ["cache_type", "func", "func_args", "func_kwargs"]  # of `_make_value_key`

_current_call: contextvars.ContextVar[_StreamlitCall | None] = contextvars.ContextVar("current_call", default=None)


def install() -> None:
    if not hasattr(sys.modules["streamlit"], "cache_data"):
        return
    hashing = sys.modules["streamlit.runtime.caching.hashing"]
    cache_utils = sys.modules["streamlit.runtime.caching.cache_utils"]
    signature = inspect.signature(cache_utils._make_value_key)
    internals = _StreamlitInternals(hashing)
    if list(signature.parameters)[: len(_FIRST_PARAMETERS)] != _FIRST_PARAMETERS:
        raise TypeError("_make_value_key has other parameters")

    def make_value_key(
        original: Original,
        cache_type: object,
        func: object,
        func_args: object,
        func_kwargs: object,
        *args: object,
        **kwargs: object,
    ) -> object:
        token = _current_call.set(_StreamlitCall(func, (func_args, func_kwargs), internals))
        try:
            return original(cache_type, func, func_args, func_kwargs, *args, **kwargs)
        finally:
            _current_call.reset(token)

    replacements.wrap(cache_utils, "_make_value_key", make_value_key)
    replacements.wrap(hashing._CacheFuncHasher, "_to_bytes", _to_bytes)
    # A fingerprint meets cached functions as the methods and helpers of the user's classes.
    for name in ("CachedFunc", "BoundCachedFunc"):
        if hasattr(cache_utils, name):
            noise(getattr(cache_utils, name), "counts of hits and misses", "_metrics", unless=())


def _to_bytes(original: Original, hasher: CacheFuncHasher, obj: object) -> object:
    """Wraps ``_CacheFuncHasher._to_bytes``. Outside ``_make_value_key``, it changes nothing."""
    if id(type(obj)) in _PLAIN_TYPE_IDS:
        return original(hasher, obj)
    call = _current_call.get()
    if call is None:
        return original(hasher, obj)
    return call.to_bytes(original, hasher, obj)


class _StreamlitInternals:
    """What we use of Streamlit's hashing module. A release that lacks a part fails here, before anything is wrapped."""

    def __init__(self, hashing: ModuleType) -> None:
        self.unwrapped_to_bytes: ToBytes = hashing._CacheFuncHasher._to_bytes
        self.refusal: type[Exception] = hashing.UnhashableTypeError
        self.name_of_type: Callable[[type], str] = hashing.type_util.get_fqn  # as in the dict keys of `hash_funcs`


class _StreamlitCall:
    """Hashes the arguments of one call of a cached function."""

    def __init__(self, function: object, arguments: object, internals: _StreamlitInternals) -> None:
        self._function = function
        self._arguments = arguments
        self._internals = internals
        self._keys: Keys | None = None  # made when the first fingerprint is needed

    def to_bytes(self, original: ToBytes, hasher: CacheFuncHasher, obj: object) -> bytes:
        """The bytes that stand for an argument, or for a part of one, in the call's key."""
        cls = type(obj)
        # Lists, tuples and dicts are many, and Streamlit brings each of their items back to this method.
        if cls is not list and cls is not tuple and cls is not dict:
            if self._has_users_rule(hasher, obj):
                return original(hasher, obj)
            if _is_shimmed_or_its_method(obj) or _is_sampled(obj):
                return self._fingerprint(hasher, obj) or original(hasher, obj)
            members = _members_of_badly_hashed(obj)
            if members is not None and (_has_salted_order(obj) or _holds_shimmed(members)):
                if isinstance(obj, (set, frozenset)):
                    members = sorted(map(hasher.to_bytes, members))
                return bytes(hasher.to_bytes(members))
        try:
            return original(hasher, obj)
        except self._internals.refusal:
            if self._has_users_rule(hasher, obj) or not _holds_shimmed(obj):
                raise
            key = self._fingerprint(hasher, obj)
            if key is None:
                raise
            return key

    def _has_users_rule(self, hasher: CacheFuncHasher, obj: object) -> bool:
        """Whether the user's ``hash_funcs`` have a rule for an object's type.

        A rule that spells the library's name for a class is meant for the stand-in of that class too. Such a rule is
        copied to the stand-in's name here, so that Streamlit finds it.
        """
        rules = getattr(hasher, "_hash_funcs", None)
        if not rules:
            return False
        cls = type(obj)
        name = self._internals.name_of_type(cls)
        librarys_name = self._internals.name_of_type(vars(cls).get("__shims_original__", cls))
        if librarys_name in rules:
            rules.setdefault(name, rules[librarys_name])
        return name in rules

    def _fingerprint(self, hasher: CacheFuncHasher, obj: object) -> bytes | None:
        """An object's fingerprint, with the user's rules applied to its parts. None if it has no fingerprint."""
        from ._common import Keys

        def users_key(part: object) -> bytes | None:
            # A rule for dicts or functions would also get those that a fingerprint makes of an object and its class.
            if type(part).__module__ == "builtins" or not self._has_users_rule(hasher, part):
                return None
            return self._internals.unwrapped_to_bytes(hasher, part)

        if self._keys is None:
            self._keys = Keys("Streamlit", [self._function], self._arguments)
        has_rules = bool(getattr(hasher, "_hash_funcs", None))
        key = self._keys.of(obj, users_key=users_key if has_rules else None)
        if key is None:
            return None
        return key.encode()


def _is_shimmed_or_its_method(obj: object) -> bool:
    """Streamlit knows a native method, such as ``stemmer.stemWord``, by its name alone, without its object."""
    from ._common import is_shimmed

    if type(obj) is BuiltinFunctionType:
        return is_shimmed(type(obj.__self__))
    return is_shimmed(type(obj))


def _is_sampled(obj: object) -> bool:
    """Whether an object is a frame or array. Its size isn't looked at, so that no release's threshold matters.

    Images need no entry, since Streamlit brings an image's pixels back to ``_to_bytes`` as an array.
    """
    classes = (getattr(sys.modules.get(module), name, None) for module, name in _SAMPLED_TYPES)
    return any(type(obj) is cls for cls in classes)


def _has_salted_order(obj: object) -> bool:
    from ._common import sets

    return sets.has_salted_order(obj)


def _holds_shimmed(obj: object) -> bool:
    from ._common import held_by, is_shimmed

    return any(is_shimmed(cls) for cls, _ in held_by(obj))


def _members_of_badly_hashed(obj: Any) -> dict[str, object] | list[Any] | None:
    """The members of a container that Streamlit may hash badly, as with a shimmed object inside; or None."""
    cls = type(obj)
    if dataclasses.is_dataclass(cls):  # Streamlit makes a deep copy of the fields
        return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
    if cls is set or cls is frozenset:  # Streamlit takes the members in the order of their addresses
        return list(obj)
    if cls is deque:  # Streamlit leaves the items out
        return [obj.maxlen, *obj]
    return None
