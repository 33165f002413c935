"""A *job* is one computation of a step, after a cache miss. It observes the computation, and gives the records.

The *driver* is the process that called the step. It makes the `Job`, and datasets pickles a copy for each shard that
runs in a worker. The hasher calls the job's methods in this order::

    # In the process that computes a shard: a worker, or the driver if there are no workers.
    job.begin(root)
    with job.watching():
        for row in shard:
            function(row)
            if job.calls < 2:
                job.called()
    provisional = job.end()              # what this shard read and wrote

    # In the driver, when all shards are done.
    records = job.finish([provisional, ...])    # adds what the step changed in the driver

Only changes in the driver are stored for a hit to replay. A worker's objects are copies, whose changes end with the
worker. They only show that the rows may depend on the number of workers.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Container, Hashable, Iterator, NamedTuple

from .._base import guard
from .._base.errors import ShimsError, cause_of
from . import advice, conditions, draws, files, listeners, private
from .changes import Changes
from .conditions import Conditions
from .finishing import finish_records, joined
from .record import Inputs, Record
from .shard import Shard
from .skipped import Skipped
from .walks import StepValues, UnloadedModules
from .watch import Mark, Watch
from .watch_setup import WatchSetup

_MANY_CALLS = 2  # `Job.calls` stops here: all that matters is whether there were none, one or more


class _EarlierShard(NamedTuple):
    """What a worker keeps of the shard that it computed last.

    A pool may give two shards of one job to the same worker. The second then finds the user's caches warm and reads
    nothing, though its rows depend on the same files. So the second shard goes on with the watch of the first.
    """

    watch: Watch
    unloaded: UnloadedModules
    faults_at_start: int


_earlier_shards: dict[str, _EarlierShard] = {}  # by the job's name; only the latest job is kept


class Job:
    """Observes one computation of a step. The module's docstring shows the order of the calls."""

    def __init__(self, key: str, before: StepValues, setup: WatchSetup, step_conditions: Conditions) -> None:
        self.key = key
        self.name = os.urandom(8).hex()  # unique to this computation
        self.mark = ""  # the path of the mark that claims the job's files; see `_usage.marks`
        self.before: StepValues | None = before  # A worker reads its own. None if that fails.
        self.after: StepValues | None = None  # set when the values are compared
        # The number of calls of the step's function. It starts at the limit, so that the hasher reports no call until
        # `begin` has set it to 0.
        self.calls = _MANY_CALLS
        self.only_loads = False  # whether the step would give the same rows again: see `Changes.only_loads`
        self.lazy_loads: list[str] = []  # see `Changes.unset`
        self.generators = draws.states()  # the driver's, before the step
        self.seeds = draws.seeds_in(self.generators)
        self._setup = setup
        self._condition_digests = {name: take_digest() for name, take_digest in step_conditions.items()}
        self._driver_pid = os.getpid()
        self._shard: Shard | None = None  # the one that this process is computing
        self._inputs_of_checks: list[Inputs] = []
        self._faults_at_start = guard.faults  # in this process

    def __getstate__(self) -> dict[str, object]:
        """A worker gets nothing that refers to the driver's objects."""
        return {**vars(self), "before": None, "after": None, "_shard": None, "generators": {}}

    @property
    def is_driver(self) -> bool:
        return os.getpid() == self._driver_pid

    @property
    def has_begun(self) -> bool:
        """Whether `begin` was called on this copy of the job."""
        return self._shard is not None

    @property
    def shard(self) -> Shard:
        """The shard that this process is computing."""
        assert self._shard is not None
        return self._shard

    @property
    def skipped(self) -> Skipped:
        return self._setup.skipped

    # Before the computation

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Watch the calls that check a cached result on a sample.

        Such calls may load a model. If the step is then computed after all, it won't read the model's file again, so
        what the check has read goes into the record too.
        """
        with listeners.unwatched():
            watch = self._setup.new_watch({})
        try:
            with self._setup.watching(watch):
                yield
        finally:
            with listeners.unwatched():
                self._inputs_of_checks += self._setup.inputs_of(watch, {})

    def rewind(self, generators: draws.States) -> None:
        """Undo what calls of the function have changed in the values, and set the generators to these states."""
        assert self.before is not None
        self.before.snapshot.rewind()
        draws.restore(generators)

    # One shard

    def begin(self, root: object) -> None:
        """Begin a shard. ``root`` leads to the worker's copies of the step's values, and is unused in the driver.

        If the driver computes several shards itself, they count as one.
        """
        if self.is_driver and self.has_begun:
            return
        with listeners.unwatched():
            if self.is_driver:
                watch, unloaded = self._new_watch()
            else:
                watch, unloaded = self._begin_in_worker(root)
            self._shard = Shard(watch, unloaded, self.generators if self.is_driver else draws.states())
            self.calls = 0

    def _new_watch(self) -> tuple[Watch, UnloadedModules]:
        """Return a new watch, and the dict to which it adds the modules that the step imports."""
        unloaded = dict(self.before.unloaded) if self.before else {}
        return self._setup.new_watch(unloaded), unloaded

    def _begin_in_worker(self, root: object) -> tuple[Watch, UnloadedModules]:
        """Read the worker's values. Returns the watch of this job's earlier shard in this worker, or a new one."""
        earlier = _earlier_shards.get(self.name)
        self._faults_at_start = earlier.faults_at_start if earlier else guard.faults
        self.before = StepValues.read(root, is_start=True)
        if earlier:
            return earlier.watch, earlier.unloaded

        watch, unloaded = self._new_watch()
        _earlier_shards.clear()
        _earlier_shards[self.name] = _EarlierShard(watch, unloaded, self._faults_at_start)
        return watch, unloaded

    def begin_another(self) -> None:
        """Begin a further part of the same result in a worker, as `from_generator` does for each of its arguments.

        There may be thousands of parts, so the values are compared only for the first.
        """
        self._shard = Shard(self.shard.watch.sibling(), self.shard.unloaded, draws.states())
        self.before = None
        self.calls = _MANY_CALLS

    def watching(self) -> contextlib.ExitStack:
        """Start to watch the shard. The watch stops when the returned context is left, or on `close`."""
        self.shard.watch.step_key = self.key
        self.shard.hooks.enter_context(self._setup.watching(self.shard.watch))
        return self.shard.hooks

    def close(self) -> None:
        """Stop watching. This is for a generator that is dropped halfway, and so never leaves `watching`."""
        if self._shard is not None:
            self._shard.hooks.close()

    def called(self) -> None:
        """Count a call of the step's function. The hasher calls this after each one, while `calls` is below 2."""
        self.calls += 1
        if self.calls == 1 and self.before is not None and self._shard is not None:
            with listeners.unwatched():
                self._shard.read_values_after_first_call(self.before.root)

    def end(self) -> Record:
        """Return the shard's provisional record. A worker stores it at once, so that it outlasts a crash of another."""
        with listeners.unwatched():
            record = self.observed()
            if not self.is_driver and self.before is not None:
                # The changes to a worker's copies aren't kept. All that matters is whether there were any.
                of_copies = Record([], reaches_out=record.reaches_out)
                self._compare_values(of_copies)
                record.is_stateful |= of_copies.is_stateful
        return record

    def observed(self, until: Mark | None = None) -> Record:
        """Return a record of what the shard has read, written and drawn so far. `Watch.inputs` takes ``until``."""
        self._check_for_faults()
        shard = self.shard
        watch = shard.watch
        inputs = [
            *self._setup.inputs_of(watch, shard.unloaded, until),
            *self._setup.inputs_of(watch.background, {}),
            *self._inputs_of_checks,
        ]
        record = Record(inputs, logs=list(watch.logs.values()), reaches_out=watch.reaches_out)
        record.outputs = files.as_they_are(watch.outputs(), by_time=True)  # `finish` takes the checksums
        shard.add_draws(record, self.seeds)
        record.conditions = conditions.needed(
            self._condition_digests, is_random=record.is_random, starts_programs=watch.starts_programs
        )
        if shard.kept is None:
            return record
        return joined([shard.kept, record])

    def inputs_of_concurrent_steps(self) -> list[Inputs]:
        """What the steps that ran at the same time have read. They may have loaded what this one went on to use."""
        return self._setup.inputs_of(self.shard.watch.concurrent, {})

    def _check_for_faults(self) -> None:
        """Refuse to give a record after a fault of ours, since something that the step did may have been missed."""
        if guard.faults != self._faults_at_start:
            raise guard.Spoiled

    # The whole step

    def finish(
        self, records: list[Record], *, uncompared: Container[Hashable] = (), is_memoized_call: bool = False
    ) -> list[Record]:
        """Return the finished records for the provisional ``records`` of all shards. Only the driver calls this.

        ``uncompared`` has the places of objects whose changes don't count. A memoized call has no later calls to show
        what was a lazy load, so there the values after the call also stand for those after the first call.
        """
        self._check_for_faults()
        with listeners.unwatched():
            whole_step = Record([], reaches_out=any(shard.reaches_out for shard in records))
            for shard in records:
                whole_step.draws.update(shard.draws)
            if self._shard is not None:
                whole_step.ends = self._shard.end_states

            pickled_changes = self._compare_values(whole_step, uncompared, is_memoized_call=is_memoized_call)
            if pickled_changes and not whole_step.obstacle:
                try:
                    whole_step.edits = [["values", private.store(self.key, pickled_changes)]]
                except OSError as error:
                    whole_step.obstacle = advice.for_unwritable_cache(cause_of(error))
            finished = finish_records(records, whole_step, self._setup.skipped)

        if self._shard is None:  # The shards ran in workers, where a step around this one could not observe them.
            listeners.adopt(finished)
        return finished

    def _compare_values(
        self, record: Record, uncompared: Container[Hashable] = (), *, is_memoized_call: bool = False
    ) -> bytes:
        """Add to ``record`` what the step changed in this process. Returns the pickle of the changes to replay."""
        try:
            pickled_changes = self._add_changes(record, uncompared, is_memoized_call=is_memoized_call)
        except Exception as error:  # The rows are computed by now, and must not be lost for this.
            pickled_changes = b""
            record.obstacle = advice.for_unknown_changes(cause_of(error))
        record.is_stateful |= bool(pickled_changes or record.obstacle)
        return pickled_changes

    def _add_changes(self, record: Record, uncompared: Container[Hashable], *, is_memoized_call: bool) -> bytes:
        """Do the work of `_compare_values`. This raises if the values can't be read or compared."""
        before = self.before
        after = self.after = StepValues.read(before.root) if before else None
        if before is None or after is None:
            raise ShimsError("the values that it reaches can't be read")

        shard = self._shard  # None in a driver whose shards ran in workers
        after_first_call = shard.after_first_call if shard else None
        if is_memoized_call:
            after_first_call = after
        changes = Changes(
            before.snapshot,
            after_first_call.snapshot if after_first_call else None,
            after.snapshot,
            is_single_call=self.calls == 1,
            uncompared=uncompared,
        )
        pickled_changes = changes.settle(reaches_out=record.reaches_out)

        record.after = after.digest
        if shard is not None:
            if after.digest != before.digest:
                has_imported = any(name in sys.modules for name in before.unloaded)
                # The values differ now. Is there a part of that difference which a hit would not replay?
                record.is_left_unset = (
                    bool(changes.unset) or changes.has_ignored_changes or has_imported or not pickled_changes
                )
                record.inputs += self.inputs_of_concurrent_steps()
            record.imported = shard.imported()
        self.lazy_loads = changes.unset
        self.only_loads = changes.only_loads() and not (shard and shard.end_states)
        record.obstacle = self._unreplayable_side_effect(changes, before, has_seeded_draws=any(record.draws.values()))
        return pickled_changes

    def _unreplayable_side_effect(self, changes: Changes, before: StepValues, *, has_seeded_draws: bool) -> str:
        """Return the value for `Record.obstacle`: a message on the first side effect that a hit could not replay."""
        if changes.unreplayable:
            paths = [change.path for change in changes.unreplayable]
            return advice.for_changed_values(paths, changes.unreplayable[0].why)

        shard = self._shard
        if shard is None:
            return ""
        if self.is_driver and changes.unset and (has_seeded_draws or changes.moves_a_generator()):
            return advice.for_lazy_load_with_draws(changes.unset[0])
        if shard.watch.concurrent is not None and changes.edited():
            return advice.for_changed_values(changes.edited(), "another step ran at the same time")
        if self.is_driver and shard.watch.changes_to_process():
            return advice.for_changed_process(shard.watch.changes_to_process()[0])
        if self.calls > 1:
            # A hit doesn't import the late modules, so it has nowhere to replay what later calls changed in them.
            path = shard.change_in_late_modules(before.snapshot.parts)
            if path is not None:
                return advice.for_changed_late_module(path)
        return ""
