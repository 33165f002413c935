"""Small facts about live functions and descriptors, which both narrowing and the survey of installed code need."""

from __future__ import annotations

from collections import namedtuple
from types import FunctionType, MemberDescriptorType

from ..._base import definitions, origins
from . import patches

# The descriptors of `__slots__` and of a named tuple's fields, which only fetch a value from the instance.
SLOT_TYPES = (MemberDescriptorType, type(vars(namedtuple("_", "field"))["field"]))


def cells_of(function: FunctionType) -> dict[str, object]:
    """The values of a function's closure variables, by name."""
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            cells[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    # This cell gives a class's raw dict to its lazy annotations. The class counts anyway.
    cells.pop("__classdict__", None)
    return cells


def is_published(function: FunctionType) -> bool:
    """Whether a name in an installed package says all there is to say about this function.

    That is false of a closure that was made at run time, and of a wrapper around the user's code.
    """
    if origins.of_module(function.__module__) is None:
        return False
    if function.__closure__ is None and "<" not in function.__qualname__ and not hasattr(function, "__wrapped__"):
        return True
    published = definitions.look_up(function)
    if type(published) in (staticmethod, classmethod):
        published = published.__func__
    return published is function and not patches.wraps_users_code(function)
