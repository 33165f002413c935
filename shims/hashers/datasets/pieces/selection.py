"""Finding the rows of a step's input in pieces, by their row keys."""

from __future__ import annotations

import collections
from typing import Callable, NamedTuple

import numpy as np
import pyarrow as pa

from ...._inputs.piece_names import Name
from ..library_types import ArrowTable, Features, NumpyArray
from . import column_types, row_keys
from .row_keys import NOT_FOUND
from .store import Content, Piece


class Source(NamedTuple):
    """Finished rows that have the same types, and whose row keys cover the same columns."""

    table: ArrowTable
    features: Features
    columns: list[str] | None  # as in `Piece`


class _Part(NamedTuple):
    """One table of a piece."""

    piece: Piece
    table: ArrowTable
    keys: NumpyArray


class Selection:
    """Where each row of the input has its result."""

    def __init__(self, contents: list[Content], row_count: int, keys_for: Callable[[list[str] | None], NumpyArray]):
        """``contents`` has the oldest piece first. ``keys_for(columns)`` gives the row keys of the input."""
        self.sources: list[Source] = []  # only those that are used
        self.source_of = np.full(row_count, NOT_FOUND, np.int32)  # for each row, an index into `sources`
        self.index_in_source = np.zeros(0, np.int64)  # is made later, when matching no longer needs the memory
        self.pieces: list[Piece] = []  # those that are used
        self.used_counts: dict[Name, int] = collections.Counter()  # of the rows of each piece
        self.partly_used: list[Source] = []  # the tables that also have rows which the input lacks

        found_in_source = []
        for features, parts in _grouped(contents):
            is_missing = self.source_of == NOT_FOUND
            if not is_missing.any():
                break
            wanted = keys_for(parts[0].piece.columns)
            stored = parts[0].keys if len(parts) == 1 else np.concatenate([part.keys for part in parts])
            found = row_keys.match(wanted[is_missing] if self.sources else wanted, stored)
            indices = found[found != NOT_FOUND]
            if len(indices):
                is_missing[is_missing] = found != NOT_FOUND
                self.source_of[is_missing] = len(self.sources)
                found_in_source.append(indices)
                self._add_source(features, parts, indices)

        self.index_in_source = np.zeros(row_count, np.result_type(np.int32, *found_in_source))
        for number, indices in enumerate(found_in_source):
            self.index_in_source[self.source_of == number] = indices
        self.missing = np.flatnonzero(self.source_of == NOT_FOUND)  # the positions of the rows to compute
        self.kept_count = row_count - len(self.missing)

    def _add_source(self, features: Features, parts: list[_Part], used_indices: NumpyArray) -> None:
        columns = parts[0].piece.columns
        table = pa.concat_tables([part.table.replace_schema_metadata() for part in parts])
        self.sources.append(Source(table, features, columns))

        is_used = np.zeros(len(table), bool)
        is_used[used_indices] = True
        start = 0
        for part in parts:
            used_count = np.count_nonzero(is_used[start : start + len(part.table)])
            start += len(part.table)
            if used_count and not self.used_counts[part.piece.name]:
                self.pieces.append(part.piece)
            self.used_counts[part.piece.name] += used_count
            if 0 < used_count < len(part.table):
                self.partly_used.append(Source(part.table, features, columns))


def _grouped(contents: list[Content]) -> list[tuple[Features, list[_Part]]]:
    """Gather the tables that can be searched as one. A piece that doesn't have one row for each row is left out."""
    groups: dict[str, tuple[Features, list[_Part]]] = {}
    for piece, tables, keys in contents:
        if sum(map(len, tables)) != piece.done:
            continue
        if keys is None:
            keys = row_keys.of_positions(np.arange(piece.done) + piece.name.start)
        start = 0
        for table in tables:
            features = column_types.features_of(table)
            kind = ascii((piece.columns, features.arrow_schema.metadata, [str(field) for field in table.schema]))
            _, parts = groups.setdefault(kind, (features, []))
            parts.append(_Part(piece, table, keys[start : start + len(table)]))
            start += len(table)
    return list(groups.values())
