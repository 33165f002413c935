"""How a shim changes its library. Each change waits for activation, and is entered in the ledger."""

from __future__ import annotations

import sys

from .._base import ledger, replacements
from .._base.catalog import entry_of
from .._base.errors import ShimsError, Unrecorded
from .._registry import activation, declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])
    T = TypeVar("T")


def around(owner: Any, name: str, *, sealed: bool = False) -> Callable[[F], F]:
    """Decorator: the function is called in the place of a module's function or a class's method.

    It gets the original before the arguments. If it fails by itself, the program gets the original's result and one
    warning, and the shim's `tracked` containers are forgotten.
    """
    module = _calling_module()

    def decorate(function: F) -> F:
        activation.on_activation(module, lambda: _wrap(owner, name, function, sealed))
        return function

    return decorate


def after(owner: Any, name: str, note: Callable[..., object], *, sealed: bool = False) -> None:
    """Have ``note(result, *args, **kwargs)`` follow each call of a function or method. It can't break the call."""

    def noted(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        try:
            note(result, *args, **kwargs)
        except Unrecorded:
            pass  # the object is from before activation, so there are no notes to add to
        except ShimsError as error:
            raise RuntimeError(error) from error  # for the guard, which lets a ShimsError through
        return result

    activation.on_activation(_calling_module(), lambda: _wrap(owner, name, noted, sealed))


def put(owner: Any, name: str, value: Any, *, sealed: bool = False) -> None:
    """Set an attribute of a module, class or function of the library."""
    activation.on_activation(_calling_module(), lambda: ledger.set_attribute(owner, name, value, sealed=sealed))


def change(target: str, make: Callable[[], object], undo: Callable[[], object]) -> None:
    """For a change of any other kind. ``target`` is what `list --changes` calls it."""

    def apply() -> None:
        make()
        ledger.enter("other", target, undo)

    activation.on_activation(_calling_module(), apply)


def when_imported(name: str, callback: Callable[[], object]) -> None:
    """Call this once that module has been imported. If it fails, the shim steps aside."""
    activation.when_imported(_calling_module(), name, callback)


def tracked(container: T) -> T:
    """Mark a dict, set or list as holding what the shim's wrappers have seen. It is cleared when they are removed."""
    frame: Any = sys._getframe(1)
    while frame is not None and entry_of(str(frame.f_globals.get("__name__"))) is None:
        frame = frame.f_back
    row = frame and entry_of(frame.f_globals["__name__"])
    declared.tracked.append((row.module if row else ledger.PROGRAM, container))
    return container


def _wrap(owner: Any, name: str, ours: Callable[..., Any], sealed: bool) -> None:
    shim = ledger.acting()

    def alone(original: replacements.Original, /, *args: Any, **kwargs: Any) -> Any:
        result = replacements.by_itself(original, *args, **kwargs)
        declared.clear_tracked(shim)
        return result

    replacements.wrap(owner, name, ours, alone=alone, sealed=sealed)


def _calling_module() -> str:
    return str(sys._getframe(2).f_globals.get("__name__"))


def named(function: F, module: str) -> F:
    """The registry tells whose a declaration is by its function's module."""
    function.__module__ = module
    return function


def with_function(module: str, target: str, action: Callable[[Any, str], object]) -> None:
    """For ``"module:function"`` or ``"module:Class.method"``, call ``action(owner, name)`` at each activation.

    That waits for its module, and passes over a name that this release lacks, or has in a sealed class.
    """
    from .members import is_sealed

    home, _, qualified = target.partition(":")
    cls, _, name = qualified.rpartition(".")

    def find() -> None:
        owner: Any = getattr(sys.modules[home], cls, None) if cls else sys.modules[home]
        if owner is not None and getattr(owner, name, None) is not None and not (cls and is_sealed(owner)):
            action(owner, name)

    activation.on_activation(module, lambda: activation.when_imported(module, home, find))
