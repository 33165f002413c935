"""`shims.recipe` and `shims.refuse`: making pickle ask a shim how an object is rebuilt.

A recipe is a *reducer*: a function from an object to ``(rebuild, args)``, as ``__reduce__`` is. On activation the class
gets a ``__reduce_ex__`` of ours, which chooses between the recipe and the class's own way to be pickled:

- The class's own way is used if the recipe returns ``NotImplemented`` or has a fault, if a subclass has its own
  ``__reduce__``, and while Python exits.
- `copy.copy` also calls ``__reduce_ex__``. It gets the class's own way if that makes a plain shallow copy.
- Otherwise the recipe's result is wrapped in a call of `_loader.load`, which verifies files and reports errors.
"""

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
from . import instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, TypeVar

    Reduced = Any  # what `__reduce__` returns: mostly (rebuild, args, state, ...). From a reducer, also NotImplemented.
    Reducer = Callable[[Any], Reduced]
    F = TypeVar("F", bound=Reducer)


# These come from the object or the program, not from a fault in the shim. So they are raised, and not guarded against.
_NOT_THE_SHIMS = (RecursionError, MemoryError, Warning)


def recipe(cls: type | str, *, unless_getstate: bool = False) -> Callable[[F], F]:
    """Register a reducer for ``cls`` and its subclasses: it returns ``(rebuild, args)`` or ``(rebuild, args, state)``.

    It may return ``NotImplemented`` to leave an object to the library's own pickle, or raise `ShimsError` to refuse.
    The name and arguments of ``rebuild`` end up in users' pickles, so they must keep working.
    ``cls`` may be ``"module:Class"``, which waits for that module to be imported.

    A subclass's own ``__reduce__`` always wins over the recipe. With ``unless_getstate=True``, so does a
    ``__getstate__`` from outside the package that defines ``cls``. If ``cls`` is sealed, pickle doesn't use the recipe
    for its subclasses.
    """

    def register(reducer: F) -> F:
        def declare(resolved: type) -> None:
            _declare(resolved, instances.unless_getstate(resolved, reducer) if unless_getstate else reducer)

        activation.with_class(reducer.__module__, cls, declare)
        return reducer

    return register


def refuse(cls: type | str, why: str, *, when: Callable[[Any], bool] = lambda obj: True) -> None:
    """Neither pickle nor key instances of ``cls``, as a copy would be wrong. ``why`` gives the cause, then the fix."""

    def reducer(obj: Any) -> Any:
        if when(obj):
            raise ShimsError(why)
        return NotImplemented

    reducer.__module__ = sys._getframe(1).f_globals.get("__name__", "")  # which tells whose declaration this is
    recipe(cls)(reducer)


def _declare(cls: type, reducer: Reducer) -> None:
    """Fingerprints use the recipe from now on. A library's class is changed only when its shim is activated."""
    declared.recipes[cls] = reducer
    is_ours = stand_ins.is_stand_in(cls) or cls.__module__.startswith("shims.")
    if is_ours:
        with ledger.on_behalf_of(ledger.OWN):
            _attach(cls, reducer)
    else:
        activation.on_activation(reducer.__module__, lambda: _attach(cls, reducer))


def _attach(cls: type, reducer: Reducer) -> None:
    """Put the recipe where pickle looks: in the class, or in copyreg's dispatch table if the class is sealed."""
    reduce_ex = _make_reduce_ex(cls, reducer)
    try:
        ledger.set_attribute(cls, "__reduce_ex__", reduce_ex, "reducer")
    except (TypeError, AttributeError):  # the dispatch table matches the class itself, but not its subclasses
        ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", cls, reduce_ex, "reducer")
    else:
        if cls in copyreg.dispatch_table:  # pickle would prefer that entry to the method
            ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", cls, ABSENT, "removed")


