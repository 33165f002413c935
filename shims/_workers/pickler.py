"""The two methods that `ForkingPickler` gets. It pickles all that goes to or from a worker.

pickle asks `reducer_override` about each object that is no plain number, string or container. So that method must be
quick to say "not mine". Trying without it first, and again after a failure, is no way out: pickling a tensor or a
socket hands out a file descriptor, which nobody would collect.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .._base import forks, ledger, replacements
from .._base.definitions import MAIN
from .._base.guard import Guard
from .._base.replacements import Original
from . import receivers, senders
from .names import CachedFunction

Pickler = Any  # a `ForkingPickler`, whose base is pickle's class in multiprocessing and dill's in multiprocess

_OURS = (FunctionType, MethodType, type, BaseException, CachedFunction, functools.cached_property)
_GUARD = Guard("pickling for a worker", but=(RecursionError, MemoryError))
_MAX_OTHER_TYPES = 200

_other_types: set[type] = set()  # some that are not `_OURS`: a look in here is quicker than `issubclass`


def install(reduction: ModuleType) -> None:
    cls = reduction.ForkingPickler
    if not hasattr(cls, "reducer_override"):  # if another library has set one, that stays
        ledger.set_attribute(cls, "reducer_override", reducer_override, "reducer")
    replacements.wrap(cls, "dump", _dump)


def reducer_override(pickler: Pickler, obj: Any) -> Any:
    """Return how to rebuild an object that would fail to pickle or to load, or else ``NotImplemented``."""
    cls = type(obj)
    if cls in _other_types:
        return NotImplemented
    if not issubclass(cls, _OURS):
        if len(_other_types) > _MAX_OTHER_TYPES:
            _other_types.clear()
        _other_types.add(cls)
        return NotImplemented
    with _GUARD:
        if sys.is_finalizing() or _is_plainly_named(obj):
            return NotImplemented
        if issubclass(cls, BaseException):
            with forks.must_wait:
                from . import errors
            return errors.reduce(obj, errors.Transport(type(pickler).dumps, type(pickler).loads))
        return senders.of(pickler).reduce(obj)
    return NotImplemented


def _is_plainly_named(obj: Any) -> bool:
    """Whether this is a function or class at the top of a module, and the receiver has it: the usual case."""
    if not issubclass(type(obj), (FunctionType, type)):
        return False
    module = getattr(obj, "__module__", "")
    members = getattr(sys.modules.get(module), "__dict__", {})
    if members.get(obj.__qualname__) is not obj:
        return False
    if module in MAIN:
        return receivers.pool_has(obj)
    return not getattr(members.get("__spec__"), "_initializing", False)


def _dump(original: Original, pickler: Pickler, obj: object) -> None:
    try:
        original(pickler, obj)
    except Exception as error:
        if getattr(pickler, "names_culprit", True):  # the pickler that looks for the culprit doesn't
            with forks.must_wait:
                from . import paths
            paths.add_to(error, obj, type(pickler))
        raise
