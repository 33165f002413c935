"""What a step tells `why` of itself."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from .checkpoints import NOTHING_KEPT, Kept


class Miss(NamedTuple):
    """What the cache knows by itself of why a step computes."""

    reasons: Sequence[str] = ()  # why the newest record of the step's key can't be used, if there is one
    reasons_by_record: Mapping[str, Sequence[str]] = {}  # the same for each record, by the name of its file
    kept: Kept = NOTHING_KEPT
    is_unconditional: bool = False  # whether the reasons hold whatever has changed, as when caching is disabled


class Stored(NamedTuple):
    """The result that a step has loaded or computed."""

    record_paths: Sequence[str]
    seconds: float  # that it took to compute; -1 if unknown
    lazy_loads: Sequence[str] = ()  # the paths of what the computation loaded, and a hit would leave unset
