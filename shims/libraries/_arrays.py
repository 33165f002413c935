"""Reading arrays that aren't one run of memory, for numpy and torch alike."""

from __future__ import annotations

import math
from typing import Any, Iterator

_PIECE = 8 << 20


def pieces(array: Any, item_size: int) -> Iterator[Any]:
    """Slices that cover the array in row order, each small enough to copy."""
    row = math.prod(array.shape[1:]) * item_size
    if not array.shape or row * array.shape[0] <= _PIECE:
        yield array
    elif row > _PIECE:
        for index in range(array.shape[0]):
            yield from pieces(array[index, ...], item_size)
    else:
        for start in range(0, array.shape[0], _PIECE // row):
            yield array[start : start + _PIECE // row]
