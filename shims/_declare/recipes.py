"""Putting a recipe in pickle's way."""

from __future__ import annotations

import copyreg
import sys

from .. import _loader
from .._base import forks, refusal
from .._base.errors import ShimsError, cause_of, type_name, warn_once
from .._registry import activation, declared, stand_ins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    F = TypeVar("F", bound=declared.View)


def recipe(cls: type | str) -> Callable[[F], F]:
    """Register a reducer for ``cls`` and its subclasses: it returns ``(rebuild, args)`` or ``(rebuild, args, state)``.

    It may return ``NotImplemented`` to leave an object to the library's own pickle, or raise `ShimsError` to refuse.
    The name and arguments of ``rebuild`` end up in users' pickles, so they must keep working.
    ``cls`` may be ``"module:Class"``, which waits for that module to be imported.
    """

    def register(reducer: F) -> F:
        def declare(found: type) -> None:
            declared.recipes[found] = reducer
            if stand_ins.is_stand_in(found):
                _attach(found, reducer)
            else:
                activation.on_activation(reducer.__module__, lambda: _attach(found, reducer))

        declared.with_class(cls, reducer.__module__, declare)
        return reducer

    return register


def refuse(cls: type | str, why: str, *, when: Callable[[Any], bool] = lambda obj: True) -> None:
    """Neither pickle nor key instances of ``cls``, as a copy would be wrong. ``why`` gives the cause, then the fix."""

    def reducer(obj: Any) -> Any:
        if when(obj):
            raise ShimsError(why)
        return NotImplemented

    reducer.__module__ = sys._getframe(1).f_globals.get("__name__", "")
    recipe(cls)(reducer)


def _attach(cls: type, reducer: declared.View) -> None:
    own: Any = vars(cls).get("__reduce_ex__")
    own = getattr(own, "own", own)  # a second recipe replaces the first
    registered: Any = copyreg.dispatch_table.get(cls)
    registered = getattr(registered, "registered", registered)

    def __reduce_ex__(obj: Any, protocol: int = 4) -> Any:
        if type(obj) is cls or not declared.has_own_reduce(type(obj), cls):
            with forks.must_wait:
                reduced = _by_recipe(obj, cls, reducer)
            if reduced is not NotImplemented:
                return reduced
        if registered and type(obj) is cls:
            return registered(obj)
        return own(obj, protocol) if own else super(cls, obj).__reduce_ex__(protocol)  # type: ignore[arg-type]

    vars(__reduce_ex__).update(own=own, registered=registered)
    try:
        cls.__reduce_ex__ = __reduce_ex__  # type: ignore[method-assign]
    except (TypeError, AttributeError):  # a native type: copyreg matches it, but not its subclasses
        copyreg.pickle(cls, __reduce_ex__)
    else:
        copyreg.dispatch_table.pop(cls, None)


def _by_recipe(obj: Any, cls: type, reducer: declared.View) -> Any:
    try:
        reduced = reducer(obj)
        if reduced is NotImplemented or type(reduced) is declared.Direct:
            return getattr(reduced, "reduced", reduced)
        return _through_loader(obj, cls, reducer.__module__, reduced)
    except ShimsError as error:
        raise refusal.of(type(obj), error) from error.__cause__
    except (RecursionError, MemoryError, Warning):  # these are no fault of the shim's
        raise
    except Exception as error:
        warn_once(
            f"the recipe for {type_name(cls)} in {reducer.__module__} failed: {cause_of(error)}\n"
            "It is pickled as it would be without shims, so a copy may lose state. Report this with the output of "
            "`python -m shims doctor`.",
            about=f"the recipe in {reducer.__module__}",
        )
        return NotImplemented


def _through_loader(obj: Any, cls: type, shim: str, reduced: Any) -> tuple[Any, ...]:
    if not (isinstance(reduced, tuple) and len(reduced) >= 2 and callable(reduced[0]) and type(reduced[1]) is tuple):
        raise ShimsError(f"its recipe in {shim} returned a {type(reduced).__name__}. Return (rebuild, (args, ...)).")
    rebuild, args, *rest = reduced
    subclass = None
    if stand_ins.is_stand_in(cls):
        if rest:
            raise ShimsError(f"its recipe in {shim} returned a state. For a stand-in, pass it among the arguments.")
        subclass, rest = stand_ins.subclass_of(obj), [stand_ins.attributes(obj) or None]
    return (*_loader.pack(shim, type_name(type(obj)), rebuild, args, subclass), *rest)
