"""A module's state holds hook ids and recomputed weights. A parametrized module refuses to be pickled."""

from __future__ import annotations

from typing import Any

from torch import nn
from torch.nn.utils import parametrize

import shims
from shims import kit

from . import hooks, settings

_GLOBAL_HOOKS = nn.modules.module._global_forward_pre_hooks, nn.modules.module._global_forward_hooks
_MEMBERS = ("_modules", "_parameters", "_buffers")


@shims.identity(nn.Module)
def fields(module: Any) -> dict[str, Any]:
    """A module's identity. Submodules, parameters and buffers are fields, so that paths read as in the user's code."""
    state = hooks.without_ids(_state(module))
    for hook in module._forward_pre_hooks.values():
        # The older weight_norm, spectral_norm and pruning are hooks that compute the named weight before each call.
        if type(hook).__module__.startswith("torch.nn.utils."):
            state.pop(getattr(hook, "name", None) or getattr(hook, "_tensor_name", ""), None)
    for kind in _MEMBERS:
        members = state.pop(kind, None)
        if members:
            state[kind] = repr(list(members))  # their order
            state.update({f"{kind}.{name}" if name in state else name: held for name, held in members.items()})
    if not state.get("_non_persistent_buffers_set", True):  # it is there, and empty
        del state["_non_persistent_buffers_set"]
    if vars(module).get("_compiled_call_impl") is not None:
        state["_compiled_call_impl"] = module._compiled_call_impl
    if _GLOBAL_HOOKS[0] or _GLOBAL_HOOKS[1]:
        state["<global hooks>"] = [list(by_id.values()) for by_id in _GLOBAL_HOOKS]
    if _is_parametrized(module):
        state["__class__"] = type(module).__base__
    state.update(kit.once(settings.changed))
    return state


shims.noise("torch.amp.autocast_mode:autocast", "what to restore after the last call", "prev*", unless=())
shims.noise(nn.RNNBase, "a second list of the parameters", "_flat_weights", "_flat_weight_refs", unless=())


@shims.identity("torch.fx.graph_module:GraphModule")
def _traced(module: Any) -> dict[str, Any]:
    made = type(module)  # a class for this one module, with the generated forward
    return {**fields(module), "__class__": made.__base__, "<forward>": made.forward}


shims.noise(
    "torch.fx.graph_module:GraphModule", "forward() was made from it", "_graph", "_lineno_map", "meta", unless=()
)


def _is_parametrized(module: Any) -> bool:
    """torch gives a parametrized module a subclass of its own, made at run time."""
    return bool(type(module).__module__ == parametrize.__name__ and "parametrizations" in module._modules)


def _state(module: Any) -> dict[str, Any]:
    cls = type(module).__base__ if _is_parametrized(module) else type(module)
    getstate = getattr(cls, "__getstate__", None)
    # A `__getstate__` of torch's drops what counts, or changes the module. Another class's says what is only a cache.
    if getstate is not None and not getattr(getstate, "__module__", "torch.").startswith("torch."):
        state = getstate(module)
        if type(state) is dict and "_modules" in state:
            return dict(state)
    return dict(vars(module))


@shims.recipe(nn.Module)
def _reduce(module: Any) -> Any:
    if not _is_parametrized(module):
        if hooks.for_pickle(vars(module)) is vars(module):  # no hook needs wrapping
            return NotImplemented
        reduced: Any = object.__reduce_ex__(module, 4)
        rebuild, args, state, *rest = reduced
        return kit.Direct(rebuild, args, hooks.for_pickle(state), *rest)
    cls: Any = type(module).__base__
    state = cls.__getstate__(module) if hasattr(cls, "__getstate__") else vars(module)
    return _parametrized, (cls, list(module.parametrizations)), hooks.for_pickle(state)


def _parametrized(cls: Any, names: list[str]) -> Any:
    module = cls.__new__(cls)
    parametrize._inject_new_class(module)
    for name in names:
        parametrize._inject_property(module, name)
    return module
