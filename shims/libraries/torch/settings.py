"""Global settings and generators change what a module or a torch function returns, though no object holds them."""

from __future__ import annotations

from operator import attrgetter
from types import ModuleType
from typing import Any

import torch

import shims
from shims import kit

# By the operation's name in `torch.backends`.
_DEFAULT_PRECISIONS = {
    "cuda.matmul": "ieee",
    "cudnn.conv": "tf32",
    "cudnn.rnn": "tf32",
    "mkldnn.matmul": "ieee",
    "mkldnn.conv": "ieee",
    "mkldnn.rnn": "ieee",
}


def changed() -> dict[str, str]:
    """The settings that are not at their defaults."""
    settings = {}
    if torch.get_default_dtype() is not torch.float32:
        settings["<default dtype>"] = str(torch.get_default_dtype())
    for device, dtype in _autocasts().items():
        settings[f"<autocast on {device}>"] = str(dtype)
    for operation, precision in _precisions().items():
        if precision != _DEFAULT_PRECISIONS[operation]:
            settings[f"<precision of {operation}>"] = precision
    device = _default_device()
    if device != "cpu":
        settings["<default device>"] = device
    return settings


def _precisions() -> dict[str, str]:
    """How exactly each backend computes with float32. TF32 on a GPU changes a result from its fourth digit on."""
    if hasattr(torch.backends, "fp32_precision"):  # once these are used, reading `allow_tf32` may raise
        found = {name: attrgetter(name)(torch.backends).fp32_precision for name in _DEFAULT_PRECISIONS}
        return {name: "ieee" if precision == "none" else precision for name, precision in found.items()}
    matmul = {"highest": "ieee", "high": "tf32", "medium": "bf16"}[torch.get_float32_matmul_precision()]
    return {"cuda.matmul": matmul, "cudnn.conv": "tf32" if torch.backends.cudnn.allow_tf32 else "ieee"}


def _default_device() -> str:
    """Where new tensors are made. `torch.get_default_device` would start CUDA, which a forked worker can't do again."""
    modes: list[Any] = getattr(torch.overrides, "_get_current_function_mode_stack", list)()
    devices = [mode.device.type for mode in modes if type(mode).__name__ == "DeviceContext"]
    return str(devices[-1]) if devices else "cpu"


def _autocasts() -> dict[str, Any]:
    """The dtype for each kind of device on which autocast is on."""
    if hasattr(torch, "get_autocast_dtype"):
        return {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}
    dtypes = {}
    if torch.is_autocast_cpu_enabled():
        dtypes["cpu"] = torch.get_autocast_cpu_dtype()
    if torch.is_autocast_enabled():
        dtypes["cuda"] = torch.get_autocast_gpu_dtype()
    return dtypes


@shims.identity(ModuleType)
def _package(module: ModuleType) -> Any:
    """Changed settings count for code that uses the module `torch`."""
    if module is not torch or not (settings := changed()):
        return NotImplemented
    return {**settings, "<package>": torch.Tensor}  # the class brings torch's version into the key


def _state(generator: Any) -> str:
    return bytes(generator.get_state().tolist()).hex()


def _tensor(state: str) -> Any:
    return torch.tensor(list(bytes.fromhex(state)), dtype=torch.uint8, device="cpu")


def _put(generator: Any, state: str) -> None:
    generator.set_state(_tensor(state))


def _is_unseeded(_: Any) -> bool:
    """Whether the seed is still torch's first, which is random and long. A user's seed may be long too."""
    return bool(torch.initial_seed() == _FIRST_SEED >= 2**32)


def _cuda_state(cuda: Any) -> str | None:
    """The state of CUDA's generator, or None until that has been drawn from."""
    if not cuda.is_initialized():  # asking would start CUDA, which a forked worker can't do again
        return None
    state = bytes(cuda.get_rng_state().tolist())
    offset = state[-8:]
    return state.hex() if any(offset) else None


def _put_cuda(cuda: Any, state: Any) -> None:
    _, cuda_state = state
    if cuda_state is not None:
        cuda.set_rng_state(_tensor(cuda_state))


_FIRST_SEED = torch.initial_seed()
kit.generator(torch.Generator, _state, _put)
kit.generator(torch.default_generator, _state, _put, _is_unseeded, name="torch")
kit.generator(
    torch.cuda, lambda cuda: [torch.initial_seed(), _cuda_state(cuda)], _put_cuda, _is_unseeded, name="torch.cuda"
)
shims.settings(lambda: {f"torch.{name.strip('<>')}": value for name, value in changed().items()})
