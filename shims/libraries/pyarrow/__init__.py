"""Arrow: data whose pickle depends on its chunks, datasets that name their files, and readers that don't pickle."""

from . import data, datasets, readers
from .readers import install

__all__ = ["data", "datasets", "install", "readers"]
