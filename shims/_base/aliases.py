"""A module that ran ``from library import name`` holds its own reference, which has to follow a replacement too."""

from __future__ import annotations

import sys

from . import ledger
from .definitions import is_module, namespace_of
from .sites import is_in_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def replace(original: Any, new: Any, library: str, *, but_in: str = "") -> None:
    """Put ``new`` wherever a loaded module holds ``original``. Undoing also finds the modules imported since."""

    def undo() -> None:
        for namespace in _namespaces(but_in):
            if id(new) in map(id, namespace.copy().values()):
                _swap(namespace, list(namespace), new, original)

    ledger.enter("aliases", "", undo)
    for namespace in _namespaces(but_in):
        # Looking every module's every value over would take longer than importing the library.
        names = list(namespace) if _may_rename(namespace, library) else [getattr(original, "__name__", "")]
        _swap(namespace, names, original, new)


def _namespaces(but_in: str) -> list[dict[str, Any]]:
    found = map(namespace_of, filter(is_module, list(sys.modules.values())))
    return [namespace for namespace in found if namespace.get("__name__") != but_in]


def _swap(namespace: dict[str, Any], names: list[str], old: Any, new: Any) -> None:
    for name in names:
        if namespace.get(name) is old:
            namespace[name] = new


def _may_rename(namespace: dict[str, Any], library: str) -> bool:
    """The library's own modules and the user's may hold it under any name; others under its own."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package == library.partition(".")[0]:
        return True
    is_stdlib = package in getattr(sys, "stdlib_module_names", ())
    return package != "shims" and not is_stdlib and not is_in_site(str(namespace.get("__file__")))
