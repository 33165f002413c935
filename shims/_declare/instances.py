"""The user's part of a library's object: a subclass, and attributes."""

from __future__ import annotations

from types import MemberDescriptorType
from typing import Any, Container

from .._base.definitions import namespace_of


def attributes(obj: object, internal: Container[str] = ()) -> dict[str, Any]:
    """The attributes of ``obj``, but for those that rebuilding it sets."""
    return {name: value for name, value in getattr(obj, "__dict__", {}).items() if name not in internal}


def slots(obj: object) -> dict[str, Any]:
    members = (item for cls in type(obj).__mro__ if "__slots__" in vars(cls) for item in vars(cls).items())
    return {
        name: getattr(obj, name) for name, kind in members if type(kind) is MemberDescriptorType and hasattr(obj, name)
    }


def state(obj: object, internal: Container[str] = ()) -> Any:
    """The third item of a recipe."""
    plain, slotted = attributes(obj, internal) or None, slots(obj)
    return (plain, slotted) if slotted else plain


def pickles_itself(obj: object, library: str) -> bool:
    """Whether a subclass from outside the library has its own way to be pickled, which then stays in charge."""
    outside = (cls for cls in type(obj).__mro__[:-1] if cls.__module__.partition(".")[0] != library)
    return any("__getstate__" in vars(cls) for cls in outside)


def construct(cls: Any, base: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An instance of ``cls`` made by the library's own constructor, as a subclass's may take other arguments."""
    obj = base.__new__(cls)
    base.__init__(obj, *args, **kwargs)
    return obj


def put_attributes(obj: object, values: dict[str, Any]) -> None:
    """Past any ``__setattr__`` of its class."""
    for name, value in values.items():
        if type(getattr(type(obj), name, None)) is MemberDescriptorType:
            getattr(type(obj), name).__set__(obj, value)
        else:
            namespace_of(obj)[name] = value
