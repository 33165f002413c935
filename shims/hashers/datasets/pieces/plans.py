"""Which pieces a step uses after a miss, and what becomes of them when its result is whole.

A piece is used if it has the step's key and its record is still valid. With ``SHIMS_KEEP_ROWS``, so are the pieces of
the last run of the same call that broke off under another key. `places` says which call is the same.
"""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Iterable, NamedTuple

import datasets.table
import numpy as np
from xxhash import xxh3_64_hexdigest

from ...._base.switches import is_on
from ...._files import locks
from ...._inputs import if_loaded, record, step
from ...._inputs.checkpoints import CannotGoOn
from ...._inputs.if_loaded import IfLoaded
from ...._inputs.lookup import Lookup
from ...._inputs.piece_names import Marker, Name, age_order, index_key, listing
from ...._inputs.record import Record
from ...._inputs.search import KeyParts
from ...._usage import marks
from .. import borrowing, content, results
from ..library_types import Arguments, Dataset, NumpyArray
from . import assembly, row_keys, store
from .keeping import Keeping, Rowwise, Start
from .selection import Selection
from .store import Content, Piece


class Call(NamedTuple):
    """What a plan needs to know of its step."""

    name: str  # such as "map(encode)"
    dataset: Dataset
    options: Arguments
    is_filter: bool
    workers: int
    key_parts: KeyParts  # of the pieces
    place: str
    folder: str  # of the pieces
    result_folder: str
    cache: str  # the root of the cache whose other folders may have pieces of this step, or empty
    may_go_by_row: bool = True


