"""Finding, among the records of one key, the results that are still valid.

One key can have many records. A step that read "stop.txt" has a result for each content that the file has had, and a
result that was computed in workers has a record for each shard. A record is *valid* if its conditions and inputs are
as they were and its outputs are still there. A result is valid if the records of all its shards are.

On the way, a look-up collects what is useful after a miss: the reasons, the shards that needn't be computed again, and
the *orphan*. That is a result whose only flaw is that files which it read are gone. If the step then fails for lack of
such a file, the user gets the orphan with a warning.
"""

from __future__ import annotations

import os
import re
import sys
from itertools import islice
from typing import Any, Callable, Iterator, NamedTuple

from .._base.errors import cause_of
from .._base.switches import is_on
from . import draws, files, if_loaded, listeners, questions, record, walks
from .conditions import Conditions
from .record import Inputs, Record, StoredQuestion

_MAX_REASONS = 11  # one more than `why` shows
_MAX_CAUSES = 10  # how far the chain of an exception's causes is followed


class ShardPosition(NamedTuple):
    rank: int
    shards: int


class _Verdict(NamedTuple):
    """The outcome of checking one record. The record is valid if both lists are empty."""

    reasons: list[str]  # what has changed, apart from inputs that are gone
    gone: list[str]  # the paths of the first few inputs that are gone


class _PartialResults:
    """Gathers records by the result that they belong to."""

    def __init__(self) -> None:
        self._shards_by_result: dict[str, dict[int, Record]] = {}

    def add(self, shard: Record) -> list[Record]:
        """Add a record. If that completes a result, return the result's records by rank; otherwise an empty list."""
        by_rank = self._shards_by_result.setdefault(shard.result, {})
        is_provisional = not shard.rows
        if is_provisional or shard.rank in by_rank:
            return []
        by_rank[shard.rank] = shard
        if len(by_rank) != shard.shards:
            return []
        return [by_rank[rank] for rank in sorted(by_rank)]


