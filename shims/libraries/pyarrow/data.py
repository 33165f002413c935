"""Arrow's data: a pickle copies every buffer, and depends on chunking and on the array that a slice was cut from."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

import shims
from shims import kit


@shims.identity(pa.Buffer)
def _buffer(buffer: Any) -> memoryview:
    return memoryview(buffer)


def _in_full(data_type: Any) -> Any:
    """How to make a type whose pickle drops something: that a map's keys are sorted, or the field of a list's items."""
    if isinstance(data_type, pa.MapType):
        if getattr(data_type, "keys_sorted", False):
            return pa.map_, (data_type.key_field, data_type.item_field, True)
    elif not data_type.value_field.equals(pa.field("item", data_type.value_type), check_metadata=True):
        return pa.list_, (data_type.value_field, data_type.list_size)
    return None


@shims.identity(pa.MapType)
@shims.identity(pa.FixedSizeListType)
def _type(data_type: Any) -> Any:
    call = _in_full(data_type)
    return call[1] if call else NotImplemented


@shims.recipe(pa.MapType)
@shims.recipe(pa.FixedSizeListType)
def _reduce_type(data_type: Any) -> Any:
    call = _in_full(data_type)
    return kit.Direct(*call) if call else NotImplemented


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
