"""Which filters are not worth storing: the quick ones that another step makes again and again.

A function may ``filter`` a small dataset for each of its rows. To store each of those results takes longer than to
compute it, and fills the folder, which every later call has to list. The outer step's record covers all that they read
and do. So once a function has been quick `_ENOUGH` times in a row on one input, its further results stay in memory.

That is not done for a ``map``, as no step on a dataset in memory is cached. A filtered dataset still has its files.
"""

from __future__ import annotations

from typing import Hashable

from ..._inputs import listeners

REASON = "it is quick, and is called again and again inside another step, so its results are not stored"

_ENOUGH = 20
_QUICK_SECONDS = 0.05
_MAX_REMEMBERED = 1000

_streaks: dict[Hashable, int] = {}  # by the function and the input


def is_quick(call: Hashable) -> bool:
    return bool(listeners.active) and _streaks.get(call, 0) >= _ENOUGH


def count(call: Hashable, seconds: float) -> None:
    """Count a computation that did nothing but return rows. A slow one ends the streak."""
    if not listeners.active:
        return
    if len(_streaks) >= _MAX_REMEMBERED:
        _streaks.clear()
    _streaks[call] = _streaks.get(call, 0) + 1 if seconds < _QUICK_SECONDS else 0
