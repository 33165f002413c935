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
import time
from dataclasses import replace
from types import FunctionType
from typing import Callable, Hashable, NamedTuple

import datasets

from ..._base.replacements import Original
from ..._inputs import listeners, record, step
from ..._inputs.checkpoints import NOTHING_KEPT, Kept
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.outcome import Miss, Stored
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from ..._usage import marks
from . import context, history, quick, results, roots, rows, shards
from .base import DatasetsStep
from .calls import Calls
from .library_types import Arguments, Dataset
from .pieces.keeping import Keeping
from .samples import Sampler

NAMING_OPTIONS = ("cache_file_name", "new_fingerprint")  # by these, the user names the result; see `named`
_OPTIONS_THAT_CHANGE_NO_ROWS = ("desc", "keep_in_memory", "load_from_cache_file", "num_proc", "writer_batch_size")
_BATCHING_OPTIONS = ("batch_size", "drop_last_batch")  # these change no rows unless the step is batched

# For a call without a function. Keys hold the name of a function of ours, so these must stay lambdas.
_DEFAULT_FUNCTIONS: dict[str, Callable[..., object]] = {"map": lambda row: row, "filter": lambda *row: True}


class Computed(NamedTuple):
    result: Dataset  # its files have the job's name
    records: list[Record]  # the provisional ones of its shards, or none
    reused: list[Record]  # of the finished shards that were linked to that name


class Transform(DatasetsStep):
    """One call of ``map`` or ``filter`` on a dataset that has rows."""

    kind_of_mark = marks.TRANSFORM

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
        self.is_kept_in_memory = bool(arguments.get("keep_in_memory"))  # whether no file is written at all
        self.is_batched = bool(arguments.get("batched"))

        self.folder = ""  # stays empty for a dataset that is in memory
        input_files = [os.path.abspath(file["filename"]) for file in dataset.cache_files]
        if input_files:
            self.folder = os.path.dirname(input_files[0])
            self.own_paths += [*input_files, Layout(self.folder, results.FILE_PATTERN)]
        self.root = roots.of_call({**self._options_in_key(), "function": self.function}, "function")
        self.finished_shards: list[Record] = []  # of an earlier run, which datasets is to load after a miss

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
    def shard_count(self) -> int:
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
        elif self.verb == "filter" and quick.is_quick(self._function_and_input):
            self.why_never_cached = quick.REASON
            self.arguments = {**self.arguments, "keep_in_memory": True}
        self.start_report()
        if self.why_never_cached:
            self.on_miss(Miss())
            began = time.monotonic()
            result = self._compute_without_record()
            seconds = time.monotonic() - began
            self.on_computed(Stored([], seconds))
            if self.why_never_cached == quick.REASON:
                quick.count(self._function_and_input, seconds)
                self.on_result(result, [])
            return result
        return self.run_with_record()

    @property
    def _function_and_input(self) -> Hashable:
        """A closure is a new function in each call of the code around it, but has the same code."""
        return self.name, id(self.function.__code__) if type(self.function) is FunctionType else 0, self.source

    def run_with_record(self) -> Dataset:
        return step.run(self)

    # A miss

    def prepare(self, found: Lookup) -> Kept:
        self.finished_shards = self._reusable_shards(found)
        return NOTHING_KEPT

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        """Compute the result under the job's random name, and then give it its own."""
        if self.is_kept_in_memory:
            return self._compute_without_record(), []
        began = time.monotonic()
        result, records, reused = self.compute_rows(job)
        with listeners.unwatched():
            digest = self._digest_of_rows(result)
        if not digest:  # the function returns nothing, so datasets has written no file
            return result, []
        if records:
            records = job.finish(records)
            if not any(shard.has_effects for shard in records):
                quick.count(self._function_and_input, time.monotonic() - began)
        with listeners.unwatched():
            if records and reused and reused[0].shards != records[0].shards:
                # The reused shards are of another shard count, which an older datasets ignores. Remove their links.
                for link in reused:
                    record.remove(os.path.join(self.folder, link.file))
            digest = step.result_digest(digest, job.key, records)
            records = self.keep(job, result, [replace(shard, rows=digest) for shard in records], found)
        self.set_fingerprint(result, digest)
        return result, records

    def keep(self, job: Job, result: Dataset, records: list[Record], found: Lookup) -> list[Record]:
        """Give the result's files their lasting name, and return the records to store."""
        if not records:
            return []
        table = result._indices if self.verb == "filter" else result._data
        return results.keep(self.folder, job.key, table, records, found)

    def compute_rows(self, job: Job) -> Computed:
        path = results.path_of(self.folder, job.name)
        with results.reusing(self.folder, job.name, self.finished_shards) as reused:
            result, records = self.call_watched(job, path, reused, **self.options_that_name(job.name))
        return Computed(result, records, reused)

    def keeping(self) -> Keeping | None:
        """What the shards are told about pieces."""
        return None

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
        keeping = self.keeping()
        order = shards.Order(calls, self.function, self.workers, shard_files, keeping)
        keywords = {**(self.arguments.get("fn_kwargs") or {}), shards.ORDER_KEYWORD: order}
        function = calls.wrap(self.function, is_rowwise=bool(keeping and keeping.rowwise))
        if some_rows is not None and workers:
            naming_options["num_proc"] = workers  # datasets would warn that there are more workers than rows
        try:
            result = self.call_datasets(
                dataset, computes=some_rows is None, function=function, fn_kwargs=keywords, **naming_options
            )
        except Exception as error:
            self.original.error = error  # no fault of ours, even if the call went past `Original`
            raise

        # Each of several shards has stored a provisional record, in case of a crash. Finished ones will replace those.
        written = [calls.only_record] if calls.only_record else []
        with listeners.unwatched():
            for record_path, shard in () if written else record.read(self.folder, job.key):
                if shard.result == job.name:
                    written.append(shard)
                    record.remove(record_path)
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
            naming_options = self.options_that_name(first_shard.result)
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
        if not self.is_batched or stored_count == self.shard_count:
            return False
        sampler = self._sampler()
        return sampler.batches(stored_count) != sampler.batches(self.shard_count)

    def depends_on_batches(self, result: Dataset, records: list[Record]) -> bool:
        return self._sampler().depends_on_batches(result, records[0].shards, self.shard_count)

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

    def options_that_name(self, name: str) -> Arguments:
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
        history.remember_step(result._fingerprint, self.dataset._fingerprint, self.name, self.source)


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
