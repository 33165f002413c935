"""What `map`, `filter` and `from_generator` share as steps."""

from __future__ import annotations

import os
from typing import Any, Callable

import datasets

from ..._base.errors import ShimsError
from ..._base.replacements import Original
from ..._explain.why import Origin, Report
from ..._fingerprint.walk import Walk
from ..._inputs.skipped import Layout
from ..._inputs.step import Step
from .._common import give_up
from . import hasher, history

SAMPLE = 16  # rows

# In a cache folder: downloads, locks, and each builder's name/config/version/.
BUILT = r"downloads/|[^/]*\.lock/|[^/]+/[^/]+/\d+\.\d+\.\d+/"


class DatasetsStep(Step):
    verb: str
    dataset: Any = None  # its input
    obstacle = ""  # what keeps it from ever hitting

    def __init__(self, original: Original, arguments: dict[str, Any]) -> None:
        self.original, self.arguments = original, arguments
        self.own_paths = [Layout(str(datasets.config.HF_DATASETS_CACHE), BUILT)]
        self._error: ShimsError | None = None
        self._report: Report | None = None

    def library(self, computes: bool) -> Callable[..., Any]:
        """datasets' own method. The guard falls back on the call that ``computes``, and not on a load or a sample."""
        return self.original if computes else self.original.function

    def announce(self) -> None:
        split = getattr(self.dataset, "split", None)
        past = history.of(self.dataset._fingerprint) if self.dataset is not None else []
        call, columns = f"{self.name}{f' on {split}' if split else ''}", getattr(self.dataset, "column_names", ())
        self._report = Report(call, self.root.fields[""], [Origin(*each) for each in past], columns)

    @property
    def name(self) -> str:
        return f"{self.verb}({self.root.name})"

    def keyed(self, walk: Walk, digest: bytes) -> None:
        hasher.warn_of_stale_files(walk)
        if self._report is not None:
            self._report.keyed(walk, digest)

    def decided(self, hit: bool, reasons: list[str]) -> None:
        if self._report is not None:
            self._report.decided(hit, [] if hit else self._obstacles() or reasons)

    def _obstacles(self) -> list[str]:
        """What makes the call miss whatever its key is."""
        if self.obstacle:
            return [self.obstacle]
        if self.arguments.get("load_from_cache_file") is False:
            return ["load_from_cache_file=False"]
        if self.dataset is not None and self.arguments.get("keep_in_memory"):
            return ["keep_in_memory=True, so the result is never stored"]
        return str(self._error).split("\n") if self._error else []

    def key_in_its_own_way(self, error: ShimsError) -> str:
        give_up(error, "datasets")
        self._error = error
        try:
            with hasher.quietly():
                return str(datasets.fingerprint.Hasher.hash(self.root.fields))
        except Exception:  # datasets takes a random one too, or in from_generator raises
            return os.urandom(16).hex()
