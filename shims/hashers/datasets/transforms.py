"""`map` and `filter` as steps.

A result is computed under a name of its own, so that no two computations ever share a file. Then it is renamed after
its key and rows, and a record says what it was computed from.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from dataclasses import replace
from typing import Any, Callable, Iterator

import datasets
from xxhash import xxh3_64_hexdigest

from ..._inputs import record, step
from ..._inputs.job import Job
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from . import hasher, history, rows, shards
from .base import SAMPLE, DatasetsStep

# The options that don't change the rows.
_NOT_KEYED = ("desc", "keep_in_memory", "load_from_cache_file", "num_proc", "writer_batch_size")
_NAMES = ("cache_file_name", "new_fingerprint")
_IDENTITY = {"map": lambda row: row, "filter": lambda *row: True}


class Transform(DatasetsStep):
    def __init__(self, original: Callable[..., Any], dataset: Any, arguments: dict[str, Any]) -> None:
        super().__init__(original, arguments)
        self.verb, self.dataset = original.__name__, dataset
        self.function = _IDENTITY[self.verb] if arguments.get("function") is None else arguments["function"]
        self.source = f"{self.verb} {dataset._fingerprint}"
        self.workers = min(arguments.get("num_proc") or 0, len(dataset))
        self.may_load = arguments.get("load_from_cache_file") is None or bool(arguments["load_from_cache_file"])
        self.is_batched = bool(arguments.get("batched"))
        files = [os.path.abspath(file["filename"]) for file in dataset.cache_files]
        self.folder = os.path.dirname(files[0]) if files else ""
        self.own_paths += [*files, Layout(self.folder, r"cache-[^/]*\.arrow/")]
        self.root = hasher.call({**self._options(), "function": self.function}, "function")

    def _options(self) -> dict[str, Any]:
        unread = _NOT_KEYED + _NAMES + (() if self.is_batched else ("batch_size", "drop_last_batch"))
        options = {name: value for name, value in self.arguments.items() if name not in unread}
        if isinstance(options.get("remove_columns"), (list, tuple)):
            options["remove_columns"] = sorted(options["remove_columns"], key=str)
        if options.get("with_rank"):
            options["num_proc"] = self.workers
        if self.dataset._format_type is not None:  # a transform runs as part of this step
            options["format"] = _format(self.dataset), datasets.Dataset
        return options

    def run(self) -> Any:
        if any(self.arguments.get(name) is not None for name in _NAMES):  # the user's word
            step.prepare(self)
            return self._call(self.dataset)
        if not self.folder:
            self.obstacle = "the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk"
        elif not datasets.is_caching_enabled():
            self.obstacle = "caching is disabled"
        self.announce()
        if not self.obstacle:
            return step.run(self)
        self.decided(False, [])
        step.prepare(self)
        return self._compute_unstored()

    def compute(self, job: Job, done: dict[tuple[int, int], Record]) -> tuple[Any, list[Record]]:
        if self.arguments.get("keep_in_memory"):
            return self._compute_unstored(), []
        with self._reusing(job, done) as reused:
            order = shards.Order(job, self.function, self.workers)
            result = self._call(
                self.dataset,
                function=shards.counted(job, self.function),
                fn_kwargs={**(self.arguments.get("fn_kwargs") or {}), shards.ORDER: order},
                **self._named(job.name),
            )
            digest = self._digest(result)
            return self._key_by_rows(result, digest), self._store(job, result, digest, reused)

    def load(self, records: list[Record]) -> Any:
        count, variable = records[0].shards, os.environ.get("TOKENIZERS_PARALLELISM")
        options = {"num_proc": count if count > 1 else None, "keep_in_memory": False}
        result = self._call(self.dataset, **options, **self._named(records[0].result))
        if count > 1 and not self.workers:  # datasets sets this for workers that it then doesn't start
            os.environ.pop("TOKENIZERS_PARALLELISM", None)
            os.environ.update({} if variable is None else {"TOKENIZERS_PARALLELISM": variable})
        return self._key_by_rows(result, records[0].rows)

    def is_cut_otherwise(self, records: list[Record]) -> bool:
        return self.is_batched and records[0].shards != max(self.workers, 1)

    def sample_differs(self, result: Any, records: list[Record], *, alone: bool) -> bool:
        size, options = len(self.dataset), self.arguments
        first_shard = -(-size // records[0].shards)
        is_row_by_row = self.verb == "filter" or len(result) == size
        needs_order = options.get("with_indices") or records[0].is_stateful or records[0].draws
        if alone and (options.get("with_indices") or options.get("drop_last_batch") or not is_row_by_row):
            return True
        if options.get("with_rank") and records[0].shards > 1:
            return False  # no rank can be given here
        if self.is_batched and not alone:
            batch = options.get("batch_size", 1000)
            positions = list(range(min(batch, first_shard) if batch and batch > 0 else first_shard))
        elif needs_order and not alone:
            positions = list(range(min(SAMPLE, first_shard)))
        else:
            positions = sorted({(size - 1) * index // (SAMPLE - 1) for index in range(SAMPLE)})
        sample = self.dataset.select(positions, keep_in_memory=True, new_fingerprint=os.urandom(8).hex())
        changes = {"num_proc": None, "keep_in_memory": True, "desc": "Checking the cache"}
        again = self._call(
            sample, new_fingerprint=os.urandom(8).hex(), **changes, **({"batch_size": 1} if alone else {})
        )
        if self.verb == "filter":
            expected = rows.take(self.dataset, self._kept(result, positions))
        else:  # a batch may give any number of rows
            wanted = range(min(len(again), len(result))) if self.is_batched and not alone else positions
            expected = rows.take(result, wanted)
        return not rows.are_alike(rows.take(again, range(len(again))), expected)

    def _kept(self, result: Any, positions: list[int]) -> list[int]:
        import pyarrow as pa
        import pyarrow.compute

        indices = pa.array(positions, pa.uint64())
        if self.dataset._indices is not None:
            indices = self.dataset._indices.column(0).take(indices)
        is_kept = pyarrow.compute.is_in(indices, value_set=result._indices.column(0).combine_chunks()).to_pylist()
        return [position for position, kept in zip(positions, is_kept) if kept]

    def _call(self, dataset: Any, **changes: Any) -> Any:
        token = shards.is_inner.set(id(dataset) if self.verb == "filter" else None)
        try:
            return self.original(dataset, **{**self.arguments, **changes})
        finally:
            shards.is_inner.reset(token)

    def _compute_unstored(self) -> Any:
        result = self._call(self.dataset, new_fingerprint=os.urandom(8).hex())
        return self._key_by_rows(result, self._digest(result))

    def _named(self, name: str) -> dict[str, Any]:
        path = os.path.join(self.folder, f"cache-{name}.arrow")
        return {"new_fingerprint": name, "cache_file_name": path, "load_from_cache_file": True}

    def _digest(self, result: Any) -> str:
        if self.verb == "filter":
            return rows.digest([result._indices.table], self.dataset._fingerprint)
        return (
            ""
            if result._data is self.dataset._data or result._fingerprint == self.dataset._fingerprint
            else rows.of(result)
        )

    def _key_by_rows(self, result: Any, digest: str) -> Any:
        """Later steps follow the rows, so they hit after a recompute that gave the same ones."""
        if digest:
            result._fingerprint = digest[:16]
            if result._format_type is not None or result._format_columns is not None:
                result._fingerprint = datasets.fingerprint.update_fingerprint(digest, "format", _format(result))
            history.note(result._fingerprint, self.dataset._fingerprint, self.name)
        return result

    @contextlib.contextmanager
    def _reusing(self, job: Job, done: dict[tuple[int, int], Record]) -> Iterator[list[Record]]:
        """Give the shards that still hold the names under which datasets looks for them."""
        counts = [count for _, count in done if self.workers and (count == self.workers or not self.is_batched)]
        count = self.workers if self.workers in counts else max(counts, key=counts.count, default=0)
        reused = []
        try:
            for found in (found for found in done.values() if found.shards == count):
                reused.append(replace(found, result=job.name, file=found.file.replace(found.result, job.name)))
                old, new = (os.path.join(self.folder, each.file) for each in (found, reused[-1]))
                try:
                    os.link(old, new)
                except OSError:  # a file system without links
                    shutil.copyfile(old, new)
            yield reused
        finally:
            for found in reused:
                record.remove(os.path.join(self.folder, found.file))

    def _store(self, job: Job, result: Any, digest: str, reused: list[Record]) -> list[Record]:
        table = result._indices if self.verb == "filter" else result._data
        blocks = [block for row in table.blocks for block in row] if hasattr(table, "blocks") else [table]
        blocks = [block for block in blocks if job.name in getattr(block, "path", "")]
        written = {path: found for path, found in record.read(self.folder, job.key) if found.result == job.name}
        known = {found.file: found for found in (*reused, *written.values())}
        name, records = xxh3_64_hexdigest(ascii((job.key, digest, len(blocks))).encode()), []
        for rank, block in enumerate(blocks):
            old = os.path.basename(block.path)
            new = old.replace(job.name, name)
            os.replace(block.path, os.path.join(self.folder, new))
            block.path = os.path.join(self.folder, new)
            if old in known:
                records.append(replace(known[old], result=name, file=new, rows=digest, rank=rank, shards=len(blocks)))
        for path in written:
            record.remove(path)
        return records


def _format(dataset: Any) -> dict[str, Any]:
    options = {"type": dataset._format_type, "columns": dataset._format_columns, "all": dataset._output_all_columns}
    return {**dataset._format_kwargs, **options}
