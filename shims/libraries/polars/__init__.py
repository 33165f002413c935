"""polars: frames whose pickle depends on their chunks, and plans that hide their files and functions in bytes."""

from . import frames, plans

__all__ = ["frames", "plans"]
