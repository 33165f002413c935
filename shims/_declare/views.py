"""Saying what counts in a fingerprint."""

from __future__ import annotations

import sys
from typing import Any, Callable, Iterable, TypeVar

from .._base.errors import ShimsError
from .._registry import activation, declared

F = TypeVar("F", bound=Callable[..., Any])


def identity(cls: type | str) -> Callable[[F], F]:
    """Register a function that returns what makes two instances of ``cls``, or of a subclass, behave alike.

    It returns any value that can be fingerprinted, or ``NotImplemented`` to pass. A dict is taken as named fields,
    whose order doesn't count; a field may be a generator of buffers, for data too big to copy at once.
    ``cls`` may be ``"module:Class"``, which waits for that module to be imported.
    """

    def register(function: F) -> F:
        activation.with_class(
            function.__module__, cls, lambda found: declared.identities.setdefault(found, []).insert(0, function)
        )
        return function

    return register


def noise(
    cls: type | str, why: str, *fields: str, unless: Iterable[str] | None = None, inside: type | str | None = None
) -> None:
    """Leave ``fields`` (names or ``*`` patterns) of ``cls`` and its subclasses out of fingerprints, because ``why``.

    A field counts again when the user's code names it or, if ``unless`` is given, one of those names instead.
    With ``inside``, they are only left out of an object that is reached through an instance of that class.
    """
    if not fields:
        raise ShimsError(f"shims.noise({cls!r}, {why!r}) names no field. Give the reason first, then the fields.")
    names = (unless,) if isinstance(unless, str) else None if unless is None else tuple(unless)
    rule = declared.Noise(why, fields, names, sys._getframe(1).f_globals.get("__name__", ""))
    if inside is not None:
        rule.inside = []
        activation.with_class(rule.module, inside, rule.inside.append)
    activation.with_class(rule.module, cls, lambda found: declared.noises.setdefault(found, []).append(rule))


def unordered(cls: type | str, *fields: str) -> None:
    """These fields hold a dict or list that the library built from a set, so their order doesn't count."""
    shim = sys._getframe(1).f_globals.get("__name__", "")
    activation.with_class(shim, cls, lambda found: declared.unordered.setdefault(found, []).extend(fields))


def settings(function: F) -> F:
    """Decorator: it returns, by name, those process-wide settings of a library that aren't at their defaults."""
    declared.settings.append(function)
    return function


def reader(cls: type) -> Callable[[F], F]:
    """Decorator for a config class: it takes a config and a key, and returns the value. Then unread keys are free."""

    def register(function: F) -> F:
        declared.readers[cls] = function
        return function

    return register


def reads_callers_variables(*methods: str) -> None:
    """Functions or methods of these names take a text, and look the names in it up where they were called."""
    declared.frame_readers.update(methods)


def column(cls: type) -> Callable[[F], F]:
    """Decorator: it takes a list of objects of one type, and returns their identities as buffers, or NotImplemented."""

    def register(function: F) -> F:
        declared.columns[cls] = function
        return function

    return register


def class_fields(function: F) -> F:
    """Decorator: it takes any class of the user's, and returns by name what else counts for that class."""
    declared.class_fields.append(function)
    return function
