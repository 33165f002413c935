"""The finished rows of one shard: taking them from datasets for a piece, and giving it those of an earlier piece."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Iterator

import numpy as np
import pyarrow as pa

from ...._base import guard
from ...._inputs.checkpoints import CannotGoOn
from ..library_types import Arguments, ArrowTable, Features, NumpyArray
from . import assembly, column_types
from .store import Content
from .writers import FollowedWriter


class Output:
    """``arguments`` are those of ``_map_single`` for the whole shard. ``kept`` is the piece to go on from."""

    has_rows_in_file: bool  # whether a piece needs the file that datasets writes

    def __init__(self, arguments: Arguments, kept: Content | None) -> None:
        self._arguments = arguments
        self.owes_kept_rows = kept is not None  # False once datasets has been given them

    @property
    def owed_row_count(self) -> int:
        """How many kept rows of a ``map`` the writer has yet to be given."""
        return 0

    def changed_arguments(self) -> Arguments:
        """What ``_map_single`` is to get in place of the given arguments."""
        raise NotImplementedError

    def meet(self, followed: FollowedWriter) -> None:
        """Called with datasets' writer, before its first write."""

    def tables(self, done: int, verdicts: list[object]) -> list[ArrowTable]:
        """The results of the first ``done`` rows, apart from those in the file. This raises if they have no Arrow type.

        ``verdicts`` has what a filter has returned for the last few of those rows, whose batch isn't finished.
        """
        raise NotImplementedError

    def write_kept_rows(self, path: str) -> None:
        """Write the file of a shard whose rows are all kept."""
        raise NotImplementedError


class MapOutput(Output):
    has_rows_in_file = True

    def __init__(self, arguments: Arguments, kept: Content | None, other_features: Features | None) -> None:
        """``other_features`` are those of kept rows that the driver will put together with this shard's."""
        super().__init__(arguments, kept)
        self._kept_tables = kept.tables if kept else []
        self._features = other_features
        if self._kept_tables:
            self._features = column_types.widest([column_types.features_of(table) for table in self._kept_tables])
        self._are_types_set = kept is not None and kept.piece.size > 0  # datasets has written rows, and so has chosen
        self.owes_kept_rows = bool(self._kept_tables)

    @property
    def owed_row_count(self) -> int:
        return sum(map(len, self._kept_tables))

    def changed_arguments(self) -> Arguments:
        return {"features": self._features} if self._are_types_set else {}

    def meet(self, followed: FollowedWriter) -> None:
        self._followed = followed
        writer = followed.writer
        if self._are_types_set:
            self._hand_over(self._features)
        elif self._features is not None:
            # The types are inferred from as many rows as in an unbroken run.
            batch_size = writer.writer_batch_size
            if self._kept_tables:
                writer.writer_batch_size = max(batch_size - self.owed_row_count, 1)
            followed.before_types_are_set(functools.partial(self._widen, batch_size))

    def _widen(self, batch_size: int, inferred: Features) -> None:
        """Add the types of the kept rows to those that datasets has inferred from the first new ones."""
        self._followed.writer.writer_batch_size = batch_size
        if self.owes_kept_rows:
            self._hand_over(column_types.widest([self._features, inferred]))
        else:
            with contextlib.suppress(CannotGoOn):  # the driver finds that out too
                self._followed.set_features(column_types.widest([self._features, inferred]))

    def _hand_over(self, features: Features) -> None:
        with faults_start_over():
            self._followed.set_features(features)
            for table in self._kept_tables:
                self._followed.write_ahead(column_types.cast(table, features))
        self._kept_tables = []
        self.owes_kept_rows = False

    def tables(self, done: int, verdicts: list[object]) -> list[ArrowTable]:
        if self._followed.holds_rows:
            return [*self._kept_tables, self._followed.held_rows()]
        return self._kept_tables

    def write_kept_rows(self, path: str) -> None:
        parts = [pa.Table.from_batches([batch]) for table in self._kept_tables for batch in table.to_batches()]
        assembly.write(path, self._features, parts, self._arguments)


@contextlib.contextmanager
def faults_start_over() -> Iterator[None]:
    """After a fault the library usually goes on by itself. Here its result would then lack the kept rows."""
    faults_before = guard.faults
    with guard.Guard("going on with kept rows", but=(OSError,)):
        yield
    if guard.faults != faults_before:
        raise CannotGoOn("shims failed")


class FilterOutput(Output):
    """datasets runs a ``filter`` as a batched ``map``, whose function gives the positions of the rows that pass.

    That function is a partial. Its last argument, the input's ``_indices``, has it give positions in ``_data``, where
    two rows may have the same. So we call it without that argument, note which rows pass, and then look them up.
    """

    has_rows_in_file = False

    def __init__(self, arguments: Arguments, kept: Content | None) -> None:
        super().__init__(arguments, kept)
        shard = arguments["shard"]
        self._start = arguments.get("offset", 0)
        self._in_data = None  # where the shard's rows lie in the `_data` of the step's input, if not at their positions
        mapping = arguments["function"].args[-1]
        if mapping is not None:
            self._in_data = mapping.column(0)[self._start : self._start + len(shard)].to_numpy()
        self._passes = np.zeros(len(shard), bool)
        self._kept_count = 0
        if kept is not None:
            self._kept_count = kept.piece.done
            self._passes[: self._kept_count] = kept.tables[0].column(0).to_numpy()

    def changed_arguments(self) -> Arguments:
        function = self._arguments["function"]
        giving_positions = functools.partial(function.func, *function.args[:-1], None)
        is_async = inspect.iscoroutinefunction(function)
        has_rank = self._arguments.get("with_rank")

        def call(*args: Any, **kwargs: object) -> object:
            return self._looked_up(args[-2 if has_rank else -1], giving_positions(*args, **kwargs))

        async def call_async(*args: Any, **kwargs: object) -> object:
            return self._looked_up(args[-2 if has_rank else -1], await giving_positions(*args, **kwargs))

        return {"function": call_async if is_async else call}

    def _looked_up(self, batch: list[int], result: dict[str, list[int]]) -> dict[str, NumpyArray]:
        passing = np.array(result["indices"], np.int64) - self._start
        self._passes[passing] = True
        if self.owes_kept_rows and batch[0] - self._start == self._kept_count:
            passing = np.concatenate([np.flatnonzero(self._passes[: self._kept_count]), passing])
            self.owes_kept_rows = False
        return {"indices": self._indices(passing)}

    def _indices(self, passing: NumpyArray) -> NumpyArray:
        if self._in_data is None:
            return (passing + self._start).astype(np.uint64)
        return self._in_data[passing]

    def tables(self, done: int, verdicts: list[object]) -> list[ArrowTable]:
        self._passes[done - len(verdicts) : done] = list(map(bool, verdicts))
        return [pa.table({"passes": self._passes[:done]})]

    def write_kept_rows(self, path: str) -> None:
        assembly.write_indices(path, self._indices(np.flatnonzero(self._passes)), self._arguments)
