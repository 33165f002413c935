"""Functions and methods: the user's by value, an installed package's by name."""

from __future__ import annotations

import os
import sys
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from .._ignore import MARK
from . import definitions, imports, origins, patches, variables
from .bytecode import summarize
from .graph import FIELDS, Parts
from .origins import Origin, is_module, namespace_of
from .rules import RULES

if TYPE_CHECKING:
    from .walk import Walk

# What functools.singledispatch derives from its registry as it is used.
_DISPATCH_CACHE = ("dispatch_cache", "cache_token", "_clear_cache")


@RULES.exactly(FunctionType)
def _function(walk: Walk, function: FunctionType) -> Parts:
    origin = origins.of_function(function)
    if origin is not None and _is_published(function):
        # A wrapper of ours stands in a library's place.
        return _by_name(walk, function, (origin is origins.SHIMS and origins.of_module(function.__module__)) or origin)
    summary = summarize(function.__code__)
    parts = Parts("function", FIELDS, {"<code>": summary.digest, "__name__": function.__name__})
    fields = parts.content
    cells = cells_of(function)
    fields.update({f"<defaults>.{name}": value for name, value in _defaults(function).items()})
    if origin is None:
        walk.facts.learn(summary)
        fields.update(variables.closure_fields(walk, summary, cells))
        fields.update(variables.global_fields(walk, summary, function.__globals__))
        fields.update(imports.fields(walk, summary, function.__globals__.get("__package__")))
        fields.update({"__doc__": function.__doc__, "__annotations__": _annotations(function) or None})
    else:
        fields.update({f"<closure>.{name}": value for name, value in cells.items()})
        fields["<package>"] = origins.loaded(origin)
    fields.update({f"<attributes>.{name}": value for name, value in vars(function).copy().items() if name != MARK})

    for label in list(fields):
        name = label.partition(".")[2].partition(".")[0]
        if name in vars(function).get(MARK, ()) and not label.startswith("<attributes>"):
            parts.leave_out(label, "shims.ignore")
        elif origin is origins.PYTHON and name in _DISPATCH_CACHE:
            parts.leave_out(label, "filled by use")
    walk.facts.mention(fields.values())
    return parts


def _by_name(walk: Walk, function: FunctionType, origin: Origin) -> Parts:
    if function is os.getenv:
        walk.facts.reads_environment = True
    patches.learn_names(walk, origin, [function])
    fields = {"<name>": f"{function.__module__}.{function.__qualname__}", "<package>": origins.loaded(origin)}
    return Parts("installed function", FIELDS, {**fields, **patches.in_module(walk, function.__module__)})


def _is_published(function: FunctionType) -> bool:
    """Whether its name in an installed package says all there is to it. A closure's or a user's wrapper's doesn't."""
    if origins.of_module(function.__module__) is None:
        return False
    if function.__closure__ is None and "<" not in function.__qualname__ and not hasattr(function, "__wrapped__"):
        return True
    found = definitions.look_up(function)
    found = getattr(found, "__func__", found) if type(found) in (staticmethod, classmethod) else found
    return found is function and not patches.wraps_users_code(function)


def cells_of(function: FunctionType) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            cells[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    cells.pop("__classdict__", None)  # for a class's lazy annotations: its raw dict, and the class counts anyway
    return cells


def _defaults(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def _annotations(function: FunctionType) -> Any:
    try:
        return dict(function.__annotations__)
    except NameError:  # from Python 3.14 they are evaluated here, and may name what is only imported for type checkers
        return getattr(function, "__annotate__", None)


@RULES.exactly(MethodType, BuiltinFunctionType)
def _method(walk: Walk, method: Any) -> Parts:
    owner = method.__self__
    if type(method) is BuiltinFunctionType and (owner is None or is_module(owner) or _is_capsule(owner)):
        module = method.__module__ or namespace_of(owner).get("__name__")
        return _native(f"{module}.{method.__qualname__}", module)
    # `random.shuffle` is a method of a hidden generator, whose state differs in every process.
    home = type(owner).__module__
    name = getattr(method, "__name__", "")
    is_exported = namespace_of(sys.modules.get(home)).get(name) is method and origins.of_module(home) is not None
    if is_exported and not walk.plan(type(owner)).views:
        return _native(f"{home}.{name}", home)
    return Parts("method", FIELDS, {"__func__": getattr(method, "__func__", name), "__self__": owner})


def _is_capsule(owner: Any) -> bool:
    """pybind11 binds its functions to their C++ records."""
    return type(owner).__name__ == "PyCapsule" or type(owner).__module__ == "pybind11_builtins"


def _native(name: str, module: str | None) -> Parts:
    origin = origins.of_module(module)
    return Parts("installed function", FIELDS, {"<name>": name, "<package>": origin and origins.loaded(origin)})
