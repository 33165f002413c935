"""numpy: arrays, print options and random generators."""

from . import arrays, process

__all__ = ["arrays", "process"]
