"""Numba compiles the values of globals into a function, which goes on using them when the globals change.

So they are noted at each compilation. While they are still the same, the Python function says all there is.
"""

from __future__ import annotations

import dis
import functools
import weakref
from types import CodeType, FunctionType, ModuleType
from typing import Any, Iterator

import numba
import numpy

import shims
from shims import kit

_LARGEST_COPIED = 10**6  # bytes. Of a larger array, Numba keeps the address.

_noted: kit.Records[list[tuple[str, dict[str, Any]]]] = kit.Records()  # for each compilation, its types and values
_compilers: weakref.WeakSet[Any] = weakref.WeakSet()
builders: kit.Records[Any] = kit.Records()  # of each parallel ufunc


def python_function(value: Any) -> Any:
    """What a jitted function was made of; a plain function itself; otherwise None."""
    inner = getattr(value, "_dispatcher", value) if type(value).__module__.startswith("numba.") else value
    found = getattr(inner, "py_func", None) if type(inner).__module__.startswith("numba.") else inner
    is_builtin = str(getattr(found, "__module__", "")).partition(".")[0] in ("numba", "numpy")
    return found if type(found) is FunctionType and not is_builtin else None


@functools.lru_cache(maxsize=1024)
def _chains(code: CodeType) -> list[list[str]]:
    """Each global or free variable that it reads, followed by the attributes that it takes of it."""
    chains: list[list[str]] = []
    chain: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            chains.append(chain := [step.opname, step.argval])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chain = []
    return chains + [chain for inner in code.co_consts if type(inner) is CodeType for chain in _chains(inner)]


def _named(function: Any) -> Iterator[tuple[str, Any]]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    free = {name: kit.attempt(lambda: cell.cell_contents) for name, cell in cells}  # noqa: B023  # called at once
    for kind, name, *attributes in _chains(function.__code__):
        scope = function.__globals__ if kind == "LOAD_GLOBAL" else free
        if name in scope:
            value = scope[name]
            while isinstance(value, ModuleType) and attributes and attributes[0] in vars(value):
                name, value = f"{name}.{attributes[0]}", vars(value)[attributes.pop(0)]
            yield name, value


def reached(function: Any) -> dict[str, Any]:
    """What it names, and what the functions that it calls name, by the way that leads there."""
    if python_function(function) is None:
        return {}
    found: dict[str, Any] = {}
    queue = [("", function)]
    seen = {function}
    for prefix, each in queue:
        for name, value in _named(each):
            found[prefix + name] = value
            for inner in (python_function(value), *implementations(value)):
                if inner is not None and inner not in seen:
                    seen.add(inner)
                    queue.append((f"{prefix}{name}:", inner))
    return found


def implementations(value: Any) -> list[Any]:
    """What `numba.extending.overload` has put in the place of a function."""
    if not callable(value):
        return []
    kinds = (kind for known, kind in numba.core.typing.templates.builtin_registry.globals if known is value)
    makers = (getattr(each, "_overload_func", None) for kind in kinds for each in getattr(kind, "templates", ()))
    return list(filter(None, map(python_function, makers)))


def _frozen(value: Any) -> Any:
    """Data as a digest; other things as they are, to be compared by identity."""
    if isinstance(value, numpy.ndarray) and (value.nbytes > _LARGEST_COPIED or not value.flags.forc):
        return value
    if isinstance(value, tuple):
        return tuple(map(_frozen, value))
    return value if callable(value) or isinstance(value, ModuleType) else shims.fingerprint(value)


def _values(function: Any) -> dict[str, Any]:
    return {name: _frozen(value) for name, value in reached(function).items()}


def _is_same(then: Any, now: Any) -> bool:
    if type(then) is tuple and type(now) is tuple:
        return len(then) == len(now) and all(map(_is_same, then, now))
    return then is now or (type(then) is str and type(now) is str and then == now)


def _is_shown_by(result: Any, values: dict[str, Any]) -> bool:
    """For a compilation from before activation: its intermediate code has the scalars that the function names."""
    blocks = getattr(result.type_annotation, "blocks", {}).values()
    loads = (getattr(statement, "value", None) for block in blocks for statement in block.body)
    kinds = numba.core.ir.Global, numba.core.ir.FreeVar
    shown = {load.name: load.value for load in loads if isinstance(load, kinds) and numpy.isscalar(load.value)}
    data = {name: value for name, value in values.items() if type(value) in (str, tuple)}
    return all(name in shown and _frozen(shown[name]) == value for name, value in data.items())


def outdated(compiler: Any) -> list[tuple[str, dict[str, Any]]]:
    """For each compilation whose values have changed since, its types and what those were."""
    noted, now = _noted.get(compiler) or [], _values(compiler.py_func)
    for result in list(compiler.overloads.values()):
        if str(result.signature.args) not in dict(noted) and not _is_shown_by(result, now):
            raise kit.Unrecorded
    found = []
    for types, values in noted:
        changed = {name: then for name, then in kit.require(values).items() if not _is_same(then, now.get(name))}
        found += [(types, changed)] if changed else []
    return found


def outdated_helpers(function: Any) -> list[Any]:
    """The same for the plain functions that it calls, which Numba may have compiled earlier for another caller."""
    helpers = [value for value in reached(function).values() if type(value) is FunctionType]
    compilers = (each for each in list(_compilers) if each.py_func in helpers)
    return sorted((entry for each in compilers for entry in outdated(each)), key=repr)


def _note(compiler: Any, function: Any, result: Any) -> None:
    if python_function(function) is not None:
        values = {} if result.objectmode else kit.attempt(lambda: _values(function))
        entries = dict(_noted.get(compiler) or ())
        entries.setdefault(str(result.signature.args), values)  # type: ignore[arg-type]
        _noted.set(compiler, list(entries.items()))


def _add_overload(original: Any, dispatcher: Any, cres: Any) -> Any:
    _note(dispatcher, dispatcher.py_func, cres)
    if _noted.get(dispatcher):
        _compilers.add(dispatcher)
    return original(dispatcher, cres)


def install() -> None:
    dispatchers = numba.core.dispatcher.Dispatcher
    ufuncs = numba.np.ufunc.ufuncbuilder.UFuncDispatcher
    kit.around(dispatchers, "add_overload")(_add_overload)
    kit.after(dispatchers, "_reset_overloads", lambda _, dispatcher: _noted.set(dispatcher, []))
    kit.after(ufuncs, "_compile_core", lambda result, ufunc, *args, **kwargs: _note(ufunc, ufunc.py_func, result))
    for builder in (numba.np.ufunc.parallel.ParallelUFuncBuilder, numba.np.ufunc.parallel.ParallelGUFuncBuilder):
        kit.after(builder, "build_ufunc", builders.set)
