"""Looking into modules, classes and functions without running any code."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FunctionType
    from typing import Any, Iterator

ABSENT: Any = object()
HEAP_TYPE = 1 << 9  # the flag of a class that is made at run time
MAIN = ("__main__", "__mp_main__")


def namespace_of(obj: object) -> dict[str, Any]:
    """``vars(obj)``, without waking a lazy module or asking a proxy."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return {}
    return namespace


def is_module(value: object) -> bool:
    return issubclass(type(value), type(sys))


def member(cls: type, name: str) -> Any:
    """What a class or its nearest base holds under a name, or ``ABSENT``."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)


def module_of(definition: Any) -> Any:
    """Where a class or function was written. An active stand-in gives its library's module as ``__module__``."""
    own = vars(definition) if isinstance(definition, type) else {}
    return own.get("__shims_module__") or getattr(definition, "__module__", "builtins")  # some of SWIG's have none


def look_up(definition: Any) -> Any:
    """What is found under a class's or function's own name."""
    found = sys.modules.get(module_of(definition))
    for name in getattr(definition, "__qualname__", "").split("."):
        found = (vars(found) if issubclass(type(found), type) else namespace_of(found)).get(name)
    return found


def functions_in(member: Any) -> Iterator[FunctionType]:
    """The functions that make up a member of a class or module."""
    kind = type(member)
    if kind is type(functions_in):
        yield member
        inner = [member.__dict__.get("__wrapped__")]
    elif kind in (staticmethod, classmethod):
        inner = [member.__func__]
    else:
        inner = [member.fget, member.fset] if kind is property else []
    for each in inner:
        if each is not member:
            yield from functions_in(each)
