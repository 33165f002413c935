"""torch: tensors, modules, compiled code and TorchScript."""

from . import compiled, hooks, modules, script, tensors

__all__ = ["compiled", "hooks", "modules", "script", "tensors"]
