"""One step of datasets: look it up, and then either skip it or compute it.

`hashers.datasets` describes a call as a `Step`, and hands it to `run`. Take the package's example, where `clean` reads
"stop.txt" and counts words in a global `counts`::

    ds.map(clean, num_proc=2)

The look-up (`_Attempt`)
    1. Walk `clean`, its globals and the options. Their digest and the key of `ds` make the step's key.
    2. Ask `search` for a *candidate*: a result stored under that key, with "stop.txt" as it is now.
    3. Unless loading the rows is all that is left to do, take a snapshot of the values and prepare a `Job`.

A hit (`_try_candidates`)
    4. Pass over a candidate whose side effects can't be replayed, or whose batches were cut in a way that matters.
    5. Have datasets load the rows. Then replay the side effects (`hit`). Without ``num_proc`` that would fill `counts`;
       here the workers only changed their own copies.

A miss (`_compute`)
    4. If another process is computing the same step, wait for that (`waiting`). Look again, in other folders too.
    5. Have datasets compute. Each worker watches its shard, and writes a provisional record for it (`job`).
    6. The driver adds what the step did to its own process, and `result_digest` gives the result's fingerprint.
    7. Save the finished records beside the rows, one for each shard.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import time
from dataclasses import replace
from typing import Any, Callable, ContextManager, Iterator

from xxhash import xxh3_128_hexdigest

from .._base.errors import ShimsError, warn_once
from .._base.guard import Guard
from .._base.switches import is_on
from .._fingerprint.graph import Named
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk
from .._usage import marks
from . import conditions, draws, files, hit, if_loaded, listeners, private, record, settings, walks
from .checkpoints import NOTHING_KEPT, Kept
from .if_loaded import IfLoaded
from .job import Job
from .lookup import Lookup
from .outcome import Miss, Stored
from .record import Record
from .search import Candidate, KeyParts, Search
from .skipped import Layout
from .walks import StepValues, StepWalk
from .watch_setup import WatchSetup

Result = Any  # what the step returns: a `datasets.Dataset`

# Once a hit has changed the user's values, a fault must not lead to computing the step as well.
_AFTER_A_HIT = Guard("a cache hit")

# Reasons for a miss, as `why` shows them.
_OTHER_BATCHES = "num_proc differs, and the rows may depend on where batches are cut"
_JUST_DELETED = "its result has just been deleted"
_SAMPLE_DIFFERS = "a few rows were computed again, and differ"


class Step:
    """What `run` needs to know of a call. A subclass says how results are computed, loaded and compared."""

    root: Named  # the function, with its arguments and options
    source = ""  # the key of the input
    folder: str  # where the records lie
    own_paths: list[str | Layout]  # the cache's own files, which are neither inputs nor outputs
    workers = 0  # the number of worker processes
    may_load = True  # False if the user forces a new result

    @property
    def name(self) -> str:
        """The step's name in messages, such as ``map(clean)``."""
        raise NotImplementedError

    def fallback_key(self, error: ShimsError) -> str:
        """Return the cache's own hash of the step. This is called if some part of the step can't be fingerprinted."""
        raise NotImplementedError

    def prepare(self, found: Lookup) -> Kept:
        """After a miss, choose what `compute` will use of earlier runs. Change nothing: a dry run may end next."""
        return NOTHING_KEPT

    def compute(self, job: Job, found: Lookup) -> tuple[Result, list[Record]]:
        """Run the step under ``job``. Returns the result, and the finished records of all its shards or of none.

        The step should remove ``found.outdated``.
        """
        raise NotImplementedError

    def load(self, records: list[Record]) -> Result:
        """Return the cached result that these records describe."""
        raise NotImplementedError

    def has_other_batches(self, records: list[Record]) -> bool:
        """Whether the function would now get other batches than it got for these records."""
        return False

    def depends_on_batches(self, result: Result, records: list[Record]) -> bool:
        """Whether single rows, or a batch as it would now be cut, give other rows than ``result`` has."""
        raise NotImplementedError

    def sample_differs(self, result: Result, records: list[Record]) -> bool:
        """Whether a few rows that are computed again differ from those in ``result``."""
        raise NotImplementedError

    def lock(self, key: str, *, may_hit: bool) -> ContextManager[bool]:
        """Return a context to compute in, which gives whether it has waited for another process to compute the step.

        ``may_hit`` is False if the step is known to have no use for that process's result.
        """
        raise NotImplementedError

    def borrow(self, key: str, look_in: Callable[[str], Lookup]) -> bool:
        """Bring a valid result of ``key`` from another folder into `folder`, and return whether there was one.

        ``look_in`` gives the look-up for a folder.
        """
        return False

    def on_stored(self, key: str) -> None:
        """Called when `folder` has got a new result under ``key``."""

    def on_result(self, result: Result, records: list[Record]) -> None:
        """Called with the result that the user is about to get. ``records`` is empty if none are known to fit it."""

    def on_key(self, walk: Walk, digest: bytes) -> None:
        """Called with the hashed walk from which the key is taken."""

    def mark(self, name: str, key: str) -> str:
        """Leave a mark on the result or job of this name, so that `clean` spares it. Return the mark's path."""
        raise NotImplementedError

    def on_hit(self, stored: Stored) -> None:
        """Called when a stored result has been loaded."""

    def on_miss(self, miss: Miss) -> None:
        """Called before the step computes. This may stop the program."""

    def on_computed(self, stored: Stored) -> None:
        """Called after a miss, when the records have been saved."""


