"""A ``map`` or ``filter`` whose result the user has named, with ``cache_file_name`` or ``new_fingerprint``.

By giving a name, the user takes charge of the cache. So datasets serves the call as it would without shims, and loads
the named file if that exists, stale or not. We keep a record all the same, to warn when the record is no longer valid.
We also take a digest of the rows, so that later steps miss when the rows under that name change, and hit when only the
name does.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace

import datasets
from xxhash import xxh3_64_hexdigest

from ..._base.errors import ShimsError
from ..._base.printing import say
from ..._fingerprint.walk import Walk
from ..._inputs import listeners, step
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from ..._usage import marks
from . import content, history, loaded, results, rows
from .library_types import Dataset
from .resumable import ResumableTransform


class NamedTransform(ResumableTransform):
    """A `Transform` whose `compute` runs on every call, and leaves it to datasets to load or to compute."""

    kind_of_mark = marks.NAMED
    _result_path: str  # the file that the user has named
    # The `new_fingerprint` for a call with only a `cache_file_name`. `on_key` sets it, if the step has a key.
    _default_fingerprint = "unread"
    _has_whole_key = True  # without that, no rows are kept
    _records: list[Record] | None = None  # None unless some are known to describe the result

    def run(self) -> Dataset:
        result = None
        path = self._named_path()
        if path and not self.arguments.get("keep_in_memory"):
            result = self._run_with_record(path)
        if result is None:
            result = self.call_datasets(self.dataset, computes=True)
        if self.verb == "map" and result._fingerprint == self.dataset._fingerprint:  # the function returns nothing
            return result
        with listeners.unwatched():
            if "new_fingerprint" in self.arguments:  # the result must keep that `_fingerprint`
                history.remember_rows(result._fingerprint, self._digest_for_later_steps(result))
                history.remember_step(result._fingerprint, self.dataset._fingerprint, self.name, self.source)
                return result
            self.set_fingerprint(result, self._digest_of_files(result))
        if self.stands_for_more_than_rows(self._records or []):
            result._fingerprint = history.make_opaque(result._fingerprint)
        return result

    def on_result(self, result: Dataset, records: list[Record]) -> None:
        self._records = records or None

    def _digest_for_later_steps(self, result: Dataset) -> str:
        """What takes the place of the user's ``new_fingerprint``: the rows alone, if the step only returned rows."""
        if self.verb == "map":
            loaded.remember(result, self._input_key.cache or str(datasets.config.HF_DATASETS_CACHE))
        if self._records is None:
            return history.make_opaque(f"{result._fingerprint} {self._digest_of_files(result)}")
        if self.stands_for_more_than_rows(self._records):
            digest = step.result_digest(self._digest_of_files(result), result._fingerprint, self._records)
            return history.make_opaque(f"{result._fingerprint} {digest}")
        # The files won't do here, since datasets writes the name into them.
        if self.verb == "filter":
            return rows.digest([], content.digests_of_indices(result), self.source)
        return content.of(result)

    def _digest_of_files(self, result: Dataset) -> str:
        return rows.of_named(result, self.source if self.verb == "filter" else "")

    def _named_path(self) -> str:
        """The path of the file in which datasets keeps the result. Empty if the result isn't kept."""
        if self.arguments.get("cache_file_name") is not None:
            return str(self.arguments["cache_file_name"])
        if self.folder and datasets.is_caching_enabled():
            return results.path_of(self.folder, self.arguments["new_fingerprint"])
        return ""

    def _run_with_record(self, path: str) -> Dataset | None:
        """Run the step, with its record beside ``path``. None if the step can't be followed, and so hasn't been run."""
        self._result_path = path
        self.folder, file_name = os.path.split(os.path.abspath(path))
        stem, extension = map(re.escape, os.path.splitext(file_name))
        file_or_its_shards = rf"{stem}(_\d+_of_\d+)?{extension}/"
        self.own_paths.append(Layout(self.folder, file_or_its_shards))
        result = step.run_named(self, file_name)
        self.end_plan()
        return result

    def on_key(self, walk: Walk, digest: bytes) -> None:
        super().on_key(walk, digest)
        self._default_fingerprint = xxh3_64_hexdigest(self.source.encode() + digest)

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        """Call datasets. There are no records if datasets has loaded the result, and not computed it."""
        # Without a `new_fingerprint`, datasets would make one by hashing our wrappers around the function.
        fingerprint = self.arguments.get("new_fingerprint", self._default_fingerprint)
        path = self._result_path
        if self._has_whole_key:
            with listeners.unwatched():
                kept = self.make_plan(found, may_go_by_row=False)
            if kept.is_news:
                say(f"{self.name}: {kept.line}")
            self.begin_plan()
        result, records = self.call_watched(job, path, [], new_fingerprint=fingerprint, cache_file_name=path)
        if not records:
            return result, []
        return result, [replace(shard, rows=job.name) for shard in job.finish(records)]

    def fallback_key(self, error: ShimsError) -> str:
        """Users give a name just because a function can't be hashed, so a failed fingerprint is no cause to warn."""
        self._has_whole_key = False
        return ""
