"""Hooks are filed under ids from a global counter, and libraries register local functions, which pickle can't name.

A module keeps each kind of hook in a dict by id, such as ``_forward_hooks = {17: hook}``. For a key, `without_ids`
turns those dicts into lists. For a pickle, `for_pickle` gives a *twin* of each dict, in which a library's local
function is wrapped in a `LocalHook`. That pickles as the function's name and closure.
"""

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

HOOK_DICTS = frozenset(
    {"_forward_hooks", "_forward_hooks_with_kwargs", "_forward_hooks_always_called", "_forward_pre_hooks"}
    | {"_forward_pre_hooks_with_kwargs", "_backward_hooks", "_backward_pre_hooks", "_state_dict_hooks"}
    | {"_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"}
)
_LIBRARIES = ("accelerate.", "peft.", "sentence_transformers.", "torch.", "transformers.")
# transformers adds these on first use; they do nothing unless the call asks for hidden states or attentions.
_IDLE = {"output_capturing_hook"}

_twins: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by the id of a dict of hooks


def without_ids(state: dict[str, Any]) -> dict[str, Any]:
    """Edit a module's state, so that each dict of hooks is a list of (hook, its flags), and return the state."""
    in_use = {name: by_id for name in HOOK_DICTS if (by_id := state.pop(name, None))}
    # A dict such as `_forward_hooks_with_kwargs` holds no hooks. It flags some of the ids in `_forward_hooks`.
    flags = {name: ids for name, ids in in_use.items() if name.endswith(("_with_kwargs", "_always_called"))}
    for name in in_use.keys() - flags.keys():
        listed = []
        for hook_id, wrapped in in_use[name].items():
            hook = _bare(wrapped)
            if _is_libraries_local(hook) and hook.__name__ in _IDLE:
                continue
            its_flags = sorted(flag for flag, ids in flags.items() if flag.startswith(name) and hook_id in ids)
            listed.append((hook, *its_flags))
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
    if type(state) is not dict:
        return state
    twins = {name: _twin(state[name]) for name in HOOK_DICTS if state.get(name)}
    if all(twin is state[name] for name, twin in twins.items()):
        return state
    return {**state, **twins}


@shims.recipe(RemovableHandle)
def _reduce_handle(handle: Any) -> Any:
    """A copy of a handle must refer to the dict that the copy of its module has, which is the twin."""
    hooks, *rest = handle.__getstate__()
    twin = _twin(hooks)
    if twin is hooks:
        return NotImplemented
    return kit.blank, (type(handle),), (twin, *rest)


def _twin(hooks: dict[int, Any]) -> Any:
    """A dict of hooks with the local functions wrapped, or the dict itself if none needs that.

    The twin stays the same object for as long as a pickler holds it, so that a module and its handles share it.
    """
    wrapped = {hook_id: _wrapped(hook, hook_id) for hook_id, hook in hooks.items()}
    if all(hook is hooks[hook_id] for hook_id, hook in wrapped.items()):
        return hooks
    twin = _twins.get(id(hooks))
    if twin is None or _bare_items(twin) != _bare_items(hooks):
        twin = _twins[id(hooks)] = OrderedDict(wrapped)
    return twin


def _bare_items(hooks: dict[int, Any]) -> list[tuple[int, Any]]:
    return [(hook_id, _bare(hook)) for hook_id, hook in hooks.items()]


def _wrapped(hook: Any, hook_id: int) -> Any:
    """The hook as a `LocalHook` if the running pickler needs that, and a copy could find its code. Else as it is."""
    if type(hook).__name__ == "_WrappedHook":
        inner = _wrapped(hook.hook, hook_id)
        if inner is hook.hook:
            return hook
        return kit.blank(type(hook), {**vars(hook), "hook": inner})
    if not _is_libraries_local(hook) or _can_go_as_it_is(hook):
        return hook
    if _find(hook.__globals__["__name__"], hook.__qualname__) is not hook.__code__:
        return hook
    return LocalHook(hook, hook_id)


