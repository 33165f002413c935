"""The shim named `pickle`: types of the standard library that pickle refuses, though a true copy can be made.

The fingerprint has its own rules for them. Nearly every process activates this, so the rest waits until it is needed.
"""

from __future__ import annotations

import copyreg
import io
import sys

from .._base import ledger
from . import patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STREAMS = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def _module(module: Any) -> Any:
    import importlib

    name = vars(module).get("__name__", "")
    if name in ("__main__", "__mp_main__") or sys.modules.get(name) is not module or not vars(module).get("__spec__"):
        raise _refusal(module, f"another process can't import {name} by its name. Hold what you need of it instead.")
    return importlib.import_module, (name,)


def _view(view: Any) -> Any:
    """With its dict, whose changes it goes on showing."""
    import gc

    return getattr(dict, type(view).__name__.partition("_")[2]), (gc.get_referents(view)[0],)


def _opened(obj: Any) -> Any:
    from .. import _loader
    from .._files import opened

    is_stream = isinstance(obj, _STREAMS)
    try:
        if is_stream and not obj.closed and obj.writable():
            raise TypeError("it is open for writing, and a copy would write over it. Open it where it is used.")
        rebuild, settings = (opened.reopen, opened.of_stream(obj)) if is_stream else (opened.remap, opened.of_map(obj))
    except (TypeError, ValueError) as error:
        raise _refusal(obj, error) from None
    return _loader.pack("shims", type(obj).__name__, rebuild, (settings,))


def _refusal(obj: object, reason: object) -> Exception:
    from .._base import refusal

    return refusal.of(type(obj), reason)


def _register(cls: type, reducer: Any) -> None:
    if cls not in copyreg.dispatch_table:
        ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", cls, reducer, "reducer")


def _struct(layout: Any) -> Any:
    """By way of its module: before 3.9 the class says that it is a builtin."""
    from operator import methodcaller

    return methodcaller("Struct", layout.format), (sys.modules["struct"],)


def install() -> None:
    _register(type(sys), _module)
    for view in (dict.keys, dict.values, dict.items):
        _register(type(view({})), _view)
    for cls in _STREAMS:
        _register(cls, _opened)
    patching.when_imported("struct", lambda: _register(sys.modules["struct"].Struct, _struct))
    patching.when_imported("mmap", lambda: _register(sys.modules["mmap"].mmap, _opened))
