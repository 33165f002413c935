"""How a shim changes its library: `kit.after`, `around`, `put` and `change`.

A shim never assigns to a library by itself, for two reasons. Importing a shim must change nothing, so each change here
waits until the shim is activated. And each is entered in the ledger, so that it can be listed and taken back.

    _options = kit.tracked({})
    kit.after(Tagger, "__init__", lambda result, tagger, options="": _options.update({id(tagger): options}))

The public functions find out which shim is asking from their caller's stack frame, so each must be called by the shim's
own code.
"""

from __future__ import annotations

import sys

from .._base import ledger, replacements
from .._base.catalog import entry_of
from .._base.errors import ShimsError, Unrecorded
from .._registry import activation, declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])
    T = TypeVar("T")


def around(owner: object, name: str, *, sealed: bool = False, sees_caller: bool = False) -> Callable[[F], F]:
    """Decorator: the function is called in the place of a module's function or a class's method.

    It gets the original before the arguments. If it fails by itself, the program gets the original's result and one
    warning, and the shim's `tracked` containers are cleared. ``sees_caller`` is for a native function that reads the
    variables of the frame which calls it.
    """
    module = _calling_module()

    def decorate(function: F) -> F:
        activation.on_activation(module, lambda: _wrap(owner, name, function, sealed, sees_caller))
        return function

    return decorate


def after(owner: object, name: str, note: Callable[..., object], *, sealed: bool = False) -> None:
    """Have ``note(result, *args, **kwargs)`` follow each call of a function or method. It can't break the call."""

    def noted(original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        result = original(*args, **kwargs)
        try:
            note(result, *args, **kwargs)
        except Unrecorded:
            pass  # the object is from before activation, so the shim knows nothing of it to add to
        except ShimsError as error:
            # The guard lets a ShimsError through to the program. As another type, it only gives a warning.
            raise RuntimeError(error) from error
        return result

    activation.on_activation(_calling_module(), lambda: _wrap(owner, name, noted, sealed))


def put(owner: object, name: str, value: object, *, sealed: bool = False) -> None:
    """Set an attribute of a module, class or function of the library."""
    activation.on_activation(_calling_module(), lambda: ledger.set_attribute(owner, name, value, sealed=sealed))


def change(target: str, make: Callable[[], object], undo: Callable[[], object]) -> None:
    """Make a change of any other kind. ``target`` is what `list --changes` calls it."""

    def apply() -> None:
        make()
        ledger.enter("other", target, undo)

    activation.on_activation(_calling_module(), apply)


def when_imported(name: str, callback: Callable[[], object]) -> None:
    """Call ``callback`` once the module ``name`` has been imported. If it fails, the shim steps aside."""
    activation.when_imported(_calling_module(), name, callback)


def tracked(container: T) -> T:
    """Mark a dict, set or list as holding what the shim's wrappers have seen.

    It is cleared when a wrapper fails or is removed, as calls then go unseen and the content may be out of date.
    """
    declared.tracked.append((_nearest_shim_on_stack(), container))
    return container


def _wrap(owner: object, name: str, ours: Callable[..., object], sealed: bool, sees_caller: bool = False) -> None:
    shim = ledger.acting()
    through: Callable[..., object] | None = None
    if sees_caller:
        from .._base import frames

        through = frames.call_as_caller

    def after_our_failure(original: replacements.Original, /, *args: object, **kwargs: object) -> object:
        result = replacements.by_itself(original, *args, **kwargs)
        declared.clear_tracked(shim)
        return result

    replacements.wrap(owner, name, ours, alone=after_our_failure, sealed=sealed, through=through)


def _calling_module() -> str:
    """The module that called our caller."""
    return str(sys._getframe(2).f_globals.get("__name__"))


def _nearest_shim_on_stack() -> str:
    """The shim that is running, even if it called through the kit, as it does to make a `Records`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        entry = entry_of(str(frame.f_globals.get("__name__")))
        if entry is not None:
            return entry.module
        frame = frame.f_back
    return ledger.PROGRAM


def named(function: F, module: str) -> F:
    """Make a function of ours count as the shim's: the registry tells whose a recipe is by its ``__module__``."""
    function.__module__ = module
    return function


def with_function(module: str, target: str, action: Callable[[Any, str], object]) -> None:
    """For ``"module:function"`` or ``"module:Class.method"``, call ``action(owner, name)`` at each activation.

    The call waits for the target's module to be imported. There is none if this release of the library lacks the name,
    or has it in a sealed class.
    """
    from .members import is_sealed

    home, _, qualified_name = target.partition(":")
    class_name, _, name = qualified_name.rpartition(".")

    def act_if_there() -> None:
        owner: Any = sys.modules[home]
        if class_name:
            owner = getattr(owner, class_name, None)
        if owner is None or getattr(owner, name, None) is None:
            return
        if class_name and is_sealed(owner):
            return
        action(owner, name)

    activation.on_activation(module, lambda: activation.when_imported(module, home, act_if_there))
