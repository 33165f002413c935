"""PyICU: none of its objects can be pickled. Most can be read, and built again in a way that is then compared."""

from __future__ import annotations

from typing import Any

import icu

from . import breaks, transliterators, values

__all__ = ["breaks", "transliterators", "values"]


def sample() -> Any:
    return icu.Transliterator.createInstance("Latin-ASCII")


def install() -> None:
    for module in (breaks, transliterators, values):
        module.install()
