"""Running ``_map_single`` on one shard: from the shard's piece if it has one, or else from the start.

To go on from a piece, datasets is given only the rows that remain, with the offset that keeps their indices right. The
kept rows reach its result through `outputs`. If they turn out not to fit, all is undone and the shard starts over.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Iterator, Tuple

import datasets

from ...._base.guard import Guard
from ...._base.printing import say
from ...._inputs import checkpoints, draws, listeners
from ...._inputs.checkpoints import CannotGoOn
from ...._inputs.record import Record
from .. import history
from ..calls import Calls
from ..library_types import Arguments, Dataset
from . import store
from .keeper import Keeper, rows_per_call
from .keeping import Keeping, Start
from .outputs import faults_start_over

Progress = Tuple[Any, bool, Any]  # the rank; whether the shard is done; and then the shard, or else a number of rows

_GUARD = Guard("keeping finished rows")


class ShardRun:
    def __init__(
        self, map_single: Callable[..., Iterator[Progress]], calls: Calls, keeping: Keeping, arguments: Arguments
    ) -> None:
        self._map_single = map_single
        self._calls = calls
        self._keeping = keeping
        self._arguments = arguments
        self._shard = arguments["shard"]
        self._offset: int = arguments.get("offset", 0)
        self._keeper: Keeper | None = None

    def progress(self) -> Iterator[Progress]:
        """Yield what ``_map_single`` would. The shard's job has begun."""
        start = self._keeping.starts.get((self._offset, self._offset + len(self._shard)))
        if start is not None:
            generators = draws.states()
            try:
                yield from self._go_on(start)
                return
            except CannotGoOn as objection:
                say(f"{self._keeping.step_name} computes its kept rows again, as {objection}")
            with listeners.unwatched():
                self.close()
                store.remove(start.name)
                store.remove(start.name._replace(job=self._calls.job.name, key=self._keeping.key_parts.key()))
                checkpoints.undo(self._calls.job, generators)
            self._calls.report_to(None)

        self._keeper = None
        with _GUARD, listeners.unwatched():
            self._keeper = Keeper(self._calls, self._keeping, self._arguments, None)
        if self._keeper is None:
            yield from self._map_single(**self._arguments)
        else:
            yield from self._followed(self._keeper, {})

    def _go_on(self, start: Start) -> Iterator[Progress]:
        job = self._calls.job
        with faults_start_over(), listeners.unwatched():
            kept = store.load(start.name)
            piece = kept.piece
            keeper = self._keeper = Keeper(self._calls, self._keeping, self._arguments, kept)
        if piece.done == len(self._shard):
            with faults_start_over():
                checkpoints.restore(job, start.name.key, replace(piece.record, ends={}), "")
                shard = self._from_kept_rows(keeper)
            yield self._arguments.get("rank"), True, shard
            return

        first_call = "" if start.is_loaded else piece.first_call
        if start.was_loaded:
            first_call = "loads what the piece's run had loaded before"
        if first_call:
            self._call_first()
        with faults_start_over():
            checkpoints.restore(job, start.name.key, piece.record, first_call)
            rest = {"shard": self._rows(piece.done, len(self._shard)), "offset": self._offset + piece.done}
        yield from self._followed(keeper, rest)

    def _followed(self, keeper: Keeper, changes: Arguments) -> Iterator[Progress]:
        output = keeper.saver.output
        running = self._map_single(**{**self._arguments, **output.changed_arguments(), **changes})
        with keeper.following():
            # Not `yield from`. If a worker loses its driver, the keeper must hear of that before datasets does.
            for progress in running:
                _, is_done, _ = progress
                if is_done and output.owes_kept_rows:
                    raise CannotGoOn("datasets has not taken them")
                if not is_done:
                    keeper.progressed()
                yield progress

    def _call_first(self) -> None:
        """Call the function on the shard's first row or batch as datasets did, and drop the result."""
        count = rows_per_call(self._arguments) if self._keeping.is_batched else 1
        in_memory = {"keep_in_memory": True, "cache_file_name": None, "new_fingerprint": history.random_fingerprint()}
        for _ in self._map_single(**{**self._arguments, **in_memory, "shard": self._rows(0, count)}):
            pass

    def _rows(self, start: int, stop: int) -> Dataset:
        return self._shard.select(range(start, stop), keep_in_memory=True, new_fingerprint=history.random_fingerprint())

    def _from_kept_rows(self, keeper: Keeper) -> Dataset:
        path = self._arguments["cache_file_name"]
        info = self._shard.info.copy()
        info.features = None
        if hasattr(info, "task_templates"):  # an older datasets drops these, since they name columns
            info.task_templates = None
        with listeners.unwatched():
            keeper.saver.output.write_kept_rows(path)
            return datasets.Dataset.from_file(path, info=info, split=self._shard.split)

    def finished(self, provisional: Record) -> None:
        if self._keeper is not None:
            self._keeper.finished(provisional)

    def close(self) -> None:
        if self._keeper is not None:
            with _GUARD, listeners.unwatched():
                self._keeper.saver.close()
