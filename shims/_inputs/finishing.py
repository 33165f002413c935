"""Turning the provisional records of a step's shards into finished ones, in the driver.

Each shard was watched alone, while other workers were still running. So a file that two workers write may have changed
since the first of them ended, and one worker may have taken another's output for an input.
"""

from __future__ import annotations

import os
from dataclasses import replace

from . import files
from .record import Record
from .skipped import Skipped


def finish_records(provisional: list[Record], whole_step: Record, skipped: Skipped) -> list[Record]:
    """Return the finished record of each shard. ``whole_step`` has what the step did to the driver's process."""
    logs = {os.path.abspath(path) for shard in provisional for path in shard.logs}
    finished = [
        replace(
            shard,
            outputs=final_outputs(shard, logs, skipped),
            inputs=shard.inputs + whole_step.inputs,
            is_stateful=shard.is_stateful or whole_step.is_stateful,
            edits=whole_step.edits,
            ends=whole_step.ends,
            obstacle=whole_step.obstacle,
            is_left_unset=whole_step.is_left_unset,
            after=whole_step.after,
            imported=whole_step.imported,
        )
        for shard in provisional
    ]
    if len(finished) > 1:
        _drop_outputs_from_inputs(finished, logs)
    return finished


def joined(parts: list[Record]) -> Record:
    """Return the provisional record for rows that were computed in these parts, perhaps by different runs."""
    whole = Record([])
    for part in parts:
        whole.inputs += [inputs for inputs in part.inputs if inputs not in whole.inputs]
        whole.draws.update(part.draws)
        whole.conditions.update(part.conditions)
        whole.imported.update(part.imported)
        whole.is_stateful |= part.is_stateful
        whole.reaches_out |= part.reaches_out
        whole.is_random |= part.is_random
    whole.logs = list(dict.fromkeys(path for part in parts for path in part.logs))
    whole.outputs = files.as_they_are((path for part in parts for path in part.outputs["paths"]), by_time=True)
    _drop_outputs_from_inputs([whole], set(map(os.path.abspath, whole.logs)))
    return whole


def final_outputs(shard: Record, logs: set[str], skipped: Skipped) -> files.Files:
    """Return a shard's outputs as they are now. Every file in a folder that the step made is an output too.

    ``logs`` has the absolute paths of the step's logs.
    """
    paths = list(shard.outputs["paths"])
    for path, size in zip(shard.outputs["paths"], shard.outputs["sizes"]):
        if size == files.FOLDER.size and not os.path.islink(path):
            for folder, _, names in os.walk(path):
                paths += [os.path.join(folder, name) for name in names]

    outputs = []
    for path in dict.fromkeys(paths):
        absolute = os.path.abspath(path)
        if absolute not in logs and absolute not in skipped and "__pycache__" not in path:
            outputs.append(path)
    return files.as_they_are(outputs, by_time=False)


def _drop_outputs_from_inputs(records: list[Record], logs: set[str]) -> None:
    """A file that one worker writes is no input of another worker that only names it or asks whether it exists."""
    written = logs.union(os.path.abspath(path) for shard in records for path in shard.outputs["paths"])
    if not written:
        return
    for shard in records:
        shard.inputs = [
            inputs if inputs["is_opened"] else {**inputs, "files": files.without(inputs["files"], written)}
            for inputs in shard.inputs
        ]
