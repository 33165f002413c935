"""``map`` and ``filter`` as steps.

datasets loads the file that ``cache_file_name`` names if that file exists, and otherwise computes the file. A
`Transform` steers datasets by that argument:

- On a hit, `Transform.load` passes the name of the stored result, which its record gives.
- On a miss, `Transform.compute` passes a random name, and has `shards` watch the function. It then takes a digest of
  the rows, and has `results` give the files their lasting name.

Either way, the result's ``_fingerprint`` is set from the digest of its rows. The file of a ``filter`` holds no rows,
but only the indices of the rows that are kept.
"""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Callable

import datasets

from ..._base.errors import ShimsError
from ..._base.guard import Guard
from ..._base.replacements import Original
from ..._fingerprint.walk import Walk
from ..._inputs import checkpoints, draws, finishing, listeners, record, step
from ..._inputs.checkpoints import CannotGoOn, Kept
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.search import KeyParts
from ..._inputs.skipped import Layout
from . import context, history, results, roots, rows, shards
from .base import DatasetsStep
from .calls import Calls
from .library_types import Arguments, Dataset
from .pieces import assembly, bars, places, resuming
from .pieces.plans import Call, Plan
from .samples import Sampler

NAMING_OPTIONS = ("cache_file_name", "new_fingerprint")  # by these, the user names the result; see `named`
_OPTIONS_THAT_CHANGE_NO_ROWS = ("desc", "keep_in_memory", "load_from_cache_file", "num_proc", "writer_batch_size")
_BATCHING_OPTIONS = ("batch_size", "drop_last_batch")  # these change no rows unless the step is batched

# For a call without a function. Keys hold the name of a function of ours, so these must stay lambdas.
_DEFAULT_FUNCTIONS: dict[str, Callable[..., object]] = {"map": lambda row: row, "filter": lambda *row: True}

_AFTER_THE_RESULT = Guard("removing the pieces of a step")


