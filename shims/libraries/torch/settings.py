"""Global settings and generators change what a module or a torch function returns, though no object holds them."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

import shims
from shims import kit


def changed() -> dict[str, str]:
    """The settings that are not at their defaults."""
    settings = {}
    if torch.get_default_dtype() is not torch.float32:
        settings["<default dtype>"] = str(torch.get_default_dtype())
    for device, dtype in _autocasts().items():
        settings[f"<autocast on {device}>"] = str(dtype)
    return settings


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
