"""One call of a memoized function, for a cache that stores results by itself and replays nothing on a hit.

A program that is right under such a cache can't depend on what a call leaves behind. So a value that the function has
been seen to change, such as a counter or a lazy model, goes on counting as it was before, until other code changes it.
"""

from __future__ import annotations

import contextlib
import marshal
import os
from typing import Any, Callable, Hashable, Iterator, NamedTuple

from xxhash import xxh3_128_digest

from .._base.errors import ShimsError
from .._base.switches import is_on
from .._fingerprint.graph import Named, Node, place_of
from .._fingerprint.seal import seal, with_digests
from .._fingerprint.walk import Walk, failure
from . import hooks, record
from .job import Outlook, describe_source, unloaded_in
from .lookup import Lookup
from .record import Record
from .skipped import Layout
from .watch import Inputs

GIVEN = "<objects>"  # the root's field for arguments, which always count as they are
_LOADS = 64  # a value that more calls have changed, while reading files, is taken for a log


class _CallWalk(Walk):
    is_watched = True


class _Changed(NamedTuple):
    """A value that only cached calls have changed, since each of them first saw it."""

    obj: Any  # kept alive, so that its id stays its own
    digest: bytes
    first: dict[int, tuple[Any, bytes]]  # by the id of each function that changed it: that, and the digest before
    inputs: list[Inputs]  # what those calls read, and so may have put into it


class _Before(NamedTuple):
    obj: Any
    live: bytes
    counted: bytes


_changed: dict[Hashable, _Changed] = {}


class Memo:
    def __init__(self, root: Named, function: Any, keyed: Callable[[Walk, bytes], None]) -> None:
        self._root, self._function = root, function
        with hooks.unwatched(), _CallWalk(root, keep_going=True) as walk:
            seal(walk)
            self._inherited = self._count_as_before(walk)
            observes = is_on("SHIMS_OBSERVE", default=True)
            digest = xxh3_128_digest(marshal.dumps((walk.nodes[0].digest, walk.facts.environment(), observes), 2))
            self.key = digest.hex()
            self.error: ShimsError | None = failure(*walk.failures[0]) if walk.failures else None
            keyed(walk, digest)

    def look_up(self, folder: str) -> Lookup:
        found = Lookup(folder, self.key, 0, promises=False)
        with hooks.unwatched():
            found.search()
        return found

    @contextlib.contextmanager
    def computing(self, folder: str, file: str, own: list[str | Layout], paths: list[str]) -> Iterator[None]:
        """Around the call that stores ``file`` in ``folder``. It is given ``paths``; ``own`` are the cache's."""
        with hooks.unwatched(), _CallWalk(self._root, keep_going=True) as walk:
            seal(walk)
            live = {node: node.digest for node in _changeable(walk)}
            self._count_as_before(walk)
            before = {place_of(node.obj): _Before(node.obj, digest, node.digest) for node, digest in live.items()}
            outlook, modules = Outlook(walk, own, observes=is_on("SHIMS_OBSERVE", default=True)), unloaded_in(walk)
            watch = outlook.watch(lambda *names: describe_source(*names, found=modules), "source", paths)
            earlier = [found for _, found in record.read(folder, self.key)]
            record.remove_all(folder)  # first, so that a kill never leaves one beside another's result
        try:
            with outlook.watching(watch):
                yield
        except Exception:
            for found in earlier:
                record.write(folder, self.key, found)
            raise
        with hooks.unwatched():
            inputs = outlook.inputs(watch, modules)
            self._note_changes(before, [each for each in inputs if each["answers"] or each["files"]["paths"]])
            hooks.adopt(self._inherited)
            with contextlib.suppress(OSError):  # a result that couldn't be stored
                size = os.path.getsize(os.path.join(folder, file))
                stored = Record([*inputs, *self._inherited], {}, result=self.key, rows=self.key, file=file, size=size)
                record.write(folder, self.key, stored)

    def _count_as_before(self, walk: Walk) -> list[Inputs]:
        """Returns what earlier calls may have loaded into the values that this is done for."""
        digests, inputs = {}, {}
        for node in _changeable(walk) if _changed else ():
            changed = _changed.get(place_of(node.obj))
            if changed and changed.digest == node.digest and id(self._function) in changed.first:
                digests[node] = changed.first[id(self._function)][1]
                inputs.update({id(each): each for each in changed.inputs if len(changed.inputs) <= _LOADS})
        if digests:
            with_digests(walk, digests)
        return list(inputs.values())

    def _note_changes(self, before: dict[Hashable, _Before], inputs: list[Inputs]) -> None:
        with contextlib.suppress(ShimsError), _CallWalk(self._root, keep_going=True) as walk:
            seal(walk)
            for node in _changeable(walk):
                was, old = before.get(place_of(node.obj)), _changed.get(place_of(node.obj))
                if was is not None and was.live != node.digest:
                    first, earlier = (old.first, old.inputs) if old and old.digest == was.live else ({}, [])
                    first = {id(self._function): (self._function, was.counted), **first}
                    _changed[place_of(node.obj)] = _Changed(
                        node.obj, node.digest, first, (earlier + inputs)[: _LOADS + 1]
                    )


def _changeable(walk: Walk) -> list[Node]:
    """All but the root, and the arguments with their data. A view that is kept would stop a bytearray from growing."""
    given = {walk.nodes[0]}
    todo = [kid for kid in walk.nodes[0].kids if kid.obj is walk.obj.fields.get(GIVEN)]
    while todo:
        node = todo.pop()
        if node not in given and node.parts.kind not in ("class", "function"):
            given.add(node)
            todo += node.kids
    return [node for node in walk.nodes if node not in given and type(node.obj) is not memoryview]
