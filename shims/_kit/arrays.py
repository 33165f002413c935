"""An array that isn't one run of memory has to be copied to be hashed. Copying it in pieces keeps that cheap."""

from __future__ import annotations

import math
from typing import Any, Iterator

Array = Any  # of any library, with a ``shape`` and numpy's slicing


def pieces(array: Array, limit: int = 1 << 20) -> Iterator[Array]:
    """Slices that cover the array in row order, each with at most ``limit`` elements.

    A 5 x 2 array with a limit of 4 gives rows 0-1, rows 2-3 and row 4. A row above the limit is split in turn.
    """
    row_size = math.prod(array.shape[1:])
    if not array.shape or row_size * array.shape[0] <= limit:
        yield array
    elif row_size > limit:
        for index in range(array.shape[0]):
            yield from pieces(array[index, ...], limit)
    else:
        rows_per_piece = limit // row_size
        for start in range(0, array.shape[0], rows_per_piece):
            yield array[start : start + rows_per_piece]
