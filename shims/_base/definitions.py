"""Looking into modules, classes and functions without running their code.

`getattr`, `vars` and even `isinstance` can run code. A lazy module then imports its submodules, and a proxy makes its
target or reports a false ``__class__``. Merely looking at the program must not change it, so these helpers read
``__dict__`` and ``type(...)`` directly.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FunctionType, ModuleType
    from typing import Any, Dict, Iterator

    Namespace = Dict[str, Any]  # the globals of a module, or the attributes of an object
else:
    # `types` isn't always loaded when Python starts.
    FunctionType = type(lambda: None)
    ModuleType = type(sys)

ABSENT: Any = object()  # "there is no such attribute or item", where None could be a real value
HEAP_TYPE = 1 << 9  # the bit in `cls.__flags__` of a class that is made at run time
MAIN = ("__main__", "__mp_main__")  # the script's module name, and its name in a worker that multiprocessing spawns


def namespace_of(obj: object) -> Namespace:
    """Return ``vars(obj)`` without waking a lazy module or asking a proxy. An object with no ``__dict__`` gives {}."""
    try:
        namespace: Namespace = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return {}
    return namespace


def is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


def is_python_function(value: object) -> bool:
    """Whether a value is a function written in Python, as opposed to a native one or any other callable."""
    return type(value) is FunctionType


def member(cls: type, name: str) -> Any:
    """Return what a class or its nearest base holds under a name, or `ABSENT`. A descriptor is returned as it is."""
    for base in cls.__mro__:
        members = vars(base)
        if name in members:
            return members[name]
    return ABSENT


def module_of(definition: object) -> Any:
    """Return the name of the module in which a class or function was written.

    That is ``__module__``, except for an active stand-in, whose ``__module__`` names its library. The result is usually
    a string, but ``__module__`` can be set to anything.
    """
    if isinstance(definition, type):
        shim = vars(definition).get("__shims_module__")
        if shim:
            return shim
    return getattr(definition, "__module__", "builtins")  # some of SWIG's classes have none


def look_up(definition: object) -> Any:
    """Return what the module and qualified name of a class or function lead to, or None if they lead nowhere.

    ``look_up(function) is function`` tells whether the function can be found again by its name.
    """
    holder: Any = sys.modules.get(module_of(definition))
    for name in getattr(definition, "__qualname__", "").split("."):
        is_class = issubclass(type(holder), type)
        members = vars(holder) if is_class else namespace_of(holder)
        holder = members.get(name)
    return holder


def functions_in(member: Any) -> Iterator[FunctionType]:
    """Yield the Python functions that make up a member of a class or module.

    This looks inside static methods, class methods and properties (the getter and setter), and follows ``__wrapped__``
    from a decorator's wrapper to the decorated function.
    """
    member_type = type(member)
    if member_type is FunctionType:
        yield member
        parts = [member.__dict__.get("__wrapped__")]
    elif member_type in (staticmethod, classmethod):
        parts = [member.__func__]
    elif member_type is property:
        parts = [member.fget, member.fset]
    else:
        return
    for part in parts:
        if part is not member:
            yield from functions_in(part)
