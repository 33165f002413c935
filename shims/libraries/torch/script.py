"""TorchScript can't be pickled, and its own archive holds file names and classes numbered in order of creation."""

from __future__ import annotations

import io
import re
from typing import Any

import torch

import shims

from . import hooks

_NUMBERING = re.compile(r"__torch__\.(\w+\.)*")  # what goes before a class's name, such as "___torch_mangle_7."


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
    state = {}
    for name, value in vars(scripted).items():
        if name in hooks.HOOK_DICTS and value:
            # Compiled hooks are in the archive.
            in_python = [(key, hook) for key, hook in value.items() if type(hook) is not torch.jit.ScriptFunction]
            state[name] = type(value)(in_python)
        elif name[0] != "_" and not isinstance(value, torch.ScriptMethod):
            state[name] = value
    return state


@shims.identity(torch.jit.ScriptModule)
def _module(module: Any) -> dict[str, Any]:
    return {**hooks.without_ids(_python_state(module)), "<script>": module._c}


@shims.identity(torch._C.ScriptModule)
def _native_module(native: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in torch._C._jit_debug_module_iterators(native)["named_attributes"]:
        # A loaded module's parameters are plain tensors, so a parameter's class must not count.
        fields[name] = (value.data, value.requires_grad) if isinstance(value, torch.Tensor) else value
    fields.update(torch._C.ModuleDict(native).items())
    fields["<methods>"] = {name: _program(native._get_method(name)) for name in sorted(native._method_names())}
    before = [_program(hook) for hook in native._get_forward_pre_hooks()]
    after = [_program(hook) for hook in native._get_forward_hooks()]
    return {**fields, "<hooks>": [before, after]}


@shims.identity(torch.ScriptMethod)
def _method(method: Any) -> dict[str, Any]:
    return {"name": method.name, "owner": method.owner}


@shims.identity(torch.ScriptObject)
def _object(native: Any) -> Any:
    """An object of a C++ class, such as the packed weights of a quantized layer."""
    return native.__getstate__()


@shims.identity(torch.jit.ScriptFunction)
def _program(function: Any) -> dict[str, Any]:
    signature = [(argument.name, argument.default_value) for argument in function.schema.arguments]
    return {"signature": signature, "graph": _block(function.inlined_graph, {})}


def _block(block: Any, numbers: dict[int, int]) -> list[Any]:
    """A graph, or a block in one, as plain data. ``numbers`` numbers the graph's values anew, in order of first use."""

    def describe(values: Any) -> tuple[tuple[int, str], ...]:
        described = []
        for value in values:
            number = numbers.setdefault(value.unique(), len(numbers))
            described.append((number, _NUMBERING.sub("", value.type().str())))
        return tuple(described)

    lines: list[Any] = [repr(describe(block.inputs()))]
    for node in block.nodes():
        attributes = [(key, _attribute(node, key)) for key in sorted(node.attributeNames())]
        python = [node.pyobj()] if node.kind() == "prim::PythonOp" else []
        inner = [_block(child, numbers) for child in node.blocks()]
        operation = repr((node.kind(), describe(node.inputs()), describe(node.outputs())))
        lines.append((operation, *attributes, *python, *inner))
    return [*lines, repr(describe(block.outputs()))]


def _attribute(node: Any, key: str) -> Any:
    kind = node.kindOf(key)  # also the name of the node's method that reads an attribute of that kind
    value = node.output().toIValue() if kind == "ival" else getattr(node, kind)(key)
    if kind == "g":  # a graph
        return _block(value, {})
    if kind in ("ty", "tys"):  # a type, or several
        return _NUMBERING.sub("", str(value))
    return value
