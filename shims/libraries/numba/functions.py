"""Jitted and vectorized functions count by their Python function and options, not by what use has compiled."""

from __future__ import annotations

import gc
from typing import Any

import numba
import numpy

import shims
from shims import kit

from . import frozen

_Dispatcher: Any = numba.core.dispatcher.Dispatcher
_DUFunc: Any = numba.np.ufunc.dufunc.DUFunc
_GUFunc: Any = numba.np.ufunc.gufunc.GUFunc
_OUTDATED = "a global that was compiled into it has changed since, so a copy would behave otherwise."


def _outdated(compiler: Any) -> list[Any]:
    return frozen.outdated(compiler) + frozen.outdated_helpers(compiler.py_func)


def _code(compiler: Any) -> dict[str, Any]:
    overloads = [each for value in frozen.reached(compiler.py_func).values() for each in frozen.implementations(value)]
    fields = {"py_func": compiler.py_func, "locals": compiler.locals, "overloads": overloads}
    return {**fields, "targetoptions": dict(sorted(compiler.targetoptions.items())), "outdated": _outdated(compiler)}


def _states(obj: Any, *left_out: str) -> dict[str, Any]:
    return {name: value for name, value in obj._reduce_states().items() if name not in left_out}


def _added(obj: Any, function: Any) -> dict[str, Any]:
    """The user's attributes. Numba's own are private, these few, or copied from the function."""
    own = {"py_func", "func_code", "doc", "overloads", "typingctx", "targetctx", "targetoptions", "locals"}
    own |= {"reorderable", "ufunc", "gufunc_builder", *vars(function)}
    return {f"<attributes>.{name}": value for name, value in vars(obj).items() if name[0] != "_" and name not in own}


@shims.identity(_Dispatcher)
def _jitted(function: Any) -> dict[str, Any]:
    fixed = None if function._can_compile else [str(each.signature) for each in function.overloads.values()]
    fields = {"signatures": fixed, "pipeline": function._compiler.pipeline_class}
    return {**_code(function), **fields, **_added(function, function.py_func)}


@shims.identity(_DUFunc)
def _vectorized(function: Any) -> dict[str, Any]:
    """Its loops count even where use has added them: NumPy casts an input to the first that fits."""
    code, added = _code(function._dispatcher), _added(function, function._dispatcher.py_func)
    return {**_states(function, "dispatcher", "siglist"), **code, **added, "types": function.types}


@shims.identity(_GUFunc)
def _generalized(function: Any) -> dict[str, Any]:
    compiler = function.gufunc_builder.nb_func
    code, added = _code(compiler), _added(function, compiler.py_func)
    types = list(map(str, function.gufunc_builder._sigs))
    return {**_states(function, "typesigs", "cache"), "code": code, **added, "types": types}


@shims.identity(numpy.ufunc)
def _ufunc(ufunc: Any) -> Any:
    """With `target="parallel"`, the user gets a bare ufunc, which shows nothing but its name."""
    builder = frozen.builders.get(ufunc)
    if builder is not None:
        shape = {"types": ufunc.types, "signature": ufunc.signature, "identity": ufunc.identity}
        return {**_code(builder.nb_func), **shape, "options": getattr(builder, "targetoptions", None)}
    if any(type(held).__module__ == "numba" for held in gc.get_referents(ufunc)):
        raise shims.ShimsError(
            "Numba made it of a function that is unknown. Use what the decorator returned, after `import shims.auto`."
        )
    return NotImplemented


shims.identity("numba.core.extending:_Intrinsic")(lambda intrinsic: _states(intrinsic, "uuid"))


def _is_outdated(compiler: Any) -> bool:
    found = kit.attempt(lambda: _outdated(compiler))
    return bool(found) and not isinstance(found, shims.ShimsError)


@shims.recipe(_Dispatcher)
def _reduce_jitted(function: Any) -> Any:
    return (_known, (function._uuid,)) if _is_outdated(function) else NotImplemented


def _known(uuid: str) -> Any:
    """Within a process and its forks, Numba's own pickle gives the very same function too."""
    if uuid not in _Dispatcher._memo:
        raise shims.ShimsError(f"{_OUTDATED} Call its recompile(), or pass the value as an argument.")
    return _Dispatcher._memo[uuid]


shims.refuse(_DUFunc, f"{_OUTDATED} Define it again.", when=lambda ufunc: _is_outdated(ufunc._dispatcher))
shims.refuse(_GUFunc, f"{_OUTDATED} Define it again.", when=lambda ufunc: _is_outdated(ufunc.gufunc_builder.nb_func))
