"""What a declaration can do to a class, and which of its members it must account for."""

from __future__ import annotations

from types import FunctionType, GetSetDescriptorType
from typing import Any

from .._base.definitions import HEAP_TYPE, member

_IMMUTABLE, _SUBCLASSABLE = 1 << 8, 1 << 10
_SPECIAL = ("__call__", "__delitem__", "__iadd__", "__next__", "__setitem__")  # these may change an object too


def is_sealed(cls: type) -> bool:
    return not cls.__flags__ & HEAP_TYPE or bool(cls.__flags__ & _IMMUTABLE)


def is_subclassable(cls: type) -> bool:
    return bool(cls.__flags__ & _SUBCLASSABLE)


def methods(cls: type) -> list[str]:
    return [name for name in _public(cls) if is_routine(member(cls, name))]


def native_fields(cls: type) -> list[str]:
    """The attributes that native code may let users assign."""
    return [name for name in _public(cls) if _may_hide_state(member(cls, name))]


def _public(cls: type) -> list[str]:
    return [name for name in dir(cls) if name[0] != "_" or name in _SPECIAL]


def is_routine(found: Any) -> bool:
    is_unbound = isinstance(found, (type, staticmethod, classmethod)) or "classmethod" in type(found).__name__
    return callable(found) and hasattr(type(found), "__get__") and not is_unbound


def _may_hide_state(found: Any) -> bool:
    if isinstance(found, property):
        return found.fset is not None and type(found.fset) is not FunctionType
    return type(found) is GetSetDescriptorType
