"""Pickling what a class is made of besides functions: properties, cached functions and the like."""

from __future__ import annotations

import functools
import sys
import weakref
from types import FunctionType, MethodType
from typing import Any

from .._base.definitions import MAIN

Reduced = Any  # what `__reduce__` returns, or NotImplemented to leave the object to the pickler

# These types in `typing` pickle by name too. Each is made again from these fields.
_ANNOTATIONS = {
    "NewType": ("__name__", "__supertype__"),
    "TypeAliasType": ("__name__", "__value__"),
    "ParamSpec": ("__name__",),
}


@functools.lru_cache(None)
def reducers() -> dict[type, Any]:
    """cloudpickle's own reducers, but for the one that turns an open file into a string in memory, and a few more."""
    import typing

    import cloudpickle

    own = cloudpickle.CloudPickler.dispatch_table.maps[0]  # the next is copyreg's
    found = {cls: reducer for cls, reducer in own.items() if not hasattr(cls, "fileno")}
    found[weakref.WeakKeyDictionary] = lambda table: (type(table), (dict(table),))  # a `singledispatch` has one
    for name, fields in _ANNOTATIONS.items():
        if isinstance(getattr(typing, name, None), type):
            found[getattr(typing, name)] = functools.partial(_reduce_annotation, fields)
    return found


def _reduce_annotation(fields: tuple[str, ...], annotation: Any) -> Reduced:
    if annotation.__module__ not in MAIN and getattr(sys.modules.get(annotation.__module__), annotation.__name__, None):
        return annotation.__name__
    return type(annotation), tuple(getattr(annotation, field) for field in fields)


def reduce_method(method: MethodType, *, may_be_unfinished: bool) -> Reduced:
    """A method goes as its object and its function's name. The object has no lambda or `__private` under that name.

    Nor has a class that goes by value, while its members are being loaded: they may hold its methods, as pydantic's do.
    """
    function = method.__func__
    if type(function) is not FunctionType:
        return NotImplemented
    is_users = function.__module__ in MAIN or "<" in function.__qualname__
    if hasattr(method.__self__, function.__name__) and not (may_be_unfinished and is_users):
        return NotImplemented
    return _bind, (function, method.__self__)


def _bind(function: FunctionType, obj: object) -> MethodType:
    return MethodType(function, obj)


def reduce_cached_property(member: functools.cached_property[Any]) -> Reduced:
    """Before Python 3.12 it holds a lock."""
    return type(member), (member.func,), {name: value for name, value in vars(member).items() if name != "lock"}


def reduce_cached_function(function: Any) -> Reduced:
    """The copy starts with an empty cache. Python 3.8 doesn't tell ``typed``, and True never gives a wrong result."""
    typed = function.cache_parameters()["typed"] if hasattr(function, "cache_parameters") else True
    return _cached_function, (function.__wrapped__, function.cache_info().maxsize, typed)


def _cached_function(function: FunctionType, maxsize: int | None, typed: bool) -> object:
    return functools.lru_cache(maxsize, typed)(function)
