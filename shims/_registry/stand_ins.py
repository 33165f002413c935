"""Stand-ins: subclasses that remember what a native class forgets, and take over its public name.

A native object often can't say how it was made, and its class is sealed, so its ``__init__`` can't be wrapped. A shim
then subclasses it:

    @shims.stand_in
    class Handle(toy.Handle):
        _name = None

        def __init__(self, name):
            super().__init__(name)
            self._name = name

Once the shim is active, ``toy.Handle`` is this subclass. So ``toy.Handle("a")`` has a ``_name``, from which the shim's
recipe can rebuild it. An object from before that is of the original class, and its pickle is refused with a message
that says so, unless the library can pickle it by itself.

A stand-in has two marks in its own ``__dict__``: ``__shims_original__`` is the class that it replaces, and
``__shims_module__`` names the module in which it was written.
"""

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

    Attributes that the class body declares (``_model: shims.File | None = None``) are the shim's own, for its recipe to
    read. Any others, and a user's subclass, are carried through pickles and fingerprints without the recipe's help.
    """
    if not isinstance(cls, type) or cls.__bases__[0] is object:
        raise ShimsError(f"{cls!r} can't be a stand-in. Decorate a class whose first base is the type to replace.")
    original = cls.__bases__[0]
    cls.__shims_original__ = original  # type: ignore[attr-defined]
    cls.__shims_module__ = cls.__module__  # type: ignore[attr-defined]
    if entry_of(cls.__module__) is not None:  # a stand-in of the program's keeps its own docstring
        cls.__doc__ = original.__doc__
    if "__setstate__" not in vars(cls):
        cls.__setstate__ = _set_attributes  # type: ignore[attr-defined]
    declared.replaced[original] = cls
    declared.changed()
    activation.on_activation(cls.__module__, lambda: _take_over(original, cls))
    return cls


def is_stand_in(cls: type) -> bool:
    """Whether a class is itself a stand-in. A user's subclass of a stand-in is not."""
    return "__shims_original__" in vars(cls)


# What the user has added to an instance of a stand-in


def subclass_of(obj: object) -> type | None:
    """Return the object's class if that is a user's subclass of a stand-in, and None if it is the stand-in itself."""
    cls = type(obj)
    if is_stand_in(cls):
        return None
    if any(vars(base).get("__slots__") for base in cls.__mro__):
        raise ShimsError("its class has __slots__, which a rebuilt object can't take. Use plain attributes.")
    return cls


def attributes(obj: Any) -> Any:
    """Return the state that the user added to an object: its attributes, less those that the stand-in declares.

    If the user's subclass has a ``__getstate__``, that gives the state, which then needn't be a dict.
    """
    cls = type(obj)
    state = obj.__getstate__() if _has_users_getstate(cls) else vars(obj)
    if type(state) is not dict:
        return state
    shims_names = _names_in_stand_ins(cls)
    # An attribute that hides a method is the user's patch, even though the stand-in's body has that name.
    return {name: value for name, value in state.items() if name not in shims_names or _is_method(cls, name)}


def _has_users_getstate(cls: type) -> bool:
    """Whether a class that comes before the stand-in in the method resolution order defines ``__getstate__``."""
    for base in cls.__mro__:
        if is_stand_in(base):
            break
        if "__getstate__" in vars(base):
            return True
    return False


def _names_in_stand_ins(cls: type) -> set[str]:
    """Return the names that are assigned or annotated in the body of a stand-in, or of any that it derives from."""
    names: set[str] = set()
    for base in cls.__mro__:
        if is_stand_in(base):
            names.update(vars(base), getattr(base, "__annotations__", ()))
    return names


def _is_method(cls: type, name: str) -> bool:
    return callable(getattr(cls, name, None))


def _set_attributes(obj: object, state: dict[str, Any]) -> None:
    """The ``__setstate__`` of a stand-in that defines none. It restores what `attributes` returned."""
    vars(obj).update(state)


# Activation


def _take_over(original: type, cls: type) -> None:
    """Put the stand-in ``cls`` in the place of ``original``."""

    def reduce_unrecorded(obj: Any) -> Any:
        """Pickle an instance of the original class, which was made without the stand-in; or refuse."""
        try:
            rebuild, *rest = obj.__reduce_ex__(2)
        except Exception:
            rebuild = None
        if rebuild is original:  # the library's own pickle works, but the class's name now leads to the stand-in
            return (cls, *rest)
        from .._base import refusal  # late, as it imports pickle

        raise refusal.of(original, Unrecorded())

    shim = cls.__module__
    activation.when_imported(shim, "dill", _pickle_methods_by_name)
    if original not in copyreg.dispatch_table:
        ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", original, reduce_unrecorded, "reducer")
    aliases.replace(original, cls, original.__module__, but_in=shim)

    # Programs ask an object's class for its module, so the stand-in gives the library's. Only a shim in the catalog may
    # hide its own module like this, since only such a shim can be activated by a pickle.
    ledger.enter("stand-in", ledger.name_of(original), undo=lambda: setattr(cls, "__module__", shim))
    if entry_of(shim) is not None and look_up(original) is cls and cls.__qualname__ == original.__qualname__:
        cls.__module__ = original.__module__


def _pickle_methods_by_name() -> None:
    """Have dill pickle a native bound method of a stand-in, such as ``tagger.parse``, as ``getattr(tagger, "parse")``.

    By itself, dill binds the method's function to whatever the object loads as. In a pool's worker, an object that
    can't be rebuilt loads as a placeholder, and a Cython function that is called on a placeholder would crash.
    """
    dispatch = sys.modules["dill"].Pickler.dispatch
    own = dispatch[MethodType]  # dill's own function. Keys can hold the name of this closure variable.
    if own.__module__ == __name__:  # another stand-in has already done this
        return

    def save_method(pickler: Any, method: MethodType) -> None:
        owner = method.__self__
        name = getattr(method.__func__, "__name__", "")
        is_native = type(method.__func__) is not FunctionType
        if is_native and any(map(is_stand_in, type(owner).__mro__)) and getattr(owner, name, None) == method:
            pickler.save_reduce(getattr, (owner, name), obj=method)
        else:
            own(pickler, method)

    with ledger.on_behalf_of(ledger.CORE):  # it serves the stand-ins of all shims
        ledger.set_item(dispatch, "dill.Pickler.dispatch", MethodType, save_method, "reducer")
