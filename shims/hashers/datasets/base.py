"""What ``map``, ``filter`` and ``from_generator`` share as steps.

`_inputs.step` decides whether a step hits, and knows nothing of datasets. It calls the methods of a `Step` to compute,
load and compare results. `DatasetsStep` has the methods that are the same for every kind of step: those that report to
`why`, wait for another process or look in another folder, and the key for a function that can't be fingerprinted.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from typing import Callable, ContextManager

import datasets

from ..._base.errors import ShimsError
from ..._base.replacements import Original
from ..._base.switches import is_on
from ..._explain import sources
from ..._explain.operations import Operation
from ..._explain.why import Input, Report
from ..._fingerprint.walk import Walk
from ..._inputs import listeners, waiting
from ..._inputs.lookup import Lookup
from ..._inputs.outcome import Miss, Stored
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from ..._inputs.step import Step
from ..._usage import marks, runs
from .._common import give_up
from . import borrowing, content, hasher, history, loaded, roots
from .library_types import Arguments, Dataset

SAMPLE_SIZE = 16  # the number of rows that are computed again to check a cached result

# datasets' own files in a cache folder: downloads, locks, and each builder's name/config/version/; and ours.
# This is a pattern for a `Layout`, in which every name ends with a slash, even a file's.
CACHE_FOLDER_PATTERN = r"downloads/|shims/(folders|rows)/|[^/]*\.lock/|[^/]+/[^/]+/\d+\.\d+\.\d+/"
# A result's name in the path of its rows. Those of `from_generator` lie in a folder of that name.
_RESULT_IN_PATH = re.compile(r"(?:cache|default)-([0-9a-f]{16})")


class DatasetsStep(Step):
    """One call of the method ``original``, with the ``arguments`` that aren't at their defaults."""

    verb: str  # "map", "filter" or "from_generator"
    kind_of_mark: str
    dataset: Dataset = None  # the input; `from_generator` has none
    why_never_cached = ""  # the reason, if datasets stores no result for this call
    _input_key = content.InputKey("", "")

    def __init__(self, original: Original, arguments: Arguments) -> None:
        self.original = original
        self.arguments = arguments
        self.own_paths = [Layout(str(datasets.config.HF_DATASETS_CACHE), CACHE_FOLDER_PATTERN)]
        self._fingerprint_error: ShimsError | None = None
        self._report: Report | None = None

    @property
    def name(self) -> str:
        """The step as messages call it, such as ``map(encode)``."""
        return f"{self.verb}({self.root.name})"

    def datasets_method(self, *, computes: bool) -> Callable[..., Dataset]:
        """datasets' own method, for the call that ``computes`` the result or for any other call.

        `Original` remembers the outcome of a call, and after a fault the guard hands that outcome to the user. The
        outcome of a load or a sample must not be handed out, so those calls go past `Original`.
        """
        if computes:
            return self.original
        return self.original.function

    def key_of_input(self) -> str:
        """Work out what stands for `dataset` in the step's key."""
        with listeners.unwatched():
            self._input_key = content.key_of(self.dataset)
        return self._input_key.text

    def borrow(self, key: str, look_in: Callable[[str], Lookup]) -> bool:
        """A new folder may mean that the files which the rows point to are new, so such rows borrow nothing."""
        cache = self._input_key.cache
        lenders = borrowing.lenders(cache, key, self.folder) if cache else []
        if not lenders or content.points_to_files(self.dataset):
            return False
        for lender in lenders:
            if borrowing.borrow(lender, self.folder, look_in):
                self.on_stored(key)
                return True
        return False

    def on_stored(self, key: str) -> None:
        if self._input_key.cache:
            borrowing.announce(self._input_key.cache, key, self.folder)

    def on_result(self, result: Dataset, records: list[Record]) -> None:
        """Tell later steps what the result's ``_fingerprint`` stands for."""
        with listeners.unwatched():
            loaded.remember(result, self._input_key.cache)
        if self.dataset is not None and result._fingerprint == self.dataset._fingerprint:  # as if it returns nothing
            return
        is_unknown = not records and not self.arguments.get("keep_in_memory")
        if is_unknown or self.stands_for_more_than_rows(records):
            result._fingerprint = history.make_opaque(result._fingerprint)
        if self._input_key.cache:
            content.digests.add(result._fingerprint)

    def stands_for_more_than_rows(self, records: list[Record]) -> bool:
        """Whether the step had side effects; or is a filter, which passes on whatever its input stands for."""
        if self.verb == "filter" and history.is_opaque(self.source):
            return True
        return any(shard.has_effects for shard in records)

    def lock(self, key: str, *, may_hit: bool) -> ContextManager[bool]:
        stores_result = not self.arguments.get("keep_in_memory")
        if may_hit and stores_result and not is_on("SHIMS_DRY_RUN"):  # a dry run tells how things are now
            return waiting.turn(self.folder, key, self.name)
        return contextlib.nullcontext(False)

    def mark(self, name: str, key: str) -> str:
        runs.note_use_of(os.path.abspath(datasets.config.HF_DATASETS_CACHE), with_subfolders=True)
        runs.note_use_of(self.folder, with_subfolders=self.dataset is None)
        return marks.leave(self.folder, name, self.use(self.kind_of_mark, key, self.names_needed()))

    def use(self, kind: str, key: str, needs: list[str]) -> marks.Use:
        step = f"{self.name} on {self._split}" if self._split else self.name
        return marks.Use(kind, step, key, tuple(needs), listeners.keys_of_steps())

    def names_needed(self) -> list[str]:
        """The names of the results that hold this step's input."""
        paths = " ".join(file["filename"] for file in getattr(self.dataset, "cache_files", ()))
        return sorted(set(_RESULT_IN_PATH.findall(paths)))

    @property
    def _split(self) -> str:
        return str(getattr(self.dataset, "split", None) or "")

    def start_report(self) -> None:
        """Begin the report from which `why` tells whether this step hit, and what changed if it didn't."""
        described = None
        if self.dataset is not None:
            operations = functools.partial(_operations_behind, self.dataset._fingerprint)
            described = Input(self.source, self._split, self.dataset.column_names, self.folder, operations)
        self._report = Report(self.name, self.root.fields[roots.FUNCTION], described)

    def on_key(self, walk: Walk, digest: bytes) -> None:
        roots.warn_of_stale_files(walk)
        if self._report is not None:
            self._report.on_key(walk, digest)

    def on_hit(self, stored: Stored) -> None:
        if self._report is not None:
            self._report.on_hit(stored)

    def on_miss(self, miss: Miss) -> None:
        reasons = self._reasons_to_always_miss()
        if self._report is not None:
            self._report.on_miss(Miss(reasons, kept=miss.kept, is_unconditional=True) if reasons else miss)

    def on_computed(self, stored: Stored) -> None:
        if self._report is not None:
            self._report.on_computed(stored)

    def _reasons_to_always_miss(self) -> list[str]:
        """The lines that explain why this call misses whatever its key is. Empty for a call that could hit."""
        if self.why_never_cached:
            return [self.why_never_cached]
        if self.arguments.get("load_from_cache_file") is False:
            return ["load_from_cache_file=False"]
        if self.dataset is not None and self.arguments.get("keep_in_memory"):
            return ["keep_in_memory=True, so the result is never stored"]
        if self._fingerprint_error:
            return str(self._fingerprint_error).split("\n")
        return []

    def fallback_key(self, error: ShimsError) -> str:
        """Warn that a part of the step can't be fingerprinted, and return datasets' own hash of the step."""
        give_up(error, "datasets")
        self._fingerprint_error = error
        try:
            with hasher.without_warnings():
                return str(datasets.fingerprint.Hasher.hash(self.root.fields))
        except Exception:  # datasets by itself then takes a random key too; or raises, in `from_generator`
            return os.urandom(16).hex()


def _operations_behind(fingerprint: str) -> list[Operation]:
    """A dataset's history, as the notes keep it. A result whose ``_fingerprint`` is only a name goes by its rows."""
    operations = []
    for past, inputs in history.operations_behind(fingerprint):
        key = history.with_rows(past.fingerprint)
        input_keys = [history.with_rows(each) for each in inputs]
        operation = Operation(past.name, key, past.is_unseeded, input_keys, past.input_key)
        if past.sources is not None:
            sources.save(past.sources.digest, past.sources.files)
            operation = operation._replace(sources=past.sources.digest, other_sources=past.sources.of_other_splits)
        operations.append(operation)
    return operations
