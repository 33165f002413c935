"""What `map`, `filter` and `from_generator` share as steps."""

from __future__ import annotations

import os
from typing import Any, Callable

import datasets

from ..._base.errors import ShimsError
from ..._inputs.step import Step
from ..._inputs.traces import StepWalk
from .._common import give_up
from . import hasher

SAMPLE = 16  # rows

# Each is given a step that is about to be looked up, and returns what is to be told of it. `why` adds one.
reporters: list[Callable[[DatasetsStep], Any]] = []


class DatasetsStep(Step):
    verb: str
    dataset: Any = None  # its input
    obstacle = ""  # what keeps it from ever hitting

    def __init__(self, original: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self.original, self.arguments = original, arguments
        self.own_paths = [os.path.join(os.path.abspath(datasets.config.HF_DATASETS_CACHE), "")]
        self.reports: list[Any] = []

    def announce(self) -> None:
        self.reports = [reporter(self) for reporter in reporters]

    def keyed(self, walk: StepWalk, digest: bytes) -> None:
        hasher.warn_of_stale_files(walk)
        for report in self.reports:
            report.keyed(walk, digest)

    def decided(self, hit: bool, reasons: list[str]) -> None:
        for report in self.reports:
            report.decided(hit, reasons)

    def key_in_its_own_way(self, error: ShimsError) -> str:
        give_up(error, "datasets")
        for report in self.reports:
            report.error = error
        try:
            with hasher.quietly():
                return str(datasets.fingerprint.Hasher.hash(self.root.fields))
        except Exception:  # datasets takes a random one too, or in from_generator raises
            return os.urandom(16).hex()
