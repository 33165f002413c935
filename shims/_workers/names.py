"""The script's globals, and finding a *definition* by its name: a function, a class, or a function in an `lru_cache`.

"The script" is `__main__`, which may also be a notebook.
"""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from types import FunctionType
from typing import Any, Dict, Iterator

from .._base.definitions import MAIN, functions_in, namespace_of

Definition = Any
Namespace = Dict[str, Any]
CachedFunction: type = type(functools.lru_cache()(len))


def main_globals() -> Namespace:
    """The dict in which the script's functions look their globals up."""
    members = namespace_of(sys.modules["__main__"])
    if members.get("__name__") == "__mp_main__":
        # A spawned worker runs the script in one dict, and gives `__main__` a copy. The functions keep the first.
        for value in members.copy().values():
            for function in functions_of(value):
                if function.__globals__.get("__name__") == "__mp_main__":
                    return function.__globals__
    return members


def functions_of(value: Any) -> Iterator[FunctionType]:
    """The Python functions in a definition, with the methods that a class inherits from the script's other classes."""
    if type(value) is CachedFunction:
        yield from functions_in(vars(value)["__wrapped__"])
    elif issubclass(type(value), type):
        for base in value.__mro__:
            if vars(base).get("__module__") in MAIN:
                for member in vars(base).copy().values():
                    yield from functions_in(member)
    else:
        yield from functions_in(value)


def is_defined_as(value: Any, name: str) -> bool:
    """Whether a value is the definition that the script made under this name."""
    is_definition = issubclass(type(value), (FunctionType, type, CachedFunction))
    return is_definition and value.__module__ in MAIN and getattr(value, "__qualname__", None) == name


def is_being_imported(module: str) -> bool:
    return bool(getattr(namespace_of(sys.modules.get(module)).get("__spec__"), "_initializing", False))


def has_importable_globals(function: FunctionType) -> bool:
    """Whether a function's globals are those of a module that another process can import."""
    members = namespace_of(sys.modules.get(str(function.__globals__.get("__name__"))))
    return members is function.__globals__ and members.get("__spec__") is not None


def reduce_while_importing(obj: Definition) -> Any:
    """pickle imports a definition's module, and a pool pickles in a thread of its own.

    If the top level of that module is waiting for the pool, the thread would wait for the import to end, for ever.
    """
    if is_being_imported(obj.__module__):
        return find, (obj.__module__, obj.__qualname__)
    return NotImplemented


def find(module: str, qualname: str) -> Any:
    """Look a name up. Unlike pickle, this doesn't wait for another thread to finish importing the module."""
    return operator.attrgetter(qualname)(sys.modules.get(module) or importlib.import_module(module))
