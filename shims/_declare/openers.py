"""`shims.opens`: telling a step of the files that native code opens.

A step's record lists the files that it read, and Python reports every `open` to shims. A function such as `cv2.imread`
opens its file in C++, and Python reports nothing. So a shim names that function, and a wrapper reports the file.
"""

from __future__ import annotations

import sys
from typing import Callable

from .._base import replacements
from .._base.errors import ShimsError
from .._registry import declared
from . import patching


def opens(target: str, parameter: str, position: int = 0, *, writes: bool | Callable[..., bool] = False) -> None:
    """``"module:function"`` or ``"module:Class.method"`` reads the file or folder that this argument names.

    With ``writes``, it makes or replaces the file instead. Where that depends on a mode, give a function that takes the
    same arguments and tells. A method's ``self`` is at position 0.

    The declaration waits for the module to be imported. It does nothing if this release lacks the function, or if the
    method's class is sealed.
    """
    if not isinstance(target, str) or ":" not in target:
        raise ShimsError(f'shims.opens needs "module:function", not {target!r}. Write, say, "cv2:imread".')

    def opener(original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        for listener in declared.open_listeners:  # there is none until a step has computed
            argument = args[position] if len(args) > position else kwargs.get(parameter)
            for path in _paths_in(argument):
                is_write = writes(*args, **kwargs) if callable(writes) else writes
                listener(path, is_write)
        return original(*args, **kwargs)

    shim = sys._getframe(1).f_globals["__name__"]
    patching.with_function(shim, target, lambda owner, name: replacements.wrap(owner, name, opener))


def _paths_in(argument: object) -> list[object]:
    if type(argument) is list or type(argument) is tuple:
        return list(argument)
    return [argument]
