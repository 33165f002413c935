"""Finding, among the records of a key, a result whose inputs all still hold."""

from __future__ import annotations

import functools
import os
from typing import Any, Iterator

from . import draws, files, probes, record
from .job import describe_import, describe_source
from .record import Record

_REASONS = 11  # one more than `why` shows


class Lookup:
    def __init__(self, folder: str, key: str, workers: int, *, promises: bool) -> None:
        self.hit: list[Record] = []  # one for each shard
        self.shards: dict[tuple[int, int], Record] = {}  # those that hold, of any result; by rank and count
        self.orphan: list[Record] = []  # a result whose only fault is that files are gone
        self.gone = ""  # one of those
        self.reasons: list[str] = []  # why the newest record doesn't hold
        self._folder, self._key, self._workers, self._promises = folder, key, workers, promises
        self._read: set[str] = set()
        self._answers: dict[str, str] = {}  # shards ask the same

    def search(self) -> None:
        """Through the records that it has not seen yet."""
        holding: dict[str, dict[int, Record]] = {}
        orphaned: dict[str, dict[int, Record]] = {}
        for path, found in record.read(self._folder, self._key):
            if path in self._read or not found.has_file(self._folder):
                continue
            self._read.add(path)
            reasons, gone = self._check(found)
            self.reasons = self.reasons or reasons or [f"file {path} is gone" for path in gone]
            if reasons:
                continue
            if not gone and found.shards > 1:
                self.shards.setdefault((found.rank, found.shards), found)
            if not gone and (whole := _add(holding, found)):
                self.hit = whole
                return
            self.gone = self.gone or next(iter(gone), "")
            self.orphan = self.orphan or _add(orphaned, found)

    def _check(self, found: Record) -> tuple[list[str], list[str]]:
        """What has changed, and which files are gone."""
        reasons, gone = [], []
        if found.is_stateful and found.workers != self._workers:
            reasons.append("num_proc differs, and each worker has its own state or draws")
        reasons += draws.changed(found.draws)
        for inputs in found.inputs:
            for kind, what, is_emptied in self._changed_answers(inputs["answers"]) if not reasons else ():
                gone.append(what) if is_emptied else reasons.append(f"{kind} {what} changed".replace("  ", " "))
            for path, how in files.changed(inputs["files"]) if not reasons else ():
                if how != "is gone":
                    reasons.append(f"file {path} {how}")
                elif len(gone) < _REASONS:
                    gone.append(path)
                if len(reasons) == _REASONS:
                    break
        return reasons, gone

    def _changed_answers(self, answers: list[list[str]]) -> Iterator[tuple[str, str, bool]]:
        for kind, arguments, digest in answers:
            question = repr((kind, arguments))
            if question not in self._answers:
                imports = {"module": self._describe_import, "source": functools.partial(describe_source, found={})}
                ask: Any = imports.get(kind) or probes.QUESTIONS[kind]
                self._answers[question] = probes.conceal(ask(*arguments))
            if self._answers[question] != digest:
                what = os.path.join(arguments[2], arguments[0]) if kind == "pattern" else "".join(arguments[:1])
                yield kind, what, self._answers[question] == probes.conceal([])

    def _describe_import(self, module: str, name: str) -> str:
        return describe_import(module, name, {}, promises=self._promises)


def _add(results: dict[str, dict[int, Record]], found: Record) -> list[Record]:
    """The shards of its result, if that is now whole."""
    shards = results.setdefault(found.result, {})
    shards.setdefault(found.rank, found)
    return [shards[rank] for rank in sorted(shards)] if found.rows and len(shards) == found.shards else []
