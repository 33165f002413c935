"""Following the `ArrowWriter` to which datasets gives the result of each call.

Just after a write, every finished row is in the writer, and the next call has not begun. That is the moment for a
checkpoint. The writer has the rows in two places: in its file, and in a list of up to ``writer_batch_size`` Python
values. It infers the types when it first empties that list, so we never make it do that early, and write a copy.

``_map_single`` makes the writer and enters it at once, which is how we get hold of it. The methods that we follow are
replaced on that one object.
"""

from __future__ import annotations

import copy
import sys
import threading
from typing import Any, Callable

import pyarrow as pa

from ...._base import replacements
from ...._base.replacements import Original
from ..library_types import ArrowTable, ArrowWriter

_ROW_METHODS = ("write", "write_row")
_BATCH_METHODS = ("write_batch", "write_table")
_FLUSHING_METHODS = ("write_examples_on_file", "write_rows_on_file")
_REPLACED_METHODS = (*_ROW_METHODS, *_BATCH_METHODS, *_FLUSHING_METHODS, "finalize", "_build_writer")

# What to call with the writer of each shard that is being computed, by the thread and by the `new_fingerprint` that
# datasets gives the writer.
awaited: dict[tuple[int, str], Callable[[ArrowWriter], None]] = {}


def install() -> None:
    replacements.wrap(sys.modules["datasets.arrow_writer"].ArrowWriter, "__enter__", _enter)


def _enter(original: Original, writer: ArrowWriter) -> object:
    follow = awaited.pop((threading.get_ident(), writer.fingerprint), None)
    if follow is not None:
        follow(writer)
    return original(writer)


class FollowedWriter:
    """Tells of each write that has ended, and of the moment before datasets tidies up after an exception."""

    def __init__(self, writer: ArrowWriter, on_write: Callable[[], None], on_failure: Callable[[], None]) -> None:
        self.writer = writer
        self.is_writing = False  # stays True after a write that was cut short, as the rows are then in doubt
        self.follows_single_rows = False
        self._on_write = on_write
        error_around_step = sys.exc_info()[1]

        def finalize(*args: object, **kwargs: object) -> object:
            if sys.exc_info()[1] is not error_around_step:
                on_failure()
                writer.__dict__.pop("_build_writer", None)  # nothing of ours may hide the exception
            self.is_writing = True
            return type(writer).finalize(writer, *args, **kwargs)

        writer.finalize = finalize
        for name in _FLUSHING_METHODS:
            self._follow(name, self._end_write)
        for name in _BATCH_METHODS:
            self._follow(name, on_write)
        self.follow_single_rows(True)

    def _follow(self, name: str, then: Callable[[], None]) -> None:
        """``then`` sets `is_writing` back, once it has counted the rows."""
        method = getattr(type(self.writer), name)

        def write(*args: object, **kwargs: object) -> None:
            if self.is_writing:  # the methods call each other
                method(self.writer, *args, **kwargs)
            else:
                self.is_writing = True
                method(self.writer, *args, **kwargs)
                then()

        setattr(self.writer, name, write)

    def _end_write(self) -> None:
        self.is_writing = False

    def follow_single_rows(self, is_wanted: bool) -> None:
        """Choose whether to tell of each row's write. That costs a microsecond, which a quick function would feel."""
        if is_wanted == self.follows_single_rows:
            return
        self.follows_single_rows = is_wanted
        for name in _ROW_METHODS:
            if is_wanted:
                self._follow(name, self._on_write)
            else:
                delattr(self.writer, name)

    def stop(self) -> None:
        """Also end the circles of references, which would keep the step's objects alive."""
        _unfollow(self.writer)
        del self._on_write

    def before_types_are_set(self, act: Callable[[Any], None]) -> None:
        """Have ``act(features)`` called with what the writer has inferred. It may call `set_features` and write."""

        def build(inferred_schema: Any) -> None:
            del self.writer._build_writer
            trial = self._copy()
            trial._build_writer(inferred_schema)
            act(trial._features)
            if self.writer.pa_writer is None:
                self.writer._build_writer(inferred_schema)

        self.writer._build_writer = build

    def set_features(self, features: Any) -> None:
        self.writer._features = features
        self.writer.update_features = False

    def write_ahead(self, table: ArrowTable) -> None:
        """Write rows to the file, ahead of any that the writer holds. The features must be set."""
        writer = self.writer
        held = writer.current_examples, writer.current_rows, self.is_writing
        writer.current_examples, writer.current_rows, self.is_writing = [], [], True
        for batch in table.to_batches():  # the writer would join the chunks of a whole table in memory
            writer.write_table(pa.Table.from_batches([batch]))
        writer.current_examples, writer.current_rows, self.is_writing = held

    @property
    def holds_rows(self) -> bool:
        """Whether there are rows that aren't in the file yet."""
        return bool(self.writer.current_examples or self.writer.current_rows)

    def held_rows(self) -> ArrowTable:
        """Those rows, as datasets would write them if there were no more. This raises if datasets can't."""
        trial = self._copy()
        trial.update_features &= self.writer.pa_writer is None
        trial.finalize(close_stream=False)
        return pa.ipc.open_stream(trial.stream.getvalue()).read_all()

    def _copy(self) -> ArrowWriter:
        """A writer like the real one that writes to memory."""
        trial = copy.copy(self.writer)
        _unfollow(trial)
        trial.stream = pa.BufferOutputStream()
        trial.pa_writer = None
        return trial


def _unfollow(writer: ArrowWriter) -> None:
    for name in _REPLACED_METHODS:
        writer.__dict__.pop(name, None)
