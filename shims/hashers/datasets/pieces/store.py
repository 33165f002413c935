"""The files of pieces. They may lie in a shared folder, so they hold only JSON and Arrow, and are read as untrusted.

``shims-<key>-<loaded key>-<job>-<start>.piece``
    A zip file without compression, whose checksums show any damage. It has "piece.json", perhaps the row keys as
    "keys", and small tables as "table-0" and so on. Each checkpoint of the shard replaces it whole.
``shims-<job>-<start>.rows``
    The rows that datasets has written already, which come before those tables. This is a hard link to datasets' own
    file, so it costs no space. The file may have grown since, and the piece says how much of it counts.
``shims-<place>-<command line>-<key>.begun``
    An empty *marker*: the call at this place in the program has begun under this key, and has not ended.

A *loaded key* is the one that the step has once its lazy loads are done, as in a notebook whose cell is run again.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import zipfile
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128, xxh3_128_hexdigest

from ...._files import locks
from ...._inputs import private, record
from ...._inputs.checkpoints import CannotGoOn
from ...._inputs.piece_names import Name, listing
from ...._inputs.record import Record
from ...._inputs.shapes import fields, list_of
from ..library_types import ArrowTable, NumpyArray
from .tables import as_stream

FORMAT = 1
DAMAGED = "their file is damaged or gone"
_TEMPORARY_NAME = re.compile(r"(tmp\w+)?")
_BLOCK = 1 << 20  # bytes that are read at a time
_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, pa.ArrowException)


@dataclass
class Piece:
    """The first rows of one shard. The fields after the first two are the stored format."""

    name: Name
    record: Record
    stop: int  # the shard has the rows from `name.start` to here
    done: int  # how many of those are finished
    first_call: str  # as in `Checkpoint`
    has_keys: bool  # whether row keys are stored. Otherwise the rows are known by their positions.
    columns: list[str] | None  # those that the row keys cover, for a rowwise step; None stands for all
    size: int  # of the part of the rows file that counts
    checksum: str  # of that part
    temporary: str  # the name of the file that datasets was writing, which stays behind if the process is killed


_has_shape_of_piece = fields(
    {
        "stop": int,
        "done": int,
        "first_call": str,
        "has_keys": bool,
        "columns": lambda value: value is None or list_of(str)(value),
        "size": int,
        "checksum": str,
        "temporary": lambda value: type(value) is str and bool(_TEMPORARY_NAME.fullmatch(value)),
    }
)


# Writing


def write(piece: Piece, tables: list[ArrowTable], keys: NumpyArray | None) -> None:
    """Store a piece whole, or raise OSError and leave the last one."""
    described = {**vars(piece), "format": FORMAT, "record": record.as_json(piece.record)}
    del described["name"]
    partial = f"{piece.name.rows_path}.partial"
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr("piece.json", json.dumps(described))
            if keys is not None:
                archive.writestr("keys", keys.tobytes())
            for index, table in enumerate(tables):
                archive.writestr(f"table-{index}", as_stream(table).to_pybytes())
        os.replace(partial, piece.name.path)
    finally:
        record.remove(partial)


class RowsFile:
    """Follows the file that datasets is writing, and keeps what is in it so far under a name of ours."""

    def __init__(self, datasets_path: str, path: str | None) -> None:
        """Without a ``path``, nothing is kept, and the file is only marked as in use."""
        self._path = path
        self._file = open(datasets_path, "rb")  # noqa: SIM115  # `close` closes it
        self._is_linked = True
        self._read = 0, xxh3_128()  # one value, so that Ctrl-C can't part the size from the checksum
        locks.lock(self._file.fileno(), is_shared=True)
        if path is None:
            return
        try:
            os.link(datasets_path, path)
        except OSError:  # another file system, or one without hard links
            self._is_linked = False
            open(path, "wb").close()

    def catch_up(self) -> tuple[int, str]:
        """Take in what was written since the last call, and return the size and checksum of all."""
        if self._path is None:
            return 0, ""
        size, checksum = self._read
        checksum = checksum.copy()
        self._file.seek(size)
        with contextlib.ExitStack() as stack:
            copy = None
            if not self._is_linked:
                copy = stack.enter_context(open(self._path, "r+b"))
                copy.seek(size)
            while block := self._file.read(_BLOCK):
                checksum.update(block)
                size += len(block)
                if copy is not None:
                    copy.write(block)
        self._read = size, checksum
        return size, checksum.hexdigest()

    def close(self) -> None:
        self._file.close()


# Reading


class Content(NamedTuple):
    piece: Piece
    tables: list[ArrowTable]  # the finished rows, in order. Their types may differ: see `column_types`.
    keys: NumpyArray | None


def describe(name: Name) -> Piece | None:
    """Read a piece without its rows. None if it is damaged, gone, or of another format."""
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(name.path) as archive:
        return _piece_in(archive, name)
    return None


def load(name: Name) -> Content:
    """Read and verify a piece with its rows, or raise `CannotGoOn`."""
    try:
        with zipfile.ZipFile(name.path) as archive:
            piece = _piece_in(archive, name)
            streams = [_rows_of(piece)] if piece.size else []
            streams += [_member(archive, member) for member in archive.namelist() if member.startswith("table-")]
            keys = None
            if piece.has_keys:
                keys = np.frombuffer(_member(archive, "keys"), np.uint64).reshape(piece.done, 2)
        return Content(piece, [pa.ipc.open_stream(stream).read_all() for stream in streams], keys)
    except _DAMAGE:
        raise CannotGoOn(DAMAGED) from None


def _member(archive: zipfile.ZipFile, member: str) -> bytes:
    if archive.getinfo(member).compress_type != zipfile.ZIP_STORED:  # it might expand to any size
        raise ValueError(member)
    return archive.read(member)


def _piece_in(archive: zipfile.ZipFile, name: Name) -> Piece:
    described: Any = json.loads(_member(archive, "piece.json"))
    if type(described) is not dict or described.pop("format") != FORMAT or type(described["record"]) is not dict:
        raise ValueError(name)
    its_record = record.from_json(described.pop("record"))
    if its_record is None or not _has_shape_of_piece(described):
        raise ValueError(name)
    piece = Piece(name, its_record, **described)
    if not 0 < piece.done <= piece.stop - name.start or piece.size < 0:
        raise ValueError(name)
    return piece


def _rows_of(piece: Piece) -> Any:
    with pa.memory_map(piece.name.rows_path) as file:
        rows = file.read_buffer(min(piece.size, file.size()))
    if xxh3_128_hexdigest(memoryview(rows)) != piece.checksum:
        raise ValueError(piece.name)
    return rows


# Removing


def remove(name: Name) -> None:
    """Remove a piece with its rows and its private file, as far as that is possible."""
    piece = describe(name)
    for path in (name.path, name.rows_path, f"{name.rows_path}.partial"):
        record.remove(path)
    if piece is not None:
        for digest in piece.record.private_digests:
            private.remove(name.key, digest)


def remove_replaced(old: Piece, new: Piece) -> None:
    """Remove those files of a shard's earlier piece that its new one doesn't use."""
    for path in {old.name.path, old.name.rows_path} - {new.name.path, new.name.rows_path}:
        record.remove(path)
    for digest in old.record.private_digests:
        private.remove(old.name.key, digest)


def remove_all(folder: str) -> None:
    names, markers = listing(folder)
    for name in names:
        remove(name)
    for marker in markers:
        record.remove(marker.path)
