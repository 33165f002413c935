"""Arrow: data whose pickle depends on its chunks, datasets that name their files, and readers that don't pickle."""

from . import data, datasets, encodings, readers

__all__ = ["data", "datasets", "install"]


def install() -> None:
    encodings.install()
    readers.install()
