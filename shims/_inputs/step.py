"""One step of datasets: look it up, and then skip it or compute it."""

from __future__ import annotations

import contextlib
import itertools
import os
from dataclasses import replace
from typing import Any, ContextManager, Iterator, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from .._base.errors import ShimsError, warn_once
from .._base.guard import Guard
from .._base.switches import is_on
from .._fingerprint.graph import Named
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk
from . import draws, files, hit, listeners, lookup, private, record, settings, start
from .job import Job
from .lookup import Lookup, WouldBe
from .record import Record
from .skipped import Layout
from .start import Moment, Outlook, StepWalk

_OTHER_CUTS = "num_proc differs, and the rows may depend on where batches are cut"
_CALL = "its code, its values or its input"  # a condition of a result that the user has named
_AFTER_A_HIT = Guard("a cache hit")  # which has put its values back by then, and so must stand


class Step:
    """A cache says what the step is, and how its results are made, loaded and compared."""

    root: Named  # its function, arguments and options
    source = ""  # the key of its input
    folder: str  # of its records
    own_paths: list[str | Layout]  # the cache's own files
    workers = 0
    may_load = True

    @property
    def name(self) -> str:
        """For messages."""
        raise NotImplementedError

    def key_in_its_own_way(self, error: ShimsError) -> str:
        """For a step with a part that can't be read."""
        raise NotImplementedError

    def compute(self, job: Job, found: Lookup) -> tuple[Any, list[Record]]:
        """The result, and the finished records of all its shards or of none. It may use ``found.shards``."""
        raise NotImplementedError

    def load(self, records: list[Record]) -> Any:
        raise NotImplementedError

    def is_cut_otherwise(self, records: list[Record]) -> bool:
        """Whether its function would now see other batches than it did."""
        return False

    def depends_on_cuts(self, result: Any, records: list[Record]) -> bool:
        """Call the function on single rows and on a batch as it would now be cut, and compare."""
        raise NotImplementedError

    def sample_differs(self, result: Any, records: list[Record]) -> bool:
        """Compute a few rows again, and compare."""
        raise NotImplementedError

    def lock(self, key: str) -> ContextManager[Any]:
        return contextlib.nullcontext()

    def keyed(self, walk: Walk, digest: bytes) -> None:
        """Called with the sealed walk that the key is taken from."""

    def decided(self, hit: bool, reasons: list[str]) -> None:
        """Called once, with what has changed among its inputs."""


class _Candidate(NamedTuple):
    """A result whose inputs hold."""

    found: Lookup
    records: list[Record]
    loaded: WouldBe | None  # if it is stored under the digest that the values would have with a lazy load


class _Attempt:
    """One look-up. ``given_name`` is for a result that the user has named, whose record is found by that name."""

    def __init__(self, step: Step, given_name: str = "") -> None:
        self.step, self._given_name = step, given_name
        fields = {**step.root.fields, "<settings>": settings.PYTHON, "<libraries' settings>": settings.IfLibraries()}
        self.root = Named(step.root.name, fields, step.root.narrow)
        self.job: Job | None = None
        listeners.skip(step.own_paths)
        with listeners.unwatched(), StepWalk(self.root) as walk:
            self.digest, self._unread = _digest(step, walk)
            self._conditions = start.conditions(walk)
            self.found = self._lookup(self.digest)
            self.candidates = self.search()
            first = next(self.candidates, None) if step.may_load else None
            self.candidates = itertools.chain([first] if first else [], self.candidates)
            if first is None or given_name or not _is_plain(step, first.records):  # a snapshot takes time
                before = Moment(walk, self.digest, is_start=True)
                self.job = Job(self.found.key, before, Outlook(walk, step.own_paths), self._conditions_of(self.digest))

    def search(self) -> Iterator[_Candidate]:
        for records in self.found.results():
            yield _Candidate(self.found, records, None)
        loaded = lookup.would_be.get(self.digest)
        if loaded is not None and self.step.may_load and self.found.holds(loaded.inputs):
            other = self._lookup(loaded.digest)
            for records in other.results():
                yield _Candidate(other, records, loaded)

    def key_of(self, digest: str) -> str:
        observes = is_on("SHIMS_OBSERVE", default=True)
        return xxh3_64_hexdigest(ascii((self.step.source, digest, self._unread, observes)).encode())

    def _lookup(self, digest: str) -> Lookup:
        key = xxh3_64_hexdigest(ascii(self._given_name).encode()) if self._given_name else self.key_of(digest)
        return Lookup(self.step.folder, key, self.step.workers, self._conditions_of(digest))

    def _conditions_of(self, digest: str) -> dict[str, Any]:
        if not self._given_name:
            return self._conditions
        key = self.key_of(digest)
        return {**self._conditions, _CALL: lambda: key}


