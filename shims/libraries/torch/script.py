"""TorchScript can't be pickled, and its own archive holds file names and classes numbered in order of creation."""

from __future__ import annotations

import io
import re
from typing import Any

import torch

import shims

from . import hooks

_NUMBERING = re.compile(r"__torch__\.(\w+\.)*")


@shims.recipe(torch.jit.ScriptFunction)
@shims.recipe(torch.jit.ScriptModule)
def _reduce(scripted: Any) -> Any:
    archive = io.BytesIO()
    try:
        torch.jit.save(scripted, archive)
    except RuntimeError as error:
        raise shims.ShimsError(f"torch.jit.save refuses it: {error}") from error
    return _load, (archive.getvalue(), _python_state(scripted))


def _load(archive: bytes, state: dict[str, Any]) -> Any:
    """A function comes back as a module that is called in the same way, as it does from torch.jit.load."""
    module = torch.jit.load(io.BytesIO(archive))
    vars(module).update(state)
    return module


def _python_state(scripted: Any) -> dict[str, Any]:
    """What was set on the Python wrapper, which the archive knows nothing of."""
    if not isinstance(scripted, torch.nn.Module):
        return {}
    state = {
        name: value
        for name, value in vars(scripted).items()
        if (name in hooks.TABLES and value) or (name[0] != "_" and not isinstance(value, torch.ScriptMethod))
    }
    for name in hooks.TABLES.intersection(state):  # compiled hooks are in the archive
        state[name] = type(state[name])(
            (k, v) for k, v in state[name].items() if type(v) is not torch.jit.ScriptFunction
        )
    return state


@shims.identity(torch.jit.ScriptModule)
def _module(module: Any) -> dict[str, Any]:
    return {**hooks.without_ids(_python_state(module)), "<script>": module._c}


@shims.identity(torch._C.ScriptModule)
def _native_module(native: Any) -> dict[str, Any]:
    attributes = torch._C._jit_debug_module_iterators(native)["named_attributes"]
    # A loaded module's parameters are plain tensors.
    wrapped = {name: (v.data, v.requires_grad) if isinstance(v, torch.Tensor) else v for name, v in attributes}
    children = dict(torch._C.ModuleDict(native).items())
    return {
        **{**wrapped, **children},
        "<methods>": {name: _program(native._get_method(name)) for name in sorted(native._method_names())},
        "<hooks>": [
            list(map(_program, found)) for found in (native._get_forward_pre_hooks(), native._get_forward_hooks())
        ],
    }


@shims.identity(torch.ScriptMethod)
def _method(method: Any) -> dict[str, Any]:
    return {"name": method.name, "owner": method.owner}


@shims.identity(torch.ScriptObject)
def _object(native: Any) -> Any:
    """Such as the packed weights of a quantized layer."""
    return native.__getstate__()


@shims.identity(torch.jit.ScriptFunction)
def _program(function: Any) -> dict[str, Any]:
    signature = [(argument.name, argument.default_value) for argument in function.schema.arguments]
    return {"signature": signature, "graph": _block(function.inlined_graph, {})}


def _block(block: Any, numbers: dict[int, int]) -> list[Any]:
    def name(values: Any) -> tuple[Any, ...]:
        return tuple((numbers.setdefault(v.unique(), len(numbers)), _NUMBERING.sub("", v.type().str())) for v in values)

    steps: list[Any] = [repr(name(block.inputs()))]
    for node in block.nodes():
        attributes = [(key, _attribute(node, key)) for key in sorted(node.attributeNames())]
        python = [node.pyobj()] if node.kind() == "prim::PythonOp" else []
        inner = [_block(child, numbers) for child in node.blocks()]
        steps.append((repr((node.kind(), name(node.inputs()), name(node.outputs()))), *attributes, *python, *inner))
    return [*steps, repr(name(block.outputs()))]


def _attribute(node: Any, key: str) -> Any:
    kind = node.kindOf(key)
    value = node.output().toIValue() if kind == "ival" else getattr(node, kind)(key)
    return _block(value, {}) if kind == "g" else _NUMBERING.sub("", str(value)) if kind in ("ty", "tys") else value
