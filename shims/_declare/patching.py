"""Putting a wrapper in the place of a library's function or method, where pickle still finds it by name."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Callable, TypeVar

from .._base import import_hook
from .._base.definitions import member
from .._registry import stand_ins

F = TypeVar("F", bound=Callable[..., Any])


def named(function: F, module: str) -> F:
    function.__module__ = module
    return function


def is_wrapper(function: Any) -> bool:
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith(f"{__package__}.")


def put_method(cls: type, name: str, original: Any, wrapper: Any) -> None:
    setattr(cls, name, _like(original, wrapper, cls.__module__, f"{cls.__qualname__}.{name}"))


def wrap_function(target: str, wrap: Callable[[Any], Any]) -> None:
    """For ``"module:function"`` or ``"module:Class.method"``, once that is imported, and if this version has it."""
    home, _, qualified = target.partition(":")

    def replace() -> None:
        module, (cls, _, name) = sys.modules[home], qualified.rpartition(".")
        owner: Any = getattr(module, cls, None) if cls else module
        original: Any = None if owner is None else getattr(owner, name, None)
        if original is None:
            return
        held = member(owner, name) if cls else None
        if isinstance(held, classmethod):
            setattr(owner, name, classmethod(_like(held.__func__, wrap(held.__func__), home, qualified)))
            return
        wrapper = _like(original, wrap(original), home, qualified)
        is_static = isinstance(held, staticmethod) or getattr(original, "__self__", None) is owner
        with contextlib.suppress(TypeError):  # a native class that this version has sealed
            setattr(owner, name, staticmethod(wrapper) if cls and is_static else wrapper)
        if not cls:
            stand_ins.replace_everywhere(original, wrapper, home, but_in="")

    import_hook.when_imported(home, replace)


def _like(original: Any, wrapper: Any, module: str, qualified: str) -> Any:
    functools.update_wrapper(wrapper, original)
    wrapper.__module__, wrapper.__qualname__, wrapper.__name__ = module, qualified, qualified.rpartition(".")[2]
    return wrapper
