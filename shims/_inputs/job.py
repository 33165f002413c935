"""One computation of a step. Each of its shards is watched, in the driver or in a worker, and gives a record.

The driver then adds what the step did as a whole: a worker's objects are copies, whose changes end with it.
"""

from __future__ import annotations

import contextlib
import os
import sys
from dataclasses import replace
from typing import Any, Callable, Container, Hashable, Iterator, NamedTuple

from .._base import guard, origins
from .._base.definitions import MAIN
from .._base.errors import ShimsError, cause_of
from . import advice, draws, files, listeners, private, start
from .changes import Changes
from .questions import conceal
from .record import Inputs, Record
from .start import Moment, Outlook
from .watch import Watch

# A pool may give two shards to one worker. The second then finds caches warm and reads nothing, so it takes over the
# first one's watch. By the job's name.
_last: dict[str, _Earlier] = {}


class _Earlier(NamedTuple):
    watch: Watch
    unloaded: dict[str, str]
    faults: int


class _Shard:
    """What is known of the shard that this process is computing."""

    def __init__(self, watch: Watch, unloaded: dict[str, str]) -> None:
        self.watch, self.unloaded = watch, unloaded
        self.generators = draws.states()
        self.hooked = contextlib.ExitStack()
        self.first: Moment | None = None  # after the first call
        self.late: Moment | None = None  # the modules that the step imports as it runs, at the same moment
        self.ends: draws.States = {}  # of the seeded generators that it moved


