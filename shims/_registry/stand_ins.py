"""Stand-ins: subclasses that remember what a native type forgets, and take over its public name."""

from __future__ import annotations

import copyreg
import sys
from types import FunctionType, MethodType

from .._base import aliases, ledger
from .._base.catalog import entry_of
from .._base.definitions import look_up
from .._base.errors import ShimsError, Unrecorded
from . import activation, declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    T = TypeVar("T", bound=type)


def stand_in(cls: T) -> T:
    """Class decorator: put this subclass wherever loaded modules hold its first base.

    Attributes that the class body declares (``_model: shims.File | None = None``) are its record, for its recipe to
    read. Any others, and a user's subclass, are carried through pickles and fingerprints without the recipe's help.
    """
    original = cls.__bases__[0] if isinstance(cls, type) else object
    if original is object:
        raise ShimsError(f"{cls!r} can't be a stand-in. Decorate a class whose first base is the type to replace.")
    cls.__shims_original__ = original  # type: ignore[attr-defined]
    cls.__shims_module__ = cls.__module__  # type: ignore[attr-defined]
    cls.__doc__ = original.__doc__ if entry_of(cls.__module__) else cls.__doc__
    if "__setstate__" not in vars(cls):
        cls.__setstate__ = _set_attributes  # type: ignore[attr-defined]
    declared.replaced[original] = cls
    declared.changed()
    activation.on_activation(cls.__module__, lambda: _take_over(original, cls))
    return cls


def is_stand_in(cls: type) -> bool:
    return "__shims_original__" in vars(cls)


def subclass_of(obj: object) -> type | None:
    """The user's subclass of a stand-in, if ``obj`` has one."""
    cls = type(obj)
    if is_stand_in(cls):
        return None
    if any(vars(sub).get("__slots__") for sub in cls.__mro__):
        raise ShimsError("its class has __slots__, which a rebuilt object can't take. Use plain attributes.")
    return cls


def attributes(obj: Any) -> Any:
    """The state that the user added to a stand-in."""
    mro = type(obj).__mro__
    first = next(index for index, cls in enumerate(mro) if is_stand_in(cls))
    state = obj.__getstate__() if any("__getstate__" in vars(cls) for cls in mro[:first]) else vars(obj)
    if type(state) is not dict:
        return state
    record = {name for cls in mro if is_stand_in(cls) for name in (*vars(cls), *getattr(cls, "__annotations__", ()))}
    # An attribute that hides a method is the user's patch, not part of the record.
    return {name: value for name, value in state.items() if name not in record or _is_method(type(obj), name)}


def _is_method(cls: type, name: str) -> bool:
    return callable(getattr(cls, name, None))


def _set_attributes(obj: object, state: dict[str, Any]) -> None:
    vars(obj).update(state)


def _take_over(original: type, cls: type) -> None:
    def reduce_unrecorded(obj: Any) -> Any:
        try:
            rebuild, *rest = obj.__reduce_ex__(2)
        except Exception:
            rebuild = None
        if rebuild is original:  # the library's own pickle works, but its name now leads to the stand-in
            return (cls, *rest)
        from .._base import refusal  # late, as it imports pickle

        raise refusal.of(original, Unrecorded())

    shim = cls.__module__
    activation.when_imported(shim, "dill", _pickle_methods_by_name)
    if original not in copyreg.dispatch_table:
        ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", original, reduce_unrecorded, "reducer")
    aliases.replace(original, cls, original.__module__, but_in=shim)
    ledger.enter("stand-in", ledger.name_of(original), lambda: setattr(cls, "__module__", shim))
    # Programs ask an object's class for its module. Only a shim that a pickle can activate may so hide its own.
    if entry_of(shim) is not None and look_up(original) is cls and cls.__qualname__ == original.__qualname__:
        cls.__module__ = original.__module__


def _pickle_methods_by_name() -> None:
    """dill binds a method's function to whatever its object loads as. On a pool's placeholder, Cython's would crash."""
    dispatch = sys.modules["dill"].Pickler.dispatch
    own = dispatch[MethodType]
    if own.__module__ == __name__:
        return

    def save_method(pickler: Any, method: Any) -> None:
        owner, name = method.__self__, getattr(method.__func__, "__name__", "")
        is_native = type(method.__func__) is not FunctionType and any(map(is_stand_in, type(owner).__mro__))
        if is_native and getattr(owner, name, None) == method:
            pickler.save_reduce(getattr, (owner, name), obj=method)
        else:
            own(pickler, method)

    with ledger.on_behalf_of(ledger.CORE):  # it serves the stand-ins of all shims
        ledger.set_item(dispatch, "dill.Pickler.dispatch", MethodType, save_method, "reducer")
