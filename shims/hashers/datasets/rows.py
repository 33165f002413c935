"""Telling whether two results have the same rows: by a digest of all rows, or by comparing a few.

The digest becomes a result's ``_fingerprint``. A hash of the Arrow file wouldn't do for that, since the file's bytes
depend on how the rows are cut into chunks, which changes with ``num_proc`` and ``writer_batch_size``. So each column is
taken apart into *streams* that run on from chunk to chunk, and each stream is hashed. The column
``["ab", None, "c"]`` has these three, wherever it is cut::

    " nulls"     1        the positions of the nulls
    " lengths"   2, 1     the lengths of the other values
    ""           abc      their bytes

A nested type has further streams for its parts, whose names have ``[]`` for a list's items and ``.0`` for a struct's
first field. The names are hashed too.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets.table import list_table_cache_files
from xxhash import xxh3_128

from ..._base import hashing
from ..._files import checksums
from .library_types import ArrowArray, ArrowColumn, ArrowTable, Dataset

# How far floats may differ and still count as alike, as two runs on a GPU differ.
_RELATIVE_TOLERANCE = 1e-4
_ABSOLUTE_TOLERANCE = 1e-6


def of(dataset: Dataset) -> str:
    """The digest of a dataset's rows and features."""
    tables = [table.table for table in (dataset._data, dataset._indices) if table is not None]
    return digest(tables, features_of(dataset))


def features_of(dataset: Dataset) -> object:
    """The features as plain data. `Dataset.features` would first make a deep copy of them."""
    return dataset.info.features.arrow_schema.metadata


def of_named(dataset: Dataset, filter_source: str) -> str:
    """The digest of a result that the user has named, which has no record that could give the digest.

    ``filter_source`` is the key of a filter's input, and is empty for any other step. The result's files count by their
    checksums. Those are remembered, so that a large result is read only once.
    """
    table = dataset._indices if filter_source else dataset._data
    paths = list_table_cache_files(table)
    if not paths:
        return digest([table.table], filter_source)
    texts = [filter_source, *map(checksums.of_path, paths)]
    return hashing.of_blocks(text.encode() for text in texts).hex()


def digest(tables: Iterable[ArrowTable], *context: object) -> str:
    """A digest of the tables' schemas and rows, however they are cut into chunks, and of the repr of ``context``."""
    tables = list(tables)
    schemas = []
    columns = []
    for table in tables:
        schemas.append([(field.name, str(field.type), field.nullable) for field in table.schema])
        columns += table.columns
    row_counts = [table.num_rows for table in tables]
    head = ascii((context, schemas, row_counts)).encode()
    total_size = sum(table.get_total_buffer_size() for table in tables)
    return hashing.of_blocks([head, *hashing.in_threads(_digest_of_column, columns, total_size)]).hex()


def _digest_of_column(column: ArrowColumn) -> bytes:
    streams = _ColumnStreams()
    for chunk in column.chunks:
        streams.add(chunk, "")
    return streams.digest()


class _ColumnStreams:
    """The running hashes of one column's streams."""

    def __init__(self) -> None:
        self._hashes: dict[str, xxh3_128] = defaultdict(xxh3_128)  # by the stream's name
        self._value_counts: dict[str, int] = defaultdict(int)  # how many values each stream has had, nulls included

    def digest(self) -> bytes:
        return hashing.of_blocks(name.encode() + self._hashes[name].digest() for name in sorted(self._hashes))

    def add(self, array: ArrowArray, name: str) -> None:
        """Append an array to the stream of this name, and to the streams of its nulls and parts."""
        if len(array) == 0:
            return
        if isinstance(array, pa.ExtensionArray):
            self.add(array.storage, name)
            return
        if pa.types.is_dictionary(array.type):  # each chunk may number its values differently
            self.add(array.dictionary_decode(), name)
            return
        start = self._value_counts[name]
        self._value_counts[name] += len(array)
        if array.null_count:
            null_positions = np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))
            self._hashes[f"{name} nulls"].update(null_positions + start)
            array = array.drop_null()
        if len(array) > 0:
            self._add_without_nulls(array, name)

    def _add_without_nulls(self, array: ArrowArray, name: str) -> None:
        kind = array.type
        if pa.types.is_struct(kind):
            for index, field in enumerate(array.flatten()):
                self.add(field, f"{name}.{index}")
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            self.add(pc.list_value_length(array), f"{name} lengths")
            self.add(array.flatten(), f"{name}[]")
        elif kind in (pa.string(), pa.binary()):
            self._add_strings(array, name, np.int32)
        elif kind in (pa.large_string(), pa.large_binary()):
            self._add_strings(array, name, np.int64)
        elif pa.types.is_boolean(kind):  # Arrow packs these into bits, and a chunk may start in the middle of a byte
            self._hashes[name].update(array.to_numpy(zero_copy_only=False).view(np.uint8))
        elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_fixed_size_binary(kind):
            self._add_fixed_size_values(array, name)
        else:  # a map or a union, say. Arrow's own format depends on the chunks, which can only cost a miss.
            self._hashes[name].update(pa.record_batch([array], ["values"]).serialize())

    # An array may be a slice that shares the buffers of a larger array. Its values then start at `array.offset`.

    def _add_strings(self, array: ArrowArray, name: str, offset_type: type) -> None:
        """Arrow keeps the bytes of all strings in one buffer, and the position where each starts in another."""
        _, offsets_buffer, data = array.buffers()
        offsets = np.frombuffer(offsets_buffer, offset_type, array.offset + len(array) + 1)[array.offset :]
        self._hashes[f"{name} lengths"].update(np.diff(offsets))
        self._hashes[name].update(memoryview(data or b"")[offsets[0] : offsets[-1]])

    def _add_fixed_size_values(self, array: ArrowArray, name: str) -> None:
        value_size = array.type.bit_width // 8
        start = array.offset * value_size
        data = array.buffers()[1]  # the first buffer marks the nulls
        self._hashes[name].update(memoryview(data)[start : start + len(array) * value_size])


def take(dataset: Dataset, positions: Iterable[int]) -> list[dict[str, list[object]]]:
    """Some rows as they are stored, without the dataset's format, transform or decoding. Each is a batch of one."""
    as_arrow = dataset.with_format("arrow")
    return [as_arrow[position].to_pydict() for position in positions]


def are_alike(a: object, b: object) -> bool:
    """Whether two results of `take` are equal, but for small differences in floats. A missing field counts as None."""
    if type(a) is float and (type(b) is int or type(b) is float):
        is_close = math.isclose(a, b, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE)
        return is_close or (math.isnan(a) and math.isnan(b))
    if type(a) is dict and type(b) is dict:
        return all(are_alike(a.get(name), b.get(name)) for name in {*a, *b})
    if type(a) is list and type(b) is list:
        return len(a) == len(b) and all(map(are_alike, a, b))
    return bool(a == b)
