"""Finding classes and functions, without running any code."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any, Iterator

from .origins import namespace_of


def look_up(definition: Any) -> Any:
    """What is found under a class's or function's own name, without running any code."""
    found = sys.modules.get(definition.__module__)
    for name in getattr(definition, "__qualname__", "").split("."):
        found = (vars(found) if issubclass(type(found), type) else namespace_of(found)).get(name)
    return found


def functions_in(member: Any) -> Iterator[FunctionType]:
    """The functions that make up a member of a class or module."""
    kind = type(member)
    if kind is FunctionType:
        yield member
        inner = [member.__dict__.get("__wrapped__")]
    elif kind in (staticmethod, classmethod):
        inner = [member.__func__]
    else:
        inner = [member.fget, member.fset] if kind is property else []
    for each in inner:
        if each is not member:
            yield from functions_in(each)
