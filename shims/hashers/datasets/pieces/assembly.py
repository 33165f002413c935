"""Putting a result together from kept rows and new ones, as the one Arrow file that datasets would have written.

A kept row of a rowwise ``map`` gives only the columns that the function read or set. The others may have changed since,
and come from the input, as they would in datasets. The kept row of a ``filter`` says whether the row passes.
"""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

import datasets
import numpy as np
import pyarrow as pa
from datasets.arrow_writer import ArrowWriter

from ...._inputs import record
from ...._inputs.checkpoints import CannotGoOn
from ..library_types import Arguments, ArrowTable, Dataset, Features, NumpyArray
from . import column_types, row_keys, tables
from .row_keys import NOT_FOUND
from .selection import Selection, Source

_ROWS_THAT_DECIDE_TYPES = 1000  # datasets' default for `writer_batch_size`


class NewRows(NamedTuple):
    """The rows that a selection lacks, and what datasets has made of them."""

    given: Dataset
    result: Dataset


def write(path: str, features: Features, parts: Iterable[ArrowTable], options: Arguments) -> None:
    """Write the tables, which have these features, to one file. ``options`` are the arguments of the step."""
    wanted = {name: options[name] for name in ("writer_batch_size", "disable_nullable") if name in options}
    try:
        with ArrowWriter(features=features, path=path, **wanted) as writer:
            for table in parts:
                writer.write_table(table)
            writer.finalize()
    except BaseException:
        record.remove(path)
        raise


# filter


def write_indices(path: str, indices: NumpyArray, options: Arguments) -> None:
    """Write the file of a ``filter``, which has the positions in ``_data`` of the rows that pass."""
    features = datasets.Features({"indices": datasets.Value("uint64")})
    write(path, features, [pa.table({"indices": pa.array(indices, pa.uint64())})], options)


def write_filtered(path: str, dataset: Dataset, selection: Selection, new: NewRows | None, options: Arguments) -> None:
    passes = np.zeros(len(dataset), bool)
    for number, source in enumerate(selection.sources):
        is_from_here = selection.source_of == number
        verdicts = source.table.column(0).combine_chunks().to_numpy(zero_copy_only=False)
        passes[is_from_here] = verdicts[selection.index_in_source[is_from_here]]
    if new is not None:
        asked = row_keys.of_positions(_all_positions_in_data(new.given))
        passed = row_keys.of_positions(_all_positions_in_data(new.result))
        passes[selection.missing] = row_keys.match(asked, passed) != NOT_FOUND
    write_indices(path, _all_positions_in_data(dataset)[passes], options)


def _all_positions_in_data(dataset: Dataset) -> NumpyArray:
    return tables.positions_in_data(dataset, slice(0, len(dataset)))


# map


def features_of_kept_rows(dataset: Dataset, selection: Selection, options: Arguments) -> Features:
    """The features that the result has if no new row widens them."""
    if options.get("features") is not None:
        return selection.sources[0].features
    return column_types.widest([_Reader(source, dataset, options).features for source in selection.sources])


def write_mapped(path: str, dataset: Dataset, selection: Selection, new: NewRows | None, options: Arguments) -> None:
    readers = {number: _Reader(source, dataset, options) for number, source in enumerate(selection.sources)}
    features = features_of_kept_rows(dataset, selection, options)
    if any(reader.features.keys() != features.keys() for reader in readers.values()):
        raise CannotGoOn("they have other columns than the result")
    if new is not None:
        result = new.result
        if result._fingerprint == new.given._fingerprint or len(result) != len(new.given):
            raise CannotGoOn("the function returns nothing for some rows")
        readers[NOT_FOUND] = _Reader(Source(result._data.table, result.features, None), dataset, options)
        selection.index_in_source[selection.missing] = np.arange(len(result))
        features = column_types.widest([features, result.features])

    blocks = _mapped_blocks(dataset, selection, readers, features)
    if options.get("features") is None:
        blocks = _with_evidence(blocks, _evidence_needed(dataset, selection))
    write(path, features, blocks, options)


class _Reader:
    """Gives whole rows of the result, from one source and the input."""

    def __init__(self, source: Source, dataset: Dataset, options: Arguments) -> None:
        stored = _own_columns(source)
        passed_on = []
        order = stored
        if source.columns is not None:
            removed = options.get("remove_columns") or ()
            taken = {*source.columns, *([removed] if isinstance(removed, str) else removed)}
            passed_on = [name for name in dataset.column_names if name not in taken]
            # datasets keeps the order of the input, and puts new columns at the end.
            order = [name for name in dict.fromkeys([*dataset.column_names, *stored]) if name in stored + passed_on]
        self.features = datasets.Features(
            {name: source.features[name] if name in stored else dataset.features[name] for name in order}
        )
        self._stored = tables.Rows(source.table.select(stored)) if stored else None
        self._passed_on = tables.Rows(dataset._data.table.select(passed_on)) if passed_on else None

    def take(self, in_source: NumpyArray, in_data: NumpyArray) -> ArrowTable:
        columns: dict[str, object] = {}
        for rows, positions in ((self._stored, in_source), (self._passed_on, in_data)):
            if rows is not None:
                table = rows.take(positions)
                columns.update(zip(table.column_names, table.columns))
        return pa.table(columns)


def _own_columns(source: Source) -> list[str]:
    """The columns of a source that the function gave, as opposed to those that datasets passed on."""
    return [name for name in source.features if source.columns is None or name in source.columns]


def _mapped_blocks(
    dataset: Dataset, selection: Selection, readers: dict[int, _Reader], features: Features
) -> Iterator[ArrowTable]:
    if not features:
        raise CannotGoOn("the result has no columns")
    all_tables = [dataset._data.table, *(source.table for source in selection.sources)]
    for block in tables.blocks(0, len(dataset), all_tables):
        source_of = selection.source_of[block]
        in_source = selection.index_in_source[block]
        in_data = tables.positions_in_data(dataset, block)
        parts = []
        places = []
        for number, reader in readers.items():
            here = np.flatnonzero(source_of == number)
            if len(here):
                parts.append(column_types.cast(reader.take(in_source[here], in_data[here]), features))
                places.append(here)
        yield tables.in_order(pa.concat_tables(parts), np.concatenate(places))


def _evidence_needed(dataset: Dataset, selection: Selection) -> set[tuple[str, ...]]:
    """What the result must still show, for its types not to come from rows that were dropped."""
    needed = set()
    for source in selection.partly_used:
        # datasets first tries the type that the column has in the input, whatever the values are.
        inferred = [name for name in _own_columns(source) if source.features[name] != dataset.features.get(name)]
        needed |= column_types.evidence(source.table.select(inferred).slice(0, _ROWS_THAT_DECIDE_TYPES))
    return needed


def _with_evidence(blocks: Iterator[ArrowTable], needed: set[tuple[str, ...]]) -> Iterator[ArrowTable]:
    for block in blocks:
        for start in range(0, len(block), _ROWS_THAT_DECIDE_TYPES):
            if not needed:
                break
            lacking = sorted({path[0] for path in needed})
            needed = needed - column_types.evidence(block.select(lacking).slice(start, _ROWS_THAT_DECIDE_TYPES))
        yield block
    if needed:
        raise CannotGoOn(f"the type of their column {min(needed)[0]!r} may come from rows that are gone")
