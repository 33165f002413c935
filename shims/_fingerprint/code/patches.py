"""Finding what the user has changed in an installed package at run time.

Installed code counts by its name and version, and those don't show a patch such as `html.escape = my_escape` or
`csv.excel.delimiter = ";"`. No pristine copy is at hand to compare with. So the functions here pick the values that
*may* be patches, and those count by value: the user's own code, plain settings, and functions under another's name.

They must not pick what a library changes by itself as it is used, or a key would change from one call to the next.
"""

from __future__ import annotations

import sys
from functools import lru_cache, partial, partialmethod
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, Iterable, Iterator, NamedTuple

from ..._base import catalog, origins
from ..._base.definitions import HEAP_TYPE, MAIN, functions_in, namespace_of
from ..._base.origins import Origin
from ..._base.replacements import NativeLike
from ..bytecode.summaries import may_store, summarize
from ..graph import SCALARS, Walker

_MAX_SETTING_ENTRIES = 5000  # a larger list, set or dict is the library's data, and not a setting
_MAX_WRAPPERS = 20  # around one callable
_CACHED_CLASSES = 4096


def is_constant(value: Any) -> bool:
    """Whether the value is a scalar, or a tuple or frozenset of constants."""
    return type(value) in SCALARS or (type(value) in (tuple, frozenset) and all(map(is_constant, value)))


def wraps_users_code(value: Any) -> bool:
    """Whether the value is a function, a class or a callable object of the user's, bare or under wrappers."""
    for _ in range(_MAX_WRAPPERS):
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
        elif _is_users_class(value if issubclass(kind, type) else kind):
            return True
        else:
            value = namespace_of(value).get("__wrapped__")
    return False


def _is_users_class(cls: type) -> bool:
    """Whether the user wrote this class. A mock is taken to be the user's too."""
    module = cls.__module__
    if module == "unittest.mock":
        return True
    # Cython and pybind11 keep their types in modules that have no file, and so no origin.
    has_source = module in MAIN or "__file__" in namespace_of(sys.modules.get(module))
    return has_source and origins.of_module(module) is None


def is_changed_builtin(name: str, value: object) -> bool:
    """Whether the program has added or replaced this builtin. Python's own builtins need no field."""
    if name == "_":
        return True  # gettext adds it
    if not (callable(value) or value is NotImplemented or value is ...):
        return True
    # Jobs patch print to be quiet on all ranks but one, and the ranks must share a key.
    return name != "print" and wraps_users_code(value)


# Patches in a class


def in_class(cls: type) -> dict[str, object]:
    """The members of an installed class that may not be the ones it was shipped with, sorted by name."""
    members: dict[str, object] = {}
    for name, value in vars(cls).copy().items():
        kind = type(value)
        # Libraries patch each other's private names when they are first used, so there only the user's code counts.
        is_public = name[0] != "_" or name == "__call__"
        if kind is FunctionType or kind is BuiltinFunctionType:
            if (is_public and _is_borrowed(value, cls)) or wraps_users_code(value):
                members[name] = value
        elif is_constant(value):
            if is_public and name not in _set_by_methods(cls):
                members[name] = value
        elif kind in (list, set, dict):
            if is_public and len(value) <= _MAX_SETTING_ENTRIES:
                entries = tuple(value.items() if kind is dict else value)
                if entries and is_constant(entries):
                    members[name] = frozenset(entries)  # unordered, since the library may have built it from a set
        elif kind not in (partial, partialmethod) and wraps_users_code(value):
            members[name] = value
    return dict(sorted(members.items()))


def _is_borrowed(function: FunctionType | BuiltinFunctionType, cls: type) -> bool:
    """Whether a method is an installed function that was defined outside the class, as after ``C.run = lib.other``."""
    if function.__qualname__.rpartition(".")[0] == cls.__qualname__:
        return False
    if type(function) is not FunctionType:
        return True
    return "<" not in function.__qualname__ and origins.of_function(function) not in (None, origins.SHIMS)


