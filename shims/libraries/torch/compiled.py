"""torch.compile: its wrappers hold addresses and caches, and a compiled module's pickle drops the wrapper's hooks.

Compiling with one of torch's own backends keeps a key, as it does in datasets.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

import shims
from shims import kit

from . import hooks, modules

_DYNAMO = "torch._dynamo.eval_frame"
_WRAPPER = f"{_DYNAMO}:OptimizedModule"
# What dynamo writes on whatever it wraps, and functools.wraps copies further.
_MARKS = ("_torchdynamo_*", "get_compiler_config", "aot_compile", "_isolate_recompiles_id", "_is_torch_compile")


@shims.identity(FunctionType)
def _function(function: Any) -> Any:
    """A compiled function is a closure of dynamo's around the original."""
    # Only the globals tell: with functools.wraps, a user's wrapper has copies of all the closure's attributes.
    if function.__globals__.get("__name__") != _DYNAMO or "fn" not in function.__code__.co_freevars:
        return NotImplemented
    closure = dict(zip(function.__code__.co_freevars, (cell.cell_contents for cell in function.__closure__)))
    original = getattr(function, "_torchdynamo_orig_callable", closure["fn"])
    settings = _settings(closure.get("self"))
    if _is_stock(settings):
        return kit.SameAs(original)
    return {"__wrapped__": original, "<compiled>": settings}


shims.noise(FunctionType, "dynamo's own record", *(f"<attributes>.{mark}" for mark in _MARKS), unless=())


@shims.identity(_WRAPPER)
def _module(module: Any) -> Any:
    settings = _settings(module.dynamo_ctx)
    if _is_stock(settings) and not _added(module):
        return kit.SameAs(module._orig_mod)
    return {**modules.fields(module), "dynamo_ctx": settings}


shims.noise(_WRAPPER, "dynamo's own record", *_MARKS, unless=())
shims.noise(
    "torch.nn:Module", "dynamo's mark on a module that it has wrapped", "_is_torch_compile", unless=(), mark=True
)


def _settings(context: Any) -> dict[str, Any]:
    """The kind of dynamo's context, and the backend that it was given, from under dynamo's own wrappers."""
    backend: Any = getattr(context, "callback", None)
    while inner := getattr(backend, "__dict__", {}).get("_torchdynamo_orig_backend"):
        backend = inner
    while type(backend).__module__.startswith("torch._dynamo") and hasattr(backend, "_torchdynamo_orig_callable"):
        backend = backend._torchdynamo_orig_callable  # its name in earlier versions
    return {"context": type(context), "backend": backend}


def _is_stock(settings: dict[str, Any]) -> bool:
    """Whether the backend is one of torch's own."""
    backend = getattr(settings["backend"], "compiler_fn", settings["backend"])
    return backend is None or str(getattr(backend, "__module__", "")).partition(".")[0] == "torch"


def _added(module: Any) -> dict[str, Any]:
    """The hooks and the forward that were put on the wrapper itself."""
    added = {name: value for name, value in vars(module).items() if name in hooks.HOOK_DICTS and value}
    if "_backward_hooks" in added:
        added["_is_full_backward_hook"] = vars(module)["_is_full_backward_hook"]
    forward = getattr(module.forward, "__func__", module.forward)
    if getattr(forward, "__globals__", {}).get("__name__") != _DYNAMO:
        added["forward"] = module.forward
    return added


@shims.recipe(_WRAPPER)
def _reduce(module: Any) -> Any:
    added = hooks.for_pickle(_added(module))
    if not added:
        return NotImplemented
    return _compiled, (type(module), module._orig_mod, module.dynamo_ctx, added)


def _compiled(cls: Any, original: Any, context: Any, added: dict[str, Any]) -> Any:
    module = cls(original, context)
    vars(module).update(added)
    for name in hooks.HOOK_DICTS.intersection(added):
        hooks.reserve(max(added[name]))
    return module
