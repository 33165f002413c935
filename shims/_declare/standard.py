"""The shim named `pickle`: types of the standard library that pickle refuses, though a true copy can be made.

They are modules, a dict's keys, values and items, `struct.Struct`, files that are open for reading, and `mmap`. Only
their pickles are mended here; `_fingerprint.values` has the rules for their keys.

Nearly every process activates this shim, during `import shims.auto`. So each reducer imports what it needs by itself.
"""

from __future__ import annotations

import copyreg
import io
import sys

from .._base import ledger
from . import patching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from struct import Struct
    from types import ModuleType
    from typing import Any, Callable, Iterable

    Reduced = tuple[Any, ...]  # what ``__reduce__`` returns

_STREAMS = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


def install() -> None:
    _register(type(sys), _module)
    for method in (dict.keys, dict.values, dict.items):
        _register(type(method({})), _view)
    for cls in _STREAMS:
        _register(cls, _opened)
    patching.when_imported("struct", lambda: _register(sys.modules["struct"].Struct, _struct))
    patching.when_imported("mmap", lambda: _register(sys.modules["mmap"].mmap, _opened))


def _register(cls: type, reducer: Callable[[Any], Reduced]) -> None:
    if cls not in copyreg.dispatch_table:  # a reducer of the program's own stays
        ledger.set_item(copyreg.dispatch_table, "copyreg.dispatch_table", cls, reducer, "reducer")


def _module(module: ModuleType) -> Reduced:
    """A module travels by its name."""
    import importlib

    name = vars(module).get("__name__", "")
    is_the_script = name in ("__main__", "__mp_main__")
    was_imported = sys.modules.get(name) is module and vars(module).get("__spec__")
    if is_the_script or not was_imported:
        raise _refusal(module, f"another process can't import {name} by its name. Hold what you need of it instead.")
    return importlib.import_module, (name,)


def _view(view: Iterable[object]) -> Reduced:
    """A pickle gets only what the view shows, since the values of a dict may be secret where its keys are not.

    So ``d.keys()`` and ``d.values()`` no longer follow ``d`` when they are loaded. ``d.items()`` shows all of ``d`` and
    travels with it, as does any view that the module `copy` copies within this process.
    """
    import gc

    method_name = type(view).__name__.partition("_")[2]  # "keys", of "dict_keys"
    if method_name == "items" or sys._getframe(1).f_globals.get("__name__") == "copy":
        its_dict = gc.get_referents(view)[0]
    elif method_name == "keys":
        its_dict = dict.fromkeys(view)
    else:
        its_dict = dict(enumerate(view))
    return getattr(dict, method_name), (its_dict,)


def _struct(layout: Struct) -> Reduced:
    """The pickle calls ``struct.Struct`` through the module, as before Python 3.9 the class claims to be a builtin."""
    from operator import methodcaller

    return methodcaller("Struct", layout.format), (sys.modules["struct"],)


def _opened(obj: Any) -> Reduced:
    """An open file or an `mmap` is opened again, from a file with the same content."""
    from .. import _loader
    from .._files import opened

    rebuild: Callable[[Any], object]
    try:
        if not isinstance(obj, _STREAMS):
            rebuild = opened.remap
            settings = opened.of_map(obj)
        elif not obj.closed and obj.writable():
            raise TypeError("it is open for writing, and a copy would write over it. Open it where it is used.")
        else:
            rebuild = opened.reopen
            settings = opened.of_stream(obj)
    except (TypeError, ValueError) as error:
        raise _refusal(obj, error) from None
    return _loader.pack("shims", type(obj).__name__, rebuild, (settings,))


def _refusal(obj: object, reason: object) -> Exception:
    from .._base import refusal

    return refusal.of(type(obj), reason)
