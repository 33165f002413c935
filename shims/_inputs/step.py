"""One step of any cache: look it up, and then load it or compute it."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import replace
from typing import Any, ContextManager, Hashable, NamedTuple

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError, warn_once
from .._base.switches import is_on
from .._fingerprint.graph import Named, place_of
from .._fingerprint.seal import seal
from .._fingerprint.walk import failure
from . import draws, editables, hooks, plain, record, settings, snapshot, traces
from .job import Job, Start, describe_import
from .lookup import Lookup
from .probes import conceal
from .record import Record
from .skipped import Layout
from .traces import Left, StepWalk


class Step:
    """A cache says what the step is, and how its results are made, loaded and compared."""

    root: Named  # its function, arguments and options
    source = ""  # the key of its input
    folder: str  # of its records
    own_paths: list[str | Layout]  # the cache's own files
    workers = 0
    may_load = True

    def key_in_its_own_way(self, error: ShimsError) -> str:
        """For a step with a part that can't be read."""
        raise NotImplementedError

    def compute(self, job: Job, shards: dict[tuple[int, int], Record]) -> tuple[Any, list[Record]]:
        """The result, and a record for each of its shards. The ``shards`` that it is given needn't be computed."""
        raise NotImplementedError

    def load(self, records: list[Record]) -> Any:
        raise NotImplementedError

    def is_cut_otherwise(self, records: list[Record]) -> bool:
        """Whether its function would now see other batches than it did."""
        return False

    def sample_differs(self, result: Any, records: list[Record], *, alone: bool) -> bool:
        """Compute a few rows again, and compare. With ``alone``, each is a batch of its own."""
        raise NotImplementedError

    def lock(self, key: str) -> ContextManager[Any]:
        return contextlib.nullcontext()

    def keyed(self, walk: StepWalk, digest: bytes) -> None:
        """Called with each sealed walk that a key is taken from."""

    def decided(self, hit: bool, reasons: list[str]) -> None:
        """Called once, with what has changed among its inputs."""


class _Skipped(NamedTuple):
    """A step that hit, and whose traces matter."""

    step: Step
    key: str
    draws: dict[str, Any]
    replaced: dict[tuple[Hashable, str | None], Left | None]


_skipped: list[_Skipped] = []


class _Attempt:
    """One look-up, under the digests that skipped steps promised or under the live ones."""

    def __init__(self, step: Step, *, promises: bool, looks_up: bool) -> None:
        self.job: Job | None = None
        self.start: Start | None = None
        observes = is_on("SHIMS_OBSERVE", default=True)
        root = Named(step.root.name, {**step.root.fields, "<settings>": settings.PYTHON}, step.root.narrow)
        root.fields["<libraries' settings>"] = settings.IfLibraries()
        with StepWalk(root, promises=promises, loaded=frozenset(sys.modules)) as walk:
            self.key = xxh3_64_hexdigest(ascii((step.source, _digest(step, walk), observes)).encode())
            cuts = (cut for place in walk.cuts.values() for cut in place.values())
            self.promises = [cut.left for cut in cuts if cut.left.is_promise]
            self.found = Lookup(step.folder, self.key, step.workers, promises=promises)
            if not looks_up:
                return
            if step.may_load:
                self.found.search()
            hit = self.found.hit
            if not hit or hit[0].edits or hit[0].traces or is_on("SHIMS_VERIFY") or step.is_cut_otherwise(hit):
                self.job = Job(self.key, walk, step.own_paths, observes=observes)
                self.start = self.job.start


def _digest(step: Step, walk: StepWalk) -> Any:
    try:
        digest = seal(walk)
    except ShimsError as error:
        return step.key_in_its_own_way(error)
    step.keyed(walk, digest)
    # All that can be read still counts.
    return digest, step.key_in_its_own_way(failure(*walk.failures[0])) if walk.failures else None


def run(step: Step) -> Any:
    attempt = _Attempt(step, promises=True, looks_up=True)
    result = _load(step, attempt)
    if result is None and (attempt.promises or _has_promised_modules()):
        _catch_up(attempt.promises)
        attempt = _Attempt(step, promises=False, looks_up=True)
        result = _load(step, attempt)
    if result is not None:
        return result
    with step.lock(attempt.key) as waited:
        if waited is not None and step.may_load:  # another process may just have computed it
            attempt.found.search()
            result = _load(step, attempt)
        return _compute(step, attempt) if result is None else result


def prepare(step: Step) -> None:
    """For a step that is not looked up: bring about what it reaches of skipped steps' changes."""
    if _skipped:
        _catch_up(_Attempt(step, promises=True, looks_up=False).promises)


def _has_promised_modules() -> bool:
    return any(type(place) is str and left.is_promise for place in traces.left for left in traces.left[place].values())


def _load(step: Step, attempt: _Attempt) -> Any:
    hit = attempt.found.hit
    result = step.load(hit) if hit else None
    if hit and step.is_cut_otherwise(hit) and _sample_differs(step, attempt, result, alone=True):
        attempt.found.reasons = ["num_proc differs, and the rows depend on where the batches are cut"]
    elif hit and is_on("SHIMS_VERIFY") and _can_be_checked(hit) and _sample_differs(step, attempt, result, alone=False):
        attempt.found.reasons = ["a few rows were computed again, and differ"]
        warn_once(
            f"the cached rows of {step.root.name} differ from those that it gives now, so it runs again. It reads "
            "something that shims can't see, such as a server or the clock: pass a version of that as an argument."
        )
    elif hit and _leave_behind(step, attempt, hit[0]):
        hooks.adopt([inputs for each in hit for inputs in each.inputs])
        step.decided(True, [])
        return result
    if hit:
        attempt.found.hit, attempt.found.shards, attempt.found.orphan = [], {}, []
    return None


