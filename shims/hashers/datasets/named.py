"""A `map` or `filter` with its own `cache_file_name` or `new_fingerprint`.

That name is the user's word, so datasets serves the call as it would alone. We keep a record all the same, to warn when
it no longer holds, and have later steps follow the rows.
"""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

import datasets
from xxhash import xxh3_64_hexdigest

from ..._base.errors import ShimsError
from ..._fingerprint.walk import Walk
from ..._inputs import listeners, step
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from . import history, results, rows
from .transforms import Transform


class NamedTransform(Transform):
    _key = "unread"

    def keyed(self, walk: Walk, digest: bytes) -> None:
        super().keyed(walk, digest)
        self._key = xxh3_64_hexdigest(self.source.encode() + digest)

    def run(self) -> Any:
        path, result = self._path(), None
        if path and not self.arguments.get("keep_in_memory"):
            self._file = path
            self.folder, name = os.path.split(os.path.abspath(path))
            stem, ending = map(re.escape, os.path.splitext(name))
            self.own_paths.append(Layout(self.folder, rf"{stem}(_\d+_of_\d+)?{ending}/"))
            result = step.run_named(self, name)
        if result is None:
            result = self.call(self.dataset, computes=True)
        if self.verb == "map" and result._fingerprint == self.dataset._fingerprint:  # the function returns nothing
            return result
        with listeners.unwatched():
            digest = rows.of_named(result, self.source if self.verb == "filter" else "")
        if "new_fingerprint" not in self.arguments:
            return self.key_by(result, digest)
        history.note_rows(result._fingerprint, digest)
        return result

    def _path(self) -> str:
        """Empty if the result isn't kept."""
        if self.arguments.get("cache_file_name") is not None:
            return str(self.arguments["cache_file_name"])
        is_kept = self.folder and datasets.is_caching_enabled()
        return results.path_of(self.folder, self.arguments["new_fingerprint"]) if is_kept else ""

    def compute(self, job: Job, found: Lookup) -> tuple[Any, list[Record]]:
        # Without a fingerprint, datasets would hash our wrappers for one.
        name = self.arguments.get("new_fingerprint", self._key)
        result, records = self.call_watched(job, self._file, [], new_fingerprint=name, cache_file_name=self._file)
        return result, [replace(each, rows=job.name) for each in job.finish(records)] if records else []

    def key_in_its_own_way(self, error: ShimsError) -> str:
        """Users give a name to a function that can't be hashed, so that is no cause to warn."""
        return ""
