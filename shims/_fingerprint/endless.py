"""Refusing an object whose state has no end, soon, and without a limit that real data could meet.

Real data is there before the walk. Endless state is made up as it is read, each part by the one before.
"""

from __future__ import annotations

import gc
import sys
import time
from itertools import islice
from typing import Any, Callable, Iterator

from .._base.catalog import entry_of
from .._base.errors import ShimsError
from .._loader.references import has_exact_counts
from .graph import Node, Walker
from .rules import RULES

GENERATIONS = 1000  # pickle itself gives up before this depth
ITEMS_WITHOUT_LENGTH = 5_000_000
_MADE_UP = 1_000_000  # objects in one probe; with as many, a few generations are enough
_FEW = 8
_FIRST_CHECK = 0.1  # seconds
_CONTAINERS = (list, tuple, dict, set, frozenset)
_TRIED = 4  # parts at each end of an object
_LOOKS = 20_000  # objects in one probe


class Endless(ShimsError):
    def __str__(self) -> str:
        return "its state seems to have no end: reading it makes ever more objects. Give its type a shims.identity."


def listed(items: Iterator[Any], owner: Any) -> list[Any]:
    """The items that its pickle has."""
    limit = ITEMS_WITHOUT_LENGTH + (len(owner) if hasattr(type(owner), "__len__") else 0)
    found = list(islice(items, limit + 1))
    if len(found) > limit:
        raise Endless
    return found


class Guard:
    """The walk calls `check` once it is past `due`. That changes no key, so the clock may say when."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self.due = self._start + _FIRST_CHECK
        self._most = 0

    def check(self, walk: Walker, node: Node) -> None:
        # A last resort: no data has many more parts than the process had blocks of memory.
        self._most = self._most or (10 * sys.getallocatedblocks() or sys.maxsize) + 1_000_000
        if len(walk.nodes) > self._most:
            raise Endless
        if has_exact_counts():
            was_on = gc.isenabled()
            gc.disable()
            try:
                gc.collect(0)
                _probe(walk, [node.obj, *(each.obj for each in walk.nodes[-_TRIED:])])
            finally:
                gc.enable() if was_on else None
        self.due = time.monotonic() + (time.monotonic() - self._start) / 4


def _probe(walk: Walker, starts: list[Any]) -> None:
    """Depth first, through what is made up."""
    stack, count = [(obj, 0) for obj in _ends(_opened(starts, lambda part: True, _TRIED))], 0
    for _ in range(_LOOKS):
        if not stack:
            return
        obj, generation = stack.pop()
        if generation > GENERATIONS or (generation > _FEW and count > _MADE_UP):
            raise Endless
        made = _made_up(walk, obj)
        count += len(made)
        stack += [(part, generation + 1) for part in _ends(made)]


def _made_up(walk: Walker, obj: Any) -> list[Any]:
    """The parts that reading it creates, which the garbage collector shows as its youngest generation."""
    if RULES.find(type(obj)) or any(entry_of(view.__module__) for view, _ in walk.plan(type(obj)).views):
        return []
    gc.collect(0)
    try:
        parts = walk.plan(type(obj)).whole(walk, obj)
    except Exception:  # the walk will report it
        return []
    young = set(map(id, gc.get_objects(0)))
    return _opened(list(parts.content.values()), lambda part: id(part) in young, None)


def _opened(parts: list[Any], is_wanted: Callable[[Any], bool], limit: int | None) -> list[Any]:
    """With each container's content in its place."""
    found, seen = [], set()
    for part in islice(parts, None if limit is None else _LOOKS):
        if id(part) not in seen and is_wanted(part):
            seen.add(id(part))
            if type(part) in _CONTAINERS:
                parts += islice(part.values() if type(part) is dict else part, limit)
            else:
                found.append(part)
    return found


def _ends(parts: list[Any]) -> list[Any]:
    return parts if len(parts) <= 2 * _TRIED else parts[:_TRIED] + parts[-_TRIED:]
