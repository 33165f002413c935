"""How a shim says what counts in a fingerprint: `shims.identity`, `noise` and their kin.

Each function here only enters the declaration in `_registry.declared`. The fingerprint looks there when it first meets
an object of that type. Nothing in the library is changed, so these work without activation.
"""

from __future__ import annotations

import sys

from .._base.errors import ShimsError
from .._registry import activation, declared

TYPE_CHECKING = False  # hashlib's shim loads this module in most processes, so it imports as little as it can
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])


def identity(cls: type | str, *, unless_getstate: bool = False) -> Callable[[F], F]:
    """Register a function that returns what makes two instances of ``cls``, or of a subclass, behave alike.

    It returns any value that can be fingerprinted, or ``NotImplemented`` to pass. A dict is taken as named fields,
    whose order doesn't count; a field may be a generator of buffers, for data too big to copy at once.
    ``cls`` may be ``"module:Class"``, which waits for that module to be imported.

    With ``unless_getstate=True``, an object whose subclass has a ``__getstate__`` from outside the package that defines
    ``cls`` counts by that instead.
    """

    def register(function: F) -> F:
        def declare(found: type) -> None:
            describe: Callable[[Any], object] = function
            if unless_getstate:
                from . import instances

                describe = instances.unless_getstate(found, function)
            declared.identities.setdefault(found, []).insert(0, describe)  # the latest is asked first

        activation.with_class(function.__module__, cls, declare)
        return function

    return register


def noise(
    cls: type | str,
    why: str,
    *fields: str,
    unless: Iterable[str] | None = None,
    inside: type | str | None = None,
    mark: bool = False,
) -> None:
    """Leave ``fields`` (names or ``*`` patterns) of ``cls`` and its subclasses out of fingerprints, because ``why``.

    A field counts again when the user's code names it or, if ``unless`` is given, one of those names instead.
    With ``inside``, they are only left out of an object that is reached through an instance of that class.

    What a shim declares doesn't hide an attribute of that name that someone else gave a subclass or its instance: one
    of the library's classes has to mention the name. Pass ``mark=True`` if the library sets it from outside the class.
    """
    if not fields:
        raise ShimsError(f"shims.noise({cls!r}, {why!r}) names no field. Give the reason first, then the fields.")
    if isinstance(unless, str):
        unless = [unless]
    names = None if unless is None else tuple(unless)
    shim = sys._getframe(1).f_globals.get("__name__", "")
    rule = declared.Noise(why, fields, names, shim)
    rule.is_mark = mark
    if inside is not None:
        rule.inside = []  # filled once that class is imported
        activation.with_class(shim, inside, rule.inside.append)
    activation.with_class(shim, cls, lambda found: declared.noises.setdefault(found, []).append(rule))


def unordered(cls: type | str, *fields: str) -> None:
    """These fields hold a dict or list that the library built from a set, so their order doesn't count."""
    shim = sys._getframe(1).f_globals.get("__name__", "")
    declaration = declared.UnorderedFields(fields, shim)
    activation.with_class(shim, cls, lambda found: declared.unordered.setdefault(found, []).append(declaration))


def settings(function: F) -> F:
    """Register a function that returns, by name, a library's process-wide settings that aren't at their defaults.

    They count in the key of every step, as torch's default dtype does.
    """
    declared.settings.append(function)
    return function


def reader(cls: type) -> Callable[[F], F]:
    """Register a function that takes a config of this class and the name of an option, and returns the option's value.

    For code that reads only ``config.lang``, the other options are then left out of the key. This applies to exactly
    this class, and not to its subclasses.
    """

    def register(function: F) -> F:
        declared.readers[cls] = function
        declared.changed()
        return function

    return register


def reads_callers_variables(*methods: str) -> None:
    """Functions or methods of these names look up their caller's variables, as in ``frame.query("n > @LIMIT")``.

    For code that calls one, the globals that its strings spell count too.
    """
    declared.frame_readers.update(methods)


def column(cls: type) -> Callable[[F], F]:
    """Register a function that hashes many small objects at once, which is quicker than an identity for each.

    It takes a list of objects of one type, and returns buffers that tell them apart as their identities do; or
    ``NotImplemented``.
    """

    def register(function: F) -> F:
        declared.columns[cls] = function
        return function

    return register


def class_fields(function: F) -> F:
    """Register a function that takes any class of the user's, and returns by name what else counts for that class."""
    declared.class_fields.append(function)
    return function
