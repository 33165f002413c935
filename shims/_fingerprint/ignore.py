"""`shims.ignore`: keeping a name out of fingerprints on purpose.

The decorator only checks the names, and stores them on the function or class in the attribute `MARK`. The rules read
them back through the other functions here. The switch SHIMS_IGNORE adds names that apply to every function. A name with
a dot, such as "args.output_dir", is followed to its object by `code.ignoring`.
"""

from __future__ import annotations

import inspect
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any, Callable, Iterator, Mapping, TypeVar

from .._base import switches
from .._base.errors import ShimsError
from .bytecode.summaries import summarize

T = TypeVar("T")

MARK = "__shims_ignore__"
_MOST_SUGGESTIONS = 30
_parse_switch = lru_cache(maxsize=8)(switches.ignored)


def ignore(*names: str) -> Callable[[T], T]:
    """Decorator: leave ``names`` out of fingerprints, as they don't change the result.

    On a function, each is one of its arguments, or a global or closure variable that it reads, or a field or key under
    one of those, as in ``"args.output_dir"``. On a class, each is a field of its instances.
    A name that doesn't exist raises `ShimsError`.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise ShimsError('shims.ignore takes names. Write, say, @shims.ignore("verbose", "RUN_NAME").')

    def mark(target: T) -> T:
        if isinstance(target, (staticmethod, classmethod)):
            _mark(target.__func__, names)
        else:
            _mark(target, names)
        return target

    return mark


def _mark(target: Any, names: tuple[str, ...]) -> None:
    """Check that a class or function has all the names, and add them to its `MARK`."""
    if isinstance(target, type):
        fields = set(_field_names(target))
        for name in names:
            if name not in fields or _has_empty_segment(name):
                raise _no_such_name(name, target, "field", fields)
        _add_names(target, names)
        return

    # Under other decorators, both the wrapper and the function within are marked, as the walk may meet either.
    function = inspect.unwrap(target)
    if not isinstance(function, FunctionType):
        raise ShimsError(f"shims.ignore can't mark a {type(target).__name__}. Put it on a function or a class.")
    variables = _variable_names(function)
    for name in names:
        if name.partition(".")[0] not in variables or _has_empty_segment(name):
            raise _no_such_name(name, target, "argument, global or closure variable", variables)
    _add_names(target, names)
    _add_names(function, names)


def _has_empty_segment(name: str) -> bool:
    return "" in name.split(".")


def _no_such_name(name: str, target: Any, what: str, known: set[str]) -> ShimsError:
    choices = sorted(choice for choice in known if not choice.startswith("__"))
    shown = ", ".join(choices[:_MOST_SUGGESTIONS]) or "none"
    return ShimsError(f"cannot ignore {name!r}: {target.__qualname__} has no such {what}. Choose from: {shown}.")


def _add_names(target: object, names: tuple[str, ...]) -> None:
    setattr(target, MARK, frozenset(names) | vars(target).get(MARK, frozenset()))


def _variable_names(function: FunctionType) -> set[str]:
    """Return the names of a function's parameters, of its closure variables and of the globals that it reads."""
    code = function.__code__
    summary = summarize(code)
    names = {*inspect.signature(function).parameters, *code.co_freevars}
    names.update(dotted[0] for dotted in summary.globals)
    if code.co_flags & inspect.CO_VARKEYWORDS:  # a key of **kwargs exists if the function spells it out
        names.update(summary.strings)
    return names


def _field_names(cls: type) -> Iterator[str]:
    """Yield each name that may be a field of an instance: annotations, members, and any `self.name` in a method."""
    for base in cls.__mro__[:-1]:  # without `object`
        yield from getattr(base, "__annotations__", ())
        for name, member in vars(base).items():
            yield name
            if isinstance(member, FunctionType):
                yield from summarize(inspect.unwrap(member).__code__).own_names


def ignored_fields(cls: type) -> frozenset[str]:
    """Return the fields that `ignore` names on a class or on any of its bases."""
    return frozenset().union(*(vars(base).get(MARK, ()) for base in cls.__mro__))


def ignored_arguments(function: object) -> frozenset[str]:
    """Return all the names that are ignored for a callable: those of its decorator, and those in SHIMS_IGNORE."""
    return marked_names(function) | _parse_switch(switches.text("SHIMS_IGNORE"))


def marked_names(function: object) -> frozenset[str]:
    """Return the names that `ignore` was given for a function, a method, a partial or a callable object."""
    if type(function) is FunctionType:
        names: frozenset[str] = vars(function).get(MARK, frozenset())
        return names
    while isinstance(function, (MethodType, partial)):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    call_method = inspect.getattr_static(type(function), "__call__", None)
    marked = call_method if isinstance(call_method, FunctionType) else function
    if isinstance(marked, type):  # the names on a class are fields, and not arguments
        return frozenset()
    return frozenset(inspect.getattr_static(marked, MARK, ()))


def without_ignored(function: object, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments for a function, without those that are ignored."""
    ignored = ignored_arguments(function)
    return {name: value for name, value in keywords.items() if name not in ignored}
