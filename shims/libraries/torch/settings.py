"""Global settings change what a module or a torch function returns, though no object holds them."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch

import shims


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
