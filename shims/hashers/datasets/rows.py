"""Telling whether two results have the same rows."""

from __future__ import annotations

import math
from typing import Any, Iterable

import pyarrow as pa
from xxhash import xxh3_128

from ..._base import hashing

_BATCHES = 16  # for one thread at a time


class _Sink:
    closed = False

    def __init__(self) -> None:
        self.digest = xxh3_128()
        self.write = self.digest.update


def digest(tables: Iterable[Any], *context: Any) -> str:
    """Of Arrow's own stream format, which is written from the buffers as they lie."""
    pieces, size = [], 0
    for table in tables:
        table = table.replace_schema_metadata()  # it holds the name of the file
        batches = table.to_batches()
        pieces += [(table.schema, batches[start : start + _BATCHES]) for start in range(0, len(batches) or 1, _BATCHES)]
        size += table.get_total_buffer_size()
    return hashing.of_blocks([ascii(context).encode(), *hashing.in_threads(_of_piece, pieces, size)]).hex()


def _of_piece(piece: tuple[Any, list[Any]]) -> bytes:
    sink = _Sink()
    with pa.ipc.new_stream(pa.PythonFile(sink, mode="w"), piece[0]) as writer:
        for batch in piece[1]:
            writer.write_batch(batch)
    return sink.digest.digest()


def of(dataset: Any) -> str:
    tables = [table.table for table in (dataset._data, dataset._indices) if table is not None]
    return digest(tables, dataset.features.arrow_schema.metadata)


def take(dataset: Any, positions: Iterable[int]) -> list[Any]:
    rows = dataset.with_format("arrow")
    return [rows[position].to_pydict() for position in positions]


def are_alike(a: Any, b: Any) -> bool:
    """Floats may differ as two runs on a GPU do."""
    if type(a) is float and type(b) in (int, float):
        return math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-6) or (math.isnan(a) and math.isnan(b))
    if type(a) is dict and type(b) is dict:
        return all(are_alike(a.get(name), b.get(name)) for name in {*a, *b})
    if type(a) is list and type(b) is list:
        return len(a) == len(b) and all(map(are_alike, a, b))
    return bool(a == b)
