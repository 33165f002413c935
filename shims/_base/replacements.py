"""Putting a function of ours in the place of a library's, so that the program can't tell the difference.

    def ours(original, size):
        result = original(size)
        ratios.append(1 / size)  # a bug, if size is 0
        return result

    change = wrap(toy, "load", ours)

`toy.load` is now a *replacement*. It has the original's name, signature and documentation, pickles by that name, and
binds as a method only if the original does. It is also guarded:

    toy.load(2)    calls ``ours(original, 2)``, and returns its result.
    toy.load(0)    has a fault in ``ours``. The program gets one warning, and the result that the library has already
                   given. Had ``ours`` failed before calling ``original``, the library would be called now.
    toy.load(-1)   makes the library raise, say, a ValueError. That reaches the program as it is, with no warning.
    toy.load(1, 2) has wrong arguments. The program gets the library's TypeError, not ours, and no warning.

After ``ledger.take_back_one(change)``, `toy.load` is the original again. If the program has kept the replacement, that
only calls the original from then on. So does every replacement while Python exits.

`wrap` does three things, each of which can also be had alone: `guarded` makes the function, `put` disguises it and puts
it in place, and `aliases.replace` follows it into other modules.
"""

from __future__ import annotations

import sys

from . import aliases, guard, ledger
from .definitions import ABSENT, is_module, look_up, member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence

    from .ledger import Owner

    Function = Callable[..., Any]  # a library's function, or one that takes the same arguments


# Calling: the guard around a wrapper


class Original:
    """The library's function, as our wrapper gets it. Each call of a replacement makes a new one.

    It remembers whether the library returned or raised. After a fault, that tells the library's exceptions from ours,
    and saves running the library's side effects twice.
    """

    is_done = False  # whether the library's function has returned
    result: Any = None
    error: BaseException | None = None
    progress: Any = None  # a wrapper may leave here how far it got, for the `alone` function to go on from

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
    """Return the library's own result, calling the library only if our wrapper hasn't already got that result."""
    if original.is_done:
        return original.result
    return original(*args, **kwargs)


def guarded(
    function: Function, ours: Function, where: str, alone: Function = by_itself, entries: Sequence[ledger.Change] = ()
) -> Function:
    """Return a function that calls ``ours(original, *args, **kwargs)``, with the library's ``function`` as original.

    After a fault in ``ours``, it calls ``alone`` in the same way, and warns "shims failed in ``where``".

    ``entries`` has nothing to do with the catalog. It is an empty list, to which the caller later adds the one
    `ledger.Change` that puts the result in place. Once that change is taken back, the result only calls ``function``.
    """
    is_exiting = sys.is_finalizing  # held in the closure, as this module's globals may be gone by the time it is true

    # Keys can hold the name of this function and those of its closure variables, so don't rename them. It is all one
    # function because each further one would add a frame to the user's tracebacks, and time to every call.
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
                warning = guard.count_fault(error, where)

            # There was a fault. This is outside the `except`, so that the fault isn't chained to the library's errors.
            if original.error is not None:  # the library raised first, and our wrapper then failed too
                raise original.error
            try:
                return alone(original, *args, **kwargs)
            except TypeError:
                warning = ""  # the program's arguments were wrong, which is the library's to report
                raise
            finally:
                guard.warn(warning, where)
        finally:
            original.error = None  # its traceback leads back to this frame, and so would keep the arguments alive

    return replacement


def is_replacement(function: object) -> bool:
    """Whether a function was made here, by `guarded` or as a `NativeLike`. Names can't tell, as they are disguised."""
    return type(function) is NativeLike or getattr(function, "__globals__", None) is globals()


# Putting in place


def wrap(
    owner: Owner,
    name: str,
    ours: Function,
    *,
    alone: Function = by_itself,
    sealed: bool = False,
    everywhere: bool = True,
    through: Function | None = None,
) -> ledger.Change:
    """Have ``ours(original, *args, **kwargs)`` called in the place of a module's function or a class's method.

    For a method, ``self`` is the first of ``args``. ``alone`` is as in `guarded`, and ``sealed`` as in
    `ledger.set_attribute`. With ``everywhere``, a module's function is also replaced in the other loaded modules that
    hold it. With ``through``, each call of the library's function is made as ``through(function, *args, **kwargs)``.
    """
    function = _function_to_call(owner, name)
    if through is not None:
        from functools import partial

        function = partial(through, function)
    its_change: list[ledger.Change] = []
    replacement = guarded(function, ours, f"{ledger.name_of(owner)}.{name}", alone, its_change)
    change = put(owner, name, replacement, sealed=sealed)
    its_change.append(change)
    if everywhere and is_module(owner):
        aliases.replace(change.original, change.new, owner.__name__)
    return change