def run(step: Step) -> Result:
    """Return the step's result: a cached one if that is still valid, or else a new one."""
    with _releasing(_Attempt(step)) as attempt:
        if not step.may_load:
            _reject_all_candidates(attempt)
        result = _try_candidates(attempt)
        if result is not None:
            return result

        may_hit = step.may_load and not attempt.runs_each_time
        may_be_new = attempt.lookup.has_seen_files_of_key() or attempt.time_of_folder != _time_of(step.folder)
        with step.lock(attempt.lookup.key, may_hit=may_hit) as has_waited:
            if has_waited:  # The shards that were found before may have been renamed, and files may have changed.
                attempt.search.start_over()
            if may_hit:  # Even without a wait, another process may just have finished.
                attempt.candidates = _candidates_here_or_borrowed(attempt, may_be_new=may_be_new or has_waited)
                result = _try_candidates(attempt)
            if result is None:
                result = _compute(attempt)
            return result


# The look-up


class _Attempt:
    """The state of one call of `run` or `run_named`. To make one is to walk the step and to begin the search."""

    def __init__(self, step: Step, given_name: str = "") -> None:
        self.step = step
        self.root = settings.added_to(step.root)
        self.job: Job | None = None  # None if the first candidate only needs to be loaded
        self.runs_each_time = False  # whether a record has shown a side effect that can't be replayed
        listeners.skip(step.own_paths)

        self.time_of_folder = _time_of(step.folder)

        with listeners.unwatched(), StepWalk(self.root) as walk:
            self.key_parts = _key_parts(step, walk)
            self.search = Search(step.folder, step.workers, self.key_parts, conditions.of_walk(walk), given_name)
            self.candidates = self.search.candidates(may_load=step.may_load)

            # A job needs a snapshot, which takes time and needs this walk. The first candidate shows whether to bother.
            first = self._peek() if step.may_load else None
            if first is None or given_name or not _only_needs_loading(step, first.records):
                before = StepValues(walk, self.key_parts.digest, is_start=True)
                setup = WatchSetup(walk, step.own_paths)
                self.job = Job(self.lookup.key, before, setup, self.search.conditions_for(self.key_parts))

    @property
    def lookup(self) -> Lookup:
        """The look-up under the step's own key."""
        return self.search.lookup

    def _peek(self) -> Candidate | None:
        """Return the next candidate, and leave it in `candidates`."""
        candidate = next(self.candidates, None)
        if candidate is not None:
            self.candidates = itertools.chain([candidate], self.candidates)
        return candidate


@contextlib.contextmanager
def _releasing(attempt: _Attempt) -> Iterator[_Attempt]:
    """Drop all references to the step's objects on exit, so that a model which the user deletes is freed at once."""
    try:
        yield attempt
    finally:
        vars(attempt).clear()


