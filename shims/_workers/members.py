"""Pickling what a class is made of besides functions: properties, cached functions and the like."""

from __future__ import annotations

import functools
from types import FunctionType, MethodType
from typing import Any

Reduced = Any  # what `__reduce__` returns, or NotImplemented to leave the object to the pickler


@functools.lru_cache(None)
def reducers() -> dict[type, Any]:
    """cloudpickle's own reducers, but for the one that turns an open file into a string in memory."""
    import cloudpickle

    own = cloudpickle.CloudPickler.dispatch_table.maps[0]  # the next is copyreg's
    return {cls: reducer for cls, reducer in own.items() if not hasattr(cls, "fileno")}


def reduce_method(method: MethodType) -> Reduced:
    """A method goes as its object and its function's name. The object has no lambda or `__private` under that name."""
    if type(method.__func__) is not FunctionType or hasattr(method.__self__, method.__func__.__name__):
        return NotImplemented
    return _bind, (method.__func__, method.__self__)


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
