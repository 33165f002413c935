"""A cache hit: replaying the side effects that the skipped step had on this process.

A record tells of two kinds: changes to the user's data, such as a counter that went up, and the states in which the
step left the seeded global generators. A replay has two phases. `load_side_effects` changes nothing, and may find that
the hit is impossible. `replay` then makes all the changes or none.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base.errors import warn_once
from . import changes, draws, if_loaded, listeners, private
from .editables import Edit
from .if_loaded import IfLoaded
from .record import Record
from .walks import StepValues

# The reason for a miss when `load_side_effects` returns None.
CHANGES_UNAVAILABLE = (
    "what it changed was stored by another user or on another machine, or has been deleted from SHIMS_CACHE"
)


class SideEffects(NamedTuple):
    """What a hit replays."""

    edits: list[tuple[Any, Edit | bytes]]  # each of the user's objects with its change; for a file, the bytes to write
    generators: draws.States

    @property
    def can_be_rewound(self) -> bool:
        """Whether `Snapshot.rewind` would undo all that a call of the step changes."""
        return all(changes.is_rewindable(edit) for _, edit in self.edits)


def load_side_effects(record: Record, key: str, before: StepValues | None) -> SideEffects | None:
    """Return a record's side effects, with its changes bound to the objects in ``before``.

    Returns None if the private file is missing, or if the stored changes don't fit those objects.
    """
    edits = []
    if record.edits:
        with listeners.unwatched():
            objects = before.snapshot.addresses() if before else {}
            edits = private.load(key, record.private_digests[0], objects)
    if edits is None or not changes.fit(edits):
        return None
    return SideEffects(edits, record.ends)


def replay(effects: SideEffects, records: list[Record]) -> None:
    """Apply the side effects, and tell any step around this one what the skipped step read and wrote.

    This is all or nothing: after a fault the step is computed, and must find its values as they were.
    """
    for unloaded_answer, loaded_answer in records[0].imported.items():
        if_loaded.by_digest[unloaded_answer] = IfLoaded(loaded_answer, [])
    listeners.adopt(records)

    undo = changes.inverse(effects.edits)
    generators_before = draws.states() if effects.generators else {}
    try:
        draws.restore(effects.generators)
        changes.put_back(effects.edits)
    except Exception:
        draws.restore(generators_before)
        changes.put_back(undo)
        raise


def warn_that_it_runs_each_time(step_name: str, record: Record) -> None:
    """Warn of the side effect in ``record`` that can't be replayed."""
    warn_once(f"{step_name} runs each time: {record.obstacle}")


def warn_of_orphan(name: str, gone: str) -> None:
    """Warn that the step ``name`` gives its last result, as its input file ``gone`` is missing."""
    warn_once(
        f"{name} failed because {gone} is gone, which it read last time. So this is the result of that run. "
        "Put the file back to compute it anew."
    )
