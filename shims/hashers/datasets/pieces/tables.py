"""Taking rows from a table that may be far larger than memory.

Arrow's own ``take`` first joins all chunks of a column, which copies the column, and fails at 2 GB of text.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import numpy as np
import pyarrow as pa

from ..library_types import ArrowTable, Dataset, NumpyArray

_BLOCK_BYTES = 32 << 20
_MAX_BLOCK_ROWS = 1 << 18


class Rows:
    """The rows of a table that has at least one column."""

    def __init__(self, table: ArrowTable) -> None:
        self.table = table
        self._batches = table.to_batches()
        self._starts = np.cumsum([0, *map(len, self._batches)])

    def take(self, positions: NumpyArray) -> ArrowTable:
        """The rows at these positions, of which there is at least one."""
        if (np.diff(positions) == 1).all():
            return self.table.slice(positions[0], len(positions))
        order = np.argsort(positions, kind="stable")
        ascending = positions[order]
        cuts = np.searchsorted(ascending, self._starts)
        parts = []
        for index in np.flatnonzero(np.diff(cuts)):
            in_batch = ascending[cuts[index] : cuts[index + 1]] - self._starts[index]
            parts.append(self._batches[index].take(pa.array(in_batch)))
        return in_order(pa.Table.from_batches(parts, self.table.schema), order)


def in_order(table: ArrowTable, places: NumpyArray) -> ArrowTable:
    """Move each row of a small table to its place."""
    if (np.diff(places) == 1).all():
        return table
    origins = np.empty_like(places)
    origins[places] = np.arange(len(places))
    return table.take(pa.array(origins))


def as_stream(table: ArrowTable) -> Any:
    """A `pyarrow.Buffer` with the bytes that an Arrow file of the table would have."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def blocks(start: int, stop: int, tables: Sequence[ArrowTable]) -> Iterator[slice]:
    """Cut a range of positions, so that as many rows of any of these tables fit into memory with ease."""
    row_bytes = max((table.get_total_buffer_size() // max(len(table), 1) for table in tables), default=0)
    size = min(max(_BLOCK_BYTES // max(row_bytes, 1), 1), _MAX_BLOCK_ROWS)
    for first in range(start, stop, size):
        yield slice(first, min(first + size, stop))


def positions_in_data(dataset: Dataset, block: slice) -> NumpyArray:
    """Where some rows of a dataset lie in its ``_data``. That is elsewhere after a shuffle or a filter."""
    if dataset._indices is None:
        return np.arange(block.start, block.stop)
    return dataset._indices.column(0)[block].to_numpy().astype(np.int64)
