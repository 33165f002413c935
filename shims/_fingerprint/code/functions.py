"""The rules for functions and methods.

A Python function counts in one of four ways:

- A function that an installed package defines under its own name counts by that name, and by the package.
- A closure or a wrapper that a library made at run time counts by its code and its closure variables. Those may hold
  the user's function, as under `contextlib.contextmanager`, or a trainer's arguments, which are narrowed.
- A function of the user's that is only ever called counts by its shape (see `..bytecode.shapes`), and by what it reads
  of its defaults, closure variables, globals and imports. Renaming it or its variables changes nothing.
- Any other function of the user's may be inspected by whoever gets it. Its names, docstring, annotations and attributes
  count too.
"""

from __future__ import annotations

import os
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Iterable

from ..._base import origins, replacements
from ..._base.definitions import is_module, namespace_of
from ..._base.origins import Origin
from .. import packages
from ..bytecode.flow import CallAccess, Use
from ..bytecode.instructions import parameters
from ..bytecode.shapes import shape
from ..bytecode.summaries import summarize
from ..graph import FIELDS, SAME, Parts, Walker
from ..ignore import MARK, ignored_arguments
from ..rules import RULES
from . import imports, installed, narrowing, patches, scopes, variables
from .inspecting import cells_of, is_published

# What functools.singledispatch derives from its registry as it is used.
_DISPATCH_CACHE = ("dispatch_cache", "cache_token", "_clear_cache")


@RULES.exactly(FunctionType)
def _function(walk: Walker, function: FunctionType) -> Parts:
    origin = origins.of_function(function)
    if origin is not None and is_published(function):
        return _published_function(walk, function, origin)
    if replacements.is_replacement(function) and hasattr(function, "__wrapped__"):
        # A replacement of ours only observes the calls, so it counts as the function that it wraps.
        return Parts(SAME, FIELDS, {"": narrowing.narrowed(function.__wrapped__, walk.uses)})
    if origin is origins.SHIMS and "recipe" in vars(function):
        # This is the `__reduce_ex__` that we gave a class of the user's. Its recipe counts, and our code doesn't.
        return Parts("function", FIELDS, _attribute_fields(function))

    parts = _users_function(walk, function) if origin is None else _library_closure(walk, function, origin)
    _leave_out_ignored(function, parts)
    walk.facts.mention(parts.content.values())
    return parts


@RULES.exactly(replacements.NativeLike)
def _native_like(walk: Walker, function: replacements.NativeLike) -> Parts:
    return Parts(SAME, FIELDS, {"": function.__wrapped__})


def _leave_out_ignored(function: FunctionType, parts: Parts) -> None:
    """Drop the variables that `shims.ignore` names. "config" and "config.size" both match "<globals>.config.size"."""
    ignored = ignored_arguments(function)
    if not ignored:
        return
    for label in list(parts.content):
        if label.startswith("<attributes>"):
            continue
        path = label.partition(".")[2]
        variable = path.partition(".")[0]
        if variable in ignored or path in ignored:
            parts.leave_out(label, "shims.ignore")


# The user's functions


def _users_function(walk: Walker, function: FunctionType) -> Parts:
    code = function.__code__
    calls = narrowing.calls(walk, function)
    scope = scopes.of_function(walk, function, {})
    walk.facts.learn(summarize(code))
    outer = {**variables.closure_fields(walk, code, scope), **variables.global_fields(walk, code, scope)}
    if calls is None:
        parts = _inspectable_function(function, outer)
    else:
        parts = _called_function(walk, function, calls, outer)
    parts.content.update(imports.fields(walk, code, scope))
    return parts


def _inspectable_function(function: FunctionType, outer: dict[str, object]) -> Parts:
    """All that can be read from a function. ``outer`` has the fields for its closure variables and globals."""
    fields = {
        "<code>": summarize(function.__code__).digest,
        **_default_fields(function),
        "__name__": function.__name__,
        "__doc__": function.__doc__,
        "__annotations__": _annotations(function) or None,
        **_attribute_fields(function),
        **outer,
    }
    return Parts("function", FIELDS, fields)


def _called_function(walk: Walker, function: FunctionType, calls: Iterable[Use], outer: dict[str, object]) -> Parts:
    """Only what decides the results of these calls. ``outer`` has the fields for the closure variables and globals."""
    code = function.__code__
    fields: dict[str, object] = {"<code>": shape(code).digest}
    for name, value in _defaults(function).items():
        uses = scopes.uses_of_parameter(walk, value, function, name, {})
        fields[f"<defaults>.{name}"] = narrowing.narrowed(value, uses)
    fields["<keywords>"] = _parameters_given_by_name(code, calls)

    numbered_labels, fields["<names>"] = _number_outer_variables(walk, code, outer)
    for label in sorted(outer, key=lambda label: numbered_labels.get(label, label)):
        fields[label] = outer[label]
    parts = Parts("function", FIELDS, fields)
    parts.hashed_as = numbered_labels
    return parts


def _parameters_given_by_name(code: CodeType, calls: Iterable[Use]) -> str:
    """The parameters in order, with "_" for each one that no call names. For ``f(1, size=2)``, that is "_ size"."""
    keywords: set[str] = set()
    for use in calls:
        call = use.first
        if not isinstance(call, CallAccess) or call.keywords is None:
            return " ".join(parameters(code))
        keywords.update(call.keywords)
    return " ".join(name if name in keywords else "_" for name in parameters(code))