def _key_parts(step: Step, walk: Walk) -> KeyParts:
    """Hash the walk. If some part of the step can't be read, the cache's own hash counts too."""
    try:
        digest = hash_graph(walk)
    except ShimsError as error:
        return KeyParts(step.source, "", step.fallback_key(error))
    step.on_key(walk, digest)
    failure = walk.first_failure()
    fallback = step.fallback_key(failure) if failure else ""
    return KeyParts(step.source, digest.hex(), fallback)


def _only_needs_loading(step: Step, records: list[Record]) -> bool:
    """Whether a hit on these records is certain, and needs no snapshot of the step's values."""
    return not (records[0].edits or records[0].obstacle or step.has_other_batches(records) or is_on("SHIMS_VERIFY"))


def _time_of(folder: str) -> int:
    """When a file was last added to the folder, or removed."""
    with listeners.unwatched(), contextlib.suppress(OSError):
        return os.stat(folder).st_mtime_ns
    return 0


def _candidates_here_or_borrowed(attempt: _Attempt, *, may_be_new: bool) -> Iterator[Candidate]:
    """Yield the candidates that are new in the step's folder, and then any that another folder has."""
    search = attempt.search
    if may_be_new:
        yield from search.candidates(may_load=True)
    for key_parts in search.keys_to_try():
        with listeners.unwatched():
            has_borrowed = attempt.step.borrow(
                key_parts.key(), functools.partial(search.lookup_in, key_parts=key_parts)
            )
        if has_borrowed:
            yield from search.candidates(may_load=True)


def _reject_all_candidates(attempt: _Attempt) -> None:
    """Mark every cached result as one that the new result replaces, and leave nothing to reuse."""
    for candidate in attempt.candidates:
        attempt.lookup.reject(candidate.records, "", is_outdated=True)
    attempt.lookup.shards = {}
    attempt.lookup.orphan = []


# A hit


def _try_candidates(attempt: _Attempt) -> Result | None:
    """Load the first usable candidate, and replay its side effects. Returns None if the step must be computed."""
    step = attempt.step
    job = attempt.job
    for candidate in attempt.candidates:
        lookup, records, _ = candidate
        if records[0].obstacle:
            attempt.runs_each_time = True
            hit.warn_that_it_runs_each_time(step.name, records[0])
            lookup.reject(records, records[0].cause_of_obstacle, is_outdated=True)
            continue

        effects = hit.load_side_effects(records[0], lookup.key, job.before if job else None)
        if effects is None:
            lookup.reject(records, hit.CHANGES_UNAVAILABLE, is_outdated=False)
            continue

        # `clean` removes the records, and then looks for new marks. So if it misses this mark, we miss the records.
        record_paths = [lookup.path_of(shard) for shard in records]
        with listeners.unwatched():
            step.mark(records[0].result, lookup.key)
            is_still_stored = all(map(os.path.exists, record_paths))
        if not is_still_stored:
            lookup.reject(records, _JUST_DELETED, is_outdated=False)
            continue

        result = step.load(records)
        if job and step.has_other_batches(records) and not _ignores_batch_cuts(step, job, result, records):
            lookup.reject(records, _OTHER_BATCHES, is_outdated=False)
            continue
        if job and is_on("SHIMS_VERIFY") and _fails_verification(step, job, effects, result, records):
            attempt.lookup.reject(records, _SAMPLE_DIFFERS, is_outdated=True)
            attempt.lookup.shards = {}
            return None

        step.on_result(result, records)
        _replay(attempt, candidate, effects)
        with _AFTER_A_HIT:
            step.on_hit(Stored(record_paths, records[0].seconds))
        return result
    return None


def _replay(attempt: _Attempt, candidate: Candidate, effects: hit.SideEffects) -> None:
    """Do to this process what the skipped step did, but for its lazy loads."""
    if candidate.if_loaded is not None:  # A step around this one depends on what the lazy load would have read.
        listeners.adopt([Record(candidate.if_loaded.inputs)])
    hit.replay(effects, candidate.records)
    if candidate.if_loaded is not None or candidate.records[0].is_left_unset:
        with _AFTER_A_HIT, listeners.unwatched():
            _remember_digest_if_loaded(attempt, candidate, effects)


