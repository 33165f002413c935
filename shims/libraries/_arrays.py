"""Reading arrays that aren't one run of memory, for numpy and torch alike."""

from __future__ import annotations

import math
from typing import Any, Iterator


def pieces(array: Any, limit: int = 1 << 20) -> Iterator[Any]:
    """Slices that cover the array in row order, each with at most ``limit`` elements."""
    row = math.prod(array.shape[1:])
    if not array.shape or row * array.shape[0] <= limit:
        yield array
    elif row > limit:
        for index in range(array.shape[0]):
            yield from pieces(array[index, ...], limit)
    else:
        for start in range(0, array.shape[0], limit // row):
            yield array[start : start + limit // row]
