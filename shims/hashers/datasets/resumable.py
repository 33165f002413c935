"""A ``map`` or ``filter`` that keeps its finished rows, and uses those that earlier runs have kept. See `pieces`."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from ..._base.errors import ShimsError
from ..._base.guard import Guard
from ..._base.printing import say
from ..._base.replacements import Original
from ..._fingerprint.walk import Walk
from ..._inputs import checkpoints, draws, finishing, listeners
from ..._inputs.checkpoints import NOTHING_KEPT, CannotGoOn, Kept
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.search import KeyParts
from . import results, shards
from .library_types import Arguments, Dataset
from .pieces import assembly, bars, places
from .pieces.keeping import Keeping
from .pieces.plans import Call, Plan
from .transforms import Computed, Transform

_AFTER_THE_RESULT = Guard("removing the pieces of a step")


class ResumableTransform(Transform):
    def __init__(self, original: Original, dataset: Dataset, arguments: Arguments) -> None:
        super().__init__(original, dataset, arguments)
        self._key_parts = KeyParts(self.source, "", "")  # of the pieces
        self._plan: Plan | None = None  # after a miss, unless no pieces are kept

    def on_key(self, walk: Walk, digest: bytes) -> None:
        super().on_key(walk, digest)
        self._key_parts = self._key_parts.with_digest(digest.hex())

    def fallback_key(self, error: ShimsError) -> str:
        fallback = super().fallback_key(error)
        self._key_parts = self._key_parts._replace(fallback=fallback)
        return fallback

    def run_with_record(self) -> Dataset:
        result = super().run_with_record()
        self.end_plan()
        return result

    # The plan

    def prepare(self, found: Lookup) -> Kept:
        super().prepare(found)
        return self.make_plan(found, may_go_by_row=True)

    def make_plan(self, found: Lookup, *, may_go_by_row: bool) -> Kept:
        if self.is_kept_in_memory or not shards.keeps_pieces(type(self.dataset)):
            return NOTHING_KEPT
        plan = self._plan = Plan(self.as_call(self.folder)._replace(may_go_by_row=may_go_by_row))
        plan.choose(found, self.finished_shards, may_load=self.may_load)
        if plan.starts:  # datasets would cut the rows as the finished shards are cut
            self.finished_shards = [shard for shard in self.finished_shards if shard.shards == self.shard_count]
        if plan.kept_count:
            return Kept(f"it goes on, with {plan.kept_count:,} of {len(self.dataset):,} rows kept", is_news=True)
        if plan.objection and self.may_load:
            return Kept(f"the rows of a run that broke off are not used, as {plan.objection}", is_news=True)
        return NOTHING_KEPT

    def as_call(self, folder_of_pieces: str) -> Call:
        return Call(
            name=self.name,
            dataset=self.dataset,
            options=self.arguments,
            is_filter=self.verb == "filter",
            workers=self.workers,
            key_parts=self._key_parts,
            place=places.of(self._kind_of_call()),
            folder=folder_of_pieces,
            result_folder=self.folder,
            cache=self._input_key.cache,
        )

    def _kind_of_call(self) -> str:
        return places.kind_of(self._key_parts.source, self.root)

    def begin_plan(self) -> None:
        if self._plan is not None:
            with listeners.unwatched():
                self._plan.begin()
            listeners.adopt(self._plan.kept_records)  # for a step around this one

    def end_plan(self) -> None:
        with _AFTER_THE_RESULT, listeners.unwatched():
            if self._plan is not None:
                self._plan.end()
            places.count_ended(self._kind_of_call())

    def keeping(self) -> Keeping | None:
        return self._plan.keeping() if self._plan else None

    # Computing

    def call_watched(self, *args: Any, **kwargs: Any) -> tuple[Dataset, list[Record]]:
        with bars.starting_at(self._plan.kept_count if self._plan else 0, len(self.dataset)):
            return super().call_watched(*args, **kwargs)

    def compute_rows(self, job: Job) -> Computed:
        self.begin_plan()
        plan = self._plan
        if plan is not None and plan.selection is not None:
            generators = draws.states()
            try:
                return self._compute_by_row(job, plan)
            except CannotGoOn as objection:
                say(f"{self.name} computes its kept rows again, as {objection}")
            with listeners.unwatched():
                plan.give_up_selection(job.name)
                checkpoints.undo(job, generators)
        return super().compute_rows(job)

    def _compute_by_row(self, job: Job, plan: Plan) -> Computed:
        """Have datasets compute the rows that the plan's selection lacks, and put all rows together in one file."""
        selection = plan.selection
        assert selection is not None
        path = results.path_of(self.folder, job.name)
        new_name = f"{job.name}-new"
        new = None
        records: list[Record] = []
        try:
            if len(selection.missing):
                rest = self.dataset.select(selection.missing, keep_in_memory=True, new_fingerprint=f"{job.name}-rest")
                new_path = results.path_of(self.folder, new_name)
                result, records = self.call_watched(job, new_path, [], rest, **self.options_that_name(new_name))
                new = assembly.NewRows(rest, result)
            with listeners.unwatched():
                if plan.objects_to_state and any(shard.is_stateful for shard in records):
                    raise CannotGoOn("the function has begun to change values")
                write = assembly.write_filtered if self.verb == "filter" else assembly.write_mapped
                write(path, self.dataset, selection, new, self.arguments)
        finally:
            with listeners.unwatched():
                results.remove_files_of_job(self.folder, new_name)

        with listeners.unwatched():
            result = self.call_datasets(self.dataset, computes=True, num_proc=None, **self.options_that_name(job.name))
            if new is not None and not records:  # what the new rows have read is unknown
                return Computed(result, [], [])
            whole = finishing.joined([*plan.kept_records, *records])
            size = os.path.getsize(path)
        whole = replace(whole, workers=self.workers, result=job.name, file=os.path.basename(path), size=size)
        return Computed(result, [whole], [])