def _remember_digest_if_loaded(attempt: _Attempt, candidate: Candidate, effects: hit.SideEffects) -> None:
    """Tell later steps which digest the values would have now if the lazy loads had been done. See `if_loaded`."""
    stored = candidate.records[0]
    digest_now = walks.digest_of(attempt.root) if effects.edits else attempt.key_parts.digest
    inputs = []
    if candidate.if_loaded is not None:
        inputs += candidate.if_loaded.inputs
    if stored.is_left_unset:
        inputs += stored.inputs
    if_loaded.by_digest[digest_now] = IfLoaded(stored.after, inputs)


def _ignores_batch_cuts(step: Step, job: Job, result: Result, records: list[Record]) -> bool:
    """Whether a sample shows that the cached rows are right for other batches too.

    This calls the user's function unasked, and so is only tried for a function that does nothing but return rows.
    """
    if any(shard.has_effects or shard.logs or shard.is_random for shard in records):
        return False
    try:
        with job.checking():
            return not step.depends_on_batches(result, records)
    except Exception:  # The function can't take a batch of one row.
        return False


def _fails_verification(step: Step, job: Job, effects: hit.SideEffects, result: Result, records: list[Record]) -> bool:
    """For SHIMS_VERIFY: compute a few rows again, undo the side effects of that, and warn if the rows differ."""
    if not _can_be_verified(effects, records):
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


def _can_be_verified(effects: hit.SideEffects, records: list[Record]) -> bool:
    """False if the step uses an unseeded generator, has state in workers, or has side effects that we can't undo."""
    has_state_in_workers = bool(records[0].workers) and any(shard.is_stateful for shard in records)
    if has_state_in_workers or not effects.can_be_rewound:
        return False
    return not any(shard.is_random or shard.outputs["paths"] for shard in records)


# A miss


def _compute(attempt: _Attempt) -> Result:
    """Run the step, and save its records."""
    step = attempt.step
    job = attempt.job
    assert job is not None
    with listeners.unwatched():
        kept = step.prepare(attempt.lookup)
    step.on_miss(Miss(attempt.lookup.reasons, attempt.lookup.reasons_by_record, kept))
    began = time.monotonic()
    try:
        result, records = _compute_marked(step, job, attempt.lookup)
    except Exception as error:
        orphan = _fall_back_on_orphan(attempt, job, error)
        if orphan is None:
            raise
        with listeners.unwatched():
            step.mark(orphan[0].result, job.key)
        result = step.load(orphan)
        step.on_result(result, orphan)
        return result

    step.on_result(result, records)
    with listeners.unwatched():
        step.on_computed(Stored(_store(step, job.key, records), time.monotonic() - began, job.lazy_loads))
        if job.only_loads and len(records) == 1 and records[0].after != attempt.key_parts.digest:
            # The step only loaded a model, but that changed its key. So that a notebook's cell hits when it is run
            # again, the result gets a second record under the new key.
            when_loaded = replace(records[0], edits=[], is_left_unset=False)
            _store(step, attempt.key_parts.with_digest(when_loaded.after).key(), [when_loaded])
    return result


def _compute_marked(step: Step, job: Job, found: Lookup) -> tuple[Result, list[Record]]:
    """Call `Step.compute` under a mark that claims the job's files, and that then passes to the result."""
    with listeners.unwatched():
        job.mark = step.mark(job.name, job.key)
    began = time.monotonic()
    result, records = step.compute(job, found)
    seconds = round(time.monotonic() - began, 3)
    with listeners.unwatched():
        if records and not marks.pass_on(job.mark, job.name, records[0].result):
            step.mark(records[0].result, job.key)
        if not records and not any(job.name in file["filename"] for file in result.cache_files):
            record.remove(job.mark)
    return result, [replace(shard, count=len(result), seconds=seconds) for shard in records]