@contextlib.contextmanager
def _letting_go(attempt: _Attempt) -> Iterator[_Attempt]:
    """Of the step's objects, at once. Left to the garbage collector, a dropped model would keep its memory."""
    try:
        yield attempt
    finally:
        vars(attempt).clear()


def _digest(step: Step, walk: Walk) -> tuple[str, str]:
    """Of all that can be read; and the cache's own key, if something can't be."""
    try:
        digest = hash_graph(walk)
    except ShimsError as error:
        return "", step.key_in_its_own_way(error)
    step.keyed(walk, digest)
    failure = walk.first_failure()
    return digest.hex(), step.key_in_its_own_way(failure) if failure else ""


def _is_plain(step: Step, records: list[Record]) -> bool:
    """Whether to load the rows is all that there is to do."""
    return not (records[0].edits or records[0].obstacle or step.is_cut_otherwise(records) or is_on("SHIMS_VERIFY"))


def run(step: Step) -> Any:
    with _letting_go(_Attempt(step)) as attempt:
        if not step.may_load:
            for candidate in attempt.candidates:
                attempt.found.reject(candidate.records, "", is_outdated=True)
            attempt.found.shards, attempt.found.orphan = {}, []
        result = _skip(attempt)
        if result is not None:
            return result
        with step.lock(attempt.found.key) as waited:
            if waited is not None and step.may_load:  # another process may just have computed it
                attempt.candidates = attempt.search()
                result = _skip(attempt)
            return _compute(attempt) if result is None else result


def _skip(attempt: _Attempt) -> Any:
    """The result of the first candidate that can be used, with what the step did put back. None if there is none."""
    step, job = attempt.step, attempt.job
    for candidate in attempt.candidates:
        found, records, _ = candidate
        if records[0].obstacle:
            found.reject(records, hit.warn_of_obstacle(step.name, records[0]), is_outdated=True)
            continue
        effects = hit.effects_of(records[0], found.key, job.before if job else None)
        if effects is None:
            found.reject(records, hit.NOT_HERE, is_outdated=False)
            continue
        result = step.load(records)
        if job and step.is_cut_otherwise(records) and not _is_free_of_cuts(step, job, result, records):
            found.reject(records, _OTHER_CUTS, is_outdated=False)
            continue
        if job and is_on("SHIMS_VERIFY") and _fails_check(step, job, effects, result, records):
            attempt.found.reject(records, "a few rows were computed again, and differ", is_outdated=True)
            attempt.found.shards = {}
            return None
        _put_back(attempt, candidate, effects)
        with _AFTER_A_HIT:
            step.decided(True, [])
        return result
    return None


def _put_back(attempt: _Attempt, candidate: _Candidate, effects: hit.Effects) -> None:
    """Where something stays unloaded, note what the digest would be: the next split is stored under that."""
    _, records, loaded = candidate
    if loaded is not None:
        listeners.adopt([Record(loaded.inputs)])
    hit.put_back(effects, records)
    if loaded is not None or records[0].is_left_unset:
        with _AFTER_A_HIT, listeners.unwatched():
            now = start.digest_of(attempt.root) if effects.edits else attempt.digest
            inputs = (loaded.inputs if loaded else []) + (records[0].inputs if records[0].is_left_unset else [])
            lookup.would_be[now] = WouldBe(records[0].after, inputs)


def _is_free_of_cuts(step: Step, job: Job, result: Any, records: list[Record]) -> bool:
    """This calls the user's function unasked, and so is only for one that does nothing but return rows."""
    if any(each.has_effects or each.logs or each.is_random for each in records):
        return False
    try:
        with job.checking():
            return not step.depends_on_cuts(result, records)
    except Exception:  # it can't take a batch of one
        return False


