"""A tensor's pickle holds an address and all of the storage that it is a view of. An fp8 tensor's doesn't load."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

import shims
from shims import kit

shims.opens("torch.serialization:_open_zipfile_writer_file.__init__", "name", 1, writes=True)  # for `torch.save`

_AS_PLAIN_TENSOR: Any = getattr(torch._C, "DisableTorchFunctionSubclass", None) or torch._C.DisableTorchFunction
_SERIAL = 32_000  # from 32,768 elements torch copies on a thread pool, after which a forked child hangs
# For each compressed sparse layout, whether it compresses the rows or the columns.
_COMPRESSED = {"sparse_csr": "row", "sparse_bsr": "row", "sparse_csc": "col", "sparse_bsc": "col"}


@shims.identity(torch.Tensor)
def _tensor(tensor: Any) -> dict[str, Any]:
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        return _fields(tensor)
    with _AS_PLAIN_TENSOR():
        return _fields(tensor)


shims.noise(torch.Tensor, "hints for torch.compile, which sets them on use", "_dynamo_*", unless=(), mark=True)
shims.noise(torch.Tensor, "only read when it is assigned to a module", "_is_buffer", "persistent")
shims.noise(torch.Tensor, "left by backward(), and only read by optimizers", "grad", unless=["grad", "step"])
shims.noise(torch.Tensor, "where the values lie in memory", "strides", unless=["is_contiguous", "as_strided", "stride"])


def _fields(tensor: Any) -> dict[str, Any]:
    # The device's index is left out, so that all ranks of a job reach one key.
    state = {"dtype": str(tensor.dtype), "device": tensor.device.type, "requires_grad": tensor.requires_grad}
    if isinstance(tensor, torch.nn.parameter.UninitializedTensorMixin):
        return state
    if isinstance(tensor, torch.nn.Parameter):
        state["<mutable>"] = True  # tied weights share a gradient
    if tensor.is_leaf and tensor.grad is not None:
        state["grad"] = tensor.grad
    if tensor._backward_hooks:
        state["hooks"] = list(tensor._backward_hooks.values())
    if getattr(tensor, "is_nested", False):  # its attributes are caches and symbolic sizes
        return {**state, "layout": str(tensor.layout), "data": list(tensor.detach().unbind())}
    if tensor.__dict__:
        state.update({f"attributes.{name}" if name in state else name: held for name, held in vars(tensor).items()})
    if any(getattr(tensor, "names", ())):
        state["names"] = tensor.names
        tensor = tensor.rename(None)
    return {**state, "<shape>": repr(tuple(tensor.shape)), **_values(tensor)}


def _values(tensor: Any) -> dict[str, Any]:
    """The fields that hold a tensor's values, which are not copied if they are one run of the CPU's memory."""
    if tensor.layout is not torch.strided:
        return {"<layout>": str(tensor.layout), "<data>": _sparse(tensor.detach())}
    if hasattr(tensor, "__tensor_flatten__"):  # a wrapper, whose values are in other tensors
        names, context = tensor.__tensor_flatten__()
        return {"<data>": {name: getattr(tensor, name) for name in names}, "<context>": context}
    if tensor.is_quantized:
        is_packed = "x" in str(tensor.dtype)  # as quint4x2 is, with two values to a byte
        is_plain = tensor.device.type == "cpu" and tensor.is_contiguous() and not is_packed
        return {"<data>": _memory(tensor) if is_plain else tensor.int_repr(), "<scheme>": _quantization(tensor)}
    if tensor.is_meta or not tensor.numel():
        return {}
    if not tensor.data_ptr():  # a subclass that wraps other tensors, which count if they are among its attributes
        if not tensor.__dict__:
            raise shims.ShimsError("it has no data of its own to read. Pass the tensor that it was made from.")
        return {}
    if tensor.device.type == "cpu" and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return {"<data>": _memory(tensor)}
    plain = torch.Tensor.as_subclass(tensor.detach(), torch.Tensor)
    parts = kit.pieces(plain, _SERIAL) if tensor.device.type == "cpu" else kit.pieces(plain)
    buffers = (_memory(part.resolve_conj().resolve_neg().cpu().contiguous()) for part in parts)
    if tensor.is_contiguous():
        return {"<data>": buffers}
    return {"<data>": buffers, "strides": repr(tensor.stride())}


def _memory(tensor: Any) -> memoryview:
    """The bytes of a contiguous tensor on the CPU, without a copy."""
    # Not through .numpy(), which lacks many dtypes and stops the tensor from ever being resized.
    memory: Any = (ctypes.c_char * (tensor.numel() * tensor.element_size())).from_address(tensor.data_ptr())
    memory.owner = tensor.data  # keeps the bytes alive
    return memoryview(memory).cast("B")


def _sparse(tensor: Any) -> Any:
    along = _COMPRESSED.get(str(tensor.layout).rpartition(".")[2])
    if tensor.is_sparse:
        return tensor._indices(), tensor._values(), tensor.is_coalesced()
    if along == "row":
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if along == "col":
        return tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    return tensor.to_dense()


def _quantization(tensor: Any) -> tuple[Any, ...]:
    if tensor.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        return str(tensor.qscheme()), tensor.q_scale(), tensor.q_zero_point()
    channels = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points(), tensor.q_per_channel_axis()
    return (str(tensor.qscheme()), *channels)


@shims.identity(torch.device)
def _device(device: Any) -> str:
    return str(device.type)


@shims.identity(torch.Generator)
def _generator(generator: Any) -> dict[str, Any]:
    return {"device": generator.device, "state": generator.get_state()}


@shims.identity(torch.dtype)
@shims.identity(torch.layout)
@shims.identity(torch.memory_format)
@shims.identity(torch.qscheme)
def _constant(constant: Any) -> str:
    return str(constant)


if hasattr(torch, "UntypedStorage"):

    @shims.identity(torch.TypedStorage)
    def _typed_storage(storage: Any) -> dict[str, Any]:
        return {"dtype": storage.dtype, "data": storage.untyped()}

    # On the storage, which torch.save never pickles, so that files saved by torch stay as they are.
    @shims.recipe(torch.UntypedStorage)
    def _reduce_storage(storage: Any) -> Any:
        return _storage, (torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage),)


def _storage(data: Any) -> Any:
    storage = data.untyped_storage()
    # torch rebuilds a tensor from this attribute, which it only expects on a typed storage.
    if not hasattr(storage, "_untyped_storage"):
        type(storage)._untyped_storage = property(lambda self: self)
    return storage
