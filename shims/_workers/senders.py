"""Choosing whether a definition goes by name or by value, and which of the script's globals go along.

It goes by value if it has no name to be found under, as a lambda or a local class has none, or if it is one of the
script's that the receiver lacks. It then behaves in the worker as a named one does. So a function doesn't get a private
copy of its globals, but works on those of its module there, where a pool's initializer may have put something.

dill sends all such definitions by value itself, but without the script's globals. There, we only add those.

Most pickles need only the choice, so the modules that take a definition apart are imported when one has to be.
"""

from __future__ import annotations

import functools
import pickle
import weakref
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Iterable

from .._base import forks
from .._base.definitions import MAIN, look_up
from . import members, names, receivers
from .names import CachedFunction, Definition, Namespace
from .receivers import Receiver

if TYPE_CHECKING:
    from .variables import Parcel

Pickler = Any
Reduced = Any  # what `__reduce__` returns, or NotImplemented to leave the object to the pickler

_unseen_in_reach: weakref.WeakKeyDictionary[Definition, list[str]] = weakref.WeakKeyDictionary()


def of(pickler: Pickler) -> Sender:
    attributes = pickler.__dict__
    if "_shims_sender" not in attributes:
        cls = DillSender if hasattr(pickler, "settings") else Sender
        attributes["_shims_sender"] = cls(pickler.dispatch_table)
    sender: Sender = attributes["_shims_sender"]
    return sender


class Sender:
    """Makes the choices for one pickle. ``table`` is its pickler's table of reducers."""

    package = "multiprocessing"

    def __init__(self, table: dict[type, Any]) -> None:
        self._table = table
        self._receiver: Receiver | None = None
        self._parcel: Parcel | None = None
        self._private_globals: dict[int, Namespace] = {}

    @property
    def receiver(self) -> Receiver:
        if self._receiver is None:
            self._receiver = receivers.current(self.package)
        return self._receiver

    @property
    def parcel(self) -> Parcel:
        """The globals that go with this pickle. Asking for it also readies the pickler for definitions by value."""
        if self._parcel is None:
            with forks.must_wait:
                from . import variables
            self._parcel = variables.Parcel(by_dill=self.package == "multiprocess")
            if self.package == "multiprocessing":
                self._table.update({**members.reducers(), **self._table})
        return self._parcel

    def reduce(self, obj: Any) -> Reduced:
        if type(obj) is MethodType:
            return members.reduce_method(obj, may_be_unfinished=self._parcel is not None)
        if isinstance(obj, functools.cached_property):
            return members.reduce_cached_property(obj)
        if type(obj) in self._table or not hasattr(obj, "__qualname__"):  # the first: its metaclass has a reducer
            return NotImplemented
        if look_up(obj) is not obj:
            return NotImplemented if _pickles_by_itself(obj) else self._by_value(obj)
        if obj.__module__ not in MAIN:
            return names.reduce_while_importing(obj)
        if self.receiver.lacks(obj.__qualname__.partition(".")[0]):
            return self._by_value(obj)
        reduced = self._by_name(obj)
        if reduced is NotImplemented:
            receivers.note_that_pool_has(obj)
        return reduced

    def _by_name(self, obj: Definition) -> Reduced:
        """A spawned worker has this definition, but not the globals under the guard that it names. Those go along."""
        unseen = self.receiver.unseen()
        # A class goes with every instance, and its methods may be for the driver alone. So it only brings them once.
        if not unseen or (isinstance(obj, type) and not receivers.is_spawning(self.package)):
            return NotImplemented
        needed = _unseen_in_reach.get(obj)
        if needed is None:
            needed = _unseen_in_reach[obj] = [name for name in self._reach(obj) if name in unseen]
        if not needed:
            return NotImplemented
        return names.find, ("__main__", obj.__qualname__), self.parcel.sending(needed), None, None, _set_nothing

    def _by_value(self, obj: Definition) -> Reduced:
        parcel = self.parcel
        if type(obj) is FunctionType:
            return self._function(obj)
        if type(obj) is CachedFunction:
            return members.reduce_cached_function(obj)
        with forks.must_wait:
            from . import classes
        return classes.reduce(obj, parcel.namespace)

    def _function(self, function: FunctionType) -> Reduced:
        parcel = self.parcel
        from .._loader import callbacks, functions

        module = function.__globals__.get("__name__")
        if function.__globals__ is names.main_globals():
            sending = parcel.sending(filter(self._goes_along, self._reach(function)))
            named = functions.globals_of(function)
            default = functools.partial(parcel.as_global, named, sending)
            return functions.reduce(function, parcel.namespace, as_it_is, sending, prepare_default=default)
        if module not in MAIN and names.has_importable_globals(function):
            return functions.reduce(function, functions.Result(names.find, module, "__dict__"), as_it_is)
        # `exec` has made the function, so no process can find its globals.
        namespace = self._private_globals.setdefault(id(function.__globals__), {"__name__": module})
        filling = functions.Result(callbacks.set_globals, namespace, functions.globals_of(function))
        return functions.reduce(function, namespace, as_it_is, filling)

    def _goes_along(self, name: str) -> bool:
        """Whether a global that a function reaches is sent with that function."""
        if names.is_defined_as(names.main_globals().get(name), name):
            return self.receiver.lacks(name)
        return not self.receiver.shares(name)

    def _reach(self, definition: Definition) -> list[str]:
        """The script's globals that a definition names, also by way of those definitions that stay behind."""
        with forks.must_wait:
            from .._loader.functions import global_names

        main = names.main_globals()
        found: dict[str, None] = {}
        to_search = [definition]
        while to_search:
            for function in names.functions_of(to_search.pop()):
                new: Iterable[str] = global_names(function) if function.__globals__ is main else ()
                new = [name for name in new if name not in found]
                found.update(dict.fromkeys(new))
                staying = [name for name in new if names.is_defined_as(main.get(name), name)]
                to_search += [main[name] for name in staying if not self.receiver.lacks(name)]
        return list(found)