def _fails_check(step: Step, job: Job, effects: hit.Effects, result: Any, records: list[Record]) -> bool:
    """For SHIMS_VERIFY. It passes over a step for which any sample is right, or whose calls can't be undone."""
    has_state_in_workers = bool(records[0].workers) and any(each.is_stateful for each in records)
    if has_state_in_workers or not effects.can_be_rewound:
        return False
    if any(each.is_random or each.outputs["paths"] for each in records):
        return False
    generators = draws.states()
    try:
        with job.checking():
            differs = step.sample_differs(result, records)
    finally:
        job.rewind(generators)
    if differs:
        warn_once(
            f"the cached rows of {step.root.name} differ from those that it gives now, so it runs again. It reads "
            "something that shims can't see, such as a server or the clock: pass a version of that as an argument."
        )
    return differs


def _compute(attempt: _Attempt) -> Any:
    step, job, found, generators = attempt.step, attempt.job, attempt.found, draws.states()
    assert job is not None
    step.decided(False, found.reasons)
    try:
        result, records = step.compute(job, found)
    except Exception as error:
        gone = found.gone_file_behind(error)
        if gone is None or found.orphan[0].obstacle or step.is_cut_otherwise(found.orphan):
            raise
        effects = hit.effects_of(found.orphan[0], found.key, job.before)
        if effects is None:
            raise
        job.rewind(generators)
        _put_back(attempt, _Candidate(found, found.orphan, None), effects)
        hit.warn_of_orphan(step.root.name, gone)
        return step.load(found.orphan)
    with listeners.unwatched():
        for each in records:
            record.write(step.folder, job.key, each)
        if job.only_loads and len(records) == 1 and records[0].after != attempt.digest:
            # So that running a notebook's cell again hits, now that the model is there.
            loaded = replace(records[0], edits=[], is_left_unset=False)
            record.write(step.folder, attempt.key_of(loaded.after), loaded)
    return result


def run_named(step: Step, given_name: str) -> Any:
    """For a result that the user has named. datasets serves it if it is there, and we can only warn.

    None if the step can't be followed, and hasn't been run.
    """
    try:
        attempt = _Attempt(step, given_name)
    except ShimsError:  # its values can't be walked, which may be why it has a name
        return None
    with _letting_go(attempt):
        return _serve(attempt, given_name)


def _serve(attempt: _Attempt, given_name: str) -> Any:
    step, found, job = attempt.step, attempt.found, attempt.job
    assert job is not None
    candidate = next(attempt.candidates, None) if step.may_load else None
    result, records = step.compute(job, found)
    if records:
        with listeners.unwatched():
            forget(step.folder, found.key, [each for _, each in record.read(step.folder, found.key)])
            for each in records:
                record.write(step.folder, found.key, each)
        return result
    effects = hit.effects_of(candidate.records[0], found.key, job.before) if candidate else None
    if candidate and effects is not None and not candidate.records[0].obstacle:
        _put_back(attempt, candidate, effects)
    elif step.may_load and (candidate or found.reasons):
        reason = (candidate.records[0].cause_of_obstacle or hit.NOT_HERE) if candidate else found.reasons[0]
        warn_once(
            f"{step.name} is loaded from {given_name}, as you gave it that name, but may be stale: "
            f"{reason.rstrip('.')}.\nTo compute it anew, give it another name or none."
        )
    return result


def forget(folder: str, key: str, records: list[Record]) -> None:
    """Remove these records of a key, and their private files."""
    for path, each in record.read(folder, key) if records else ():
        if each in records:
            record.remove(path)
            for _, digest in each.edits:
                private.remove(key, digest)


def known_by(rows: str, key: str, records: list[Record]) -> str:
    """What later steps know a result by: its rows, if the step did nothing but return them.

    Otherwise its key and outputs count too, as the same rows may stand for other things: paths, say, or a store's ids.
    """
    if not records:  # what else it did is unknown
        return os.urandom(16).hex()
    if not any(each.has_effects for each in records):
        return rows
    outputs = sorted({found for each in records for found in files.summary(each.outputs)}, key=ascii)
    return xxh3_128_hexdigest(ascii((rows, key, outputs)).encode())