class Lookup:
    """Checks the records of one key against the process and the files as they are now."""

    def __init__(
        self,
        folder: str,
        key: str,
        workers: int = 0,
        conditions: Conditions | None = None,
        seed_of: Callable[[str], str] = draws.seed_of,
    ) -> None:
        """``seed_of`` gives the digest that counts for a global generator, by the generator's name."""
        self.key = key
        self.folder = folder
        self._workers = workers
        self._conditions = conditions or {}
        self._seed_of = seed_of

        # What `results` has found so far.
        self.names: list[str] = []  # `record.names_in` the folder. To list a large folder again would take long.
        self.reasons: list[str] = []  # why the newest record can't be used
        self.reasons_by_record: dict[str, list[str]] = {}  # the same for each record, by the name of its file
        self.shards: dict[ShardPosition, Record] = {}  # valid shards that can be reused without the others
        self.outdated: list[Record] = []  # the records that a new result replaces
        self.orphan: list[Record] = []
        self._gone: list[str] = []  # the first few inputs of each record that are gone

        self._checked: dict[str, Record] = {}  # by the path of the record's file
        self._answers: dict[str, str] = {}  # by question, since the shards of a result ask the same ones

    def results(self) -> Iterator[list[Record]]:
        """Yield the records of each valid result, the newest result first.

        A second call checks only the records that the first did not.
        """
        valid = _PartialResults()
        valid_or_orphaned = _PartialResults()
        with listeners.unwatched():
            self.names = record.names_in(self.folder)
            stored = record.read(self.folder, self.key, self.names)
            unchecked = [(path, shard) for path, shard in stored if path not in self._checked]

        for path, shard in unchecked:
            if not shard.has_file(self.folder):
                continue
            self._checked[path] = shard
            with listeners.unwatched():
                reasons, gone = self._check(shard)
            its_reasons = reasons or [f"file {gone_path} {files.GONE}" for gone_path in gone]
            self.reasons_by_record[os.path.basename(path)] = its_reasons
            self.reasons = self.reasons or its_reasons
            if reasons:
                continue

            self._gone += gone
            possible_orphan = valid_or_orphaned.add(shard)
            if self._gone and not self.orphan:
                self.orphan = possible_orphan
            if gone:
                continue

            if shard.shards > 1 and not (shard.edits or shard.obstacle):
                self.shards.setdefault(ShardPosition(shard.rank, shard.shards), shard)
            complete = valid.add(shard)
            if complete:
                yield complete

    def has_seen_files_of_key(self) -> bool:
        """Whether the folder had any record or lock of the key when it was last listed."""
        prefix = f"shims-{self.key}"
        return any(name.startswith(prefix) for name in self.names)

    def path_of(self, shard: Record) -> str:
        """Return the file from which `results` read this record."""
        paths = {id(checked): path for path, checked in self._checked.items()}
        return paths[id(shard)]

    def reject(self, records: list[Record], reason: str, *, is_outdated: bool) -> None:
        """Give up a valid result that the step can't use after all. If ``is_outdated``, a new result replaces it."""
        self.reasons = [reason]
        for path, checked in self._checked.items():
            if checked.result == records[0].result and not self.reasons_by_record[os.path.basename(path)]:
                self.reasons_by_record[os.path.basename(path)] = [reason]
        self.shards = {position: shard for position, shard in self.shards.items() if shard.result != records[0].result}
        self.orphan = []
        if is_outdated:
            self.outdated += records

    def holds(self, inputs: list[Inputs]) -> bool:
        """Whether all these inputs are unchanged."""
        with listeners.unwatched():
            reasons, gone = self._check(Record(inputs))
        return not reasons and not gone

    def objections_to(self, shard: Record) -> list[str]:
        """Return the reasons why a record that isn't stored under the key is not valid. Empty if it is."""
        checker = Lookup(self.folder, self.key, self._workers, self._conditions, self._seed_of)
        checker._answers = self._answers
        with listeners.unwatched():
            reasons, gone = checker._check(shard)
        return reasons or [f"file {path} {files.GONE}" for path in gone]

    def missing_input_named_by(self, error: BaseException) -> str | None:
        """Return the path of the orphan's missing input that ``error`` is about, or None if the orphan can't be used.

        The orphan's outputs are checked again, as the failed computation may have changed them.
        """
        if is_on("SHIMS_STRICT") or not self.orphan:
            return None
        with listeners.unwatched():
            for shard in self.orphan:
                if any(files.changed(shard.outputs)):
                    return None
            for path in self._gone:
                if _mentions(error, path):
                    return path
        return None

    # Checking one record

    def _check(self, shard: Record) -> _Verdict:
        """Check a record. The cheap tests come first, and the first test that finds a change ends the check."""
        gone: list[str] = []
        reasons = list(self._changed_conditions(shard))
        if reasons:
            return _Verdict(reasons, gone)
        for inputs in shard.inputs:
            reasons = list(self._changed_answers(inputs["answers"], shard.imported))
            if not reasons:
                reasons = self._changed_input_files(shard, inputs, gone)
            if reasons:
                return _Verdict(reasons, gone)
        return _Verdict(self._changed_outputs(shard), gone)

    def _changed_conditions(self, shard: Record) -> Iterator[str]:
        """Yield a reason for each difference in the number of workers, the generators and the `conditions`."""
        if shard.is_stateful and shard.workers != self._workers:
            yield "num_proc differs, and each worker has its own state or draws"
        for name, seed in shard.draws.items():
            if self._seed_of(name) != seed:
                how = "is seeded now" if seed == draws.UNSEEDED else "has another seed, or was drawn from"
                yield f"{name}'s generator {how}"
        if not draws.can_restore(shard.ends):
            yield "its record has a state that no generator takes"
        for name, digest in shard.conditions.items():
            if name not in self._conditions or self._conditions[name]() != digest:
                yield f"something changed in {name}"

    def _changed_input_files(self, shard: Record, inputs: Inputs, gone: list[str]) -> list[str]:
        """Return a reason for each of the first few files that changed. Those that are gone are added to ``gone``."""
        reasons: list[str] = []
        for path, how in files.changed(inputs["files"]):
            if how == files.GONE:
                if len(gone) < _MAX_REASONS:
                    gone.append(path)
                continue
            if how == files.CHANGED_MEANWHILE and not reasons:  # Such a record can never be valid.
                self.outdated.append(shard)
            reasons.append(f"file {path} {how}")
            if len(reasons) == _MAX_REASONS:
                break
        return reasons

    def _changed_outputs(self, shard: Record) -> list[str]:
        """Return a reason for each of the first few outputs that are not as the step left them."""
        changed = islice(files.changed(shard.outputs), _MAX_REASONS)
        reasons = [f"file {path}, which it wrote or removed, {how}" for path, how in changed]
        if reasons:
            self.outdated.append(shard)
        return reasons

    def _changed_answers(self, answers: list[StoredQuestion], imported: dict[str, str]) -> Iterator[str]:
        """Ask a record's `questions` again, and yield a reason for each new answer. See `Record.imported`."""
        for kind, arguments, answer_then in answers:
            answer_now = self._ask(kind, arguments)
            if not answer_now:
                yield "its record asks a question that makes no sense"
                continue
            if answer_now in (answer_then, imported.get(answer_then)):
                continue
            if self._answer_if_loaded(answer_now) == answer_then:
                continue
            if kind in (questions.FOLDER, questions.LINK) and not os.path.lexists(str(arguments[0])):
                continue  # The path is among the record's files too, where it shows as gone.
            # A module counts by its source until it is loaded, and by its values from then on.
            was_loaded_sooner = (
                kind == questions.MODULE and arguments[0] not in sys.modules and answer_then not in imported
            )
            doubt = ", or is imported later than last time" if was_loaded_sooner else ""
            yield f"{_describe_question(kind, arguments)} changed{doubt}"

    def _answer_if_loaded(self, answer: str) -> str | None:
        """Return what the answer about a module would be if a skipped step had imported that module."""
        loaded = if_loaded.by_digest.get(answer)
        if loaded is None or not self.holds(loaded.inputs):
            return None
        return loaded.digest

    def _ask(self, kind: str, arguments: list[Any]) -> str:
        """Return the digest of the answer now. It is empty if the question, which is untrusted, makes no sense."""
        question = repr((kind, arguments))
        if question not in self._answers:
            try:
                ask = walks.describe_import if kind == questions.MODULE else questions.ASK[kind]
                self._answers[question] = questions.conceal(ask(*arguments))
            except (KeyError, TypeError, ValueError, AttributeError, NotImplementedError, OSError):
                self._answers[question] = ""
        return self._answers[question]


def _describe_question(kind: str, arguments: list[Any]) -> str:
    """Name a question for `why`, as in "environment variable LANG" or "pattern data/*.txt"."""
    if kind == questions.PATTERN:
        pattern, _, folder, _ = arguments
        return f"{kind} {os.path.join(folder, pattern)}"
    if arguments:
        return f"{kind} {arguments[0]}"
    return kind


def _mentions(error: BaseException | None, path: str) -> bool:
    """Whether ``error``, or an error that caused it, names the whole of ``path``: "a.txt" is not in "data.txt"."""
    spellings = f"{re.escape(path)}|{re.escape(os.path.abspath(path))}"
    whole_path = re.compile(rf"(?<![\w./\\-])({spellings})(?![\w/\\-]|\.\w)")
    for _ in range(_MAX_CAUSES):
        if error is None:
            break
        lines = [str(getattr(error, "filename", "")), *cause_of(error).splitlines()]
        # A worker's error quotes its traceback. The indented lines of that are code, which may name any path.
        if any(whole_path.search(line) for line in lines if not line.startswith(" ")):
            return True
        error = error.__cause__
    return False