def _number_outer_variables(walk: Walker, code: CodeType, labels: Iterable[str]) -> tuple[dict[str, str], str]:
    """Tie the numbers in the code's shape to the globals and closure variables, by value where that is enough.

    Returns the labels to hash in place of those that hold a name, and a text with the names that must count. For
    ``lambda x: min(x, LIMIT)``, those are {"<globals>.LIMIT": "2"} and "1 <globals>.min".

    A name counts where nothing else tells which variable is meant. A builtin has no field. And if some code assigns a
    variable, then it matters which one this code reads, even among variables that are equal now.
    """
    numbers = shape(code).outer
    assigned = walk.decide(lambda: {label for label in numbers if label.partition(".")[2] in walk.facts.stored})
    numbered_labels = {}
    still_named = dict(numbers)
    for label in labels:
        variable = ".".join(label.split(".")[:2])  # a module's label goes on, as in "<globals>.helpers.LIMIT"
        if variable in numbers and variable not in assigned:
            numbered_labels[label] = f"{numbers[variable]}{label[len(variable) :]}"
            still_named.pop(variable, None)
    return numbered_labels, " ".join(f"{number} {variable}" for variable, number in still_named.items())


def _defaults(function: FunctionType) -> dict[str, object]:
    """The default values by parameter: the positional ones from last to first, then the keyword-only ones."""
    code = function.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def _default_fields(function: FunctionType) -> dict[str, object]:
    return {f"<defaults>.{name}": value for name, value in _defaults(function).items()}


def _attribute_fields(function: FunctionType) -> dict[str, object]:
    return {f"<attributes>.{name}": value for name, value in vars(function).copy().items() if name != MARK}


def _annotations(function: FunctionType) -> object:
    try:
        return dict(function.__annotations__)
    except Exception:
        # From Python 3.14 they are evaluated here, and may name what is only imported for type checkers.
        return getattr(function, "__annotate__", None)


# Installed functions


def _published_function(walk: Walker, function: FunctionType, origin: Origin) -> Parts:
    if origin is origins.SHIMS:
        # A wrapper of ours that has taken a library function's place counts as that function.
        origin = origins.of_module(function.__module__) or origin
    if function is os.getenv:
        walk.facts.reads_environment = True  # the code may know it under another name
    patches.learn_names(walk, origin, [function])
    fields = {
        "<name>": f"{function.__module__}.{function.__qualname__}",
        "<package>": packages.loaded(origin),
        **patches.in_module(walk, function.__module__),
        **installed.settings(walk, function),
    }
    return Parts("installed function", FIELDS, fields)


def _library_closure(walk: Walker, function: FunctionType, origin: Origin) -> Parts:
    """A function that a library made at run time: a closure, or a wrapper around the user's code."""
    # Our own code counts by name, so that a release of this package changes no key.
    code = function.__qualname__ if origin is origins.SHIMS else summarize(function.__code__).digest
    cells = cells_of(function)
    fields = {
        "<code>": code,
        "__name__": function.__name__,
        **_default_fields(function),
        **{f"<closure>.{name}": narrowing.as_enclosed(walk, value, function, name) for name, value in cells.items()},
        "<package>": packages.loaded(origin),
        **_attribute_fields(function),
        **installed.settings(walk, function),
    }
    parts = Parts("function", FIELDS, fields)
    if origin is origins.PYTHON:
        for label in list(fields):
            if label.partition(".")[2] in _DISPATCH_CACHE:
                parts.leave_out(label, "filled by use")
    return parts


# Methods and native functions


@RULES.exactly(MethodType, BuiltinFunctionType)
def _method(walk: Walker, method: MethodType | BuiltinFunctionType) -> Parts:
    """A bound method, or a native function. Python gives native functions and native methods one type."""
    owner = method.__self__
    if type(method) is BuiltinFunctionType and (owner is None or is_module(owner) or _is_pybind11_capsule(owner)):
        module = method.__module__ or namespace_of(owner).get("__name__")
        return _by_name(walk, module, method.__qualname__)

    # A library may export a method as if it were a function. `random.shuffle` is a method of a hidden generator, whose
    # state differs in every process. Such a method counts by its name, unless a shim describes its owner.
    owners_module = type(owner).__module__
    name = getattr(method, "__name__", "")
    is_exported = namespace_of(sys.modules.get(owners_module)).get(name) is method
    if is_exported and origins.of_module(owners_module) is not None and not walk.plan(type(owner)).views:
        return _by_name(walk, owners_module, name)

    if type(method) is not MethodType:
        return Parts("method", FIELDS, {"__func__": name, "__self__": owner})
    fields = {
        "__func__": narrowing.narrowed(method.__func__, narrowing.calls(walk, method)),
        "__self__": narrowing.as_argument(walk, owner, method.__func__, 0),
    }
    return Parts("method", FIELDS, fields)


def _is_pybind11_capsule(owner: object) -> bool:
    """pybind11 binds each of its functions to the C++ object that describes the function."""
    return type(owner).__name__ == "PyCapsule" or type(owner).__module__ == "pybind11_builtins"


def _by_name(walk: Walker, module: str | None, name: str) -> Parts:
    origin = origins.of_module(module)
    if installed.is_readable(origin):
        installed.doubt(walk)  # neither native code nor the hidden owner of a method can be surveyed
    package = None if origin is None else packages.loaded(origin)
    return Parts("installed function", FIELDS, {"<name>": f"{module}.{name}", "<package>": package})
