"""Arrow's data: a pickle copies every buffer, and depends on chunking and on the array that a slice was cut from."""

from __future__ import annotations

import contextlib
import struct
from typing import Any, Iterator

import pyarrow as pa

import shims
from shims import kit

_ROWS = 1 << 14  # the most rows that are copied at a time
_PIECE = 4 << 20  # and the most bytes, unless one row has more
_TEXTS = (pa.string(), pa.binary())
_LARGE_TEXTS = (pa.large_string(), pa.large_binary())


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
    fields = {"type": array.type, "length": len(array)}
    if pa.types.is_dictionary(array.type) and len(array) > _ROWS:
        # Each piece would repeat the dictionary. Arrow can't unify some, such as those that hold a null.
        with contextlib.suppress(pa.ArrowException):
            chunks = chunked.unify_dictionaries().chunks
            indices = pa.chunked_array([chunk.indices for chunk in chunks])
            return {**fields, "dictionary": chunks[0].dictionary, "indices": indices}
    return {**fields, "data": (piece for piece in _serialized(chunked))}


def _serialized(chunked: Any) -> Iterator[Any]:
    """In Arrow's own stream format. That takes two copies, so it is done piece by piece."""
    for start in range(0, len(chunked), _ROWS):
        for piece in _halved_until_small(chunked.slice(start, _ROWS)):
            batch = pa.record_batch([pa.concat_arrays(piece.chunks)], ["column"])
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield sink.getvalue()


def _halved_until_small(chunked: Any) -> Iterator[Any]:
    """Cut up rows that are large, such as images. The cuts depend on the values alone, whatever the chunks are."""
    if len(chunked) == 1 or sum(map(_size, chunked.chunks)) <= _PIECE:
        yield chunked
    else:
        yield from _halved_until_small(chunked.slice(0, len(chunked) // 2))
        yield from _halved_until_small(chunked.slice(len(chunked) // 2))


def _size(array: Any) -> int:
    """Roughly the bytes of an array's values. Unlike ``nbytes``, this is the same however they lie in memory."""
    kind = array.type
    if len(array) == 0:
        return 0
    if isinstance(array, pa.ExtensionArray):
        return _size(array.storage)
    if pa.types.is_struct(kind):
        return sum(_size(array.field(index)) for index in range(kind.num_fields))
    if pa.types.is_fixed_size_list(kind):
        return _size(array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        return _size(array.values.slice(*_extent(array, is_large=pa.types.is_large_list(kind))))
    if kind in _TEXTS or kind in _LARGE_TEXTS:
        _, length = _extent(array, is_large=kind in _LARGE_TEXTS)
        return length
    if pa.types.is_primitive(kind) or pa.types.is_fixed_size_binary(kind):
        return 0 if pa.types.is_null(kind) else len(array) * int(kind.bit_width // 8)
    return len(array)


def _extent(array: Any, *, is_large: bool) -> tuple[int, int]:
    """The start and the length of what an array of lists or texts takes up of its items or bytes."""
    offset = struct.Struct("q" if is_large else "i")
    offsets = array.buffers()[1]
    (start,) = offset.unpack_from(offsets, array.offset * offset.size)
    (end,) = offset.unpack_from(offsets, (array.offset + len(array)) * offset.size)
    return start, end - start
