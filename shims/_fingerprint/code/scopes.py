"""Finding the live function that an object is passed to, and what that function does with the object.

The flow analysis only knows that `config` is passed to something spelled `self.cleaner.run`. To follow `config` there,
this module looks the spelling up in a `Scope`: the caller's globals, closure variables and known arguments.

None of the user's code runs for this. Where a look-up would run a property, or where some code may assign the name
before the call, the callee is unknown, and the object escapes.
"""

from __future__ import annotations

import builtins
import sys
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, Mapping

from ..._base import origins
from ..._base.definitions import ABSENT, is_module, member, namespace_of
from ..bytecode.analysis import flow_of
from ..bytecode.flow import ESCAPES, SUPER, UNREAD, Chain, Import, NestedCode, Passed, Root, Scope, Use
from ..graph import Walker
from . import ignoring, installed
from .inspecting import cells_of as cells_of

Member = Any  # what a class holds under a name: a function, a descriptor or a plain value

_MAX_WRAPPERS = 10  # partials, bound methods and callable objects around one function


def of_function(walk: Walker, function: FunctionType, arguments: Mapping[str, object]) -> Scope:
    """The scope of a call of which these arguments are known.

    Scopes compare by identity, and a use holds its scope. So a walk makes each scope only once: otherwise following a
    recursive function would find new uses for ever.
    """

    def make() -> Scope:
        return Scope(function.__globals__, {**cells_of(function), **arguments}, function)

    argument_ids = [(name, id(value)) for name, value in arguments.items()]
    return walk.once(("scope", id(function), *argument_ids), make)


def of_module(walk: Walker, namespace: dict[str, Any]) -> Scope:
    """The scope of code of which only the globals are known."""
    return walk.once(("scope", id(namespace)), lambda: Scope(namespace, {}))


def may_replace(walk: Walker, name: str) -> bool:
    """Whether any code in the walk may assign this name, so that its value now says nothing of its value later."""
    return walk.decide(lambda: walk.facts.may_replace(name))


def absolute_name(imported: Import, package: str | None) -> str:
    """The full name of the module in an import statement that is written in ``package``."""
    if not imported.level:
        return imported.module
    base = (package or "").rsplit(".", imported.level - 1)[0]
    return ".".join(filter(None, (base, imported.module)))


# What a callee does with an argument


def uses_when_passed(walk: Walker, obj: object, passed: Passed, scope: Scope | None) -> frozenset[Use] | None:
    """The uses that a callee makes of the object, which code in ``scope`` passes to it. None if there may be any.

    Python functions are followed, and `getattr` and `hasattr` with a constant name. Any other builtin, even `type` or
    `len`, gives None.
    """
    assert scope is not None  # every use that ends in `Passed` is bound before it is handed on
    callee = _look_up(walk, scope, passed.callee)
    if passed.position == 0 and passed.attribute is not None:
        if callee is getattr:
            return frozenset({Use((passed.attribute,), ESCAPES)})
        if callee is hasattr:
            return frozenset({Use((passed.attribute,), UNREAD)})
    return uses_of_argument(walk, obj, callee, passed.position)


def uses_of_argument(walk: Walker, obj: object, callee: object, position: int | str) -> frozenset[Use] | None:
    """The uses that ``callee`` makes of the object, given at this position or keyword.

    None if the callee is neither the user's function nor an installed one that may be followed, or if the object goes
    into its ``*args`` or ``**kwargs``.
    """
    function, bound = _unwrap(callee)
    if type(function) is not FunctionType:
        return None
    is_installed = origins.of_function(function) is not None
    if is_installed and not installed.may_follow(walk, obj, function):
        return None
    code = function.__code__
    parameter = _parameter_at(code, len(bound) + position if isinstance(position, int) else position)
    if parameter is None:
        return None
    # With `self` known, a callee such as `self.clean` can be looked up in turn.
    arguments = {}
    if bound and code.co_argcount:
        arguments[code.co_varnames[0]] = bound[0]
    uses = uses_of_parameter(walk, obj, function, parameter, arguments)
    return uses | {installed.MARKER} if is_installed else uses


def uses_of_parameter(
    walk: Walker, obj: object, function: FunctionType, parameter: str, other_arguments: Mapping[str, object]
) -> frozenset[Use]:
    """The uses that a function makes of the object, which is the value of this parameter or closure variable."""
    ignoring.mark(walk, function, parameter, obj)
    uses = flow_of(function.__code__).variables.get(parameter, frozenset())
    if not any(isinstance(use.end, Passed) for use in uses):
        return uses
    return of_function(walk, function, {**other_arguments, parameter: obj}).bind(uses)


def _unwrap(callee: object) -> tuple[object, list[object]]:
    """The function under partials, bound methods and callable objects, and the arguments that those put first."""
    bound: list[object] = []
    for _ in range(_MAX_WRAPPERS):
        if type(callee) is FunctionType:
            break
        if type(callee) is partial:
            bound = [*callee.args, *bound]
            callee = callee.func
        elif type(callee) is MethodType:
            bound = [callee.__self__, *bound]
            callee = callee.__func__
        else:
            call_method = member(type(callee), "__call__")
            if type(call_method) is not FunctionType:
                break
            bound = [callee, *bound]
            callee = call_method
    return callee, bound


def _parameter_at(code: CodeType, position: int | str) -> str | None:
    """The named parameter that takes the argument at this index or keyword."""
    if isinstance(position, int):
        return code.co_varnames[position] if position < code.co_argcount else None
    by_keyword = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
    return str(position) if position in by_keyword else None


# Looking a callee up. Each of these returns ABSENT where the value can't be known.


def _look_up(walk: Walker, scope: Scope, chain: Chain) -> object:
    value = _value_of_root(walk, scope, chain.root)
    for access in chain.accesses:
        if not isinstance(access, str) or access == SUPER:
            return ABSENT  # only plain attributes are followed, not items or the results of calls
        if value is ABSENT or may_replace(walk, access):
            return ABSENT
        value = _static_attribute(value, access)
    return value


def _value_of_root(walk: Walker, scope: Scope, root: Root) -> object:
    if isinstance(root, Import):
        module = absolute_name(root, scope.namespace.get("__package__"))
        if root.from_top:
            module = module.partition(".")[0]
        return sys.modules.get(module) or ABSENT
    if isinstance(root, NestedCode) or may_replace(walk, root.name):
        return ABSENT
    if root.kind == "local":
        return scope.values.get(root.name, ABSENT)
    return scope.namespace.get(root.name, vars(builtins).get(root.name))


def _static_attribute(owner: Any, name: str) -> object:
    """What ``getattr(owner, name)`` would give, if that can be told without running any code."""
    if is_module(owner):
        return namespace_of(owner).get(name, ABSENT)
    is_class = issubclass(type(owner), type)
    cls = owner if is_class else type(owner)
    definition = member(cls, name)
    has_custom_look_up = type(member(type(owner), "__getattribute__")) is FunctionType
    is_data_descriptor = hasattr(type(definition), "__set__")  # such as a property, which comes before the instance
    if has_custom_look_up or is_data_descriptor:
        return ABSENT
    if not is_class and name in namespace_of(owner):
        return namespace_of(owner)[name]
    if type(definition) in (FunctionType, staticmethod, classmethod):
        return definition.__get__(None if is_class else owner, cls)
    if hasattr(type(definition), "__get__"):
        return ABSENT
    return definition