class Job:
    def __init__(self, key: str, before: Moment, outlook: Outlook, conditions: dict[str, Callable[[], str]]) -> None:
        self.key = key
        self.name = os.urandom(8).hex()
        self.before: Moment | None = before  # a worker takes its own
        self.after: Moment | None = None
        self.calls = 2  # counted up to 2, while a shard is watched
        self.only_loads = False  # see `Changes.only_loads`
        self.seeds = {name: draws.seed_of(name) for name in draws.states()}  # the driver's, which the user has set
        self._outlook = outlook
        self._conditions = {name: take() for name, take in conditions.items()}
        self._driver = os.getpid()
        self._shard: _Shard | None = None
        self._checked: list[Inputs] = []
        self._faults = guard.faults  # of this process, when it took the job up

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "before": None, "after": None, "_shard": None}

    @property
    def is_driver(self) -> bool:
        return os.getpid() == self._driver

    @property
    def has_begun(self) -> bool:
        return self._shard is not None

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Around calls that check a cached result. If those load a model, the job itself won't read its file."""
        with listeners.unwatched():
            watch = self._outlook.watch({})
        try:
            with self._outlook.watching(watch):
                yield
        finally:
            with listeners.unwatched():
                self._checked += self._outlook.inputs(watch, {})

    def rewind(self, generators: draws.States) -> None:
        """Undo what calls of the function have changed."""
        assert self.before is not None
        self.before.snapshot.rewind()
        draws.put(generators)

    # One shard

    def begin(self, root: Any) -> None:
        """In a worker, ``root`` is what the step reaches there. The driver takes all its shards for one."""
        if self.is_driver and self.has_begun:
            return
        with listeners.unwatched():
            if not self.is_driver:
                self._faults = _last[self.name].faults if self.name in _last else guard.faults
                self.before = Moment.of(root, is_start=True)
            if self.is_driver or self.name not in _last:
                unloaded = dict(self.before.unloaded if self.before else {})
                watch = self._outlook.watch(unloaded)
            else:
                watch, unloaded, _ = _last[self.name]
            if not self.is_driver:
                _last.clear()
                _last[self.name] = _Earlier(watch, unloaded, self._faults)
            self._shard, self.calls = _Shard(watch, unloaded), 0

    def begin_another(self) -> None:
        """For a further part of one result, in a worker. There may be thousands, so values are followed only once."""
        assert self._shard is not None
        self._shard, self.before, self.calls = _Shard(self._shard.watch.sibling(), self._shard.unloaded), None, 2

    def watching(self) -> contextlib.ExitStack:
        assert self._shard is not None
        self._shard.hooked.enter_context(self._outlook.watching(self._shard.watch))
        return self._shard.hooked

    def close(self) -> None:
        """For a generator that is dropped halfway."""
        if self._shard is not None:
            self._shard.hooked.close()

    def called(self) -> None:
        """After each call, while `calls` is below 2. What the first call alone sets is a lazy load."""
        self.calls += 1
        if self.calls == 1 and self.before is not None and self._shard is not None:
            with listeners.unwatched():
                self._shard.first = Moment.of(self.before.root)
                modules = _late_modules(self._shard)
                self._shard.late = Moment.of(modules, is_start=True) if modules else None

    def end(self) -> Record:
        """The shard's record. A worker stores it at once, so that it outlasts a crash of another."""
        self._check_for_faults()
        shard = self._shard
        assert shard is not None
        with listeners.unwatched():
            watch = shard.watch
            inputs = self._outlook.inputs(watch, shard.unloaded) + self._outlook.inputs(watch.background, {})
            record = Record(inputs + self._checked, logs=list(watch.logs.values()), reaches_out=watch.reaches_out)
            record.outputs = files.as_they_are(watch.outputs(), by_time=True)
            self._add_draws(shard, record)
            needed = {start.ARGUMENTS: record.is_random, start.ENVIRONMENT: watch.starts_programs}
            record.conditions = {name: each for name, each in self._conditions.items() if needed.get(name, True)}
            if not self.is_driver and self.before is not None:
                copies = Record([], reaches_out=record.reaches_out)  # their changes end with the worker
                self._compare(copies)
                record.is_stateful |= copies.is_stateful
        return record

    def _check_for_faults(self) -> None:
        """After a fault of ours, something that the step read or did may have gone unheard."""
        if guard.faults != self._faults:
            raise guard.Spoiled

    def _add_draws(self, shard: _Shard, record: Record) -> None:
        moved = draws.moved_since(shard.generators)
        record.draws = {name: self.seeds.get(name, draws.UNSEEDED) for name in moved}
        shard.ends = {name: state for name, state in moved.items() if draws.seed_of(name) != draws.UNSEEDED}
        record.is_stateful = bool(shard.ends) or any(record.draws.values())
        # A generator whose library the step has only just imported may not have been drawn from.
        record.is_random = any(name in shard.generators and name not in shard.ends for name in moved)

    # The whole step

    def finish(
        self, records: list[Record], *, skipped: Container[Hashable] = (), is_call: bool = False
    ) -> list[Record]:
        """In the driver, when all shards are done. ``skipped`` is as for `Changes`.

        ``is_call`` is for a memoized call, which has no later calls to show what was a lazy load.
        """
        self._check_for_faults()
        with listeners.unwatched():
            whole = Record([], reaches_out=any(each.reaches_out for each in records))
            whole.draws = {name: seed for each in records for name, seed in each.draws.items()}
            whole.ends = self._shard.ends if self._shard else {}
            pickled = self._compare(whole, skipped, is_call=is_call)
            if pickled and not whole.obstacle:
                try:
                    whole.edits = [["values", private.store(self.key, pickled)]]
                except OSError as error:
                    whole.obstacle = advice.of_full_cache(cause_of(error))
            logs = {os.path.abspath(path) for each in records for path in each.logs}
            finished = [_joined(replace(each, outputs=self._outputs(each, logs)), whole) for each in records]
            if len(finished) > 1:
                finished = _without_each_others_files(finished, logs)
        if self._shard is None:
            listeners.adopt(finished)
        return finished

    def _outputs(self, record: Record, logs: set[str]) -> files.Files:
        """Taken anew, as workers may write to one file or folder. All that is in a folder that the step made counts."""
        paths = dict.fromkeys(record.outputs["paths"])
        for path, size in zip(record.outputs["paths"], record.outputs["sizes"]):
            if size == files.FOLDER[0] and not os.path.islink(path):
                for folder, _, names in os.walk(path):
                    paths.update(dict.fromkeys(os.path.join(folder, name) for name in names))
        left_out = (logs, self._outlook.skipped)
        kept = [path for path in paths if not any(os.path.abspath(path) in each for each in left_out)]
        return files.as_they_are((path for path in kept if "__pycache__" not in path), by_time=False)

    def _compare(self, record: Record, skipped: Container[Hashable] = (), *, is_call: bool = False) -> bytes:
        """Add to ``record`` what this process's objects show, and return the pickle of the edits."""
        try:
            pickled = self._add_changes(record, skipped, is_call=is_call)
        except Exception as error:  # the rows are computed by now, and must not be lost for this
            pickled, record.obstacle = b"", f"what it changes can't be told ({cause_of(error)})."
        record.is_stateful |= bool(pickled or record.obstacle)
        return pickled

    def _add_changes(self, record: Record, skipped: Container[Hashable], *, is_call: bool) -> bytes:
        before, shard = self.before, self._shard
        after = self.after = Moment.of(before.root) if before else None
        if before is None or after is None:
            raise ShimsError("the values that it reaches can't be read")
        first = after if is_call else shard and shard.first
        changes = Changes(
            before.snapshot,
            first.snapshot if first else None,
            after.snapshot,
            is_single_call=self.calls == 1,
            skipped=skipped,
        )
        pickled = changes.settle(reaches_out=record.reaches_out)
        record.after = after.digest
        if shard is not None and after.digest != before.digest:
            has_imported = any(name in sys.modules for name in before.unloaded)
            record.is_left_unset = bool(changes.unset) or changes.has_passing or has_imported or not pickled
            # A step that ran meanwhile may have loaded what this one went on to use.
            record.inputs += self._outlook.inputs(shard.watch.concurrent, {})
        if shard is not None:
            record.imported = _imported(shard.watch)
        self.only_loads = changes.only_loads() and not (shard and shard.ends)
        record.obstacle = self._obstacle(changes, has_seeded_draws=any(record.draws.values()))
        return pickled

    def _obstacle(self, changes: Changes, *, has_seeded_draws: bool) -> str:
        shard = self._shard
        if changes.obstacles:
            return advice.of_changes([each.path for each in changes.obstacles], changes.obstacles[0].why)
        if shard is None:
            return ""
        if self.is_driver and changes.unset and (has_seeded_draws or changes.moves_a_generator()):
            return advice.of_drawing_load(changes.unset[0])
        if shard.watch.concurrent is not None and changes.edited():
            return advice.of_changes(changes.edited(), "another step ran at the same time")
        if self.is_driver and shard.watch.left_in_process():
            return advice.of_process(shard.watch.left_in_process()[0])
        return self._obstacle_in_late_modules(shard)

    def _obstacle_in_late_modules(self, shard: _Shard) -> str:
        """A hit doesn't import those, so it has nowhere to put back what later calls changed in them."""
        now = Moment.of(shard.late.root) if shard.late and self.calls > 1 else None
        if shard.late is None or now is None or self.before is None:
            return ""
        changes = Changes(shard.late.snapshot, None, now.snapshot, skipped=self.before.snapshot.parts)
        paths = changes.edited() + [each.path for each in changes.obstacles]
        return advice.of_late_module(paths[0].partition("]")[2].lstrip(".")) if paths else ""


