"""`ignore`: keeping a name out of fingerprints on purpose."""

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
_parse = lru_cache(maxsize=8)(switches.ignored)


def ignore(*names: str) -> Callable[[T], T]:
    """Decorator: leave ``names`` out of fingerprints, as they don't change the result.

    On a function, each is one of its arguments, or a global or closure variable that it reads, or a field or key under
    one of those, as in ``"args.output_dir"``. On a class, each is a field of its instances.
    A name that doesn't exist raises `ShimsError`.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise ShimsError('shims.ignore takes names. Write, say, @shims.ignore("verbose", "RUN_NAME").')

    def mark(target: T) -> T:
        marked: Any = target.__func__ if isinstance(target, (staticmethod, classmethod)) else target
        holders: list[Any]
        if isinstance(marked, type):
            holders, known, what = [marked], set(_fields(marked)), "field"
        elif isinstance(inner := inspect.unwrap(marked), FunctionType):
            holders, known, what = [marked, inner], _variables(inner), "argument, global or closure variable"
        else:
            raise ShimsError(f"shims.ignore can't mark a {type(marked).__name__}. Put it on a function or a class.")
        for name in names:
            if (name if isinstance(marked, type) else name.partition(".")[0]) not in known or "" in name.split("."):
                fix = f"Choose from: {', '.join(sorted(n for n in known if not n.startswith('__'))[:30]) or 'none'}."
                raise ShimsError(f"cannot ignore {name!r}: {marked.__qualname__} has no such {what}. {fix}")
        for holder in holders:
            setattr(holder, MARK, frozenset(names) | vars(holder).get(MARK, frozenset()))
        return target

    return mark


def ignored_fields(cls: type) -> frozenset[str]:
    return frozenset().union(*(vars(base).get(MARK, ()) for base in cls.__mro__))


def ignored_arguments(function: Any) -> frozenset[str]:
    return own_names(function) | _parse(switches.text("SHIMS_IGNORE"))


def own_names(function: Any) -> frozenset[str]:
    """The ignored names of whatever is called: a function, a method, a partial or a callable object."""
    if type(function) is FunctionType:
        return vars(function).get(MARK, frozenset())  # type: ignore[no-any-return]
    while isinstance(function, (MethodType, partial)):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    call = inspect.getattr_static(type(function), "__call__", None)
    holder = call if isinstance(call, FunctionType) else function
    return frozenset(() if isinstance(holder, type) else inspect.getattr_static(holder, MARK, ()))


def without_ignored(function: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    ignored = ignored_arguments(function)
    return {name: value for name, value in keywords.items() if name not in ignored}


def _variables(function: FunctionType) -> set[str]:
    code = function.__code__
    summary = summarize(code)
    known = {*inspect.signature(function).parameters, *code.co_freevars, *(chain[0] for chain in summary.globals)}
    # A key of **kwargs exists if the function spells it out.
    return known | set(summary.strings) if code.co_flags & inspect.CO_VARKEYWORDS else known


def _fields(cls: type) -> Iterator[str]:
    for base in cls.__mro__[:-1]:
        yield from getattr(base, "__annotations__", ())
        for name, member in vars(base).items():
            yield name
            if isinstance(member, FunctionType):
                yield from summarize(inspect.unwrap(member).__code__).own_names
