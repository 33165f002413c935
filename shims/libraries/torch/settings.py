"""Global settings and generators change what a module or a torch function returns, though no object holds them."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

import shims
from shims import kit


def changed() -> dict[str, str]:
    """Those that are not at their defaults."""
    found = {}
    if torch.get_default_dtype() is not torch.float32:
        found["<default dtype>"] = str(torch.get_default_dtype())
    if hasattr(torch, "get_autocast_dtype"):
        casts = {kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}
    else:
        casts = {"cpu": torch.get_autocast_cpu_dtype()} if torch.is_autocast_cpu_enabled() else {}
        casts.update({"cuda": torch.get_autocast_gpu_dtype()} if torch.is_autocast_enabled() else {})
    return {**found, **{f"<autocast on {kind}>": str(dtype) for kind, dtype in casts.items()}}


@shims.identity(ModuleType)
def _package(module: ModuleType) -> Any:
    settings = changed() if module is torch else None
    return {**settings, "<package>": torch.Tensor} if settings else NotImplemented  # the class brings the version


def _state(generator: Any) -> str:
    return bytes(generator.get_state().tolist()).hex()


def _tensor(state: str) -> Any:
    return torch.tensor(list(bytes.fromhex(state)), dtype=torch.uint8, device="cpu")


def _put(generator: Any, state: str) -> None:
    generator.set_state(_tensor(state))


def _is_unseeded(_: Any) -> bool:
    """torch starts from a random seed of up to 64 bits. It is noted in case the user's own is as long."""
    return bool(torch.initial_seed() == _FIRST_SEED >= 2**32)


def _cuda_state(cuda: Any) -> str | None:
    """None until it is drawn from. Asking would start CUDA, which a forked worker can't do again."""
    state = bytes(cuda.get_rng_state().tolist()) if cuda.is_initialized() else b""
    return state.hex() if any(state[-8:]) else None  # it ends in the offset


def _put_cuda(cuda: Any, state: Any) -> None:
    if state[1] is not None:
        cuda.set_rng_state(_tensor(state[1]))


_FIRST_SEED = torch.initial_seed()
kit.generator(torch.Generator, _state, _put)
kit.generator(torch.default_generator, _state, _put, _is_unseeded, name="torch")
kit.generator(
    torch.cuda, lambda cuda: [torch.initial_seed(), _cuda_state(cuda)], _put_cuda, _is_unseeded, name="torch.cuda"
)
shims.settings(lambda: {f"torch.{name.strip('<>')}": value for name, value in changed().items()})
