"""`shims.rowwise`: the user's word that each row's result depends on that row alone.

This module only marks a function and finds the mark again. `hashers.datasets.pieces` does the work.
"""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any, Callable, TypeVar, cast

from .definitions import member
from .errors import ShimsError, type_name

F = TypeVar("F", bound=Callable[..., Any])


def rowwise(function: F) -> F:
    """Promise that the result for a row depends on that row alone, and return the function for ``map`` or ``filter``.

    The step then computes only the rows that it has not seen before. ``function`` itself is left as it is.
    """
    if not callable(function):
        raise ShimsError(
            f"shims.rowwise takes a function, and not a {type_name(type(function))}. "
            "Write dataset.map(shims.rowwise(encode)), or put @shims.rowwise above encode."
        )

    def call(*args: object, **kwargs: object) -> object:
        return function(*args, **kwargs)

    async def call_async(*args: object, **kwargs: object) -> object:
        return await function(*args, **kwargs)

    wrapper = call_async if inspect.iscoroutinefunction(function) else call
    return cast(F, functools.update_wrapper(wrapper, function, updated=()))


def unmarked(function: Any) -> Any:
    """Return the callable without the wrapper of `rowwise`, or None if it has none.

    The wrapper may be a method or lie in a partial. Under another decorator it is not looked for, since the promise was
    not made for that decorator's code.
    """
    if type(function) is FunctionType:
        # By its code, since `functools.wraps` would copy an attribute to the next decorator.
        is_wrapper = any(function.__code__ is constant for constant in rowwise.__code__.co_consts)
        return vars(function)["__wrapped__"] if is_wrapper else None
    if type(function) is functools.partial:
        inner = unmarked(function.func)
        return None if inner is None else functools.partial(inner, *function.args, **function.keywords)
    if type(function) is MethodType:
        method, owner = function.__func__, function.__self__
    else:
        method, owner = member(type(function), "__call__"), function
    inner = unmarked(method) if type(method) is FunctionType else None
    return None if inner is None else MethodType(inner, owner)
