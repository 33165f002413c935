"""Checking that untrusted JSON has the shape that the code expects.

A *shape* is a type, which a value must have exactly, or a function that tells whether a value has the shape. The
functions here build large shapes from small ones::

    point = fields({"name": str, "at": sequence(int, int)})
    point({"name": "a", "at": [1, 2]})       # True
    point({"name": "a", "at": [1, True]})    # False: types must match exactly
"""

from __future__ import annotations

from typing import Callable, Iterable, Union

Test = Callable[[object], bool]
Shape = Union[type, Test]


def anything(value: object) -> bool:
    return True


def list_of(item: Shape) -> Test:
    """A list of any length, whose items all have one shape."""
    return lambda value: type(value) is list and (not value or _all_fit(item, value))


def dict_of(item: Shape) -> Test:
    """A dict with any dict keys, whose values all have one shape."""
    return lambda value: type(value) is dict and (not value or _all_fit(item, value.values()))


def _all_fit(shape: Shape, values: Iterable[object]) -> bool:
    """For a type, the loop runs in C. A record may have a million paths."""
    if isinstance(shape, type):
        return set(map(type, values)) <= {shape}
    return all(map(shape, values))


def sequence(*items: Shape) -> Test:
    """A list of fixed length, with a shape for each position."""

    def fits(value: object) -> bool:
        if type(value) is not list or len(value) != len(items):
            return False
        return all(_all_fit(shape, [item]) for shape, item in zip(items, value))

    return fits


def fields(shapes: dict[str, Shape]) -> Test:
    """A dict with just these dict keys, and a shape for each."""
    types = [(name, shape) for name, shape in shapes.items() if isinstance(shape, type)]
    tests = [(name, shape) for name, shape in shapes.items() if not isinstance(shape, type)]

    def fits(value: object) -> bool:
        if type(value) is not dict or value.keys() != shapes.keys():
            return False
        return all([type(value[name]) is cls for name, cls in types] + [test(value[name]) for name, test in tests])

    return fits
