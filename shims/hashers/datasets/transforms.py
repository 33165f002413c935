"""`map` and `filter` as steps."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import datasets

from ..._base.replacements import Original
from ..._inputs import listeners, record, step
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from . import hasher, history, results, rows, shards
from .base import DatasetsStep
from .samples import Sampler

# The options that don't change the rows.
_NOT_KEYED = ("desc", "keep_in_memory", "load_from_cache_file", "num_proc", "writer_batch_size")
NAMES = ("cache_file_name", "new_fingerprint")
_IDENTITY = {"map": lambda row: row, "filter": lambda *row: True}


class Transform(DatasetsStep):
    def __init__(self, original: Original, dataset: Any, arguments: dict[str, Any]) -> None:
        super().__init__(original, arguments)
        self.verb, self.dataset = original.function.__name__, dataset
        self.function = _IDENTITY[self.verb] if arguments.get("function") is None else arguments["function"]
        self.source = f"{self.verb} {history.with_rows(dataset._fingerprint)}"
        self.workers = int(min(arguments.get("num_proc") or 0, len(dataset)))
        self.may_load = arguments.get("load_from_cache_file") is None or bool(arguments["load_from_cache_file"])
        self.is_batched = bool(arguments.get("batched"))
        files = [os.path.abspath(file["filename"]) for file in dataset.cache_files]
        self.folder = os.path.dirname(files[0]) if files else ""
        self.own_paths += [*files, Layout(self.folder, results.PATTERN)] if files else []
        self.root = hasher.call({**self._options(), "function": self.function}, "function")

    def _options(self) -> dict[str, Any]:
        """Those that count, in one spelling."""
        unread = _NOT_KEYED + NAMES + (() if self.is_batched else ("batch_size", "drop_last_batch"))
        options = {name: value for name, value in self.arguments.items() if name not in unread}
        for name in options.keys() & {"input_columns", "remove_columns"}:
            options[name] = [options[name]] if isinstance(options[name], str) else list(options[name])
        options["remove_columns"] = sorted(options.get("remove_columns", ()), key=str)
        if options.get("with_rank"):
            options["num_proc"] = self.workers
        if self.dataset._format_type is not None:  # a transform runs as part of this step
            options["format"] = _format(self.dataset), datasets.Dataset
        return options

    def run(self) -> Any:
        if not self.folder:
            self.obstacle = "the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk"
        elif not datasets.is_caching_enabled():
            self.obstacle = "caching is disabled"
        self.announce()
        if not self.obstacle:
            return step.run(self)
        self.decided(False, [])
        return self._compute_unstored()

    def compute(self, job: Job, found: Lookup) -> tuple[Any, list[Record]]:
        if self.arguments.get("keep_in_memory"):
            return self._compute_unstored(), []
        done = self._reusable(found)
        with results.reusing(self.folder, job.name, done) as reused:
            result, records = self.call_watched(
                job, results.path_of(self.folder, job.name), reused, **self._named(job.name)
            )
        with listeners.unwatched():
            digest = self._digest(result)
        if not digest:  # the function returns nothing
            return result, []
        records = job.finish(records) if records else []
        with listeners.unwatched():
            if records and reused and reused[0].shards != records[0].shards:  # an older datasets passed them over
                for each in reused:
                    record.remove(os.path.join(self.folder, each.file))
            digest = step.known_by(digest, job.key, records)
            if records:
                records = [replace(each, rows=digest) for each in records]
                table = result._indices if self.verb == "filter" else result._data
                records = results.keep(self.folder, job.key, table, records, found.outdated)
        return self.key_by(result, digest), records

    def _reusable(self, found: Lookup) -> list[Record]:
        """Finished shards, all of one count. From datasets 4 that needn't be the number of workers."""
        counts = [count for _, count in found.shards if count == self.workers or not self.is_batched]
        count = self.workers if self.workers in counts else max(counts, key=counts.count, default=0)
        return [each for each in found.shards.values() if each.shards == count]

    def call_watched(self, job: Job, path: str, reused: list[Record], **names: Any) -> tuple[Any, list[Record]]:
        """The result, and the records of all its shards; or of none, if one is missing. ``path`` is of its file."""
        counts = list(dict.fromkeys([max(self.workers, 1), *(each.shards for each in reused)]))
        template = self.arguments.get("suffix_template", results.SUFFIX)
        files = {count: results.files_of(path, template, count) for count in counts}
        order = shards.Order(job, self.function, self.workers, files)
        keywords = {**(self.arguments.get("fn_kwargs") or {}), shards.ORDER: order}
        function = shards.counted(job, self.function)
        result = self.call(self.dataset, computes=True, function=function, fn_kwargs=keywords, **names)
        with listeners.unwatched():
            written = [each for _, each in record.read(self.folder, job.key) if each.result == job.name]
            step.forget(self.folder, job.key, written)
        by_file = {each.file: replace(each, workers=self.workers) for each in (*reused, *written)}
        whole = next((names for names in files.values() if by_file.keys() >= set(names)), [])
        return result, [by_file[name] for name in whole]

    def load(self, records: list[Record]) -> Any:
        count, variable = records[0].shards, os.environ.get("TOKENIZERS_PARALLELISM")
        options: dict[str, Any] = {"num_proc": count if count > 1 else None, "keep_in_memory": False}
        with listeners.unwatched():
            result = self.call(self.dataset, **options, **self._named(records[0].result))
        if count > 1 and not self.workers:  # datasets sets this for workers that it then doesn't start
            os.environ.pop("TOKENIZERS_PARALLELISM", None)
            os.environ.update({} if variable is None else {"TOKENIZERS_PARALLELISM": variable})
        return self.key_by(result, records[0].rows)

    def is_cut_otherwise(self, records: list[Record]) -> bool:
        old, new = records[0].shards, max(self.workers, 1)
        return self.is_batched and old != new and self._sampler().batches(old) != self._sampler().batches(new)

    def depends_on_cuts(self, result: Any, records: list[Record]) -> bool:
        return self._sampler().depends_on_cuts(result, records[0].shards, max(self.workers, 1))

    def sample_differs(self, result: Any, records: list[Record]) -> bool:
        return self._sampler().differs(result, records[0])

    def _sampler(self) -> Sampler:
        return Sampler(self.dataset, self.arguments, self.verb == "filter", self.call)

    def call(self, dataset: Any, *, computes: bool = False, **changes: Any) -> Any:
        token = shards.is_inner.set(id(dataset) if self.verb == "filter" else None)
        try:
            return self.library(computes)(dataset, **{**self.arguments, **changes})
        finally:
            shards.is_inner.reset(token)

    def _compute_unstored(self) -> Any:
        result = self.call(self.dataset, computes=True, new_fingerprint=os.urandom(8).hex())
        return self.key_by(result, self._digest(result))

    def _named(self, name: str) -> dict[str, Any]:
        path = results.path_of(self.folder, name)
        return {"new_fingerprint": name, "cache_file_name": path, "load_from_cache_file": True}

    def _digest(self, result: Any) -> str:
        """Of the rows. Empty if they are those of the input, as the function returned nothing."""
        if self.verb == "filter":
            return rows.digest([result._indices.table], self.source)
        is_unchanged = result._data is self.dataset._data or result._fingerprint == self.dataset._fingerprint
        return "" if is_unchanged else rows.of(result)

    def key_by(self, result: Any, digest: str) -> Any:
        """Later steps follow this digest."""
        if digest:
            result._fingerprint = digest[:16]
            # An old datasets lists all columns after it has joined shards, which is no format.
            shown = result.column_names if result._format_columns is None else result._format_columns
            if result._format_type is not None or set(shown) != set(result.column_names):
                result._fingerprint = datasets.fingerprint.update_fingerprint(digest, "format", _format(result))
            history.note(result._fingerprint, self.dataset._fingerprint, self.name)
        return result


def _format(dataset: Any) -> dict[str, Any]:
    options = {"type": dataset._format_type, "columns": dataset._format_columns, "all": dataset._output_all_columns}
    return {**dataset._format_kwargs, **options}
