"""Skipping a step: doing to the process what it did, as far as its record says."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base.errors import warn_once
from . import changes, draws, listeners, lookup, private
from .editables import Edit
from .record import Record
from .start import Moment

NOT_HERE = "what it changed was stored by another user or on another machine, or has been deleted from SHIMS_CACHE"


class Effects(NamedTuple):
    """What a hit puts back."""

    edits: list[tuple[Any, Any]]
    generators: draws.States

    @property
    def can_be_rewound(self) -> bool:
        """Whether `Snapshot.rewind` would undo all that a call of the step changes."""
        return all(isinstance(edit, Edit) and edit.removed is not None for _, edit in self.edits)


def effects_of(record: Record, key: str, before: Moment | None) -> Effects | None:
    """None if the private file is missing, or if what is stored doesn't fit the objects of ``before``."""
    edits = []
    for _, digest in record.edits[:1]:
        with listeners.unwatched():
            edits = private.load(key, digest, before.snapshot.addresses() if before else {})
    if edits is None or not changes.fit(edits):
        return None
    return Effects(edits, record.ends)


def put_back(effects: Effects, records: list[Record]) -> None:
    """All or nothing: after a fault the step is computed, and must find its values as they were."""
    for before, after in records[0].imported.items():
        lookup.would_be[before] = lookup.WouldBe(after, [])
    listeners.adopt(records)
    undo = changes.inverse(effects.edits)
    generators = draws.states() if effects.generators else {}
    try:
        draws.put(effects.generators)
        changes.put_back(effects.edits)
    except Exception:
        draws.put(generators)
        changes.put_back(undo)
        raise


def warn_of_obstacle(name: str, record: Record) -> str:
    """Returns the reason for `why`."""
    warn_once(f"{name} runs each time: {record.obstacle}")
    return record.cause_of_obstacle


def warn_of_orphan(name: str, gone: str) -> None:
    warn_once(
        f"{name} failed because {gone} is gone, which it read last time. So this is the result of that run. "
        "Put the file back to compute it anew."
    )