class DillSender(Sender):
    package = "multiprocess"

    def reduce(self, obj: Any) -> Reduced:
        if type(obj) is not FunctionType and not isinstance(obj, type):
            return NotImplemented
        if obj.__module__ not in MAIN and look_up(obj) is obj:
            return names.reduce_while_importing(obj)
        if isinstance(obj, type):
            return self._reduce_class(obj)
        if obj.__globals__ is names.main_globals():
            is_ours = any(map(self._goes_along, self._reach(obj)))
        else:  # dill would import these modules, to look for the function and its globals. A wrapper has two.
            is_ours = any(
                names.is_being_imported(str(name)) for name in (obj.__module__, obj.__globals__.get("__name__"))
            )
        return self._function(obj) if is_ours else NotImplemented

    def _reduce_class(self, cls: type) -> Reduced:
        """dill would send the driver a copy of the driver's own exception class, which no ``except`` there names."""
        is_scripts_exception = issubclass(cls, BaseException) and cls.__module__ in MAIN and look_up(cls) is not None
        if is_scripts_exception and type(self.receiver) is receivers.Parent:
            return names.find, ("__main__", cls.__qualname__)
        return NotImplemented

    def _goes_along(self, name: str) -> bool:
        return name in names.main_globals() and self.receiver.lacks(name)


def _pickles_by_itself(obj: Definition) -> bool:
    """pickle also finds what a lazy module makes on demand, and knows a few types that have no name."""
    if "<" in obj.__qualname__ or names.is_being_imported(obj.__module__):
        return False
    try:
        pickle.dumps(obj)
    except Exception:
        return False
    return True


def as_it_is(value: object) -> object:
    return value


def _set_nothing(obj: object, state: object) -> None:
    """Takes a state that is only there for the side effects of loading it."""
