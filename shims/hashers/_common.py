"""What every cache needs: which objects are ours to key, and what to do when we can't."""

from __future__ import annotations

from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, Callable, Sequence

from .._base import forks
from .._base.errors import ShimsError, warn_once
from .._base.switches import is_on
from .._base.table import row_of
from .._files.file import File
from .._registry import activation, declared, stand_ins

_MANY = 4096
_known: dict[int, tuple[type, int, bool]] = {}  # by id, as a metaclass may make classes unhashable


def try_fingerprint(obj: Any, cache: str, *, quiet: bool = False) -> str | None:
    """The fingerprint of all of it; or, after one warning, None. With ``SHIMS_STRICT=1`` it raises instead."""
    from .._fingerprint.seal import seal
    from .._fingerprint.walk import Walk

    try:
        with Walk(obj, whole=True) as walk:
            return seal(walk).hex()
    except ShimsError as error:
        give_up(error, cache, quiet=quiet)
        return None


def give_up(error: ShimsError, cache: str, *, quiet: bool = False) -> None:
    if is_on("SHIMS_STRICT"):
        raise error
    if not quiet:
        warn_once(f"{error}\nUntil then {cache} hashes it in its own way, and may recompute or miss a change.")


def is_shimmed(cls: type) -> bool:
    """Whether a shim covers a type. The keys of all others must not move."""
    known = _known.get(id(cls))
    if known is None or known[1] != declared.edition:
        activation.declare_loaded()
        if len(_known) > _MANY:
            _known.clear()
        known = _known[id(cls)] = cls, declared.edition, _is_shimmed(cls)
    return known[2]


def covers(obj: Any) -> bool:
    """Whether it is shimmed, or is a set or dict that a cache would have to sort by shimmed objects."""
    if is_shimmed(type(obj)):
        return True
    if not issubclass(type(obj), (dict, set, frozenset)):
        return False
    kinds = list(map(type, dict.keys(obj) if isinstance(obj, dict) else obj))
    return kinds.count(str) < len(kinds) and any(map(is_shimmed, dict(zip(map(id, kinds), kinds)).values()))


def _is_shimmed(cls: type) -> bool:
    if issubclass(cls, (FunctionType, ModuleType, type)):  # shims have rules for a few of these, not for their kind
        return False
    shims = [view.__module__ for view, _ in declared.views(cls)]
    shims += [noise.module for base in cls.__mro__ for noise in declared.noises.get(base, ())]
    tables = stand_ins.replaced, declared.unordered, declared.recipes
    is_declared = any(base in table for base in cls.__mro__ for table in tables)
    return cls is File or is_declared or any(map(_is_library, shims))


@lru_cache(maxsize=None)
def _is_library(shim: str) -> bool:
    row = row_of(shim)
    return row is None or row.kind not in ("reader", "opener")


def is_users_callable(obj: Any) -> bool:
    """Whether it is a function of the user's, in any wrapping, or a callable instance of one of their classes."""
    from .._fingerprint.code.patches import wraps_users_code

    while isinstance(obj, (partial, MethodType)):
        obj = obj.func if isinstance(obj, partial) else obj.__func__
    return not isinstance(obj, type) and wraps_users_code(obj)


class Keys:
    """Keys for a cache that hashes a function's arguments apart from the function. Make one for each key."""

    def __init__(self, cache: str, readers: Sequence[Any] = ()) -> None:
        self._cache = cache
        self._readers = readers
        self._names: set[str] | None = None
        self._gave_up = False
        self._made: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id isn't given to another

    def of(self, obj: Any, *, is_safe_without: Callable[[Any], bool] = lambda obj: False) -> str | None:
        """As `try_fingerprint`, but a field that is noise counts if one of the readers names it."""
        if id(obj) not in self._made:
            try:
                with forks.must_wait:
                    self._made[id(obj)] = obj, self._key(obj)
            except ShimsError as error:
                if not is_safe_without(obj):
                    give_up(error, self._cache, quiet=self._gave_up)
                    self._gave_up = True
                return None
        return self._made[id(obj)][1]

    def _key(self, obj: Any) -> str:
        from .._fingerprint.seal import seal
        from .._fingerprint.walk import Walk

        if self._names is None:
            with Walk(list(self._readers), keep_going=True) as code:
                self._names = code.facts.attributes | code.facts.strings
        walk = Walk(obj)
        walk.facts.attributes |= self._names
        with walk:
            return f"shims {seal(walk).hex()}"
