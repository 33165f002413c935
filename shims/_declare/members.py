"""Questions about a library's class: can its methods be wrapped, and which members could change one of its objects?

`shims.recorded` must know what every such member does. If it missed one, a copy could be built without that change.
"""

from __future__ import annotations

from types import FunctionType, GetSetDescriptorType

from .._base.definitions import HEAP_TYPE, member

# Bits of a class's `__flags__`.
_IMMUTABLE = 1 << 8
_SUBCLASSABLE = 1 << 10

_SPECIAL_METHODS_THAT_MAY_CHANGE = ("__call__", "__delitem__", "__iadd__", "__next__", "__setitem__")


def is_sealed(cls: type) -> bool:
    """Whether the class refuses new attributes, as most that are written in C or Cython do."""
    return not cls.__flags__ & HEAP_TYPE or bool(cls.__flags__ & _IMMUTABLE)


def is_subclassable(cls: type) -> bool:
    return bool(cls.__flags__ & _SUBCLASSABLE)


def methods(cls: type) -> list[str]:
    """The names of the public methods that get an instance."""
    return [name for name in _public_names(cls) if is_instance_method(member(cls, name))]


def native_fields(cls: type) -> list[str]:
    """The names of the public attributes that native code may let users assign."""
    return [name for name in _public_names(cls) if _may_set_native_state(member(cls, name))]


def _public_names(cls: type) -> list[str]:
    return [name for name in dir(cls) if name[0] != "_" or name in _SPECIAL_METHODS_THAT_MAY_CHANGE]


def is_instance_method(value: object) -> bool:
    """Whether this member of a class is called with the instance. Each binding tool has its own type for those."""
    if isinstance(value, (type, staticmethod, classmethod)):
        return False
    if "classmethod" in type(value).__name__:  # a native one, whose type is `classmethod_descriptor`
        return False
    return callable(value) and hasattr(type(value), "__get__")


def _may_set_native_state(value: object) -> bool:
    if isinstance(value, property):
        # A setter in Python can only change attributes, which count anyway, or call methods, which are logged.
        return value.fset is not None and type(value.fset) is not FunctionType
    return type(value) is GetSetDescriptorType  # Python can't tell whether one of these has a setter
