"""A *checkpoint* is what a later run needs, besides the finished rows, to go on with a shard that broke off.

It has a record of what the shard has read and written so far, and the way back to the values as they were after the
last finished row. Take a function that loads a model lazily, and counts its rows::

                 Before    After the first call    After row 360
    MODEL        None      a Model                 the same
    COUNT        0         1                       360

A hit would leave MODEL unset. But the code may have made it from the first row, as it would a scaler, and must not make
another from row 361. So the first call is made again, and `restore` replays only what later calls changed: it
sets COUNT to 360. A shard that changed no value needs neither.

`restore` may find that it can't go on, after it has changed values. So a shard gets a checkpoint only if `Job.rewind`
can undo all its changes.
"""

from __future__ import annotations

import os
from typing import Container, NamedTuple, Sequence

from .._base.errors import ShimsError
from . import changes, draws, files, hit, listeners
from .changes import Changes
from .finishing import final_outputs
from .job import Job
from .record import Record
from .walks import StepValues
from .watch import Mark


class CannotGoOn(ShimsError):
    """Kept rows turn out not to fit this run, so the step starts over. The message completes "... as"."""


class Kept(NamedTuple):
    """What a step that has missed says of the rows that earlier runs have kept."""

    line: str = ""
    is_news: bool = False  # whether the user is told without having asked why
    is_all: bool = False  # whether nothing is left to compute, so that the step is a hit after all


NOTHING_KEPT = Kept()


class Checkpoint(NamedTuple):
    record: Record
    first_call: str = ""  # the digest of the values after the first call, if that call must be made again
    later_changes: bytes = b""  # the pickle of what later calls changed, for a `private` file
    state: Sequence[str] = ()  # the paths of the values that change from row to row
    is_restorable: bool = False  # whether `restore` would bring back the values
    only_loads: bool = False  # whether the shard would give the same rows if it started from its values as they are now


def take(job: Job, *, mark: Mark | None = None, known_as_loaded: Container[str] = ()) -> Checkpoint | None:
    """Return a checkpoint for the rows that are finished. None if the values can't be read.

    Without a ``mark``, no call of the function has begun since those rows. With one, some call has, and may have been
    cut short anywhere. What that call changed can't be told from the rest, so only a shard without state is restorable.
    The ``mark`` is from the end of the last finished row.

    After a single call, a dict that loads lazily looks like one that grows with the rows. It is taken for the first if
    the values now have one of the digests ``known_as_loaded``.
    """
    shard = job.shard
    before, first = job.before, shard.after_first_call
    now = StepValues.read(before.root) if before else None
    if before is None or first is None or now is None:
        return None

    record = job.observed(until=mark)
    record.outputs = final_outputs(record, set(map(os.path.abspath, record.logs)), job.skipped)
    record.imported.update(shard.imported())
    record.ends = shard.end_states
    record.after = now.digest

    is_single_call = job.calls == 1 and now.digest not in known_as_loaded
    whole = Changes(before.snapshot, first.snapshot, now.snapshot, is_single_call=is_single_call)
    record.is_stateful |= bool(whole.settle(reaches_out=record.reaches_out))
    later = Changes(first.snapshot, None, now.snapshot)
    later_changes = later.settle(reaches_out=record.reaches_out)

    unreplayable = [change.path for change in whole.unreplayable]
    unreplayable += shard.watch.changes_to_process()
    unreplayable += filter(None, [shard.change_in_late_modules(before.snapshot.parts)])
    only_loads = whole.only_loads() and not (unreplayable or shard.end_states or later_changes)

    is_restorable = not (unreplayable or later.unreplayable) and whole.can_be_rewound()
    if mark is not None:
        is_restorable &= only_loads and Mark(*shard.watch.mark()).rewrites == mark.rewrites
    if shard.watch.concurrent is not None:  # another step may have changed the values too
        is_restorable &= only_loads
        record.inputs += job.inputs_of_concurrent_steps()

    has_changed_values = first.digest != before.digest or bool(later_changes or record.imported)
    first_call = first.digest if has_changed_values else ""
    return Checkpoint(record, first_call, later_changes, whole.edited() + unreplayable, is_restorable, only_loads)


def restore(job: Job, key: str, record: Record, first_call: str) -> None:
    """Bring the shard that has just begun to a checkpoint, or raise `CannotGoOn`.

    If there is a ``first_call``, the caller has made that call. ``key`` is that of the record's private file.
    """
    if not first_call:
        job.called()  # The first call changed nothing, so what the next one sets is no lazy load.

    with listeners.unwatched():
        for path, _ in files.changed(record.outputs):
            raise CannotGoOn(f"the first row has changed {path} again")
        values = job.shard.after_first_call
        effects = None
        if not record.edits or (values is not None and values.digest == first_call):
            effects = hit.load_side_effects(record, key, values)
        if effects is None:
            raise CannotGoOn("what they changed can't be put back")
        changes.put_back(effects.edits)
        draws.restore(effects.generators)
    job.shard.kept = record
    job.called()


def undo(job: Job, generators: draws.States) -> None:
    """Take back `restore` and all calls since, for the shard to start over. ``generators`` are from before those."""
    if job.before is not None:
        job.rewind(generators)
    if job.has_begun:
        job.shard.kept = None
        job.calls = 0
