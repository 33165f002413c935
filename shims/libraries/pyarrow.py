"""Arrow: a pickle copies every buffer, and depends on chunking and on the array that a slice was cut from.

It also opens files in C++, where a step's record wouldn't see them.
"""

from __future__ import annotations

from typing import Any

import pyarrow as pa

import shims

shims.opens("pyarrow:memory_map", "path")
shims.opens("pyarrow.csv:read_csv", "input_file")
shims.opens("pyarrow.dataset:dataset", "source")
shims.opens("pyarrow.feather:read_table", "source")
shims.opens("pyarrow.json:read_json", "input_file")
shims.opens("pyarrow.parquet:ParquetDataset.__init__", "path_or_paths", 1)
shims.opens("pyarrow.parquet:ParquetFile.__init__", "source", 1)
shims.opens("pyarrow.parquet:read_table", "source")


@shims.identity(pa.Buffer)
def _buffer(buffer: Any) -> memoryview:
    return memoryview(buffer)


@shims.identity(pa.Table)
@shims.identity(pa.RecordBatch)
def _table(table: Any) -> dict[str, Any]:
    return {"schema": table.schema, "num_rows": table.num_rows, "columns": table.columns}


@shims.identity(pa.ChunkedArray)
@shims.identity(pa.Array)
def _array(array: Any) -> dict[str, Any]:
    chunked = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return {"type": array.type, "length": len(array), "data": (piece for piece in _serialized(chunked))}


def _serialized(chunked: Any, rows: int = 1 << 14) -> Any:
    """In Arrow's own stream format, a fixed number of rows at a time, whatever the chunks are."""
    for start in range(0, len(chunked), rows):
        batch = pa.record_batch([pa.concat_arrays(chunked.slice(start, rows).chunks)], ["column"])
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        yield sink.getvalue()
