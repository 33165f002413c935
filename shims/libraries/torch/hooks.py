"""Hooks are filed under ids from a global counter, and libraries register local functions, which pickle can't name."""

from __future__ import annotations

import copy
import importlib
import inspect
import pickle
import sys
import weakref
from collections import OrderedDict
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from torch.utils.hooks import RemovableHandle

import shims
from shims import kit

TABLES = frozenset(
    {"_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called", "_forward_pre_hooks"}
    | {"_forward_pre_hooks_with_kwargs", "_backward_hooks", "_backward_pre_hooks", "_state_dict_hooks"}
    | {"_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"}
)
_LIBRARIES = ("accelerate.", "peft.", "sentence_transformers.", "torch.", "transformers.")
# transformers adds these on first use; they do nothing unless the call asks for hidden states or attentions.
_IDLE = {"output_capturing_hook"}

_twins: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by the id of a table


def without_ids(state: dict[str, Any]) -> dict[str, Any]:
    """A module's state, with each table of hooks as a list of (hook, its flags)."""
    tables = {name: table for name in TABLES if (table := state.pop(name, None))}
    flags = {name: table for name, table in tables.items() if name.endswith(("_with_kwargs", "_always_called"))}
    for name in tables.keys() - flags.keys():
        hooks = {key: _bare(hook) for key, hook in tables[name].items()}
        listed = [
            (hook, *sorted(flag for flag, table in flags.items() if flag.startswith(name) and key in table))
            for key, hook in hooks.items()
            if not (_is_libraries_local(hook) and hook.__name__ in _IDLE)
        ]
        if listed:
            state[name] = listed
    if "_backward_hooks" not in state:
        state.pop("_is_full_backward_hook", None)
    return state


@shims.identity(RemovableHandle)
def _handle(handle: Any) -> dict[str, Any]:
    return {"hook": _bare((handle.hooks_dict_ref() or {}).get(handle.id))}


def _bare(hook: Any) -> Any:
    """The function under torch's wrapper and ours."""
    if type(hook).__name__ == "_WrappedHook":
        return _bare(hook.hook), hook.with_module
    return hook.function if type(hook) is LocalHook else hook


def for_pickle(state: Any) -> Any:
    """A module's state; or a copy, if the running pickler needs some hooks wrapped. The module stays as it is."""
    tables = {name: _twin(state[name]) for name in TABLES if state.get(name)} if type(state) is dict else {}
    return state if all(table is state[name] for name, table in tables.items()) else {**state, **tables}


@shims.recipe(RemovableHandle)
def _reduce_handle(handle: Any) -> Any:
    table, *rest = handle.__getstate__()
    twin = _twin(table)
    return NotImplemented if twin is table else (kit.blank, (type(handle),), (twin, *rest))


def _twin(table: Any) -> Any:
    """The same one for as long as a pickler holds it, since a handle must come to refer to its module's very table."""
    hooks = {key: _wrapped(hook, key) for key, hook in table.items()}
    if all(hook is table[key] for key, hook in hooks.items()):
        return table
    known = _twins.get(id(table))
    if known is None or [(key, _bare(hook)) for key, hook in known.items()] != [(k, _bare(table[k])) for k in table]:
        known = _twins[id(table)] = OrderedDict(hooks)
    return known


def _wrapped(hook: Any, key: int) -> Any:
    if type(hook).__name__ == "_WrappedHook":
        inner = _wrapped(hook.hook, key)
        return hook if inner is hook.hook else kit.blank(type(hook), {**vars(hook), "hook": inner})
    if not _is_libraries_local(hook) or _can_go_as_it_is(hook):
        return hook
    return LocalHook(hook, key) if _find(hook.__globals__["__name__"], hook.__qualname__) is hook.__code__ else hook


def _can_go_as_it_is(function: FunctionType) -> bool:
    """In a copy, it stays. dill and cloudpickle take it by value, with the globals that it names."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("shims."):
        frame = frame.f_back
    if frame.f_globals is vars(copy):
        return True
    pickler = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    is_by_value = hasattr(type(pickler), "reducer_override") or hasattr(type(pickler), "settings")
    return isinstance(pickler, (pickle.Pickler, pickle._Pickler)) and is_by_value and _names_no_state(function, set())


def _names_no_state(function: FunctionType, seen: set[FunctionType]) -> bool:
    codes = [function.__code__]
    for code in codes:
        codes.extend(each for each in code.co_consts if type(each) is CodeType)
    named = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    held = {cell.cell_contents for cell in function.__closure__ or () if _is_libraries_local(cell.cell_contents)}
    is_plain = all(isinstance(value, (ModuleType, type, FunctionType, str, int)) for value in named)
    return is_plain and all(_names_no_state(each, seen | held) for each in held - seen)


def reserve(key: int) -> None:
    """Keep the counter in this process from giving a loaded hook's id, and so its place, to a new hook."""
    RemovableHandle.next_id = max(RemovableHandle.next_id, key + 1)


class LocalHook:
    """A library's local function, which is pickled as where its code is and what it closes over."""

    def __init__(self, function: FunctionType, key: int) -> None:
        self.function = function
        self.key = key

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __deepcopy__(self, memo: object) -> LocalHook:
        return self  # as with a function


@shims.recipe(LocalHook)
def _reduce(hook: LocalHook) -> Any:
    function = hook.function
    held = dict(zip(function.__code__.co_freevars, (cell.cell_contents for cell in function.__closure__ or ())))
    closure = {name: LocalHook(v, hook.key) if _is_libraries_local(v) else v for name, v in held.items()}
    place = function.__globals__["__name__"], function.__qualname__
    return _local_hook, (*place, closure, function.__defaults__, function.__kwdefaults__, hook.key)


def _local_hook(module: str, name: str, closure: dict[str, Any], defaults: Any, keywords: Any, key: int) -> LocalHook:
    code = _find(module, name)
    if code is None or set(code.co_freevars) != set(closure):
        raise shims.ShimsError(f"the hook {module}.{name} has changed. Install the version that it was pickled with.")
    values = (closure[variable] for variable in code.co_freevars)
    cells = tuple(CellType(value.function if type(value) is LocalHook else value) for value in values)
    function = FunctionType(code, vars(importlib.import_module(module)), code.co_name, defaults, cells)
    function.__qualname__, function.__kwdefaults__ = name, keywords
    reserve(key)
    return LocalHook(function, key)


def _is_libraries_local(hook: Any) -> bool:
    is_local = type(hook) is FunctionType and "<locals>" in hook.__qualname__
    return is_local and str(hook.__globals__.get("__name__")).startswith(_LIBRARIES)


def _find(module: str, name: str) -> CodeType | None:
    outer, *inner = name.split(".<locals>.")
    found: Any = importlib.import_module(module)
    for part in outer.split("."):
        found = getattr(found, part, None)
    code = getattr(inspect.unwrap(found), "__code__", None)
    for part in inner:
        matches = [c for c in getattr(code, "co_consts", ()) if isinstance(c, CodeType) and c.co_name == part]
        code = matches[0] if len(matches) == 1 else None
    return code
