"""Putting a function of ours in the place of a library's, so that the program can't tell the difference.

A replacement has the original's name, signature and documentation. It pickles by that name, binds as a method only if
the original does, and is guarded. It just calls the original once it is taken back, and while Python exits.
"""

from __future__ import annotations

import sys

from . import aliases, guard, ledger
from .definitions import ABSENT, is_module, look_up, member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

    Function = Callable[..., Any]


class Original:
    """The library's function, for one call of its replacement. It remembers how the library's part ended."""

    is_done = False
    result: Any = None
    error: BaseException | None = None
    progress: Any = None  # whatever our part leaves for the `alone` function

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self.result = self.function(*args, **kwargs)
        except Exception as error:
            self.error = error
            raise
        self.is_done = True
        return self.result


def by_itself(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    """The library's result, without running it twice."""
    return original.result if original.is_done else original(*args, **kwargs)


def guarded(
    function: Function, ours: Function, where: str, alone: Function = by_itself, entries: Sequence[ledger.Change] = ()
) -> Function:
    """A function that calls ``ours(original, *args, **kwargs)``; or ``alone`` in the same way, if that has a fault.

    ``entries`` will hold its own entry in the ledger, if it gets one.
    """
    is_exiting = sys.is_finalizing  # by then, the globals of this module may be gone

    def replacement(*args: Any, **kwargs: Any) -> Any:
        if is_exiting() or (entries and not entries[0].is_made):
            return function(*args, **kwargs)
        original = Original(function)
        try:
            try:
                return ours(original, *args, **kwargs)
            except Exception as error:
                if error is original.error or not guard.is_fault(error):
                    raise
                warning = guard.note(error, where)
            if original.error is not None:
                raise original.error
            try:
                return alone(original, *args, **kwargs)
            except TypeError:
                warning = ""  # the arguments were wrong, and that is the library's to say
                raise
            finally:
                guard.warn(warning, where)
        finally:
            original.error = None  # it leads back to this frame, and so would keep the arguments alive

    return replacement


class NativeLike:
    """Stands for a function that doesn't bind as a method, as a Python function would in ``class A: f = os.stat``."""

    __slots__ = ("__call", "__dict__", "__weakref__")  # apart from the attributes that it takes from the original
    __wrapped__: Any
    __qualname__: str

    def __init__(self, call: Function) -> None:
        self.__call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["__wrapped__"], name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __eq__(self, other: object) -> bool:  # shutil asks `os.stat in os.supports_fd`
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce_ex__(self, protocol: object) -> Any:
        from operator import itemgetter

        if look_up(self) is self:
            return self.__qualname__
        return itemgetter(0), ((self.__wrapped__,),)  # it was taken back, so the name leads to the original again


def wrap(
    owner: Any, name: str, ours: Function, *, alone: Function = by_itself, sealed: bool = False, everywhere: bool = True
) -> ledger.Change:
    """Have ``ours(original, *args, **kwargs)`` called for a function of a module, or a method of a class.

    A module's function is replaced ``everywhere`` that a loaded module holds it.
    """
    entries: list[ledger.Change] = []
    replacement = guarded(callable_of(owner, name), ours, f"{ledger.name_of(owner)}.{name}", alone, entries)
    change = put(owner, name, replacement, sealed=sealed)
    entries.append(change)
    if everywhere and is_module(owner):
        aliases.replace(change.original, change.new, owner.__name__)
    return change


def callable_of(owner: Any, name: str) -> Any:
    """What a replacement of this member has to call. For a method, it takes ``self`` first."""
    held = member(owner, name) if isinstance(owner, type) else ABSENT
    if isinstance(held, classmethod):
        return held.__func__
    is_method = hasattr(type(held), "__get__") and not isinstance(held, staticmethod)
    if not is_method or name in vars(owner) or getattr(getattr(owner, name), "__self__", None) is owner:
        return getattr(owner, name)

    def inherited(obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Found anew for each object, as its class may have another base that comes first."""
        if getattr(super(owner, type(obj)), name) is object.__init__ and owner.__new__ is not object.__new__:
            return None  # `object.__init__` refuses arguments as soon as a class has an `__init__` of its own
        return getattr(super(owner, obj), name)(*args, **kwargs)

    return inherited


def put(owner: Any, name: str, function: Function, *, sealed: bool = False) -> ledger.Change:
    """Enter a function in the ledger, made to look like the one that it replaces. It must see to its own guard."""
    return ledger.set_attribute(owner, name, disguised(owner, name, function), "wrapper", sealed=sealed)


def disguised(owner: Any, name: str, function: Any) -> Any:
    """The function as ``owner`` is to hold it."""
    from functools import update_wrapper  # late, as `import shims.auto` imports nothing that Python hasn't

    is_class = isinstance(owner, type)
    held = member(owner, name) if is_class else ABSENT
    original = held.__func__ if isinstance(held, classmethod) else getattr(owner, name)
    is_bound_to_class = getattr(original, "__self__", None) is owner
    is_method = hasattr(type(held), "__get__") and not isinstance(held, staticmethod) and not is_bound_to_class
    if not is_method and not _binds(original):
        function = NativeLike(function)
    update_wrapper(function, original)
    # Where pickle finds it.
    function.__name__ = name
    if is_class:
        function.__module__, function.__qualname__ = owner.__module__, f"{owner.__qualname__}.{name}"
    elif is_module(owner):
        function.__module__, function.__qualname__ = owner.__name__, name
    if isinstance(held, classmethod):
        return classmethod(function)
    return staticmethod(function) if is_class and not is_method else function


def _binds(function: Any) -> bool:
    return type("Holder", (), {"function": function})().function is not function


def is_replacement(function: Any) -> bool:
    return type(function) is NativeLike or getattr(function, "__globals__", None) is globals()
