"""torch: tensors, modules, compiled code and TorchScript."""

from __future__ import annotations

from typing import Any

import torch

from . import compiled, hooks, modules, script, settings, tensors

__all__ = ["compiled", "hooks", "modules", "script", "settings", "tensors"]


def sample() -> Any:
    return torch.nn.Linear(2, 2)