class Plan:
    """The plan of a plain step. Call `choose` and `begin` before the step computes, and `end` once it has succeeded."""

    objects_to_state = True  # whether rows that are used by row are in doubt if the new ones change values

    def __init__(self, call: Call) -> None:
        self.call = call
        self._key = call.key_parts.key()
        command = xxh3_64_hexdigest(ascii(sys.argv).encode())
        self._marker = Marker(call.folder, call.place, command, self._key)

        self.kept_count = 0
        self.objection = ""  # why rows that were kept are not used
        self.starts: dict[tuple[int, int], Start] = {}  # if pieces are used by shard
        self.selection: Selection | None = None  # if they are used by row
        self.kept_records: list[Record] = []  # of all pieces that are used

        self._folders = [call.folder]  # in which to look
        self._names: list[Name] = []
        self._has_found_markers = False
        self._edited_key = ""  # of the run that broke off before the last edit
        self._loaded: IfLoaded | None = None  # what lazy loads that earlier hits have skipped would make of the values
        self._ending_keys = {self._key}  # whose pieces a whole result makes needless
        self._needless: list[Piece] = []  # that a step which may not load replaces
        self._dead_pieces: list[Piece] = []  # of runs that no longer run

    # Before the computation

    def choose(self, lookup: Lookup, finished_shards: list[Record], *, may_load: bool) -> None:
        """``finished_shards`` are those that datasets will load by itself."""
        if self.call.cache:
            lenders = borrowing.lenders(self.call.cache, index_key(self._key), "")
            lenders = [folder for folder in lenders if folder != self.call.folder]
            if lenders and not content.points_to_files(self.call.dataset):
                self._folders += lenders
        self._names, markers = listing(*self._folders, known=lookup)
        self._has_found_markers = bool(markers)
        self._look_at_broken_runs([marker for marker in markers if marker.place == self.call.place])
        valid = self._valid_pieces(lookup)
        if may_load:
            self._choose_among(valid, finished_shards)
        else:
            self._needless = [piece for _, piece in valid]

    def _look_at_broken_runs(self, markers: list[Marker]) -> None:
        others = sorted((marker for marker in markers if marker.key != self._key), key=age_order)
        if others and is_on("SHIMS_KEEP_ROWS"):
            self._edited_key = others[-1].key
            self._ending_keys.add(self._edited_key)
        # With another command line, another key may well be wanted too, as in a sweep or an array job.
        keys = {marker.key for marker in others if marker.command == self._marker.command}
        pieces = [store.describe(name) for name in self._names if name.key in keys | self._ending_keys]
        pieces_of_broken_runs = [piece for piece in pieces if piece is not None]
        live_jobs = {piece.name.job for piece in pieces_of_broken_runs if self._may_be_running(piece)}
        self._dead_pieces = [piece for piece in pieces_of_broken_runs if piece.name.job not in live_jobs]
        if any(piece.name.key not in self._ending_keys for piece in self._dead_pieces):
            self.objection = "they are from before an edit. If that changes none of them, run with --keep-rows"
        self._ending_keys |= keys - {name.key for name in self._names if name.job in live_jobs}

    def _may_be_running(self, piece: Piece) -> bool:
        return bool(piece.temporary) and locks.may_be_in_use(os.path.join(self._result_folder(piece), piece.temporary))

    def _result_folder(self, piece: Piece) -> str:
        """Where the run that made a piece was writing its result, as far as we know."""
        return self.call.result_folder if piece.name.folder == self.call.folder else piece.name.folder

    def _valid_pieces(self, lookup: Lookup) -> list[tuple[Start, Piece]]:
        """The oldest comes first."""
        loaded_key = ""
        loaded = if_loaded.by_digest.get(self.call.key_parts.digest)
        if self._names and loaded is not None and lookup.holds(loaded.inputs):
            self._loaded = loaded
            loaded_key = self.call.key_parts.with_digest(loaded.digest).key()

        keys = self._key, self._edited_key, loaded_key
        names = [name for name in self._names if name.key in keys or name.loaded_key == self._key]
        valid = []
        for name in sorted(names, key=age_order):
            self._ending_keys.add(name.key)
            piece = store.describe(name)
            if piece is None:
                self.objection = store.DAMAGED
            elif piece.record.edits and name.key != self._key:
                self.objection = "they changed values, which can't be put back after an edit"
            elif objections := lookup.objections_to(piece.record):
                self.objection = objections[0]
            else:
                valid.append((Start(name, name.key == loaded_key, name.loaded_key == self._key), piece))
        return valid

    def _contents(self, pieces: Iterable[Piece]) -> list[Content]:
        contents = []
        for piece in pieces:
            try:
                contents.append(store.load(piece.name))
            except CannotGoOn as objection:
                self.objection = str(objection)
        return contents

    def _choose_among(self, valid: list[tuple[Start, Piece]], finished_shards: list[Record]) -> None:
        dataset = self.call.dataset
        shards = results.shard_ranges(len(dataset), max(self.call.workers, 1))
        counts = {
            shards[each.rank]: _length(shards[each.rank]) for each in finished_shards if each.shards == len(shards)
        }
        if not _can_map_some_rows(dataset):
            valid = []
        for start, piece in sorted(valid, key=lambda each: each[1].done, reverse=True):
            shard = piece.name.start, piece.stop
            if shard in shards and shard not in counts and not piece.has_keys and self._contents([piece]):
                counts[shard] = piece.done
                self.starts[shard] = start
                self.kept_records.append(piece.record)
        self.kept_count = sum(counts.values())

        pieces = [piece for _, piece in valid]
        if all((piece.name.start, piece.stop) in shards and not piece.has_keys for piece in pieces):
            return
        options = self.call.options
        if any(options.get(name) for name in ("batched", "with_indices", "with_rank")) or not self.call.may_go_by_row:
            self.objection = "num_proc differs, and this step can only go on with the same shards"
            return
        stateless = self._contents(piece for piece in pieces if not piece.record.is_stateful)
        selection = Selection(stateless, len(dataset), lambda _: row_keys.of_positions(np.arange(len(dataset))))
        if selection.kept_count > self.kept_count:
            self._use_by_row(selection)

    def _use_by_row(self, selection: Selection) -> None:
        self.starts = {}
        self.selection = selection
        self.kept_count = selection.kept_count
        self.kept_records = [piece.record for piece in selection.pieces]
        if self._loaded is not None:
            self.kept_records.append(Record(self._loaded.inputs))

    def begin(self) -> None:
        """Change the files as the choice requires. A dry run stops before this."""
        for piece in self._needless:
            store.remove(piece.name)

    def keeping(self) -> Keeping:
        """What the shards are told."""
        call = self.call
        is_batched = bool(call.options.get("batched"))
        keeping = Keeping(
            call.name, call.key_parts, self._marker, call.is_filter, is_batched, call.workers, call.cache, self.starts
        )
        if self.selection is not None and not call.is_filter:
            features = assembly.features_of_kept_rows(call.dataset, self.selection, call.options)
            keeping = keeping._replace(kept_features=features)
        return self._with_row_keys(keeping)

    def _with_row_keys(self, keeping: Keeping) -> Keeping:
        if self.selection is None:
            return keeping
        return keeping._replace(gaps=_ranges(self.selection.missing))

    def give_up_selection(self, job: str) -> None:
        """Forget the pieces that were to be used by row, and remove those that ``job`` has made to go with them.

        The pieces that this run will mostly replace go too, or they would raise the same doubt each time. A large one
        must not go for a run on a small sample.
        """
        assert self.selection is not None
        names, _ = listing(self.call.folder)
        counts = self.selection.used_counts
        replaced = [piece.name for piece in self.selection.pieces if 2 * counts[piece.name] > piece.done]
        for name in [*replaced, *(name for name in names if name.job == job)]:
            store.remove(name)
        self.selection = None
        self.kept_count = 0
        self.kept_records = []

    # Afterwards

    def end(self) -> None:
        """Remove the pieces, and what else the broken runs have left."""
        if not (self._names or self._has_found_markers or os.path.exists(self._marker.path)):
            return  # this run stored no piece, as its first would have come with the marker
        names, markers = listing(*self._folders)
        if self.call.cache and names:
            borrowing.withdraw(self.call.cache, index_key(self._key))
        self._end_pieces([name for name in names if name.key in self._ending_keys])
        for marker in markers:
            if marker.place == self.call.place and marker.key in self._ending_keys:
                record.remove(marker.path)
        self._remove_leftovers()

    def _end_pieces(self, names: list[Name]) -> None:
        for name in names:
            store.remove(name)

    def _remove_leftovers(self) -> None:
        """Those are datasets' temporary files, and the shards that were finished, with their provisional records."""
        for piece in self._dead_pieces:
            if piece.temporary:
                record.remove(os.path.join(self._result_folder(piece), piece.temporary))
        for folder, job, key in {
            (self._result_folder(each), each.name.job, each.name.key) for each in self._dead_pieces
        }:
            step.forget(folder, key, [shard for _, shard in record.read(folder, key) if shard.result == job])
            results.remove_files_of_job(folder, job)
            marks.remove(folder, job.__eq__)


