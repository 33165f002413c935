"""Hooks are filed under ids from a global counter, and libraries register local functions, which pickle can't name."""

from __future__ import annotations

import importlib
import inspect
from types import CellType, CodeType, FunctionType
from typing import Any

from torch.utils.hooks import RemovableHandle

import shims

TABLES = frozenset(
    {"_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called", "_forward_pre_hooks"}
    | {"_forward_pre_hooks_with_kwargs", "_backward_hooks", "_backward_pre_hooks", "_state_dict_hooks"}
    | {"_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"}
)
_LIBRARIES = ("accelerate.", "peft.", "sentence_transformers.", "torch.", "transformers.")
# transformers adds these on first use; they do nothing unless the call asks for hidden states or attentions.
_IDLE = {"output_capturing_hook"}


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


def make_picklable(module: Any) -> None:
    """Wrap libraries' local functions. In place, because handles refer to these very tables."""
    for name in TABLES:
        table = vars(module).get(name)
        for key, hook in list(table.items()) if table else ():
            holder, place = (vars(hook), "hook") if type(hook).__name__ == "_WrappedHook" else (table, key)
            found = holder[place]
            if (
                _is_libraries_local(found)
                and _find(found.__globals__["__name__"], found.__qualname__) is found.__code__
            ):
                holder[place] = LocalHook(found, key)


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
