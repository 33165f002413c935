"""Running a ``map`` or ``filter`` on a few rows again, to compare them with its cached result.

This is done for two reasons. ``SHIMS_VERIFY`` asks for it on each hit. And a batched function sees other batches under
another ``num_proc``, because datasets first cuts the rows into shards, and then cuts each shard into batches. Ten rows
with ``batch_size=4`` are cut so::

    1 shard     0-3  4-7  8-9
    2 shards    0-3  4  5-8  9

Most functions give the same rows either way, but one that pads to the longest row of its batch doesn't. A sample is
evidence of which kind a function is, and not proof.
"""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import pyarrow as pa
import pyarrow.compute

from ..._inputs.record import Record
from . import history, results, rows
from .base import SAMPLE_SIZE
from .library_types import Arguments, Dataset

_DEFAULT_BATCH_SIZE = 1000  # datasets' default


class Sampler(NamedTuple):
    """Runs one step on samples of its input."""

    dataset: Dataset  # the step's input
    options: Arguments
    is_filter: bool
    call_datasets: Callable[..., Dataset]  # runs the step on a dataset; keywords replace the step's options

    def batches(self, shard_count: int) -> list[range]:
        """The positions of the rows in each batch, as datasets cuts them for this number of shards."""
        row_count = len(self.dataset)
        batch_size = self.options.get("batch_size", _DEFAULT_BATCH_SIZE)
        if not (batch_size and batch_size > 0):  # datasets then takes a whole shard as one batch
            batch_size = row_count
        batches = []
        for shard_start, shard_end in results.shard_ranges(row_count, shard_count):
            for start in range(shard_start, shard_end, batch_size):
                batches.append(range(start, min(start + batch_size, shard_end)))
        return batches

    def depends_on_batches(self, result: Dataset, old_shard_count: int, new_shard_count: int) -> bool:
        """Whether a batched function may give other rows than ``result`` with the new number of shards.

        The function is tried on single rows, and on the longest batch that it hasn't seen.
        """
        is_row_by_row = self.is_filter or len(result) == len(self.dataset)
        if self.options.get("with_indices") or self.options.get("drop_last_batch") or not is_row_by_row:
            return True  # a sample can't be compared with the result
        old_batches = set(self.batches(old_shard_count))
        new_batches = [batch for batch in self.batches(new_shard_count) if batch not in old_batches]
        longest = max(new_batches, key=len)
        spread = self._spread_positions()
        return self._differs_at(result, spread, spread, batch_size=1) or self._differs_at(result, longest, longest)

    def differs(self, result: Dataset, first_shard: Record) -> bool:
        """Whether the function now gives other rows than ``result`` has, judging by a sample."""
        if self.options.get("with_rank") and first_shard.shards > 1:
            return False  # the sample runs in this process, where no worker's rank can be given
        if self.options.get("batched"):
            first_batch = self.batches(first_shard.shards)[0]
            return self._differs_at(result, first_batch, None)
        positions: Sequence[int]
        if self.options.get("with_indices") or first_shard.is_stateful:
            # Only the first rows of the first shard have the same indices, and the same rows before them, in a sample.
            first_shard_size = (len(self.dataset) + first_shard.shards - 1) // first_shard.shards
            positions = range(min(SAMPLE_SIZE, first_shard_size))
        else:
            positions = self._spread_positions()
        return self._differs_at(result, positions, positions)

    def _spread_positions(self) -> list[int]:
        """Positions that are evenly spread from the first row to the last."""
        last = len(self.dataset) - 1
        return sorted({last * index // (SAMPLE_SIZE - 1) for index in range(SAMPLE_SIZE)})

    def _differs_at(
        self, result: Dataset, positions: Sequence[int], result_positions: Sequence[int] | None, **changes: object
    ) -> bool:
        """Run the step on the input's rows at ``positions``, and compare with the result's at ``result_positions``.

        None stands for the result's first rows, as many as the step gives: a batch may give any number of rows.
        """
        sample = self.dataset.select(list(positions), keep_in_memory=True, new_fingerprint=history.random_fingerprint())
        changes.update(num_proc=None, keep_in_memory=True, desc="Checking the cache")
        recomputed = self.call_datasets(sample, new_fingerprint=history.random_fingerprint(), **changes)
        if self.is_filter:
            expected = rows.take(self.dataset, self._kept_by_filter(result, list(positions)))
        elif result_positions is None:
            expected = rows.take(result, range(min(len(recomputed), len(result))))
        else:
            expected = rows.take(result, result_positions)
        return not rows.are_alike(rows.take(recomputed, range(len(recomputed))), expected)

    def _kept_by_filter(self, result: Dataset, positions: list[int]) -> list[int]:
        """Those of the input's positions whose rows are in the cached result of a filter."""
        # The result's `_indices` point into `_data`. So do the input's, if the input has been filtered or shuffled.
        indices = pa.array(positions, pa.uint64())
        if self.dataset._indices is not None:
            indices = self.dataset._indices.column(0).take(indices)
        kept_indices = result._indices.column(0).combine_chunks()
        are_kept = pyarrow.compute.is_in(indices, value_set=kept_indices).to_pylist()
        return [position for position, is_kept in zip(positions, are_kept) if is_kept]
