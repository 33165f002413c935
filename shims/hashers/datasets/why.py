"""For each step: say whether it hit the cache and, if not, what changed since that call last ran."""

from __future__ import annotations

import collections
import os
import sys

from ..._base.errors import ShimsError
from ..._explain import records
from ..._explain.diff import diff
from ..._explain.explanation import Explanation, of_walk
from ..._explain.render import at_most, printable
from ..._fingerprint.walk import Walk
from . import base

_REASONS = 10

_calls: collections.Counter[tuple[str, ...]] = collections.Counter()


def install() -> None:
    base.reporters.append(_Report)


class _Report:
    def __init__(self, step: base.DatasetsStep) -> None:
        self.error: ShimsError | None = None
        self._step = step
        self._split = getattr(step.dataset, "split", None)
        self._call = self._call_id()
        self._explanation: Explanation | None = None

    def keyed(self, walk: Walk, digest: bytes) -> None:
        self._explanation = of_walk(walk, digest, hide_keys=True)

    def decided(self, hit: bool, inputs: list[str]) -> None:
        step, last = self._step, None
        if self._explanation is not None:
            last = records.swap(self._call, records.Record(step.source, self._explanation))
        reasons = [] if hit else self._obstacles() or inputs or self._changes(last)
        split = f" on {self._split}" if self._split else ""
        lines = [f"shims: {step.verb}({step.root.name}){split}: {'hit' if hit else 'miss'}"]
        lines += [f"  {reason}" for reason in at_most(reasons, _REASONS)]
        print("\n".join(map(printable, lines)), file=sys.stderr, flush=True)

    def _call_id(self) -> tuple[object, ...]:
        """What makes it "that call" in another run. Not its line, which edits move."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        call = (self._step.verb, self._step.root.name, str(self._split))
        if script is None:  # a notebook, where a cell is run again in the same process
            return (os.getcwd(), *call, *getattr(self._step.dataset, "column_names", ()))
        _calls[call] += 1
        return (os.path.abspath(script), os.environ.get("RANK"), *call, _calls[call])

    def _obstacles(self) -> list[str]:
        """What makes the call miss whatever its key is."""
        step = self._step
        if step.obstacle:
            return [step.obstacle]
        if step.arguments.get("load_from_cache_file") is False:
            return ["load_from_cache_file=False"]
        if step.dataset is not None and step.arguments.get("keep_in_memory"):
            return ["keep_in_memory=True, so the result is never stored"]
        return str(self.error).split("\n") if self.error else []

    def _changes(self, last: records.Record | None) -> list[str]:
        if last is None or self._explanation is None:
            return ["there is no record of an earlier run of this call"]
        changes = ["the input dataset changed"] if last.source != self._step.source else []
        changes += map(str, diff(last.explanation, self._explanation))
        return changes or ["nothing changed, but no result is stored: it was deleted, or the last run left none"]
