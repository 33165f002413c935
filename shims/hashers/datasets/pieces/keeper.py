"""When a shard stores its piece: now and then while it computes, and when it fails or ends.

A checkpoint reads all the step's values, which takes a millisecond for a small function and seconds for a large model.
So the pause until the next one grows with what the last one cost.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import threading
import time
from dataclasses import replace
from typing import Iterator

from ...._base.errors import ShimsError
from ...._base.guard import Guard
from ...._inputs import advice, checkpoints, listeners, waiting
from ...._inputs.checkpoints import CannotGoOn, Checkpoint
from ...._inputs.record import Record
from ...._inputs.watch import Mark
from ..calls import Calls
from ..library_types import Arguments, ArrowWriter
from . import writers
from .keeping import Keeping
from .saving import Saver
from .store import Content
from .writers import FollowedWriter

TICK_SECONDS = 1.0  # how often progress is shown to waiting processes, and the shortest pause between checkpoints
PAUSE_PER_COST = 55  # so checkpoints take at most 1.8% of the time
# Rows that take longer than this are followed one by one. For quicker ones, that would cost more than 1%.
_SLOW_ROW_SECONDS = 100e-6

_GUARD = Guard("keeping finished rows")


def rows_per_call(arguments: Arguments) -> int:
    """How many rows ``_map_single`` gives to one call, by its arguments."""
    if not arguments["batched"]:
        return 1
    size = arguments["batch_size"]
    return int(size) if size and size > 0 else len(arguments["shard"])


class Keeper:
    """Follows one run of ``_map_single``. ``arguments`` are for the whole shard, and ``kept`` is its piece so far."""

    def __init__(self, calls: Calls, keeping: Keeping, arguments: Arguments, kept: Content | None) -> None:
        self._calls = calls
        self._job = calls.job
        self._keeping = keeping
        self._arguments = arguments
        self.saver = Saver(self._job, keeping, arguments, kept)
        self.columns = self.saver.columns

        self._rows_per_call = rows_per_call(arguments)
        self._row_count = len(arguments["shard"])
        if arguments["batched"] and arguments["drop_last_batch"]:
            self._row_count -= self._row_count % self._rows_per_call
        self._done = kept.piece.done if kept else 0  # the rows whose results datasets has written
        # Of a filter, for single rows after those. datasets gives it batches of 1,000 rows, which may take hours.
        self._verdicts: list[object] = []

        self._is_async = inspect.iscoroutinefunction(arguments["function"])
        has_single_calls = not (keeping.is_batched or self._is_async or arguments["shard"]._format_type)
        self._may_note_verdicts = keeping.is_filter and has_single_calls
        self.notes_verdicts = self._may_note_verdicts

        self._followed: FollowedWriter | None = None
        self._is_over = False  # whether no further piece is to be stored
        self._take_mark = self._job.shard.watch.mark
        self._mark = self._take_mark()  # from the end of the last finished row
        self._last_write = time.monotonic()  # the last that we were told of
        self._next_tick = self._due = self._due_with_held_rows = self._last_write + TICK_SECONDS

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Follow the calls and the writer of ``_map_single`` during the block, and store a piece if the block fails."""
        its_writer = threading.get_ident(), self._arguments["new_fingerprint"]
        writers.awaited[its_writer] = self._follow
        self._calls.report_to(self)
        try:
            yield
        except BaseException:  # datasets doesn't tidy up after all of these, and so may not have told us
            self._failed()
            raise
        finally:
            self._calls.report_to(None)
            writers.awaited.pop(its_writer, None)
            if self._followed is not None:
                self._followed.stop()

    def _follow(self, writer: ArrowWriter) -> None:
        self._followed = FollowedWriter(writer, self._wrote, self._failed)
        self.saver.meet(self._followed)

    # As rows are finished

    def returned(self, result: object) -> None:
        """Called with the result of each call for which that is None or `notes_verdicts` is set, and of some others."""
        if self.notes_verdicts:
            self._verdicts.append(result)
            self._mark = self._take_mark()
            if time.monotonic() >= self._next_tick:
                self._tick()
        elif result is None and not self._keeping.is_filter:  # datasets writes nothing, so writes no longer count rows
            self._is_over = True
            if self._followed is None and self.saver.output.owes_kept_rows:
                raise CannotGoOn("the function returns nothing for the next row")

    def progressed(self) -> None:
        """Called whenever datasets tells of its progress, some 20 times a second. The rows may have become slow."""
        if self._followed is not None:
            self._followed.follow_single_rows(True)

    def _wrote(self) -> None:
        followed = self._followed
        assert followed is not None
        done_before = self._done
        self._done = self._done + self._rows_per_call if self._arguments["batched"] else self._single_rows_written()
        self._verdicts = []
        if self._keeping.rowwise and self._keeping.is_batched and not self._keeping.is_filter:
            self._check_row_count(len(followed.writer))
        followed.is_writing = False
        mark_before, self._mark = self._mark, self._take_mark()

        now = time.monotonic()
        are_rows_slow = now - self._last_write > _SLOW_ROW_SECONDS * (self._done - done_before)
        self._last_write = now
        if self._may_note_verdicts:
            self.notes_verdicts = are_rows_slow
            self._calls.report_to(self)
        elif not self._is_async:  # whose rows come in bursts
            followed.follow_single_rows(are_rows_slow or self._mark != mark_before)
        if now >= self._next_tick:
            self._tick()

    def _single_rows_written(self) -> int:
        assert self._followed is not None
        return len(self._followed.writer) + self.saver.output.owed_row_count

    def _tick(self) -> None:
        with _GUARD, listeners.unwatched():
            waiting.show_progress(os.path.dirname(self._arguments["cache_file_name"]), self._job.key)
            began = time.monotonic()
            # Rows that the writer holds, such as images, may be slow to write twice. Then we wait until it holds none.
            holds_rows = self._followed is not None and self._followed.holds_rows
            if began >= self._due and holds_rows and began < self._due_with_held_rows:
                return
            if began >= self._due:
                # Other calls of an async function are always under way.
                self._store_first_rows(Mark(*self._mark) if self._is_async else None)
                ended = time.monotonic()
                self._due_with_held_rows = ended + (ended - began) * PAUSE_PER_COST
                self._due = ended + (ended - began - self.saver.seconds_for_tables) * PAUSE_PER_COST
        self._next_tick = time.monotonic() + TICK_SECONDS

    def _failed(self) -> None:
        followed = self._followed
        if not (followed and followed.is_writing) and not isinstance(sys.exc_info()[1], CannotGoOn):
            with _GUARD, listeners.unwatched(), contextlib.suppress(ShimsError):  # the program's own error comes first
                if followed and not self._arguments["batched"] and self._single_rows_written() != self._done:
                    # We weren't told of the last, quick rows. So we can't tell their files from the failing row's.
                    self._is_over |= self._take_mark() != self._mark
                    self._done = self._single_rows_written()
                self._store_first_rows(Mark(*self._mark))
        self._is_over = True

    def _store_first_rows(self, mark: Mark | None) -> None:
        done = self._done + len(self._verdicts)
        # Only a complete piece has the last row, since datasets needs a row to go on with.
        if self._is_over or not self.saver.stored_count < done < self._row_count:
            return
        checkpoint = self._checkpoint(mark)
        if checkpoint is not None and (checkpoint.is_restorable or self._keeping.rowwise):
            self.saver.save(checkpoint, done, self._verdicts)

    def finished(self, provisional: Record) -> None:
        """Store the complete shard, whose record this is. That is needless if the step's own record is to follow."""
        is_by_row = self._keeping.rowwise is not None or self._keeping.gaps is not None
        if self._is_over or self._followed is None or (self._job.is_driver and not is_by_row):
            return
        with _GUARD:
            # No row is left that could depend on the values, so they needn't be restored.
            checkpoint = self._checkpoint(None) if self._keeping.rowwise else Checkpoint(replace(provisional))
            if checkpoint is not None:
                self.saver.save_complete(checkpoint)

    # The promise of a rowwise step

    def _checkpoint(self, mark: Mark | None) -> Checkpoint | None:
        rowwise = self._keeping.rowwise
        if rowwise is None:
            return checkpoints.take(self._job, mark=mark)
        checkpoint = checkpoints.take(self._job, mark=mark, known_as_loaded=rowwise.known_as_loaded)
        if checkpoint is None:
            return None
        if checkpoint.state:
            how_to_ignore = advice.ignore_line(checkpoint.state)
            fix = f"If that changes no rows and nothing needs it, {how_to_ignore}. " if how_to_ignore else ""
            raise self._refusal(f"it changes {checkpoint.state[0]}, so a row may depend on the rows before it", fix)
        if checkpoint.record.ends or any(checkpoint.record.draws.values()):
            raise self._refusal(
                f"it draws from the seeded generator of {min(checkpoint.record.draws)}, so a row depends on the rows "
                "before it",
                'Make a generator from the row, as in random.Random(row["id"]). ',
            )
        checkpoint.record.is_stateful = False  # it has at most loaded something lazily
        return checkpoint._replace(later_changes=b"")

    def _check_row_count(self, written_count: int) -> None:
        given_count = min(self._done, self._row_count)
        if written_count != given_count and not self._is_over:
            raise self._refusal(
                f"it has returned {written_count} rows for {given_count}, so a result can't be tied to its row",
                "Return a list in each row, and split those in a second step. ",
            )

    def _refusal(self, cause: str, fix: str) -> ShimsError:
        assert self._keeping.rowwise is not None
        self._is_over = True
        return self._keeping.rowwise.refusal(cause, fix)