def _can_go_as_it_is(function: FunctionType) -> bool:
    """Whether our caller copes with a local function. `copy` shares it; dill and cloudpickle take it by value."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("shims."):
        frame = frame.f_back
    if frame.f_globals is vars(copy):
        return True
    pickler = frame.f_locals.get("self") if frame.f_code.co_varnames[:1] == ("self",) else None
    # The first is cloudpickle's, the second dill's.
    is_by_value = hasattr(type(pickler), "reducer_override") or hasattr(type(pickler), "settings")
    return isinstance(pickler, (pickle.Pickler, pickle._Pickler)) and is_by_value and _names_no_state(function, set())


def _names_no_state(function: FunctionType, visited: set[FunctionType]) -> bool:
    """Whether the function, and the local functions in its closure, name only globals that are safe to copy.

    A pickle by value takes those globals along, and the copy of one that holds state would be cut off from its library.
    """
    codes = [function.__code__]
    for code in codes:  # grows as it is read
        codes.extend(constant for constant in code.co_consts if type(constant) is CodeType)
    named = [function.__globals__[name] for code in codes for name in code.co_names if name in function.__globals__]
    held = {cell.cell_contents for cell in function.__closure__ or () if _is_libraries_local(cell.cell_contents)}
    is_plain = all(isinstance(value, (ModuleType, type, FunctionType, str, int)) for value in named)
    return is_plain and all(_names_no_state(inner, visited | held) for inner in held - visited)


def reserve(key: int) -> None:
    """Keep the counter in this process from giving a loaded hook's id, and so its place, to a new hook."""
    RemovableHandle.next_id = max(RemovableHandle.next_id, key + 1)


class LocalHook:
    """A library's local function, which is pickled as where its code is and what it closes over."""

    def __init__(self, function: FunctionType, key: int) -> None:
        self.function = function
        self.key = key  # the hook's id

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __deepcopy__(self, memo: object) -> LocalHook:
        return self  # as with a function


@shims.recipe(LocalHook)
def _reduce(hook: LocalHook) -> Any:
    function = hook.function
    held = dict(zip(function.__code__.co_freevars, (cell.cell_contents for cell in function.__closure__ or ())))
    closure = {
        name: LocalHook(value, hook.key) if _is_libraries_local(value) else value for name, value in held.items()
    }
    place = function.__globals__["__name__"], function.__qualname__
    return _local_hook, (*place, closure, function.__defaults__, function.__kwdefaults__, hook.key)


def _local_hook(module: str, name: str, closure: dict[str, Any], defaults: Any, keywords: Any, key: int) -> LocalHook:
    code = _find(module, name)
    if code is None or set(code.co_freevars) != set(closure):
        raise shims.ShimsError(f"the hook {module}.{name} has changed. Install the version that it was pickled with.")
    values = (closure[variable] for variable in code.co_freevars)
    cells = tuple(CellType(value.function if type(value) is LocalHook else value) for value in values)
    function = FunctionType(code, vars(importlib.import_module(module)), code.co_name, defaults, cells)
    function.__qualname__ = name
    function.__kwdefaults__ = keywords
    reserve(key)
    return LocalHook(function, key)


def _is_libraries_local(hook: Any) -> bool:
    is_local = type(hook) is FunctionType and "<locals>" in hook.__qualname__
    return is_local and str(hook.__globals__.get("__name__")).startswith(_LIBRARIES)


def _find(module: str, name: str) -> CodeType | None:
    """The code of a local function, by a name such as ``Model.setup.<locals>.hook``. None unless just one matches."""
    outermost, *inner_names = name.split(".<locals>.")
    function: Any = importlib.import_module(module)
    for attribute in outermost.split("."):
        function = getattr(function, attribute, None)
    code = getattr(inspect.unwrap(function), "__code__", None)
    for inner_name in inner_names:
        constants = getattr(code, "co_consts", ())
        matches = [inner for inner in constants if isinstance(inner, CodeType) and inner.co_name == inner_name]
        code = matches[0] if len(matches) == 1 else None
    return code