def _store(step: Step, key: str, records: list[Record]) -> list[str]:
    """Save the records, and return their paths."""
    paths = [record.write(step.folder, key, shard) for shard in records]
    if records:
        step.on_stored(key)
    return paths


def _fall_back_on_orphan(attempt: _Attempt, job: Job, error: Exception) -> list[Record] | None:
    """If the step failed because an input of its last run is gone, replay that run and return its records.

    Returns None if the error must reach the user.
    """
    lookup = attempt.lookup
    gone_path = lookup.missing_input_named_by(error)
    if gone_path is None or lookup.orphan[0].obstacle or attempt.step.has_other_batches(lookup.orphan):
        return None
    effects = hit.load_side_effects(lookup.orphan[0], lookup.key, job.before)
    if effects is None:
        return None
    job.rewind(job.generators)
    _replay(attempt, Candidate(lookup, lookup.orphan, None), effects)
    hit.warn_of_orphan(attempt.step.root.name, gone_path)
    return lookup.orphan


def result_digest(rows: str, key: str, records: list[Record]) -> str:
    """Return the digest by which later steps know a new result. ``rows`` is the digest of its rows.

    If the step did nothing but return rows, those are all that counts. Otherwise its key and outputs count too, since
    the same rows may stand for other things: they may be the paths of files that it wrote, or the ids in a store.
    """
    if not records:  # What else the step did is unknown.
        return walks.unmatchable_digest()
    if not any(shard.has_effects for shard in records):
        return rows
    outputs = {output for shard in records for output in files.summary(shard.outputs)}
    return xxh3_128_hexdigest(ascii((rows, key, sorted(outputs, key=ascii))).encode())


def forget(folder: str, key: str, records: list[Record]) -> None:
    """Delete the files of these records of ``key``, and the private files that they refer to. The rows stay."""
    if not records:
        return
    for path, stored in record.read(folder, key):
        if stored in records:
            record.remove(path)
            for digest in stored.private_digests:
                private.remove(key, digest)


# A result that the user has named


def run_named(step: Step, given_name: str) -> Result | None:
    """Run a step whose result the user has named. datasets serves such a result if it exists, so we can only warn.

    Returns None, without having run the step, if the step's values can't be walked.
    """
    try:
        attempt = _Attempt(step, given_name)
    except ShimsError:  # This may be why the user gave a name.
        return None
    with _releasing(attempt):
        return _serve_named(attempt, given_name)


def _serve_named(attempt: _Attempt, given_name: str) -> Result:
    """Let datasets compute or load the result. Then save the records, replay the side effects, or warn."""
    step = attempt.step
    lookup = attempt.lookup
    job = attempt.job
    assert job is not None
    candidate = next(attempt.candidates, None)
    if not step.may_load:
        candidate = None
    result, records = _compute_marked(step, job, lookup)

    if records:  # datasets computed the result, and so overwrote any earlier one.
        with listeners.unwatched():
            forget(step.folder, lookup.key, [stored for _, stored in record.read(step.folder, lookup.key)])
            for shard in records:
                record.write(step.folder, lookup.key, shard)
    elif candidate is not None:
        stored = candidate.records[0]
        effects = hit.load_side_effects(stored, lookup.key, job.before)
        if effects is not None and not stored.obstacle:
            _replay(attempt, candidate, effects)
        else:
            _warn_of_stale_name(step, given_name, stored.cause_of_obstacle or hit.CHANGES_UNAVAILABLE)
    elif step.may_load and lookup.reasons:
        _warn_of_stale_name(step, given_name, lookup.reasons[0])

    if not records:  # Even a stale record tells what the step did when it made these rows.
        with listeners.unwatched():
            records = [shard for _, shard in record.read(step.folder, lookup.key) if shard.has_file(step.folder)]
            for name in {shard.result for shard in records}:
                step.mark(name, lookup.key)
    step.on_result(result, records)
    return result


def _warn_of_stale_name(step: Step, given_name: str, reason: str) -> None:
    warn_once(
        f"{step.name} is loaded from {given_name}, as you gave it that name, but may be stale: "
        f"{reason.rstrip('.')}.\nTo compute it anew, give it another name or none."
    )
