"""One call of a memoized function. This is for joblib what `step` is for datasets.

joblib itself stores and loads one result for each key, in a folder of its own. `Memo` supplies the key, keeps a record
in that folder, and says whether the stored result is still valid::

    memo = Memo(call, on_key)                         # memo.key names the folder
    if memo.reasons_to_run(folder, only_asks=False) is not None:
        with memo.computing(folder, file):
            result = function(...)
            with memo.storing(folder):
                ...                                   # joblib writes the result

The rule is that of a step, with one allowance. Programs count on a memoized call to hit when it is repeated, even if it
counts its calls or draws random numbers. So a value or a generator that only memoized calls have changed goes on
counting as it was: see `baselines`. A hit replays the call's side effects only if all is *exactly* as it was before the
stored call, as when an unchanged script is run again.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import time
from typing import Callable, Hashable, Iterator, Mapping, NamedTuple

from xxhash import xxh3_128_digest

from .._base.guard import Guard
from .._base.switches import is_on
from .._fingerprint.graph import MARSHAL_VERSION, Named, place_of
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk
from . import conditions, draws, files, hit, listeners, picked, private, record
from .baselines import Baselines, DigestsByPlace
from .job import Job
from .lookup import Lookup
from .outcome import Stored
from .questions import conceal
from .record import Record
from .skipped import Layout
from .walks import StepValues, StepWalk
from .watch_setup import WatchSetup

ARGUMENTS_FIELD = "<objects>"  # the root's field for the call's arguments, which always count as they are
# A condition; see `conditions`. A file that the call found beside its script, as through `sys.path[0]`, is recorded by
# its absolute path. In a copy of the project the call would find another file, so the record must not hold there.
_PLACE = "the place of its script, as it found files by absolute paths"


class MemoizedCall(NamedTuple):
    root: Named
    function: object
    arguments: Mapping[str, object]  # by name
    argument_paths: list[str]  # those arguments that may be paths
    function_id: str  # the cache's name for the function
    script: str  # the path of the function's script if a copy of that script may find the result, or else empty
    parent_folder: str  # of the result's folder; empty if no record is to be written
    own_paths: list[str | Layout]  # the cache's own files


class _Start(NamedTuple):
    """What is read from the values before the function runs."""

    job: Job
    argument_places: set[Hashable]
    digests: DigestsByPlace
    held_paths: list[str]


class Memo:
    """The key and the record of one call."""

    def __init__(self, call: MemoizedCall, on_key: Callable[[Walk, bytes], None]) -> None:
        """``on_key`` is called with the hashed walk and the key."""
        self._call = call
        self._root = root = call.root
        self._script = script = call.script
        self._baselines = Baselines(call.function_id, ARGUMENTS_FIELD)
        self._start: _Start | None = None
        self._lookup: Lookup | None = None
        self._path_of_hit = ""  # the file of the record that the look-up found
        self.stored = Stored([], -1.0)  # the result, once it has been found or computed
        self._reservation = ""  # from `record.reserve`

        with listeners.unwatched(), StepWalk(root) as walk:
            self._real_digest = hash_graph(walk).hex()  # without baselines
            self._inherited_inputs = self._baselines.apply(walk)
            is_observing = is_on("SHIMS_OBSERVE", default=True)
            key_parts = (walk.nodes[0].digest, walk.facts.environment(), is_observing)
            digest = xxh3_128_digest(marshal.dumps(key_parts, MARSHAL_VERSION))
            self.key = digest.hex()
            self.error = walk.first_failure()  # set if some part can't be read, and so is missing from the key
            self._conditions = dict(conditions.of_walk(walk))
            if script:
                self._conditions[_PLACE] = lambda: conceal(script)
            on_key(walk, digest)

            # With no result under the key the call is sure to miss, and this walk can serve for that too.
            can_serve = call.parent_folder and not self._baselines.are_applied and self.error is None
            if can_serve and not os.access(call.parent_folder + os.sep + self.key, os.F_OK):
                self._start = self._read_start(walk, self._real_digest)

    # Looking up

    def reasons_to_run(self, folder: str, *, only_asks: bool) -> list[str] | None:
        """Return None for a hit, which sets `stored`; or else the reasons for the miss, of which there may be none.

        A hit replays the call's side effects, unless the program ``only_asks`` whether the call would hit.
        """
        lookup = self._lookup = Lookup(folder, self.key, conditions=self._conditions, seed_of=self._baselines.seed_of)
        records = next(lookup.results(), None)
        if records is None:
            return lookup.reasons
        stored = records[0]
        self._path_of_hit = lookup.path_of(stored)
        self.stored = Stored([self._path_of_hit], stored.seconds)

        has_side_effects = bool(stored.obstacle or stored.edits or stored.ends)
        if not has_side_effects or stored.before != self._exact_digest(stored, draws.seed_of):
            hit.replay(hit.SideEffects([], {}), records)  # A step around this call still inherits its inputs.
            return None
        if stored.obstacle:
            lookup.orphan = []
            hit.warn_that_it_runs_each_time(self._root.name, stored)
            return [stored.cause_of_obstacle]
        if not self._replay(stored, only_asks=only_asks):
            return [hit.CHANGES_UNAVAILABLE]
        return None

    def was_replaced(self) -> bool:
        """Whether another process has stored its own result since the look-up."""
        return bool(self._path_of_hit) and files.state(self._path_of_hit) == files.ABSENT

    def missing_input_named_by(self, error: BaseException) -> str | None:
        """Return the missing input that ``error`` is about, if the stored result may be used in spite of that."""
        if self._lookup is None:
            return None
        return self._lookup.missing_input_named_by(error)

    def _replay(self, stored: Record, *, only_asks: bool) -> bool:
        """Replay the side effects of the stored call. Returns whether they are available."""
        with listeners.unwatched(), StepWalk(self._root) as walk:
            values = StepValues(walk, hash_graph(walk).hex(), is_start=True)
            digests_before = self._baselines.digests_before_call(walk, draws.seeds_in(draws.states()))
        effects = hit.load_side_effects(stored, self.key, values)
        if effects is None:
            return False
        if only_asks:
            return True
        hit.replay(effects, [stored])
        with Guard("a cache hit"), listeners.unwatched():  # The values have changed, so the hit must stand.
            self._baselines.update(digests_before, StepValues.read(self._root), stored)
        return True

    def _exact_digest(self, stored: Record, seed_of: Callable[[str], str]) -> str:
        """Return the value for `Record.before`: a digest of the code, values and used generators, without baselines."""
        seeds = [seed_of(name) for name in sorted(stored.draws)]
        return conceal((self._real_digest, seeds))

    # Computing

    def _read_start(self, walk: Walk, digest: str) -> _Start:
        call = self._call
        values = StepValues(walk, digest, is_start=True)
        setup = WatchSetup(
            walk, call.own_paths, call.argument_paths, picked.of_call(walk, call.function, call.arguments)
        )
        job = Job(self.key, values, setup, self._conditions)
        argument_places = {place_of(node.obj) for node in self._baselines.argument_nodes(walk)}
        digests = self._baselines.digests_before_call(walk, job.seeds)
        return _Start(job, argument_places, digests, [*walk.facts.strings, *call.argument_paths])

    @contextlib.contextmanager
    def computing(self, folder: str, file: str) -> Iterator[None]:
        """Observe the call, and then write its record. Within this context, the cache stores ``file`` in ``folder``."""
        self._path_of_hit = ""
        start, self._start = self._start, None
        if start is None:
            with listeners.unwatched(), StepWalk(self._root) as walk:
                start = self._read_start(walk, hash_graph(walk).hex())
        job, argument_places, digests_before, held_paths = start

        job.begin(None)
        began = time.monotonic()
        with job.watching():
            yield
        seconds = round(time.monotonic() - began, 3)

        listeners.adopt([Record(self._inherited_inputs)])
        (new_record,) = job.finish([job.end()], uncompared=argument_places, is_memoized_call=True)
        with listeners.unwatched():
            self._account_for_baselines(new_record, job, digests_before)
            if self._script and _is_portable(new_record, held_paths, self._script):
                new_record.conditions.pop(_PLACE, None)
            new_record.seconds = seconds
            self.stored = Stored([self._write(new_record, folder, file)], seconds, job.lazy_loads)

    @contextlib.contextmanager
    def storing(self, folder: str) -> Iterator[None]:
        """Wrap the cache's writing of the result, so that no record ever lies beside the result of another run.

        If two processes write at the same time, neither keeps a record.
        """
        with listeners.unwatched():
            self._reservation, replaced = record.reserve(folder)
            for earlier in replaced:
                for digest in earlier.private_digests:
                    private.remove(self.key, digest)
            try:
                yield
            finally:
                if files.state(self._reservation) == files.ABSENT:  # Another process has reserved the folder since.
                    record.remove_all(folder)

    def _account_for_baselines(self, new_record: Record, job: Job, digests_before: DigestsByPlace) -> None:
        """Make the record name the generators by their baselines, as a look-up will, and update the baselines."""
        new_record.before = self._exact_digest(new_record, lambda name: job.seeds.get(name, draws.UNSEEDED))
        counted_seeds = {}
        for name in new_record.draws:
            digests = digests_before.get(name)  # None if the call imported the generator's library
            counted_seeds[name] = str(digests.counted) if digests else draws.UNSEEDED
        new_record.draws = counted_seeds
        self._baselines.update(digests_before, job.after, new_record)
        new_record.inputs += self._inherited_inputs

    def _write(self, new_record: Record, folder: str, file: str) -> str:
        """Call `record.write`, if the cache has stored the result and the folder is still reserved for this process."""
        new_record.result = self.key
        new_record.rows = self.key
        new_record.file = file
        state = files.state(os.path.join(folder, file))
        new_record.size = state.size
        if self._reservation and state.is_file:
            return record.write(folder, self.key, new_record, reserved=self._reservation)
        return ""


def _is_portable(stored: Record, held_paths: list[str], script: str) -> bool:
    """Whether each path in a record is relative, or lies under an absolute path that the call's code or values hold.

    The call would come to the same path in a copy of the project. A held path above the script, such as "/" or "/home",
    is no evidence of that, since all of the project lies under it.
    """
    paths = [*stored.outputs["paths"]]
    for inputs in stored.inputs:
        paths += inputs["files"]["paths"]
        for _, arguments, _ in inputs["answers"]:
            paths += [argument for argument in arguments if isinstance(argument, str)]
    absolute = [path for path in held_paths if os.path.isabs(path) and "\0" not in path]
    held = tuple(_as_prefix(path) for path in absolute if not script.startswith(_as_prefix(os.path.realpath(path))))
    return all(_as_prefix(path).startswith(held) for path in paths if os.path.isabs(path))


def _as_prefix(path: str) -> str:
    """The path with a separator at its end, so that "/data" is no prefix of "/database"."""
    return os.path.join(path, "")
