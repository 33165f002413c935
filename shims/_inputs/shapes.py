"""Checking that untrusted JSON has the shape that the code expects.

A *shape* is a function that tells whether a value has it. The functions here build large shapes from small ones::

    point = fields({"name": exactly(str), "at": sequence(exactly(int), exactly(int))})
    point({"name": "a", "at": [1, 2]})       # True
    point({"name": "a", "at": [1, True]})    # False: types must match exactly
"""

from __future__ import annotations

from typing import Callable

Shape = Callable[[object], bool]


def anything(value: object) -> bool:
    return True


def exactly(cls: type) -> Shape:
    """A value of this very type."""
    return lambda value: type(value) is cls


def list_of(item: Shape) -> Shape:
    """A list of any length, whose items all have one shape."""
    return lambda value: type(value) is list and all(map(item, value))


def list_of_type(cls: type) -> Shape:
    """The same as ``list_of(exactly(cls))``, but the loop runs in C. A record may have a million paths."""
    return lambda value: type(value) is list and set(map(type, value)) <= {cls}


def dict_of(item: Shape) -> Shape:
    """A dict with any dict keys, whose values all have one shape."""
    return lambda value: type(value) is dict and all(map(item, value.values()))


def sequence(*items: Shape) -> Shape:
    """A list of fixed length, with a shape for each position."""

    def fits(value: object) -> bool:
        if type(value) is not list or len(value) != len(items):
            return False
        return all(shape(item) for shape, item in zip(items, value))

    return fits


def fields(shapes: dict[str, Shape]) -> Shape:
    """A dict with just these dict keys, and a shape for each."""

    def fits(value: object) -> bool:
        if type(value) is not dict or value.keys() != shapes.keys():
            return False
        return all(shape(value[name]) for name, shape in shapes.items())

    return fits