@lru_cache(maxsize=_CACHED_CLASSES)
def _set_by_methods(cls: type) -> frozenset[str]:
    """The attributes that a class's methods may assign on the class: counters, and flags for what was done once."""
    public_data = {name for name, value in vars(cls).items() if name[0] != "_" and is_constant(value)}
    names_for_class = {"cls", "type", "__class__", *(base.__name__ for base in cls.__mro__)}
    assigned: set[str] = set()
    for code in _method_codes(cls):
        # Reading bytecode is slow, so two quick tests come first.
        may_name_class = not names_for_class.isdisjoint(code.co_names + code.co_varnames[:1])
        if may_name_class and may_store(code, public_data):
            assigned |= summarize(code).stored_attributes
    return frozenset(assigned)


def _method_codes(cls: type) -> Iterator[CodeType]:
    for base in cls.__mro__:
        for member in list(vars(base).values()):
            for function in functions_in(member):
                yield function.__code__


# Patches in a module


class _ModuleScan(NamedTuple):
    patches: dict[str, FunctionType]  # the user's functions among the module's globals, by their labels
    neighbours: list[str]  # the names of the modules of the same package among its globals


def in_module(walk: Walker, name: str) -> dict[str, FunctionType]:
    """The user's functions in a third-party module, and in the modules of the same package that it has imported.

    So a patch of `torch.nn.functional` counts for a layer whose module imports that as ``F``.
    """
    return walk.once(("patches", name), lambda: _find_in_module(walk, name))


def _find_in_module(walk: Walker, name: str) -> dict[str, FunctionType]:
    # The standard library is left out: hooks such as sys.excepthook make its namespaces the user's to fill.
    if origins.of_module(name) in (None, origins.PYTHON, origins.SHIMS):
        return {}
    package = name.partition(".")[0]

    def scan(module: str) -> _ModuleScan:
        return walk.once(("scan", module), lambda: _scan_module(module, package))

    patches = dict(scan(name).patches)
    # A package holds every submodule that was ever imported, by any code, so its neighbours vary from run to run.
    is_package = "__path__" in namespace_of(sys.modules.get(name))
    if not is_package:
        for neighbour in scan(name).neighbours:
            patches.update(scan(neighbour).patches)
    return dict(sorted(patches.items()))


def _scan_module(module: str, package: str) -> _ModuleScan:
    patches = {}
    neighbours = []
    for name, value in list(namespace_of(sys.modules.get(module)).items()):
        if type(value) is FunctionType:
            if origins.is_users(value):
                patches[f"<patched>.{module}.{name}"] = value
        elif type(value) is ModuleType and value.__name__.startswith(package):
            neighbours.append(value.__name__)
    return _ModuleScan(patches, neighbours)


def counts_by_value(walk: Walker, module: object, name: str, value: Any) -> bool:
    """Whether an attribute that the code takes from an installed module counts by its value, and not just its name."""
    while type(value) is NativeLike:
        value = value.__wrapped__
    if is_constant(value) or value is sys.argv or wraps_users_code(value):
        return True

    # A lazy module holds its classes and functions only after their first use. For the key to be the same before and
    # after that, only the user's own code can count there.
    is_lazy = type(module) is not ModuleType
    if issubclass(type(value), type):
        bases = [base for base in value.__mro__ if base.__flags__ & HEAP_TYPE]
        if is_lazy:
            return any(wraps_users_code(member) for base in bases for member in in_class(base).values())
        return any(map(in_class, bases)) or value.__name__ != name
    if type(value) in (FunctionType, BuiltinFunctionType):
        if is_lazy:
            return False
        # After `math.floor = math.ceil`, the function's own name is not the attribute's.
        return value.__name__ != name or bool(in_module(walk, value.__module__))

    # Any other object counts if a shim describes it. `jieba.lcut` is a method of such an object, a global tokenizer.
    owner = value.__self__ if type(value) is MethodType else value
    return bool(walk.plan(type(owner)).views)


def learn_names(walk: Walker, origin: Origin, members: Iterable[object]) -> None:
    """Tell the walk which names these members mention, if their package is installed from a folder and has no shim.

    Such a package counts as installed, but the user probably wrote it. So it may read a field that is otherwise left
    out as noise.
    """
    if not origin.files or any(entry.trigger == origin.package for entry in catalog.entries()):
        return
    for member in list(members):
        for function in functions_in(member):
            walk.facts.learn(summarize(function.__code__))
