"""Functions and methods: the user's by value, an installed package's by name."""

from __future__ import annotations

import os
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

from ..._base import definitions, origins, replacements
from ..._base.definitions import is_module, namespace_of
from ..._base.origins import Origin
from .. import packages
from ..bytecode.flow import parameters
from ..bytecode.shapes import shape
from ..bytecode.summaries import summarize
from ..graph import FIELDS, SAME, Parts, Walker
from ..ignore import MARK, ignored_arguments
from ..rules import RULES
from . import imports, narrowing, patches, scopes, variables

# What functools.singledispatch derives from its registry as it is used.
_DISPATCH_CACHE = ("dispatch_cache", "cache_token", "_clear_cache")


@RULES.exactly(FunctionType)
def _function(walk: Walker, function: FunctionType) -> Parts:
    origin = origins.of_function(function)
    if origin is not None and _is_published(function):
        # A wrapper of ours stands in a library's place.
        return _by_name(walk, function, (origin is origins.SHIMS and origins.of_module(function.__module__)) or origin)
    if replacements.is_replacement(function) and hasattr(function, "__wrapped__"):
        return Parts(SAME, FIELDS, {"": narrowing.narrowed(function.__wrapped__, walk.uses)})  # it only takes notes
    if origin is origins.SHIMS and "recipe" in vars(function):  # the `__reduce_ex__` that we gave a class of the user's
        return Parts("function", FIELDS, _attributes(function))
    parts = _users(walk, function) if origin is None else _librarys(walk, function, origin)
    ignored = ignored_arguments(function)
    for label in list(parts.content) if ignored else ():
        variable = label.partition(".")[2]
        if not label.startswith("<attributes>") and (variable.partition(".")[0] in ignored or variable in ignored):
            parts.leave_out(label, "shims.ignore")
    walk.facts.mention(parts.content.values())
    return parts


@RULES.exactly(replacements.NativeLike)
def _native_like(walk: Walker, function: replacements.NativeLike) -> Parts:
    return Parts(SAME, FIELDS, {"": function.__wrapped__})


def _users(walk: Walker, function: FunctionType) -> Parts:
    code, calls = function.__code__, narrowing.calls(walk, function)
    summary, scope = summarize(code), scopes.of_function(walk, function)
    walk.facts.learn(summary)
    named = {**variables.closure_fields(walk, code, scope), **variables.global_fields(walk, code, scope)}
    fields: dict[str, Any] = {"<code>": summary.digest if calls is None else shape(code).digest}
    parts = Parts("function", FIELDS, fields)
    if calls is None:  # whoever is handed it can read all of it
        fields.update({f"<defaults>.{name}": value for name, value in _defaults(function).items()})
        fields.update({"__name__": function.__name__, "__doc__": function.__doc__})
        fields.update({"__annotations__": _annotations(function) or None, **_attributes(function), **named})
    else:
        for name, value in _defaults(function).items():
            uses = scopes.uses_of_parameter(walk, value, function, name)
            fields[f"<defaults>.{name}"] = narrowing.narrowed(value, uses)
        fields["<keywords>"] = _keywords(code, calls)
        parts.hashed_as = _numbered(walk, code, named, fields)
    fields.update(imports.fields(walk, code, scope))
    return parts


def _keywords(code: CodeType, calls: frozenset[Any]) -> str:
    """The names of the parameters that some call gives by name."""
    given = [use.steps[0].keywords for use in calls]
    return " ".join(name if any(each is None or name in each for each in given) else "_" for name in parameters(code))


def _numbered(walk: Walker, code: CodeType, named: dict[str, Any], fields: dict[str, Any]) -> dict[str, str]:
    """Add the variables to ``fields`` in the order of their numbers, and return labels with those for names.

    A name stays where nothing else tells which variable it is: a builtin's, and one that some code assigns.
    """
    numbers, hashed_as = shape(code).outer, {}
    kept = walk.decide(lambda: {name for name in numbers if name.partition(".")[2] in walk.facts.stored})
    left = dict(numbers)
    for label in named:
        variable = ".".join(label.split(".")[:2])
        if variable in numbers and variable not in kept:
            hashed_as[label] = f"{numbers[variable]}{label[len(variable) :]}"
            left.pop(variable, None)
    fields["<names>"] = " ".join(f"{number} {name}" for name, number in left.items())
    fields.update(sorted(named.items(), key=lambda item: hashed_as.get(item[0], item[0])))
    return hashed_as


def _librarys(walk: Walker, function: FunctionType, origin: Origin) -> Parts:
    """A closure, or a wrapper around the user's code."""
    # Ours count by name, so that a change to this package moves no key.
    code = function.__qualname__ if origin is origins.SHIMS else summarize(function.__code__).digest
    fields = {"<code>": code, "__name__": function.__name__}
    fields.update({f"<defaults>.{name}": value for name, value in _defaults(function).items()})
    fields.update({f"<closure>.{name}": value for name, value in scopes.cells_of(function).items()})
    parts = Parts("function", FIELDS, {**fields, "<package>": packages.loaded(origin), **_attributes(function)})
    for label in list(parts.content) if origin is origins.PYTHON else ():
        if label.partition(".")[2] in _DISPATCH_CACHE:
            parts.leave_out(label, "filled by use")
    return parts


def _attributes(function: FunctionType) -> dict[str, Any]:
    return {f"<attributes>.{name}": value for name, value in vars(function).copy().items() if name != MARK}


def _by_name(walk: Walker, function: FunctionType, origin: Origin) -> Parts:
    if function is os.getenv:
        walk.facts.reads_environment = True
    patches.learn_names(walk, origin, [function])
    fields = {"<name>": f"{function.__module__}.{function.__qualname__}", "<package>": packages.loaded(origin)}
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


def _defaults(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    positional = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    return {**dict(positional), **(function.__kwdefaults__ or {})}


def _annotations(function: FunctionType) -> Any:
    try:
        return dict(function.__annotations__)
    except Exception:  # from Python 3.14 they are evaluated here, and may name what is only imported for type checkers
        return getattr(function, "__annotate__", None)


@RULES.exactly(MethodType, BuiltinFunctionType)
def _method(walk: Walker, method: Any) -> Parts:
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
    if type(method) is not MethodType:
        return Parts("method", FIELDS, {"__func__": name, "__self__": owner})
    function = narrowing.narrowed(method.__func__, narrowing.calls(walk, method))
    return Parts(
        "method", FIELDS, {"__func__": function, "__self__": narrowing.as_argument(walk, owner, method.__func__, 0)}
    )


def _is_capsule(owner: Any) -> bool:
    """pybind11 binds its functions to their C++ records."""
    return type(owner).__name__ == "PyCapsule" or type(owner).__module__ == "pybind11_builtins"


def _native(name: str, module: str | None) -> Parts:
    origin = origins.of_module(module)
    return Parts("installed function", FIELDS, {"<name>": name, "<package>": origin and packages.loaded(origin)})
