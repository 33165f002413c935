"""The wrapper around the user's function, which tells the job and the shard's keeper of its calls.

The wrapper runs for every row, and so mostly just tests a flag. `Calls` and the functions here are pickled to workers
by name, and must stay at the top level.
"""

from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any, Callable, Protocol

from ..._base.guard import Guard

if TYPE_CHECKING:
    from ..._inputs.job import Job
    from ..._inputs.record import Record
    from .pieces.columns import Columns

Function = Callable[..., Any]

# A job is told of this many calls of the user's function. It reads the step's values after the first, to tell what is
# set once, such as a model that is loaded lazily, from what later calls go on changing.
CALLS_TO_COUNT = 2

_GUARD = Guard("Dataset.map")


class Keeper(Protocol):
    """The part of `pieces.keeper.Keeper` that hears of calls."""

    notes_verdicts: bool  # whether it wants to hear of every one
    columns: Columns | None  # of a rowwise step

    def returned(self, result: object) -> None: ...


class Calls:
    """Who is told of the calls in one process."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.keeper: Keeper | None = None
        self.are_wanted = True
        self.only_record: Record | None = None  # the provisional one, if the driver has computed the one shard itself

    def report_to(self, keeper: Keeper | None) -> None:
        """Set the keeper. Call this also when the job or the keeper wants to hear of calls again."""
        self.keeper = keeper
        self.are_wanted = True

    def report(self, result: object) -> None:
        if self.job.calls < CALLS_TO_COUNT:
            with _GUARD:
                self.job.called()
        if self.keeper is not None:
            self.keeper.returned(result)
        self.are_wanted = self.job.calls < CALLS_TO_COUNT or (self.keeper is not None and self.keeper.notes_verdicts)

    def wrap(self, function: Function, *, is_rowwise: bool) -> Function:
        if inspect.iscoroutinefunction(function):
            return functools.partial(_call_rowwise_async if is_rowwise else _call_async, self, function)
        return functools.partial(_call_rowwise if is_rowwise else _call, self, function)


def _call(calls: Calls, function: Function, /, *args: object, **kwargs: object) -> object:
    result = function(*args, **kwargs)
    if calls.are_wanted or result is None:
        calls.report(result)
    return result


async def _call_async(calls: Calls, function: Function, /, *args: object, **kwargs: object) -> object:
    result = await function(*args, **kwargs)
    if calls.are_wanted or result is None:
        calls.report(result)
    return result


def _call_rowwise(calls: Calls, function: Function, row: object, /, *args: object, **kwargs: object) -> object:
    columns = calls.keeper.columns if calls.keeper else None
    result = function(columns.watched(row) if columns else row, *args, **kwargs)
    if columns:
        columns.returned(row, result)
    calls.report(result)
    return result


async def _call_rowwise_async(
    calls: Calls, function: Function, row: object, /, *args: object, **kwargs: object
) -> object:
    columns = calls.keeper.columns if calls.keeper else None
    result = await function(columns.watched(row) if columns else row, *args, **kwargs)
    if columns:
        columns.returned(row, result)
    calls.report(result)
    return result
