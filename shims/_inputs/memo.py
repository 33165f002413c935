"""One call of a memoized function, for a cache that stores one result for each key by itself.

The rule is that of a step, with one allowance. Programs count on a memoized call to hit when it is repeated, even if
it counts its calls or draws. So a value or a generator that only cached calls have changed goes on counting as it was,
until other code changes it. What a call changed is put back when all is exactly as it was before that call.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import os
from typing import Callable, Hashable, Iterator, NamedTuple

from xxhash import xxh3_128_digest

from .._base.guard import Guard
from .._base.switches import is_on
from .._fingerprint.graph import Named, Node, place_of
from .._fingerprint.graph_hash import hash_graph, with_digests
from .._fingerprint.walk import Walk
from . import draws, files, hit, listeners, private, record, start
from .job import Job
from .lookup import Lookup
from .questions import conceal
from .record import Inputs, Record
from .skipped import Layout
from .start import Moment, Outlook, StepWalk

GIVEN = "<objects>"  # the root's field for arguments, which always count as they are
_LOADS = 64  # a value that more calls have changed, while reading files, is taken for a log
_KEPT = 100_000


class _Changed(NamedTuple):
    """A value that only cached calls have changed, since each of them first saw it."""

    digest: Hashable
    first: dict[str, Hashable]  # by the name of each function that changed it: the digest before
    inputs: list[Inputs]  # what those calls read, and so may have put into it


class _Before(NamedTuple):
    live: Hashable
    counted: Hashable


# By an object's place, or a generator's name. It holds no object: should another take over the id, its digest differs.
_changed: dict[Hashable, _Changed] = {}


class Memo:
    def __init__(self, root: Named, function: str, keyed: Callable[[Walk, bytes], None]) -> None:
        """``function`` is the name under which the cache knows it."""
        self._root, self._function = root, function
        self._found: Lookup | None = None
        self._hit_file = ""
        self._reserved = ""
        with listeners.unwatched(), StepWalk(root) as walk:
            self._live = hash_graph(walk).hex()
            self._inherited = self._count_as_before(walk)
            observes = is_on("SHIMS_OBSERVE", default=True)
            digest = xxh3_128_digest(marshal.dumps((walk.nodes[0].digest, walk.facts.environment(), observes), 2))
            self.key = digest.hex()
            self.error = walk.first_failure()
            self._conditions = start.conditions(walk)
            keyed(walk, digest)

    # Looking up

    def reasons_to_run(self, folder: str, *, only_asks: bool) -> list[str] | None:
        """None for a hit. With ``only_asks``, nothing is put back."""
        found = self._found = Lookup(
            folder, self.key, 0, self._conditions, functools.partial(_counted_seed, self._function)
        )
        records = next(found.results(), None)
        if records is None:
            return found.reasons
        stored, effects = records[0], hit.Effects([], {})
        self._hit_file = found.paths[id(stored)]
        if (stored.obstacle or stored.edits or stored.ends) and stored.before == self._exactly(stored, draws.seed_of):
            if stored.obstacle:
                found.orphan = []
                return [hit.warn_of_obstacle(self._root.name, stored)]
            return None if self._put_back(stored, only_asks=only_asks) else [hit.NOT_HERE]
        hit.put_back(effects, records)
        return None

    def was_replaced(self) -> bool:
        """Whether another process has stored its own result since the look-up."""
        return bool(self._hit_file) and files.state(self._hit_file) == files.ABSENT

    def gone_file_behind(self, error: BaseException) -> str | None:
        return None if self._found is None else self._found.gone_file_behind(error)

    def _put_back(self, stored: Record, *, only_asks: bool) -> bool:
        with listeners.unwatched(), StepWalk(self._root) as walk:
            moment = Moment(walk, hash_graph(walk).hex(), is_start=True)
            before = self._before(walk)
        effects = hit.effects_of(stored, self.key, moment)
        if effects is None or only_asks:
            return effects is not None
        hit.put_back(effects, [stored])
        with Guard("a cache hit"), listeners.unwatched():  # which must stand by now
            self._note_changes(before, Moment.of(self._root), stored)
        return True

    def _exactly(self, stored: Record, seed_of: Callable[[str], str | None]) -> str:
        return conceal((self._live, [seed_of(name) for name in sorted(stored.draws)]))

    # Computing

    @contextlib.contextmanager
    def computing(self, folder: str, file: str, own: list[str | Layout], paths: list[str]) -> Iterator[None]:
        """Around the call that stores ``file`` in ``folder``. It is given ``paths``; ``own`` are the cache's."""
        self._hit_file = ""
        with listeners.unwatched(), StepWalk(self._root) as walk:
            moment = Moment(walk, hash_graph(walk).hex(), is_start=True)
            job = Job(self.key, moment, Outlook(walk, own, paths), self._conditions)
            arguments = {place_of(node.obj) for node in _given(walk)}
            before = self._before(walk)
        job.begin(None)
        with job.watching():
            yield
        listeners.adopt([Record(self._inherited)])
        (stored,) = job.finish([job.end()], skipped=arguments, is_call=True)
        with listeners.unwatched():
            stored.before = self._exactly(stored, lambda name: job.seeds.get(name, draws.UNSEEDED))
            stored.draws = {name: str(before[name].counted) if name in before else "" for name in stored.draws}
            self._note_changes(before, job.after, stored)
            stored.inputs += self._inherited
            stored.result, stored.rows, stored.file = self.key, self.key, file
            stored.size = files.state(os.path.join(folder, file))[0]
            if self._reserved and stored.size >= 0:
                record.write(folder, self.key, stored, reserved=self._reserved)

    @contextlib.contextmanager
    def storing(self, folder: str) -> Iterator[None]:
        """Around the cache's writing of the result. Of two processes that do so at once, neither keeps a record."""
        with listeners.unwatched():
            for _, earlier in record.read(folder, self.key):
                for _, digest in earlier.edits:
                    private.remove(self.key, digest)
            self._reserved = record.reserve(folder)
            try:
                yield
            finally:
                if files.state(self._reserved) == files.ABSENT:
                    record.remove_all(folder)

    # Counting as before

    def _count_as_before(self, walk: Walk) -> list[Inputs]:
        """Returns what earlier calls may have loaded into the values that this is done for."""
        digests: dict[Node, bytes] = {}
        inputs: dict[int, Inputs] = {}
        for node in _changeable(walk) if _changed else ():
            changed = _counted(self._function, place_of(node.obj), node.digest)
            if changed:
                digests[node] = changed.first[self._function]  # type: ignore[assignment]
                if len(changed.inputs) <= _LOADS:
                    inputs.update({id(each): each for each in changed.inputs})
        if digests:
            with_digests(walk, digests)
        return list(inputs.values())

    def _before(self, walk: Walk) -> dict[Hashable, _Before]:
        """Of a sealed walk, whose digests it changes."""
        live = {node: node.digest for node in _changeable(walk)}
        self._count_as_before(walk)
        found = {place_of(node.obj): _Before(digest, node.digest) for node, digest in live.items()}
        return {
            **found,
            **{name: _Before(draws.seed_of(name), _counted_seed(self._function, name)) for name in draws.states()},
        }

    def _note_changes(self, before: dict[Hashable, _Before], after: Moment | None, stored: Record) -> None:
        now: dict[Hashable, Hashable] = {name: draws.seed_of(name) for name in stored.draws}
        now.update({place: part.digest for place, part in after.snapshot.parts.items()} if after else {})
        inputs = [each for each in stored.inputs if each["answers"] or each["files"]["paths"]]
        if len(_changed) > _KEPT:
            _changed.clear()
        for place, digest in now.items():
            was, old = before.get(place), _changed.get(place)
            if was is not None and was.live != digest:
                first, earlier = (old.first, old.inputs) if old and old.digest == was.live else ({}, [])
                new = [each for each in inputs if each not in earlier] if len(earlier) <= _LOADS else []
                _changed[place] = _Changed(digest, {self._function: was.counted, **first}, earlier + new)


def _counted(function: str, place: Hashable, live: Hashable) -> _Changed | None:
    """None unless this function has changed the value, and no other code has since."""
    changed = _changed.get(place)
    return changed if changed and changed.digest == live and function in changed.first else None


def _counted_seed(function: str, name: str) -> str:
    live = draws.seed_of(name)
    changed = _counted(function, name, live)
    return str(changed.first[function]) if changed else live


def _given(walk: Walk) -> set[Node]:
    """The root, and the arguments with their data."""
    given = {walk.nodes[0]}
    todo = [kid for kid in walk.nodes[0].kids if kid.obj is walk.obj.fields.get(GIVEN)]
    while todo:
        node = todo.pop()
        if node not in given and node.parts.kind not in ("class", "function"):
            given.add(node)
            todo += node.kids
    return given


def _changeable(walk: Walk) -> list[Node]:
    given = _given(walk)
    return [node for node in walk.nodes if node not in given and type(node.obj) is not memoryview]