def _late_modules(shard: _Shard) -> list[Any]:
    names = {*shard.unloaded, *(module for module, _ in shard.watch.imported())}.difference(MAIN)
    return [sys.modules[name] for name in sorted(names) if name in sys.modules and origins.of_module(name) is None]


def _imported(watch: Watch) -> dict[str, str]:
    """As `Record.imported`. A module counts by its source until it is loaded, and by its values from then on."""
    users = {names: answer for names, answer in watch.imported().items() if origins.of_module(names[0]) is None}
    pairs = [(answer, start.describe_import(*names)) for names, answer in users.items()]
    return {conceal(before): conceal(after) for before, after in pairs if before != after}


def _joined(shard: Record, whole: Record) -> Record:
    return replace(
        shard,
        inputs=shard.inputs + whole.inputs,
        is_stateful=shard.is_stateful or whole.is_stateful,
        edits=whole.edits,
        ends=whole.ends,
        obstacle=whole.obstacle,
        is_left_unset=whole.is_left_unset,
        after=whole.after,
        imported=whole.imported,
    )


def _without_each_others_files(records: list[Record], logs: set[str]) -> list[Record]:
    """A file that one worker writes is no input of another that only names it or asks whether it is there."""
    written = logs.union(os.path.abspath(path) for each in records for path in each.outputs["paths"])
    for record in records if written else ():
        for inputs in record.inputs:
            if not inputs["is_opened"]:
                inputs["files"] = files.without(inputs["files"], written)
    return records
