"""Native functions that open a file without Python hearing of it. A shim names each, and a watched step is told."""

from __future__ import annotations

import sys
from typing import Any, Callable

from .._base import replacements
from .._base.errors import ShimsError
from .._registry import declared
from . import patching


def opens(target: str, parameter: str, position: int = 0, *, writes: bool | Callable[..., bool] = False) -> None:
    """``"module:function"`` or ``"module:Class.method"`` reads the file or folder that this argument names.

    With ``writes``, it makes or replaces the file instead. Where that depends on a mode, give a function that takes the
    same arguments and tells. It waits for the module, and passes over a name that this version lacks. A method's
    ``self`` is at position 0.
    """
    if not isinstance(target, str) or ":" not in target:
        raise ShimsError(f'shims.opens needs "module:function", not {target!r}. Write, say, "cv2:imread".')

    def opener(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for listener in declared.open_listeners:
            given: Any = args[position] if len(args) > position else kwargs.get(parameter)
            for path in given if type(given) in (list, tuple) else (given,):
                listener(path, writes(*args, **kwargs) if callable(writes) else writes)
        return original(*args, **kwargs)

    shim = sys._getframe(1).f_globals["__name__"]
    patching.with_function(shim, target, lambda owner, name: replacements.wrap(owner, name, opener))
