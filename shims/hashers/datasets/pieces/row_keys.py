"""Row keys: 128 bits for each row, by which its kept result is found. An array of them has the shape ``(rows, 2)``.

For a digest, each value is first made a *cell*: bytes of a width that only its type decides. A number is its own cell,
and a text or a list has a hash for one. A row's cells, side by side, are then hashed in one call.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Features
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from ...._inputs import files
from ..library_types import ArrowArray, Dataset, NumpyArray
from . import tables

NOT_FOUND = -1
_HASH_WIDTH = 16
_MATCH_BLOCK = 1 << 18  # rows that are matched at a time, which bounds the temporary arrays


def of_positions(positions: NumpyArray) -> NumpyArray:
    keys = np.zeros((len(positions), 2), np.uint64)
    keys[:, 0] = positions
    return keys


def of_content(dataset: Dataset, columns: list[str] | None, start: int, stop: int) -> NumpyArray:
    """The digests of some rows, in these columns or in all. A column's feature counts, and so does its absence."""
    wanted = dataset.column_names if columns is None else columns
    present = [name for name in wanted if name in dataset.features]
    schema = Features({name: dataset.features[name] for name in present}).arrow_schema
    seed = xxh3_64_intdigest(ascii((wanted, list(map(str, schema.types)), schema.metadata)).encode())

    keys = np.full((stop - start, 2), seed, np.uint64)
    if not present:
        return keys
    rows = tables.Rows(dataset._data.table.select(present))
    are_decoded = dataset.features._column_requires_decoding
    for block in tables.blocks(start, stop, [rows.table]):
        table = rows.take(tables.positions_in_data(dataset, block)).combine_chunks()
        position = block.start - start
        for batch in table.to_batches():
            cells = np.hstack([_cells(batch[name], are_decoded[name]) for name in present])
            ends = np.arange(len(batch) + 1) * cells.shape[1]
            keys[position : position + len(batch)] = _hashes(cells.tobytes(), ends, seed).view(np.uint64)
            position += len(batch)
    return keys


def _cells(array: ArrowArray, is_decoded: bool) -> NumpyArray:
    """A row of bytes for each value. The first byte tells whether the value is null."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    is_valid = array.is_valid().to_numpy(zero_copy_only=False)
    values = _cells_of_values(array.drop_null() if array.null_count else array, is_decoded)
    cells = np.zeros((len(array), 1 + values.shape[1]), np.uint8)
    cells[:, 0] = is_valid
    cells[is_valid if array.null_count else slice(None), 1:] = values
    return cells


def _cells_of_values(array: ArrowArray, is_decoded: bool) -> NumpyArray:
    """The same for an array without nulls. It may be a slice, whose values start at ``array.offset`` in its buffers."""
    kind = array.type
    count = len(array)
    if pa.types.is_struct(kind):
        fields = [_cells(field, is_decoded) for field in array.flatten()]
        if is_decoded and {"bytes", "path"} <= {field.name for field in kind}:
            fields.append(_states_of_files(array))
        return np.hstack([np.zeros((count, 0), np.uint8), *fields])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        items = _cells(array.flatten(), is_decoded)
        lengths = pc.list_value_length(array).to_numpy()
        return _hashes(items.tobytes(), np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]) * items.shape[1])
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        as_bytes = array.cast(pa.large_binary())
        _, offsets, data = as_bytes.buffers()
        ends = np.frombuffer(offsets, np.int64, count + 1, as_bytes.offset * 8) if count else np.zeros(1, np.int64)
        return _hashes(memoryview(data or b""), ends)
    if pa.types.is_boolean(kind):
        return array.to_numpy(zero_copy_only=False).view(np.uint8).reshape(count, 1)
    if not pa.types.is_null(kind) and pa.types.is_primitive(kind):
        width = kind.bit_width // 8
        data = memoryview(array.buffers()[1] or b"")[array.offset * width : (array.offset + count) * width]
        return np.frombuffer(data, np.uint8).reshape(count, width)
    return _cells_of_values(pa.array(map(ascii, array.to_pylist()), pa.string()), False)  # a decimal or a map, say


def _states_of_files(array: ArrowArray) -> NumpyArray:
    """An image or a sound may be only a path, which native code opens unseen. So the file's size and time count."""
    states = np.zeros((len(array), 2), np.int64)
    is_only_path = pc.and_(array.field("bytes").is_null(), array.field("path").is_valid())
    paths = array.field("path")
    for index in np.flatnonzero(is_only_path.to_numpy(zero_copy_only=False)):
        state = files.state(paths[index].as_py())
        states[index] = state.size, state.mtime
    return states.view(np.uint8)


def _hashes(data: bytes | memoryview, ends: NumpyArray, seed: int = 0) -> NumpyArray:
    """The hash of the bytes between each two neighbours in ``ends``."""
    edges = ends.tolist()
    hashes = b"".join([xxh3_128_digest(data[start:end], seed) for start, end in zip(edges, edges[1:])])
    return np.frombuffer(hashes, np.uint8).reshape(len(edges) - 1, _HASH_WIDTH)


def match(wanted: NumpyArray, stored: NumpyArray) -> NumpyArray:
    """For each wanted key, its index among the stored ones, or `NOT_FOUND`. Of equal keys, the k-th gets the k-th.

    Both are sorted by their first halves. A hash table would take more memory than the keys themselves.
    """
    index_type = np.min_scalar_type(-max(len(wanted), len(stored), 1) - 1)
    stored_order = np.argsort(stored[:, 0], kind="stable").astype(index_type)
    wanted_order = np.argsort(wanted[:, 0], kind="stable").astype(index_type)
    stored_halves = stored[stored_order, 0]
    wanted_halves = wanted[wanted_order, 0]
    found = np.full(len(wanted), NOT_FOUND, index_type)
    for start in range(0, len(wanted), _MATCH_BLOCK):
        halves = wanted_halves[start : start + _MATCH_BLOCK]
        equal_ones_before = np.arange(start, start + len(halves)) - np.searchsorted(wanted_halves, halves)
        ranks = np.searchsorted(stored_halves, halves) + equal_ones_before
        is_within = ranks < len(stored)
        rows = wanted_order[start : start + _MATCH_BLOCK][is_within]
        candidates = stored_order[ranks[is_within]]
        is_equal = (stored[candidates] == wanted[rows]).all(axis=1)
        found[rows[is_equal]] = candidates[is_equal]
    return found