class Reusable:
    """A `wrap`, in its owner alone, that is made and taken back again and again. The replacement is made only once."""

    def __init__(self, owner: Owner, name: str, ours: Function) -> None:
        self._owner = owner
        self._name = name
        self._ours = ours
        self._changes: list[ledger.Change] = []  # the latest one, for `guarded`

    def make(self) -> None:
        owner, name = self._owner, self._name
        if self._changes and vars(owner).get(name) is self._changes[0].original:
            self._changes[0] = ledger.set_attribute(owner, name, self._changes[0].new, "wrapper")
        else:  # the first time; or the program has put something else there, which may call our earlier replacement
            self._changes = []
            where = f"{ledger.name_of(owner)}.{name}"
            replacement = guarded(_function_to_call(owner, name), self._ours, where, entries=self._changes)
            self._changes.append(put(owner, name, replacement))


def put(owner: Owner, name: str, function: Function, *, sealed: bool = False) -> ledger.Change:
    """Replace a function or method with ``function``, disguised as the original. This adds no guard.

    `kit.put` is another function, which sets any attribute and disguises nothing.
    """
    return ledger.set_attribute(owner, name, _disguised(owner, name, function), "wrapper", sealed=sealed)


def _function_to_call(owner: Owner, name: str) -> Any:
    """Return the original that the replacement of ``owner.name`` is to call. A method takes ``self`` or ``cls``."""
    held = _class_member(owner, name)
    if isinstance(held, classmethod):
        return held.__func__
    if not _is_descriptor_of_method(held) or name in vars(owner):
        return getattr(owner, name)
    if _is_bound_to(owner, getattr(owner, name)):
        return getattr(owner, name)

    def inherited(obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call the method that ``owner`` only inherits, as `super` would.

        The method is looked up for each object. In ``class Mine(Owner, Mixin)``, it may be Mixin's.
        """
        if getattr(super(owner, type(obj)), name) is object.__init__ and owner.__new__ is not object.__new__:
            return None  # `object.__init__` refuses arguments as soon as a class has an `__init__` of its own
        return getattr(super(owner, obj), name)(*args, **kwargs)

    return inherited


# The disguise


def _disguised(owner: Owner, name: str, function: Any) -> object:
    """Make ``function`` look and bind like ``owner.name``, and return what ``owner`` is to hold in its place."""
    from functools import update_wrapper  # late, as `import shims.auto` imports nothing that Python hasn't

    is_class = isinstance(owner, type)
    held = _class_member(owner, name)
    original = held.__func__ if isinstance(held, classmethod) else getattr(owner, name)
    is_bound_to_owner = _is_bound_to(owner, original)
    is_method = _is_descriptor_of_method(held) and not is_bound_to_owner

    if not is_method and not _would_bind_as_method(original):
        function = NativeLike(function)
    update_wrapper(function, original)

    # Pickle finds a function by these names. They must lead to the replacement, wherever the original was defined.
    function.__name__ = name
    if is_class:
        function.__module__ = owner.__module__
        function.__qualname__ = f"{owner.__qualname__}.{name}"
    elif is_module(owner):
        function.__module__ = owner.__name__
        function.__qualname__ = name

    if isinstance(held, classmethod):
        return classmethod(function)
    if is_class and not is_method:
        return staticmethod(function)
    return function


def _class_member(owner: Owner, name: str) -> object:
    """Return what a class or one of its bases holds under a name. An owner that is no class gives `ABSENT`."""
    return member(owner, name) if isinstance(owner, type) else ABSENT


def _is_descriptor_of_method(held: object) -> bool:
    """Whether a member of a class is passed the object or the class when it is called."""
    return hasattr(type(held), "__get__") and not isinstance(held, staticmethod)


def _is_bound_to(owner: Owner, function: object) -> bool:
    """Whether a function already has its owner as ``self``, as a native class method such as `dict.fromkeys` does."""
    return getattr(function, "__self__", None) is owner


def _would_bind_as_method(function: object) -> bool:
    """Whether a function becomes a method when a class holds it. Python functions do, and most native ones don't."""
    holder = type("Holder", (), {"function": function})()
    return holder.function is not function


class NativeLike:
    """A replacement for a function that doesn't bind as a method, such as a native one.

    After ``class A: stat = os.stat``, the call ``A().stat(path)`` passes no ``self``. With a Python function in the
    place of `os.stat` it would. An instance of this class doesn't bind, and passes for the original in `isinstance`,
    `repr` and ``==``. `_disguised` gives it the original as ``__wrapped__``.
    """

    __slots__ = ("__call", "__dict__", "__weakref__")  # `__dict__` has only the attributes taken from the original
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
            return self.__qualname__  # a string has pickle save the object by its name
        # This was taken back, so the name leads to the original again. The pickle loads as `(original,)[0]`.
        return itemgetter(0), ((self.__wrapped__,),)
