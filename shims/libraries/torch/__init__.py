"""torch: tensors, modules, compiled code and TorchScript.

tensors.py    a tensor counts by its values, wherever they lie in memory
settings.py   the default dtype and device, precision, autocast, and the global random generators
hooks.py      a module's hooks, without their ids; pickling a library's local function
modules.py    an `nn.Module` counts by its attributes, parameters and hooks
compiled.py   what `torch.compile` returns
script.py     what `torch.jit` returns
"""

from __future__ import annotations

from typing import Any

import torch

from . import compiled, hooks, modules, script, settings, tensors

__all__ = ["compiled", "hooks", "modules", "script", "settings", "tensors"]


def sample() -> Any:
    return torch.nn.Linear(2, 2)