class Transform(DatasetsStep):
    """One call of ``map`` or ``filter`` on a dataset that has rows."""

    def __init__(self, original: Original, dataset: Dataset, arguments: Arguments) -> None:
        super().__init__(original, arguments)
        self.verb = original.function.__name__
        self.dataset = dataset
        self.function = _DEFAULT_FUNCTIONS[self.verb]
        if arguments.get("function") is not None:
            self.function = arguments["function"]
        self.source = f"{self.verb} {self.key_of_input()}"
        self.workers = int(min(arguments.get("num_proc") or 0, len(dataset)))  # datasets starts at most one for a row
        self.may_load = arguments.get("load_from_cache_file") is None or bool(arguments["load_from_cache_file"])
        self.is_batched = bool(arguments.get("batched"))

        self.folder = ""  # stays empty for a dataset that is in memory
        input_files = [os.path.abspath(file["filename"]) for file in dataset.cache_files]
        if input_files:
            self.folder = os.path.dirname(input_files[0])
            self.own_paths += [*input_files, Layout(self.folder, results.FILE_PATTERN)]
        self.root = roots.of_call({**self._options_in_key(), "function": self.function}, "function")
        self._key_parts = KeyParts(self.source, "", "")
        self._plan: Plan | None = None  # after a miss, unless no pieces are kept
        self._reusable: list[Record] = []

    def _options_in_key(self) -> Arguments:
        """The options that can change the rows, each in one spelling, so that calls that mean the same get one key."""
        left_out = [*_OPTIONS_THAT_CHANGE_NO_ROWS, *NAMING_OPTIONS]
        if not self.is_batched:
            left_out += _BATCHING_OPTIONS
        options = {name: value for name, value in self.arguments.items() if name not in left_out}
        for name in ("input_columns", "remove_columns"):
            if name in options:
                columns = options[name]
                options[name] = [columns] if isinstance(columns, str) else list(columns)
        options["remove_columns"] = sorted(options.get("remove_columns", ()), key=str)
        if options.get("with_rank"):
            options["num_proc"] = self.workers
        if self.dataset._format_type is not None:
            # The input's format or transform runs as part of this step. The class adds datasets' version to the key.
            options["format"] = _format_of(self.dataset), datasets.Dataset
        return options

    @property
    def _shard_count(self) -> int:
        """The number of shards that this call asks for."""
        return max(self.workers, 1)

    def run(self) -> Dataset:
        """Load or compute the result."""
        if not self.folder:
            self.why_never_cached = (
                "the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk"
            )
        elif not datasets.is_caching_enabled():
            self.why_never_cached = "caching is disabled"
        self.start_report()
        if self.why_never_cached:
            self.on_decision(False, [])
            return self._compute_without_record()
        return self._run_with_pieces()

    def _run_with_pieces(self) -> Dataset:
        result = step.run(self)
        with _AFTER_THE_RESULT, listeners.unwatched():
            if self._plan is not None:
                self._plan.end()
            places.count_ended(self._kind_of_call())
        return result

    def on_key(self, walk: Walk, digest: bytes) -> None:
        super().on_key(walk, digest)
        self._key_parts = self._key_parts.with_digest(digest.hex())

    def fallback_key(self, error: ShimsError) -> str:
        fallback = super().fallback_key(error)
        self._key_parts = self._key_parts._replace(fallback=fallback)
        return fallback

    # A miss

    def prepare(self, found: Lookup) -> Kept:
        self._reusable = self._reusable_shards(found)
        if self.arguments.get("keep_in_memory") or not shards.keeps_pieces(type(self.dataset)):
            return Kept()
        plan = self._plan = Plan(self._as_call(self.folder))
        plan.choose(found, self._reusable, may_load=self.may_load)
        if plan.starts:  # datasets would cut the rows as the finished shards are cut
            self._reusable = [shard for shard in self._reusable if shard.shards == self._shard_count]
        if plan.kept_count:
            return Kept(f"it goes on, with {plan.kept_count:,} of {len(self.dataset):,} rows kept", is_news=True)
        if plan.objection and self.may_load:
            return Kept(f"the rows of a run that broke off are not used, as {plan.objection}", is_news=True)
        return Kept()

    def _as_call(self, folder_of_pieces: str) -> Call:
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
        )

    def _kind_of_call(self) -> str:
        return places.kind_of(self._key_parts.source, self.root)

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        """Compute the rows that aren't kept, under the job's random name, and then give the result its own."""
        with listeners.unwatched():
            print(self.prepare(found), file=__import__("sys").stderr)  # TEMP
        if self.arguments.get("keep_in_memory") and self._plan is None:
            return self._compute_without_record(), []
        result, records, reused = self._compute_rows(job)
        with listeners.unwatched():
            digest = self._digest_of_rows(result)
        if not digest:  # the function returns nothing, so datasets has written no file
            return result, []
        if records:
            records = job.finish(records)
        with listeners.unwatched():
            if records and reused and reused[0].shards != records[0].shards:
                # The reused shards are of another shard count, which an older datasets ignores. Remove their links.
                for link in reused:
                    record.remove(os.path.join(self.folder, link.file))
            digest = step.result_digest(digest, job.key, records)
            records = self._keep(job, result, [replace(shard, rows=digest) for shard in records], found.outdated)
        self.set_fingerprint(result, digest)
        return result, records

    def _keep(self, job: Job, result: Dataset, records: list[Record], outdated: list[Record]) -> list[Record]:
        """Give the result's files their lasting name, and return the records to store."""
        if not records:
            return []
        table = result._indices if self.verb == "filter" else result._data
        return results.keep(self.folder, job.key, table, records, outdated)

    def _compute_rows(self, job: Job) -> tuple[Dataset, list[Record], list[Record]]:
        """Return the result, the provisional records of its shards, and those among them that were only linked."""
        plan = self._plan
        if plan is not None:
            with listeners.unwatched():
                plan.begin()
            listeners.adopt(plan.kept_records)
        if plan is not None and plan.selection is not None:
            generators = draws.states()
            try:
                return (*self._compute_by_row(job, plan), [])
            except CannotGoOn as objection:
                resuming.say(f"{self.name} computes its kept rows again, as {objection}")
            with listeners.unwatched():
                plan.give_up_selection(job.name)
                checkpoints.undo(job, generators)

        path = results.path_of(self.folder, job.name)
        with results.reusing(self.folder, job.name, self._reusable) as reused:
            return (*self.call_watched(job, path, reused, **self._options_that_name(job.name)), reused)

    def _compute_by_row(self, job: Job, plan: Plan) -> tuple[Dataset, list[Record]]:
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
                result, records = self.call_watched(job, new_path, [], rest, **self._options_that_name(new_name))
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
            result = self.call_datasets(self.dataset, computes=True, num_proc=None, **self._options_that_name(job.name))
            if new is not None and not records:  # what the new rows have read is unknown
                return result, []
            whole = finishing.joined([*plan.kept_records, *records])
            size = os.path.getsize(path)
        return result, [replace(whole, workers=self.workers, result=job.name, file=os.path.basename(path), size=size)]

    def _reusable_shards(self, found: Lookup) -> list[Record]:
        """The finished shards of earlier runs that datasets can use, which must all be of one shard count.

        From datasets 4, that count needn't be the number of workers. For a batched function we insist that it is,
        since another count gives other batches.
        """
        counts = [shard.shards for shard in found.shards.values()]
        if self.is_batched or self.workers in counts:
            chosen_count = self.workers
        else:
            chosen_count = max(counts, key=counts.count, default=0)  # the count with the most finished shards
        return [shard for shard in found.shards.values() if shard.shards == chosen_count]

    def call_watched(
        self, job: Job, path: str, reused: list[Record], some_rows: Dataset = None, **naming_options: object
    ) -> tuple[Dataset, list[Record]]:
        """Have datasets write the result to ``path``, while `shards` watches each shard that is not ``reused``.

        This returns the result and the records of all its shards. If any shard lacks a record, it returns no records.
        With ``some_rows`` of the input, the result is only for those.
        """
        dataset = self.dataset if some_rows is None else some_rows
        workers = min(self.workers, len(dataset))
        suffix_template = self.arguments.get("suffix_template", results.DEFAULT_SUFFIX_TEMPLATE)
        possible_counts = dict.fromkeys([max(workers, 1), *(shard.shards for shard in reused)])
        shard_files = {count: results.shard_files(path, suffix_template, count) for count in possible_counts}
        calls = Calls(job)
        keeping = self._plan.keeping() if self._plan else None
        order = shards.Order(calls, self.function, self.workers, shard_files, keeping)
        keywords = {**(self.arguments.get("fn_kwargs") or {}), shards.ORDER_KEYWORD: order}
        function = calls.wrap(self.function, is_rowwise=bool(keeping and keeping.rowwise))
        if some_rows is not None and workers:
            naming_options["num_proc"] = workers  # datasets would warn that there are more workers than rows
        try:
            with bars.starting_at(self._plan.kept_count if self._plan else 0, len(self.dataset)):
                result = self.call_datasets(
                    dataset, computes=some_rows is None, function=function, fn_kwargs=keywords, **naming_options
                )
        except Exception as error:
            self.original.error = error  # no fault of ours, even if the call went past `Original`
            raise

        # Each shard has stored a provisional record, in case of a crash. The finished records will take their place.
        with listeners.unwatched():
            written = [shard for _, shard in record.read(self.folder, job.key) if shard.result == job.name]
            step.forget(self.folder, job.key, written)
        record_of_file = {shard.file: replace(shard, workers=self.workers) for shard in (*reused, *written)}
        for files in shard_files.values():
            if all(file in record_of_file for file in files):
                return result, [record_of_file[file] for file in files]
        return result, []

    def _compute_without_record(self) -> Dataset:
        """Compute a result that is never looked up again. Later steps can still hit, by the digest of its rows."""
        result = self.call_datasets(self.dataset, computes=True, new_fingerprint=history.random_fingerprint())
        self.set_fingerprint(result, self._digest_of_rows(result))
        return result

    def _digest_of_rows(self, result: Dataset) -> str:
        """The digest of a result's rows. Empty if the result is just the input, as the function returned nothing."""
        if self.verb == "filter":
            return rows.digest([result._indices.table], self.source)
        if result._data is self.dataset._data or result._fingerprint == self.dataset._fingerprint:
            return ""
        return rows.of(result)

    # A hit

    def load(self, records: list[Record]) -> Dataset:
        """Have datasets load a stored result, by asking for that result's name and number of shards."""
        first_shard = records[0]
        is_sharded = first_shard.shards > 1
        num_proc = first_shard.shards if is_sharded else None
        parallelism = os.environ.get("TOKENIZERS_PARALLELISM")
        with listeners.unwatched():
            naming_options = self._options_that_name(first_shard.result)
            result = self.call_datasets(self.dataset, num_proc=num_proc, **naming_options)
        if is_sharded and not self.workers:
            # datasets sets this variable for workers that it then doesn't start, and that the user didn't ask for.
            os.environ.pop("TOKENIZERS_PARALLELISM", None)
            if parallelism is not None:
                os.environ["TOKENIZERS_PARALLELISM"] = parallelism
        self.set_fingerprint(result, first_shard.rows)
        return result

    def has_other_batches(self, records: list[Record]) -> bool:
        stored_count = records[0].shards
        if not self.is_batched or stored_count == self._shard_count:
            return False
        sampler = self._sampler()
        return sampler.batches(stored_count) != sampler.batches(self._shard_count)

    def depends_on_batches(self, result: Dataset, records: list[Record]) -> bool:
        return self._sampler().depends_on_batches(result, records[0].shards, self._shard_count)

    def sample_differs(self, result: Dataset, records: list[Record]) -> bool:
        return self._sampler().differs(result, records[0])

    def _sampler(self) -> Sampler:
        return Sampler(self.dataset, self.arguments, self.verb == "filter", self.call_datasets)

    # Both

    def call_datasets(self, dataset: Dataset, *, computes: bool = False, **changes: object) -> Dataset:
        """Call datasets' own ``map`` or ``filter``, with ``changes`` to the user's arguments."""
        token = context.filtered_dataset_id.set(id(dataset) if self.verb == "filter" else None)
        try:
            return self.datasets_method(computes=computes)(dataset, **{**self.arguments, **changes})
        finally:
            context.filtered_dataset_id.reset(token)

    def _options_that_name(self, name: str) -> Arguments:
        """The options that make datasets load the files of this name, and compute those that are missing."""
        path = results.path_of(self.folder, name)
        return {"new_fingerprint": name, "cache_file_name": path, "load_from_cache_file": True, "keep_in_memory": False}

    def set_fingerprint(self, result: Dataset, digest: str) -> None:
        """Set the ``_fingerprint`` that later steps know a result by. An empty digest leaves the input's in place."""
        if not digest:
            return
        result._fingerprint = digest[: history.FINGERPRINT_LENGTH]
        if _has_format(result):
            result._fingerprint = datasets.fingerprint.update_fingerprint(digest, "format", _format_of(result))
        history.remember_operation(result._fingerprint, self.dataset._fingerprint, self.name)


def _has_format(dataset: Dataset) -> bool:
    """Whether a dataset converts its rows or hides columns when it is read, as after ``with_format``."""
    if dataset._format_type is not None:
        return True
    # An old datasets lists all columns here after it has joined shards, which hides none.
    shown_columns = dataset._format_columns
    return shown_columns is not None and set(shown_columns) != set(dataset.column_names)


def _format_of(dataset: Dataset) -> dict[str, object]:
    """A dataset's format. The function of ``with_transform`` is among the ``_format_kwargs``, as "transform"."""
    return {
        **dataset._format_kwargs,
        "type": dataset._format_type,
        "columns": dataset._format_columns,
        "all": dataset._output_all_columns,
    }
