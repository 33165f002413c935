"""A ``map`` or ``filter`` whose function the user has called rowwise, by `shims.rowwise` or ``SHIMS_ROWWISE``.

It is a step like any other, and hits as a whole if its input is the same. After a miss, it takes each row that it can
from the pieces of earlier runs, whatever their input was. So those pieces lie in one folder of datasets' cache, under
the step's key without its input.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
from typing import Any

import datasets
from datasets.table import InMemoryTable

from ..._base import switches
from ..._base.errors import warn_gently, warn_once
from ..._base.replacements import Original
from ..._base.rowwise import unmarked
from ..._fingerprint.graph import root_name
from ..._fingerprint.walk import Walk
from ..._inputs import listeners, record, step
from ..._inputs.checkpoints import Kept
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from ..._usage import marks
from . import results, shards
from .library_types import Arguments, Dataset
from .pieces import columns, tables
from .pieces.keeping import Rowwise
from .pieces.plans import RowwisePlan
from .resumable import ResumableTransform

_names_of_functions: set[str] = set()  # of the steps so far, while SHIMS_ROWWISE is set


def function_of(arguments: Arguments) -> Any:
    """The function of a call, without the wrapper of `shims.rowwise`. None if the call is not to be rowwise."""
    function = arguments.get("function")
    promised = unmarked(function)
    wanted_names = switches.names("SHIMS_ROWWISE")
    if wanted_names and function is not None:
        names = _names_of(function)
        if not _names_of_functions:
            atexit.register(_warn_of_unused_names, wanted_names)
        _names_of_functions.update(names)
        if promised is None and not names.isdisjoint(wanted_names):
            promised = function
    if promised is None or not datasets.is_caching_enabled():
        return None
    if not shards.keeps_pieces(datasets.Dataset):
        warn_once(f"shims.rowwise needs datasets 2.14 or later, so {root_name(promised)} computes all rows.")
        return None
    return promised


def _names_of(function: object) -> set[str]:
    """The name that `why` shows, and a method's name with its class."""
    while isinstance(function, functools.partial):
        function = function.func
    name = root_name(function)
    return {name, str(getattr(function, "__qualname__", name))}


def _warn_of_unused_names(wanted_names: list[str]) -> None:
    for name in sorted(set(wanted_names) - _names_of_functions):
        known = ", ".join(sorted(name for name in _names_of_functions if "<locals>" not in name))
        warn_gently(f"--rowwise or SHIMS_ROWWISE names {name}, which no map or filter has run. These have: {known}.")


class RowwiseTransform(ResumableTransform):
    def __init__(self, original: Original, dataset: Dataset, arguments: Arguments) -> None:
        super().__init__(original, dataset, arguments)
        self._key_parts = self._key_parts._replace(source=self.verb)
        self._folder_of_pieces = os.path.join(os.path.abspath(datasets.config.HF_DATASETS_CACHE), "shims", "rows")
        # A result that is to be in memory passes through a file all the same.
        self._is_in_memory = self.is_kept_in_memory or not self.folder
        self.is_kept_in_memory = False
        if not self.folder:
            self.folder = self._folder_of_pieces
            self.own_paths.append(Layout(self.folder, results.FILE_PATTERN))

        given = arguments.get("input_columns")
        given_columns = [given] if isinstance(given, str) else given and list(given)
        self._rowwise = Rowwise(self.root.name, given_columns, frozenset())

    def _options_in_key(self) -> Arguments:
        options = super()._options_in_key()
        options.pop("batch_size", None)
        return {**options, "rowwise": True}

    def run(self) -> Dataset:
        for option in ("with_indices", "with_rank", "drop_last_batch"):
            if self.arguments.get(option):
                raise self._rowwise.refusal(
                    f"with {option}=True, the result depends on where a row stands",
                    "Drop that option, and give each row its own id in a column. ",
                )
        with listeners.unwatched():
            with contextlib.suppress(OSError):
                os.makedirs(self._folder_of_pieces, exist_ok=True)
            is_writable = os.access(self._folder_of_pieces, os.W_OK | os.X_OK)
        if not is_writable:
            warn_once(
                f"{self.name} computes all rows, as it can't write to {self._folder_of_pieces}. "
                "Set HF_DATASETS_CACHE to a folder that you can write to."
            )
            return ResumableTransform(self.original, self.dataset, self.arguments).run()
        self.start_report()
        return self.run_with_record()

    def on_key(self, walk: Walk, digest: bytes) -> None:
        super().on_key(walk, digest)
        gets_plain_dict = self.verb == "filter" and not self.is_batched and self.dataset._format_type is None
        if gets_plain_dict and self._rowwise.columns is None:
            self._rowwise = self._rowwise._replace(columns=columns.named_in_code(walk, self.function))

    def mark(self, name: str, key: str) -> str:
        """The pieces get a mark too, even at a hit, since the next new rows will need them."""
        path = super().mark(name, key)
        key_of_pieces = self._key_parts.key()
        marks.leave(self._folder_of_pieces, key_of_pieces, self.use(marks.ROWWISE, key_of_pieces, []))
        return path

    def names_needed(self) -> list[str]:
        return [*super().names_needed(), self._key_parts.key()]

    def has_other_batches(self, records: list[Record]) -> bool:
        return False

    def sample_differs(self, result: Dataset, records: list[Record]) -> bool:
        differs = super().sample_differs(result, records)
        if differs:  # the pieces have the same rows
            self.may_load = False
        return differs

    def prepare(self, found: Lookup) -> Kept:
        plan = self._plan = RowwisePlan(self.as_call(self._folder_of_pieces)._replace(cache=""), self._rowwise)
        plan.choose(found, [], may_load=self.may_load)
        line = f"{plan.kept_count:,} of {len(self.dataset):,} rows are kept"
        if plan.kept_count < len(self.dataset) and plan.objection and self.may_load:
            line += f"; others are not, as {plan.objection}"
        return Kept(line, is_all=plan.kept_count == len(self.dataset))

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        try:
            return super().compute(job, found)
        except BaseException:
            with listeners.unwatched():  # the pieces have the shards that were finished
                results.remove_files_of_job(self.folder, job.name)
                step.forget(
                    self.folder, job.key, [shard for _, shard in record.read(self.folder, job.key) if not shard.rows]
                )
            raise

    def keep(self, job: Job, result: Dataset, records: list[Record], found: Lookup) -> list[Record]:
        if not self._is_in_memory:
            return super().keep(job, result, records, found)
        attribute = "_indices" if self.verb == "filter" else "_data"
        setattr(result, attribute, InMemoryTable.from_buffer(tables.as_stream(getattr(result, attribute).table)))
        results.remove_files_of_job(self.folder, job.name)
        return []
