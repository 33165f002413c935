"""xxhash: a running hash can't be pickled or read. `_hashes` says what can be done."""

from __future__ import annotations

import xxhash

import shims

from . import _hashes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TYPES = (xxhash.xxh32, xxhash.xxh64, xxhash.xxh3_64, xxhash.xxh3_128)


def _identity(running: Any) -> Any:
    return {"seed": running.seed, "answers": _hashes.answers(running)}  # `reset` goes back to the seed


def _reduce(running: Any) -> Any:
    return _hashes.as_new(running, type(running), b"", running.seed)


for _cls in _TYPES:
    shims.identity(_cls)(_identity)


def sample() -> Any:
    return xxhash.xxh64(seed=1)


def install() -> None:
    for cls in _TYPES:
        _hashes.recipe_on_first_pickle(cls, _reduce)
