"""Replacing a function or class in every loaded module that holds it.

A module that ran ``from sqlite3 import connect`` has its own reference to the function: an *alias*. Assigning to
``sqlite3.connect`` doesn't reach that alias, so calls through it would get past the shim. `replace` searches the
globals of the loaded modules, and changes the aliases too.
"""

from __future__ import annotations

import sys

from . import ledger
from .definitions import is_module, namespace_of
from .sites import is_in_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .definitions import Namespace


def replace(original: object, new: object, library: str, *, but_in: str = "") -> None:
    """Put ``new`` wherever a loaded module holds ``original``, except in the module named ``but_in``.

    ``library`` names the module that ``original`` comes from. The undo in the ledger searches all modules again, and so
    also restores those that imported ``new`` in the meantime.
    """

    def undo() -> None:
        for namespace in _loaded_namespaces(but_in):
            # By id, as `==` could run the program's code. In a copy, as another thread may be adding a global.
            if id(new) in map(id, namespace.copy().values()):
                _swap(namespace, list(namespace), new, original)

    ledger.enter("aliases", "", undo)
    for namespace in _loaded_namespaces(but_in):
        if _is_searched_in_full(namespace, library):
            _swap(namespace, list(namespace), original, new)
        else:
            _swap(namespace, [getattr(original, "__name__", "")], original, new)


def _loaded_namespaces(but_in: str) -> list[Namespace]:
    modules = filter(is_module, list(sys.modules.values()))
    return [namespace for namespace in map(namespace_of, modules) if namespace.get("__name__") != but_in]


def _swap(namespace: Namespace, names: list[str], old: object, new: object) -> None:
    for name in names:
        if namespace.get(name) is old:
            namespace[name] = new


def _is_searched_in_full(namespace: Namespace, library: str) -> bool:
    """Whether to look for an alias under any name in this module, as after ``from sqlite3 import connect as open_db``.

    Checking every global of every module would take longer than importing the library. So only the library's modules
    and the user's are searched in full. The others are checked under the original's own name.
    """
    package = str(namespace.get("__name__")).partition(".")[0]
    if package == library.partition(".")[0]:
        return True
    if package == "shims" or package in getattr(sys, "stdlib_module_names", ()):
        return False
    return not is_in_site(str(namespace.get("__file__")))