def _make_reduce_ex(cls: type, reducer: Reducer) -> Callable[[object, int], Reduced]:
    """A guarded ``__reduce_ex__`` that tries the recipe, and falls back on the way that the class has now."""
    # The class may have a method (`own`), and an entry in the dispatch table (`registered`). If either is from an
    # earlier recipe, take what that one fell back on, so that a second recipe replaces the first.
    own: Any = vars(cls).get("__reduce_ex__")
    own = getattr(own, "own", own)
    registered: Any = copyreg.dispatch_table.get(cls)
    registered = getattr(registered, "registered", registered)
    where = f"the recipe for {type_name(cls)} in {reducer.__module__}"
    # An object may be pickled while Python exits, when globals and builtins are gone. The closure keeps these.
    is_exiting = sys.is_finalizing
    exact_type = type
    above = super

    def by_itself(obj: Any, protocol: int) -> Reduced:
        if registered and exact_type(obj) is cls:
            return registered(obj)
        if own:
            return own(obj, protocol)
        return above(cls, obj).__reduce_ex__(protocol)

    def __reduce_ex__(obj: Any, protocol: int = 4) -> Reduced:
        if not is_exiting():
            with Guard(where, but=_NOT_THE_SHIMS), forks.must_wait:
                reduced = _reduce(obj, cls, reducer, lambda: by_itself(obj, protocol))
                if reduced is not NotImplemented:
                    return reduced
        return by_itself(obj, protocol)

    # In the key of a user's class, this method counts by these three attributes and by nothing else.
    vars(__reduce_ex__).update(recipe=reducer, own=own, registered=registered)
    return __reduce_ex__


def _reduce(obj: object, cls: type, reducer: Reducer, by_itself: Callable[[], Reduced]) -> Reduced:
    """What pickle or `copy` is to get, or NotImplemented for the class's own way, which ``by_itself`` gives."""
    if type(obj) is not cls and declared.has_own_reduce(type(obj), cls):
        return NotImplemented
    if _is_for_shallow_copy():
        return _for_shallow_copy(obj, cls, reducer, by_itself)
    return _by_recipe(obj, cls, reducer)


def _is_for_shallow_copy() -> bool:
    """Whether `copy.copy` is the caller, past the frames of this module and of any subclass's ``__reduce_ex__``."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (frame.f_globals is globals() or frame.f_code.co_name == "__reduce_ex__"):
        frame = frame.f_back
    return frame is not None and frame.f_code is copy.copy.__code__


def _for_shallow_copy(obj: object, cls: type, reducer: Reducer, by_itself: Callable[[], Reduced]) -> Reduced:
    """A shallow copy that works without shims must not get a second client or open file, nor a refusal."""
    try:
        without_shims = by_itself()
    except Exception:  # there is no such copy without shims
        return _by_recipe(obj, cls, reducer)
    try:
        if _shares_fields(without_shims, obj):
            return without_shims
        # The library rebuilds the object for a copy, and may lose state on the way, as its pickle does.
        return _by_recipe(obj, cls, reducer)
    except ShimsError:
        return without_shims


def _shares_fields(reduced: Reduced, obj: object) -> bool:
    """Whether ``reduced`` is what `object.__reduce_ex__` gives for attributes and slots, with no attribute dropped."""
    if type(reduced) is not tuple or reduced[0] is not copyreg.__newobj__:  # type: ignore[attr-defined]
        return False
    state = reduced[2] if len(reduced) > 2 else None
    parts = state if type(state) is tuple else (state,)  # (attributes, slots), or the attributes alone
    names: set[str] = set()
    for part in parts:
        if type(part) is dict:
            names.update(part)
        elif part is not None:
            return False
    return names.issuperset(getattr(obj, "__dict__", ()))


def _by_recipe(obj: object, cls: type, reducer: Reducer) -> Reduced:
    """Call the reducer. A refusal is raised as an error of pickle's kind, with the name of the object's type."""
    try:
        reduced = reducer(obj)
        if reduced is NotImplemented:
            return NotImplemented
        if type(reduced) is declared.Direct:
            return reduced.reduced
        return _through_loader(obj, cls, reducer.__module__, reduced)
    except ShimsError as error:
        raise refusal.of(type(obj), error) from error.__cause__


def _through_loader(obj: object, cls: type, shim: str, reduced: Reduced) -> tuple[Any, ...]:
    """Wrap a recipe's call in one of `_loader.load`. Any state stays outside, for pickle to set afterwards."""
    if not (isinstance(reduced, tuple) and len(reduced) >= 2 and callable(reduced[0]) and type(reduced[1]) is tuple):
        raise ShimsError(f"its recipe in {shim} returned a {type(reduced).__name__}. Return (rebuild, (args, ...)).")
    rebuild, args, *rest = reduced
    subclass = None
    if stand_ins.is_stand_in(cls):
        # The recipe rebuilds the bare stand-in. The user's subclass and attributes are added here.
        if rest:
            raise ShimsError(f"its recipe in {shim} returned a state. For a stand-in, pass it among the arguments.")
        subclass = stand_ins.subclass_of(obj)
        rest = [stand_ins.attributes(obj) or None]
    return (*_loader.pack(shim, type_name(type(obj)), rebuild, args, subclass), *rest)