class RowwisePlan(Plan):
    """The plan of a rowwise step, whose pieces stay."""

    objects_to_state = False  # the shards have checked that there are only lazy loads

    def __init__(self, call: Call, rowwise: Rowwise) -> None:
        super().__init__(call)
        self._rowwise = rowwise
        self._keys_by_columns: dict[str, NumpyArray] = {}
        self._edited_pieces: list[Piece] = []

    def choose(self, lookup: Lookup, finished_shards: list[Record], *, may_load: bool) -> None:
        super().choose(lookup, [], may_load=may_load)
        # Only the pieces that have some of this input's rows make way. The others may be another split's.
        contents = self._contents(self._needless)
        self._needless = []
        while used := self._select(contents).pieces if contents else []:
            self._needless += used
            contents = [each for each in contents if each.piece not in used]
        self._keys_by_columns.clear()

    def _choose_among(self, valid: list[tuple[Start, Piece]], finished_shards: list[Record]) -> None:
        pieces = [piece for _, piece in valid if piece.has_keys]
        self._edited_pieces = [piece for piece in pieces if piece.name.key == self._edited_key]
        self._rowwise = self._rowwise._replace(known_as_loaded=frozenset(piece.record.after for piece in pieces))
        if not pieces or not _can_map_some_rows(self.call.dataset):
            return
        selection = self._select(self._contents(pieces))
        if selection.kept_count:
            self._use_by_row(selection)

    def _select(self, contents: list[Content]) -> Selection:
        dataset = self.call.dataset

        def keys_for(columns: list[str] | None) -> NumpyArray:
            if ascii(columns) not in self._keys_by_columns:
                self._keys_by_columns = {ascii(columns): row_keys.of_content(dataset, columns, 0, len(dataset))}
            return self._keys_by_columns[ascii(columns)]

        return Selection(contents, len(dataset), keys_for)

    def begin(self) -> None:
        super().begin()
        with contextlib.suppress(OSError):
            self._marker.write()  # the step may break off at its first new row, and so without a piece

    def _with_row_keys(self, keeping: Keeping) -> Keeping:
        return keeping._replace(rowwise=self._rowwise)

    def _end_pieces(self, names: list[Name]) -> None:
        for piece in self._edited_pieces:
            with contextlib.suppress(OSError):
                os.replace(piece.name.path, piece.name._replace(key=self._key, loaded_key="").path)
        # If no row was computed, nothing was loaded. The next split's pieces are from when that had been done.
        loading = [piece for piece in (self.selection.pieces if self.selection else ()) if piece.name.loaded_key]
        for piece in loading:
            if piece.name.key == self._key:
                if_loaded.by_digest[self.call.key_parts.digest] = IfLoaded(piece.record.after, piece.record.inputs)


def _can_map_some_rows(dataset: Dataset) -> bool:
    """datasets selects no rows of a dataset with a search index. And before 2.17, it garbles a selected `Array2D`."""
    garbles_arrays = hasattr(datasets.table, "array_concat")
    has_arrays = any("extension<" in str(kind) for kind in dataset._data.schema.types)
    return not (dataset.list_indexes() or (garbles_arrays and has_arrays))


def _length(shard: tuple[int, int]) -> int:
    start, stop = shard
    return stop - start


def _ranges(positions: NumpyArray) -> list[tuple[int, int]]:
    """Ascending positions, as ranges without gaps."""
    runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
