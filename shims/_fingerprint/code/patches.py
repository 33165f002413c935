"""What the user changed in an installed package at run time. Its name and version don't show that."""

from __future__ import annotations

import sys
from functools import lru_cache, partial, partialmethod
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, Iterable

from ..._base import origins
from ..._base.catalog import entries
from ..._base.definitions import HEAP_TYPE, MAIN, functions_in, namespace_of
from ..._base.origins import Origin
from ..._base.replacements import NativeLike
from ..bytecode.summaries import may_store, summarize
from ..graph import SCALARS, Walker

_TABLE = 5000  # entries; a larger table is the library's data, not a setting


def is_plain(value: Any) -> bool:
    """Whether it is immutable plain data."""
    return type(value) in SCALARS or (type(value) in (tuple, frozenset) and all(map(is_plain, value)))


def wraps_users_code(value: Any) -> bool:
    """Whether this is a callable of the user's, bare or under wrappers."""
    for _ in range(20):
        kind = type(value)
        if kind is FunctionType:
            if origins.is_users(value):
                return True
            value = value.__dict__.get("__wrapped__")
        elif kind in (staticmethod, classmethod, MethodType):
            value = value.__func__
        elif kind in (partial, partialmethod):
            return True  # its arguments may be anyone's
        elif kind is property:
            value = value.fget
        elif not callable(value):
            return False
        else:
            module = (value if issubclass(kind, type) else kind).__module__
            # Cython and pybind11 keep their types in modules that have no file.
            is_written = module in MAIN or "__file__" in namespace_of(sys.modules.get(module))
            if module == "unittest.mock" or (is_written and origins.of_module(module) is None):
                return True
            value = namespace_of(value).get("__wrapped__")
    return False


def in_class(cls: type) -> dict[str, Any]:
    """The members of an installed class that may not be the ones it was shipped with."""
    found = {}
    for name, value in vars(cls).copy().items():
        kind = type(value)
        # Libraries patch each other's private names when they are first used, so there only the user's code counts.
        is_public = name[0] != "_" or name == "__call__"
        if kind is FunctionType or kind is BuiltinFunctionType:
            is_moved = is_public and value.__qualname__.rpartition(".")[0] != cls.__qualname__
            if (is_moved and _is_library_function(value)) or wraps_users_code(value):
                found[name] = value
        elif is_plain(value):
            if is_public and name not in _set_by_methods(cls):
                found[name] = value
        elif kind in (list, set, dict):
            # As a set, since the library may have built it from one.
            entries = tuple(value.items() if kind is dict else value) if is_public and len(value) <= _TABLE else None
            if entries and is_plain(entries):
                found[name] = frozenset(entries)
        elif kind not in (partial, partialmethod) and wraps_users_code(value):
            found[name] = value
    return dict(sorted(found.items()))


def _is_library_function(function: Any) -> bool:
    if type(function) is not FunctionType:
        return True
    return "<" not in function.__qualname__ and origins.of_function(function) not in (None, origins.SHIMS)


@lru_cache(maxsize=4096)
def _set_by_methods(cls: type) -> frozenset[str]:
    """Names that the class may assign on itself: counters, and flags for what has been done once."""
    public = {name for name, value in vars(cls).items() if name[0] != "_" and is_plain(value)}
    members = (member for base in cls.__mro__ for member in list(vars(base).values()))
    codes = (function.__code__ for member in members for function in functions_in(member))
    # Reading bytecode is slow, so first rule out the code that has no way to name the class.
    ways = {"cls", "type", "__class__", *(base.__name__ for base in cls.__mro__)}
    codes = (code for code in codes if not ways.isdisjoint(code.co_names + code.co_varnames[:1]))
    return frozenset().union(*(summarize(code).stored_attributes for code in codes if may_store(code, public)))


def in_module(walk: Walker, name: str) -> dict[str, Any]:
    """The user's functions in a third-party module, or in the modules of its package that it holds, such as ``F``."""

    def scan(name: str) -> tuple[dict[str, Any], list[str]]:
        found, neighbours = {}, []
        for key, value in list(namespace_of(sys.modules.get(name)).items()):
            if type(value) is FunctionType:
                if origins.is_users(value):
                    found[f"<patched>.{name}.{key}"] = value
            elif type(value) is ModuleType and value.__name__.startswith(package):
                neighbours.append(value.__name__)
        return found, neighbours

    def gather() -> dict[str, Any]:
        # Hooks such as sys.excepthook make the standard library's namespaces the user's to fill.
        if origins.of_module(name) in (None, origins.PYTHON, origins.SHIMS):
            return {}
        is_package = "__path__" in namespace_of(sys.modules.get(name))  # holds all that was ever imported from it
        names = [name, *(() if is_package else walk.once(("scan", name), lambda: scan(name))[1])]
        scans = [walk.once(("scan", each), partial(scan, each))[0] for each in names]
        return dict(sorted(item for found in scans for item in found.items()))

    package = str(name).partition(".")[0]
    return walk.once(("patches", name), gather)


def counts_by_value(walk: Walker, module: ModuleType, name: str, value: Any) -> bool:
    """Whether an attribute of an installed module, which the code names, is more than a name."""
    while type(value) is NativeLike:
        value = value.__wrapped__
    if is_plain(value) or value is sys.argv or wraps_users_code(value):
        return True
    if issubclass(type(value), type):
        mro = [base for base in value.__mro__ if base.__flags__ & HEAP_TYPE]
        # A lazy module holds its classes only after their first use, so there an unpatched one must add nothing.
        if type(module) is not ModuleType:
            return any(map(wraps_users_code, (member for base in mro for member in in_class(base).values())))
        return any(map(in_class, mro)) or value.__name__ != name
    if type(value) in (FunctionType, BuiltinFunctionType):
        return type(module) is ModuleType and (value.__name__ != name or bool(in_module(walk, value.__module__)))
    owner = value.__self__ if type(value) is MethodType else value  # `jieba.lcut` is a method of a global tokenizer
    return bool(walk.plan(type(owner)).views)


def learn_names(walk: Walker, origin: Origin, members: Iterable[Any]) -> None:
    """A package installed from a folder is the user's own, and may read a field that is otherwise noise."""
    if origin.files and all(row.trigger != origin.package for row in entries()):
        for member in list(members):
            for function in functions_in(member):
                walk.facts.learn(summarize(function.__code__))
