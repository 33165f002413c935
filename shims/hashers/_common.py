"""What every cache needs: which objects are ours to key, and what to do when we can't."""

from __future__ import annotations

import gc
import pickle
from functools import lru_cache, partial
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, Callable, Iterator, Sequence

from .._base import forks, hashing
from .._base.catalog import entry_of
from .._base.errors import ShimsError, warn_once
from .._base.switches import is_on
from .._files.file import File
from .._registry import activation, declared

_MANY = 4096
_ATOMS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))
_CODE = (type, FunctionType, ModuleType, FrameType)  # through these, all of the program could be reached
_known: dict[int, tuple[type, int, bool]] = {}  # by id, as a metaclass may make classes unhashable


def try_fingerprint(obj: Any, cache: str, *, quiet: bool = False) -> str | None:
    """The fingerprint of all of it; or, after one warning, None. With ``SHIMS_STRICT=1`` it raises instead."""
    from .._fingerprint.graph_hash import hash_graph
    from .._fingerprint.walk import Walk

    try:
        with Walk(obj, whole=True) as walk:
            return hash_graph(walk).hex()
    except ShimsError as error:
        give_up(error, cache, quiet=quiet)
        return None


def give_up(error: ShimsError, cache: str, *, quiet: bool = False) -> None:
    """Leave an object that can't be read to the cache. A fault of our own is for the guard."""
    from .._fingerprint.walk import fault_behind

    if is_on("SHIMS_STRICT"):
        raise error
    fault = fault_behind(error)
    if fault is not None:
        raise RuntimeError(error).with_traceback(fault.__traceback__)  # the error names the object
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
    tables = declared.replaced, declared.unordered, declared.recipes
    is_declared = any(base in table for base in cls.__mro__ for table in tables)
    is_a_shims_own = any("__shims_module__" in vars(base) for base in cls.__mro__)  # as an SQLite connection's is
    return cls is File or is_declared or is_a_shims_own or any(map(_is_library, shims))


@lru_cache(maxsize=None)
def _is_library(shim: str) -> bool:
    row = entry_of(shim)
    return row is None or row.kind not in ("reader", "opener", "cache")


def is_users_callable(obj: Any) -> bool:
    """Whether it is a function of the user's, in any wrapping, or a callable instance of one of their classes."""
    from .._fingerprint.code.patches import wraps_users_code

    while isinstance(obj, (partial, MethodType)):
        obj = obj.func if isinstance(obj, partial) else obj.__func__
    return not isinstance(obj, type) and wraps_users_code(obj)


def held_by(obj: Any, ends_at: Callable[[type], bool] = lambda cls: False) -> Iterator[tuple[type, list[Any]]]:
    """An object and all that it holds, type by type, without running its code. Numbers and text are left out."""
    seen: dict[int, Any] = {}
    level = [obj]
    while level:
        by_type: dict[int, list[Any]] = {}
        for part in level:
            if id(type(part)) not in _ATOMS and id(part) not in seen:
                seen[id(part)] = part
                by_type.setdefault(id(type(part)), []).append(part)
        level = []
        for parts in by_type.values():
            cls = type(parts[0])
            yield cls, parts
            if not (issubclass(cls, _CODE) or ends_at(cls)):
                level += gc.get_referents(*parts)


class _Found(BaseException):
    """Ends the search. No `except Exception` in a reducer can swallow it."""


def pickles_shimmed(obj: Any, pickler: Any = pickle.Pickler) -> bool:
    """Whether a cache that pickles this would meet a shimmed object."""
    try:
        _search(pickler)(hashing.NOWHERE, protocol=5, buffer_callback=lambda buffer: None).dump(obj)
    except _Found:
        return True
    except Exception:  # the cache will meet the same failure, and has its own answer to it
        pass
    return False


@lru_cache(maxsize=None)
def _search(pickler: Any) -> Any:
    own = getattr(pickler, "reducer_override", lambda self, obj: NotImplemented)

    def reducer_override(self: Any, obj: Any) -> Any:
        if is_shimmed(type(obj)):
            raise _Found
        return own(self, obj)

    return type("Search", (pickler,), {"reducer_override": reducer_override})


class Keys:
    """Keys for a cache that hashes a function's arguments apart from the function. Make one for each key.

    Any code of the call may read a field of any argument: the ``readers``, and the user's classes and functions
    anywhere in the ``arguments``. That search doesn't enter the types that it ``ends_at``.
    """

    def __init__(
        self,
        cache: str,
        readers: Sequence[Any] = (),
        arguments: Any = (),
        ends_at: Callable[[type], bool] = lambda cls: False,
    ) -> None:
        self._cache = cache
        self._readers = readers
        self._arguments = arguments
        self._ends_at = ends_at
        self._names: tuple[set[str], set[str]] | None = None
        self._gave_up = False
        self._made: dict[int, tuple[Any, str]] = {}  # holds each object, so that its id isn't given to another

    def of(
        self,
        obj: Any,
        *,
        is_safe_without: Callable[[Any], bool] = lambda obj: False,
        users_key: Callable[[Any], bytes | None] | None = None,
    ) -> str | None:
        """As `try_fingerprint`, but a field that is noise counts if the call's code names it.

        ``users_key`` gives the key of a part that the user has told the cache how to hash, and None for any other.
        """
        if id(obj) not in self._made:
            try:
                with forks.must_wait:
                    self._made[id(obj)] = obj, self._key(obj, users_key)
            except ShimsError as error:
                if not is_safe_without(obj):
                    give_up(error, self._cache, quiet=self._gave_up)
                    self._gave_up = True
                return None
        return self._made[id(obj)][1]

    def _key(self, obj: Any, users_key: Callable[[Any], bytes | None] | None) -> str:
        from .._fingerprint.graph_hash import hash_graph
        from .._fingerprint.walk import Walk

        if self._names is None:
            with Walk([*self._readers, *self._code_of_arguments()], keep_going=True) as code:
                facts = code.facts
                by_string = set() if facts.variables.isdisjoint(("getattr", "vars")) else facts.strings
                self._names = facts.attributes | facts.strings, facts.accessed | by_string
        walk = Walk(obj) if users_key is None else _walk_with(users_key)(obj)
        walk.facts.attributes |= self._names[0]
        walk.facts.accessed |= self._names[1]
        with walk:
            return f"shims {hash_graph(walk).hex()}"

    def _code_of_arguments(self) -> Iterator[Any]:
        from .._base import origins
        from .._fingerprint.code.patches import wraps_users_code

        for cls, parts in held_by(self._arguments, self._ends_at):
            if issubclass(cls, ModuleType):
                yield from (part for part in parts if origins.of_module(getattr(part, "__name__", None)) is None)
            elif issubclass(cls, (type, FunctionType)):  # an instance holds its class
                yield from filter(wraps_users_code, parts)


def _walk_with(users_key: Callable[[Any], bytes | None]) -> Any:
    from .._fingerprint.graph import FIELDS, Parts
    from .._fingerprint.walk import Walk

    class WalkWithUsersKeys(Walk):
        def describe(self, plan: Any, obj: Any) -> Parts:
            # The user's rule for a type is not meant for the insides of a library's object, which they never see.
            holders = (type(node.obj) for node in self._current.ancestors())
            is_inside = any(is_shimmed(cls) and not self.plan(cls).is_users for cls in holders)
            key = None if is_inside else users_key(obj)
            return super().describe(plan, obj) if key is None else Parts("user's key", FIELDS, {"": key})

    return WalkWithUsersKeys
