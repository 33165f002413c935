"""Which objects a hasher keys by their fingerprint.

Turning shims on must not make a cache miss for arguments that the cache hashed well. So a hasher only takes over the
objects that a shim describes, such as a tokenizer or a tensor, and leaves all others to the cache.
"""

from __future__ import annotations

from functools import lru_cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..._base.catalog import entry_of
from ..._files.file import File
from ..._registry import activation, declared

_MAX_REMEMBERED_CLASSES = 4096


class _RememberedAnswer:
    """The answer of `is_shimmed` for one class. The answer is valid until another declaration is made."""

    __slots__ = ("cls", "edition", "is_shimmed")

    def __init__(self, cls: type, edition: int, is_shimmed: bool) -> None:
        self.cls = cls  # kept alive, so that no other class takes its id
        self.edition = edition  # `declared.edition` when the answer was worked out
        self.is_shimmed = is_shimmed


# By the id of the class, as a metaclass may make classes unhashable.
_answers: dict[int, _RememberedAnswer] = {}


def is_shimmed(cls: type) -> bool:
    """Whether a shim describes the instances of a class. Caches ask this for nearly every object that they hash."""
    answer = _answers.get(id(cls))
    if answer is None or answer.edition != declared.edition:
        activation.declare_loaded()
        if len(_answers) > _MAX_REMEMBERED_CLASSES:
            _answers.clear()
        answer = _RememberedAnswer(cls, declared.edition, _has_shim(cls))
        _answers[id(cls)] = answer
    return answer.is_shimmed


def _has_shim(cls: type) -> bool:
    # Shims have rules for a few particular functions, modules and classes, but not for their kind as a whole.
    if issubclass(cls, (FunctionType, ModuleType, type)):
        return False
    declaring_modules = [describe.__module__ for describe, _ in declared.views(cls)]
    for base in cls.__mro__:
        if base in declared.replaced or base in declared.unordered or base in declared.recipes:
            return True
        if "__shims_module__" in vars(base):  # a class that a shim has made, such as that of an SQLite connection
            return True
        declaring_modules += [noise.module for noise in declared.noises.get(base, ())]
    return cls is File or any(map(_makes_types_shimmed, declaring_modules))


@lru_cache(maxsize=None)
def _makes_types_shimmed(module: str) -> bool:
    """Whether a type counts as shimmed because this module has declared an identity or noise for it.

    That is true of a library's shim, and of the user's own code, which has no entry in the catalog. The three kinds of
    entry below (see `_base.catalog`) also describe types, such as pandas' frames, but those keep their caches' keys.
    """
    entry = entry_of(module)
    return entry is None or entry.kind not in ("reader", "opener", "cache")


def needs_fingerprint(obj: Any) -> bool:
    """Whether an object is shimmed, or is a set or dict with a shimmed member or dict key.

    joblib and Dask sort a set or dict before they hash it, and shimmed objects have no stable order. So such a
    container is fingerprinted as a whole.
    """
    if is_shimmed(type(obj)):
        return True
    if not issubclass(type(obj), (dict, set, frozenset)):
        return False
    members = dict.keys(obj) if isinstance(obj, dict) else obj
    member_types = list(map(type, members))
    if member_types.count(str) == len(member_types):  # the usual case
        return False
    distinct_types = dict(zip(map(id, member_types), member_types))
    return any(map(is_shimmed, distinct_types.values()))


def is_users_callable(obj: object) -> bool:
    """Whether an object is a function of the user's, in any wrapping, or a callable instance of a class of theirs."""
    from ..._fingerprint.code.patches import wraps_users_code

    function = innermost_callable(obj)
    return not isinstance(function, type) and wraps_users_code(function)


def innermost_callable(obj: object) -> object:
    """The callable under any layers of partials and bound methods: ``f`` for ``partial(partial(f, 1), 2)``."""
    while isinstance(obj, (partial, MethodType)):
        obj = obj.func if isinstance(obj, partial) else obj.__func__
    return obj
