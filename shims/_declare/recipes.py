"""Putting a recipe in pickle's way."""

from __future__ import annotations

import copy
import copyreg
import sys

from .. import _loader
from .._base import forks, ledger, refusal
from .._base.definitions import ABSENT
from .._base.errors import ShimsError, type_name
from .._base.guard import Guard
from .._registry import activation, declared, stand_ins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    F = TypeVar("F", bound=declared.View)


_NOT_THE_SHIMS = (RecursionError, MemoryError, Warning)  # these are no reason to settle for the library's pickle


def recipe(cls: type | str) -> Callable[[F], F]:
    """Register a reducer for ``cls`` and its subclasses: it returns ``(rebuild, args)`` or ``(rebuild, args, state)``.

    It may return ``NotImplemented`` to leave an object to the library's own pickle, or raise `ShimsError` to refuse.
    The name and arguments of ``rebuild`` end up in users' pickles, so they must keep working.
    ``cls`` may be ``"module:Class"``, which waits for that module to be imported.
    """

    def register(reducer: F) -> F:
        def declare(found: type) -> None:
            declared.recipes[found] = reducer
            if stand_ins.is_stand_in(found) or found.__module__.startswith("shims."):
                with ledger.on_behalf_of(ledger.OWN):
                    _attach(found, reducer)
            else:
                activation.on_activation(reducer.__module__, lambda: _attach(found, reducer))

        activation.with_class(reducer.__module__, cls, declare)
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
    is_exiting, where = sys.is_finalizing, f"the recipe for {type_name(cls)} in {reducer.__module__}"
    exact_type, above = type, super  # builtins too are gone at exit

    def by_itself(obj: Any, protocol: int) -> Any:
        if registered and exact_type(obj) is cls:
            return registered(obj)
        return own(obj, protocol) if own else above(cls, obj).__reduce_ex__(protocol)

    def __reduce_ex__(obj: Any, protocol: int = 4) -> Any:
        if not is_exiting():
            with Guard(where, but=_NOT_THE_SHIMS), forks.must_wait:
                reduced = _reduce(obj, cls, reducer, lambda: by_itself(obj, protocol))
                if reduced is not NotImplemented:
                    return reduced
        return by_itself(obj, protocol)

    vars(__reduce_ex__).update(recipe=reducer, own=own, registered=registered)  # all of it that counts in a key
    table = copyreg.dispatch_table, "copyreg.dispatch_table"
    try:
        ledger.set_attribute(cls, "__reduce_ex__", __reduce_ex__, "reducer")
    except (TypeError, AttributeError):  # a native type: copyreg matches it, but not its subclasses
        ledger.set_item(*table, cls, __reduce_ex__, "reducer")
    else:
        if cls in copyreg.dispatch_table:
            ledger.set_item(*table, cls, ABSENT, "removed")


def _reduce(obj: Any, cls: type, reducer: declared.View, by_itself: Callable[[], Any]) -> Any:
    """`copy.copy` asks for a pickle too, but must not get a second client or open file, nor a refusal."""
    if type(obj) is not cls and declared.has_own_reduce(type(obj), cls):
        return NotImplemented
    if not _is_for_shallow_copy():
        return _by_recipe(obj, cls, reducer)
    try:
        own = by_itself()
    except Exception:  # there is no such copy without shims
        return _by_recipe(obj, cls, reducer)
    try:  # a library's way that rebuilds the object may lose state, as its pickle does
        return own if _shares_fields(own, obj) else _by_recipe(obj, cls, reducer)
    except ShimsError:
        return own


def _is_for_shallow_copy() -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and (frame.f_globals is globals() or frame.f_code.co_name == "__reduce_ex__"):
        frame = frame.f_back
    return frame is not None and frame.f_code is copy.copy.__code__


def _shares_fields(reduced: Any, obj: Any) -> bool:
    """Whether this is what `object.__reduce_ex__` gives for attributes and slots, with no attribute dropped."""
    if type(reduced) is not tuple or reduced[0] is not copyreg.__newobj__:  # type: ignore[attr-defined]
        return False
    state = reduced[2] if len(reduced) > 2 else None
    parts = [part for part in (state if type(state) is tuple else [state]) if part is not None]
    return all(type(part) is dict for part in parts) and set(getattr(obj, "__dict__", ())) <= set().union(*parts)


def _by_recipe(obj: Any, cls: type, reducer: declared.View) -> Any:
    try:
        reduced = reducer(obj)
        if reduced is NotImplemented or type(reduced) is declared.Direct:
            return getattr(reduced, "reduced", reduced)
        return _through_loader(obj, cls, reducer.__module__, reduced)
    except ShimsError as error:
        raise refusal.of(type(obj), error) from error.__cause__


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