def _can_be_checked(hit: list[Record]) -> bool:
    """Not if any sample is right, or if a call changes what can't be put back."""
    has_seeds = all(drawn["start"] or drawn["end"] for each in hit for drawn in each.draws.values())
    is_in_workers = hit[0].workers and any(each.is_stateful for each in hit)
    return has_seeds and not is_in_workers and not any(matters for *_, matters in hit[0].traces)


def _sample_differs(step: Step, attempt: _Attempt, result: Any, *, alone: bool) -> bool:
    assert attempt.start is not None
    states = draws.states()
    try:
        return step.sample_differs(result, attempt.found.hit, alone=alone)
    except Exception:
        if alone:  # it can't take a batch of one
            return True
        raise
    finally:
        snapshot.rewind(attempt.start.snapshot)
        draws.put(states)


def _leave_behind(step: Step, attempt: _Attempt, found: Record) -> bool:
    """Do to the process what the step did. False, with nothing done, if the record doesn't fit these objects."""
    objects: dict[Any, Any] = {}
    if attempt.start is not None:
        objects = {seen.address: seen.obj for seen in attempt.start.snapshot.values()}
    objects.update({at: traces.unloaded(at) for at, *_ in found.traces if type(at) is str})
    if any(at not in objects for at, *_ in found.edits + found.traces):
        return False
    for at, text in found.edits:
        editables.apply(objects[at], plain.load(text))
    skipped = _Skipped(step, attempt.key, draws.states(), {}) if any(each[3] for each in found.traces) else None
    for at, label, digest, matters in found.traces:
        place = traces.left.setdefault(place_of(objects[at]), {})
        if skipped is not None:
            skipped.replaced[place_of(objects[at]), label] = place.get(label)
        earlier = place[label].skipped if label in place else None
        actual = traces.value_at(objects[at], label).digest
        place[label] = Left(digest, actual, objects[at], skipped if matters else earlier)
    _skipped.extend([skipped] if skipped else ())
    draws.put({name: drawn["end"] for name, drawn in found.draws.items()})
    return True


def _catch_up(promises: list[Left]) -> None:
    """Run the skipped steps that these promises wait for, and those that share something with them, in order."""
    wanted = [each for each in _skipped if any(left.skipped is each for left in promises)]
    for _ in _skipped if wanted else ():
        places = {place for each in wanted for place in each.replaced}
        wanted = [each for each in _skipped if not places.isdisjoint(each.replaced)]
    _skipped[:] = [each for each in _skipped if not any(each is other for other in wanted)]
    for each in reversed(wanted):
        for (place, label), left in each.replaced.items():
            traces.left[place].update({label: left}) if left else traces.left[place].pop(label, None)
    for each in wanted:
        _run_again(each)


def _run_again(skipped: _Skipped) -> None:
    step = skipped.step
    if _Attempt(step, promises=True, looks_up=False).key != skipped.key:
        warn_once(
            f"{step.root.name} was loaded from the cache, so the objects that it changes are as they were. A later "
            "step computes with them, and may give other rows. Run it with load_from_cache_file=False."
        )
        return
    states, step.may_load = draws.states(), False
    draws.put(skipped.draws)
    try:
        attempt = _Attempt(step, promises=False, looks_up=True)
        attempt.found.reasons = ["it runs after all, as a later step computes with what it changes"]
        _compute(step, attempt)
    finally:
        draws.put(states)


def _compute(step: Step, attempt: _Attempt) -> Any:
    job, found, states = attempt.job, attempt.found, draws.states()
    assert job is not None and attempt.start is not None
    step.decided(False, found.reasons)
    try:
        result, records = step.compute(job, found.shards)
    except Exception:
        if not found.orphan:
            raise
        snapshot.rewind(attempt.start.snapshot)
        draws.put(states)
        if not _leave_behind(step, attempt, found.orphan[0]):
            raise
        warn_once(
            f"{step.root.name} failed, and {found.gone} is gone, which it read last time. So these are the rows of "
            "that run. Put it back to compute them anew."
        )
        return step.load(found.orphan)
    for each in records:
        record.write(step.folder, job.key, each)
    if job.only_loaded and len(records) == 1:
        _hold_when_loaded(step, job.key, records[0])
    return result


def _hold_when_loaded(step: Step, key: str, found: Record) -> None:
    """A step that only loaded something gives the same rows now that it is there, so running a cell again hits."""

    def ask_again(kind: str, names: Any, answer: str) -> list[Any]:
        return [kind, names, conceal(describe_import(*names, {}, promises=False)) if kind == "module" else answer]  # type: ignore[call-arg]

    inputs = [{**each, "answers": [ask_again(*answer) for answer in each["answers"]]} for each in found.inputs]
    new_key = _Attempt(step, promises=False, looks_up=False).key
    if new_key != key or inputs != found.inputs:
        record.write(step.folder, new_key, replace(found, inputs=inputs, edits=[], traces=[]))
