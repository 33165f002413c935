"""RDKit's functions and methods are Boost's, which can't be pickled, as in ``pool.map(Chem.MolFromSmiles, rows)``."""

from __future__ import annotations

import importlib
import operator
import sys
from typing import Any

import rdkit

import shims

_FUNCTION = type(rdkit.rdBase.DisableLog)


def _place(function: Any) -> tuple[str, str] | None:
    """Its module and qualified name. For a method, `__module__` is the name of the class."""
    name, home = function.__name__, str(function.__module__)
    if home.startswith("rdkit.") and _is_in(sys.modules.get(home), name, function):
        return home, name
    for module in sorted(each for each in list(sys.modules) if each.startswith("rdkit.")):
        for label, owner in list(vars(sys.modules[module]).items()):
            if isinstance(owner, type) and owner.__module__ == module and _is_in(owner, name, function):
                return module, f"{label}.{name}"
        if _is_in(sys.modules[module], name, function):
            return module, name
    return None  # it is another library's


def _is_in(owner: Any, name: str, function: Any) -> bool:
    found = getattr(owner, "__dict__", {}).get(name)
    return any(
        each is function for each in (found, getattr(found, "__func__", None), getattr(found, "__wrapped__", None))
    )


def _reduce(function: Any) -> Any:
    place = _place(function)
    return (_function, place) if place else NotImplemented


def _function(module: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module))


def _identity(function: Any) -> Any:
    place = _place(function)
    return {"name": ":".join(place), "package": rdkit} if place else NotImplemented


if _FUNCTION.__module__.startswith("Boost"):
    shims.recipe(_FUNCTION)(_reduce)
    shims.identity(_FUNCTION)(_identity)
