"""Native functions that open a file without Python hearing of it. A shim names each, and a watched step is told."""

from __future__ import annotations

import contextlib
import functools
import sys

from . import _imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

listeners: list[Callable[[Any], None]] = []


def opens(target: str, parameter: str, position: int = 0) -> None:
    """``"module:function"`` or ``"module:Class.method"`` reads the file or folder that this argument names.

    Call it in a shim's ``install()``. It waits for the module, and passes over a name that this version lacks.
    """
    module, _, name = target.partition(":")
    _imports.when_imported(module, lambda: _wrap(sys.modules[module], name, parameter, position))


def _wrap(module: Any, qualified: str, parameter: str, position: int) -> None:
    cls, _, name = qualified.rpartition(".")
    owner = getattr(module, cls, None) if cls else module
    original: Any = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def opener(*args: Any, **kwargs: Any) -> Any:
        for listener in listeners:
            given: Any = args[position] if len(args) > position else kwargs.get(parameter)
            for path in given if type(given) in (list, tuple) else (given,):
                listener(path)
        return None if original is object.__init__ else original(*args, **kwargs)  # a native class uses `__new__`

    opener.__module__, opener.__qualname__ = module.__name__, qualified  # so that pickle finds it by name
    is_static = isinstance(vars(owner).get(name), staticmethod)
    with contextlib.suppress(TypeError):  # a native class that this version has sealed
        setattr(owner, name, staticmethod(opener) if is_static else opener)
