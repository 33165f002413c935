"""Making the piece of one shard from a checkpoint and from the rows that datasets has so far."""

from __future__ import annotations

import contextlib
import os
import time

import numpy as np

from ...._inputs import conditions, listeners, private, record
from ...._inputs.checkpoints import Checkpoint
from ...._inputs.job import Job
from ...._inputs.piece_names import Name, index_key
from ...._usage import marks
from .. import borrowing
from ..library_types import Arguments, ArrowTable, NumpyArray
from . import row_keys, store
from .columns import Columns
from .keeping import Keeping
from .outputs import FilterOutput, MapOutput, Output
from .store import Content, Piece, RowsFile
from .writers import FollowedWriter


class Saver:
    """``arguments`` are those of ``_map_single`` for the whole shard, and ``kept`` is its piece so far."""

    def __init__(self, job: Job, keeping: Keeping, arguments: Arguments, kept: Content | None) -> None:
        self._job = job
        self._keeping = keeping
        self._shard = arguments["shard"]
        self._finished_path: str = arguments["cache_file_name"]
        self._name = Name(keeping.marker.folder, keeping.key_parts.key(), "", job.name, arguments.get("offset", 0))

        self.output: Output
        if keeping.is_filter:
            self.output = FilterOutput(arguments, kept)
        else:
            self.output = MapOutput(arguments, kept, keeping.kept_features)
        self.columns = Columns(keeping.rowwise.columns, is_filter=keeping.is_filter) if keeping.rowwise else None

        self.seconds_for_tables = 0.0  # what the last piece spent on the rows that aren't in datasets' file
        self._stored = kept.piece if kept else None  # the next piece replaces this one
        self._followed: FollowedWriter | None = None
        self._rows_file: RowsFile | None = None
        self._keys = np.zeros((0, 2), np.uint64)  # of the rows in the stored piece

    @property
    def stored_count(self) -> int:
        return self._stored.done if self._stored else 0

    def meet(self, followed: FollowedWriter) -> None:
        self._followed = followed
        self._job.skipped.add([os.path.abspath(followed.writer._path)])  # a temporary file, and no output of the step
        with listeners.unwatched():
            marks.add_temporary_file(self._job.mark, os.path.basename(followed.writer._path))
        self.output.meet(followed)

    def save(self, checkpoint: Checkpoint, done: int, verdicts: list[object]) -> None:
        """Store the first ``done`` rows. ``verdicts`` are for the last of those, which datasets hasn't seen."""
        began = time.monotonic()
        try:
            tables = self.output.tables(done, verdicts)
        except Exception:  # datasets will fail on these values too, or can type them only together with later ones
            return
        finally:
            self.seconds_for_tables = time.monotonic() - began
        self._write(checkpoint, done, tables)

    def save_complete(self, checkpoint: Checkpoint) -> None:
        self._write(checkpoint, len(self._shard), self.output.tables(len(self._shard), []))

    def _write(self, checkpoint: Checkpoint, done: int, tables: list[ArrowTable]) -> None:
        name = self._name
        its_record = checkpoint.record
        its_record.workers = self._keeping.workers
        # A named step has its key as a condition. A piece has it in its name, where SHIMS_KEEP_ROWS can excuse it.
        its_record.conditions = {name: each for name, each in its_record.conditions.items() if name != conditions.KEY}
        key_parts = self._keeping.key_parts
        if self._job.is_driver and checkpoint.only_loads and its_record.after != key_parts.digest:
            name = name._replace(loaded_key=key_parts.with_digest(its_record.after).key())
        columns = self.columns.names() if self.columns else None
        keys = self._row_keys(columns, done)

        with contextlib.suppress(OSError):  # a full disk costs this piece, and nothing else
            size, checksum, temporary = self._rows_in_file()
            if checkpoint.later_changes:
                its_record.edits = [["values", private.store(name.key, checkpoint.later_changes)]]
            piece = Piece(
                name=name,
                record=its_record,
                stop=name.start + len(self._shard),
                done=done,
                first_call=checkpoint.first_call,
                has_keys=keys is not None,
                columns=columns,
                size=size,
                checksum=checksum,
                temporary=temporary,
            )
            if self._stored is None or self._stored.name.job != name.job:
                self._announce()
            store.write(piece, tables, keys)
            replaced, self._stored, self._keys = self._stored, piece, keys
            if replaced is not None:
                store.remove_replaced(replaced, piece)

    def _announce(self) -> None:
        """Let the next run find this run's pieces after an edit, or from another folder."""
        self._keeping.marker.write()
        if self._keeping.cache:
            borrowing.announce(self._keeping.cache, index_key(self._name.key), self._name.folder)

    def _rows_in_file(self) -> tuple[int, str, str]:
        """Return `Piece.size`, `checksum` and `temporary`."""
        if self._followed is None:  # a filter in its first batch
            return 0, "", ""
        writer = self._followed.writer
        if not writer.stream.closed:
            writer.stream.flush()
        if self._rows_file is None:
            is_moved = not os.path.exists(writer._path)
            kept_path = self._name.rows_path if self.output.has_rows_in_file else None
            self._rows_file = RowsFile(self._finished_path if is_moved else writer._path, kept_path)
        return (*self._rows_file.catch_up(), os.path.basename(writer._path))

    def _row_keys(self, columns: list[str] | None, done: int) -> NumpyArray | None:
        if self._keeping.rowwise is not None:
            known = self._keys if self._stored and self._stored.columns == columns else self._keys[:0]
            return np.concatenate([known, row_keys.of_content(self._shard, columns, len(known), done)])
        if self._keeping.gaps is None:
            return None
        positions = np.concatenate([np.arange(*gap) for gap in self._keeping.gaps])
        return row_keys.of_positions(positions[self._name.start :][:done])

    def close(self) -> None:
        if self._rows_file is not None:
            self._rows_file.close()
            if self._stored is None or self._stored.name.job != self._job.name:  # no piece has come of it
                record.remove(self._name.rows_path)
