"""numpy: arrays, .npz files, print options and random generators."""

from . import archives, arrays, process

__all__ = ["archives", "arrays", "process"]
