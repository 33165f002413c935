"""Refusing an object whose state has no end, before it fills the memory.

    class Endless:
        def __reduce__(self):
            return Endless, (Endless(),)

Reading this object makes a new one, reading that makes another, and the walk would never finish. A limit on depth or
size would stop it, but would also refuse real data. The difference is that real data exists before the walk, while
endless state is made up as it is read. So once a walk has run for a while, a *probe* follows only the parts that
reading creates. The parts that are made by reading an object are one *generation* after that object, and an object with
too many generations is refused.
"""

from __future__ import annotations

import gc
import sys
import time
from itertools import islice
from typing import Any, Callable, Iterator, TypeVar

from .._base.catalog import entry_of
from .._base.errors import ShimsError
from .._loader.references import has_exact_counts
from .graph import Node, Walker
from .rules import RULES

T = TypeVar("T")

_MOST_GENERATIONS = 1000  # pickle itself gives up before this depth
_MOST_EXTRA_ITEMS = 5_000_000  # that a pickle may yield beyond the object's length
# State that grows in width is refused sooner: after a few generations, if they have made up very many objects.
_FEW_GENERATIONS = 8
_MANY_OBJECTS = 1_000_000

_FIRST_CHECK = 0.1  # seconds into the pass
_CHECK_INTERVAL = 0.25  # as a share of the time that the pass has taken so far
_PROBE_LENGTH = 20_000  # objects that one probe reads
_PARTS_PER_END = 4  # of an object with many parts, a probe follows so many of the first and of the last
_CONTAINERS = (list, tuple, dict, set, frozenset)


class Endless(ShimsError):
    """The refusal. The walk adds the object's path."""

    def __str__(self) -> str:
        return "its state seems to have no end: reading it makes ever more objects. Give its type a shims.identity."


def listed(items: Iterator[T], owner: Any) -> list[T]:
    """Return as a list the items that the pickle of ``owner`` yields. Raise `Endless` if there are far too many."""
    limit = _MOST_EXTRA_ITEMS
    if hasattr(type(owner), "__len__"):
        limit += len(owner)
    taken = list(islice(items, limit + 1))
    if len(taken) > limit:
        raise Endless
    return taken


class Watchdog:
    """Checks one pass of a walk now and then. The walk calls `check` whenever the monotonic clock is past ``due``.

    A check changes no key, so it is safe to let the clock decide when one is made.
    """

    def __init__(self) -> None:
        self._start = time.monotonic()
        self.due = self._start + _FIRST_CHECK
        self._most_nodes: int | None = None

    def check(self, walk: Walker, node: Node) -> None:
        """Raise `Endless` if ``node``, which is about to be described, or one of the newest nodes seems endless."""
        if self._most_nodes is None:
            self._most_nodes = _most_plausible_nodes()
        if len(walk.nodes) > self._most_nodes:
            raise Endless
        if has_exact_counts():  # the probe relies on the garbage collector of ordinary CPython
            was_collecting = gc.isenabled()
            gc.disable()  # a collection during the probe would make new objects look old
            try:
                gc.collect(0)
                _probe(walk, [node.obj, *(newest.obj for newest in walk.nodes[-_PARTS_PER_END:])])
            finally:
                if was_collecting:
                    gc.enable()
        now = time.monotonic()
        self.due = now + (now - self._start) * _CHECK_INTERVAL


def _most_plausible_nodes() -> int:
    """Return a limit of last resort: no real data has many more parts than the process has blocks of memory."""
    blocks = sys.getallocatedblocks()
    if blocks == 0:  # this interpreter doesn't count them
        return sys.maxsize
    return 10 * blocks + 1_000_000


def _probe(walk: Walker, starts: list[object]) -> None:
    """Follow made-up parts from some objects, depth first, and raise `Endless` if they go on for too long."""
    first_objects = _flattened(starts, lambda part: True, per_container=_PARTS_PER_END)
    stack = [(obj, 0) for obj in _both_ends(first_objects)]
    objects_made = 0
    for _ in range(_PROBE_LENGTH):
        if not stack:
            return
        obj, generation = stack.pop()
        if generation > _MOST_GENERATIONS or (generation > _FEW_GENERATIONS and objects_made > _MANY_OBJECTS):
            raise Endless
        made = _made_up_parts(walk, obj)
        objects_made += len(made)
        stack += [(part, generation + 1) for part in _both_ends(made)]


def _made_up_parts(walk: Walker, obj: object) -> list[object]:
    """Describe an object, and return the parts that didn't exist before. Our own rules and shims aren't probed."""
    if RULES.find(type(obj)):
        return []
    plan = walk.plan(type(obj))
    if any(entry_of(describe.__module__) for describe, _ in plan.views):
        return []
    # `gc.get_objects(0)` lists only what was made since the last collection.
    gc.collect(0)
    try:
        parts = plan.whole(walk, obj)
    except Exception:  # the walk will report it
        return []
    new_ids = set(map(id, gc.get_objects(0)))
    return _flattened(list(parts.content.values()), lambda part: id(part) in new_ids, per_container=None)


def _flattened(parts: list[Any], is_wanted: Callable[[object], bool], per_container: int | None) -> list[object]:
    """Return the wanted parts, with the wanted items of each built-in container in place of the container.

    The list ``parts`` is the queue, and grows. ``per_container`` limits how many items are taken from one container.
    """
    leaves = []
    seen_ids = set()
    most_parts = None if per_container is None else _PROBE_LENGTH
    for part in islice(parts, most_parts):
        if id(part) in seen_ids or not is_wanted(part):
            continue
        seen_ids.add(id(part))
        if type(part) is dict:
            parts.extend(islice(part.values(), per_container))
        elif type(part) in _CONTAINERS:
            parts.extend(islice(part, per_container))
        else:
            leaves.append(part)
    return leaves


def _both_ends(parts: list[object]) -> list[object]:
    if len(parts) <= 2 * _PARTS_PER_END:
        return parts
    return parts[:_PARTS_PER_END] + parts[-_PARTS_PER_END:]
