"""The names of the files that hold kept rows. `hashers.datasets.pieces.store` describes those files.

This module stands apart from that package, which needs Arrow, so that `clean` works where only joblib is installed.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from . import files, record
from .lookup import Lookup

_PIECE_NAME = re.compile(r"shims-([0-9a-f]+)-([0-9a-f]*)-([0-9a-f]+)-([0-9]+)\.piece")
_MARKER_NAME = re.compile(r"shims-([0-9a-f]+)-([0-9a-f]+)-([0-9a-f]+)\.begun")


class Name(NamedTuple):
    """Where a piece lies, and what its file's name says."""

    folder: str
    key: str
    loaded_key: str
    job: str
    start: int

    @property
    def path(self) -> str:
        return os.path.join(self.folder, f"shims-{self.key}-{self.loaded_key}-{self.job}-{self.start}.piece")

    @property
    def rows_path(self) -> str:
        return os.path.join(self.folder, f"shims-{self.job}-{self.start}.rows")


class Marker(NamedTuple):
    folder: str
    place: str  # see `places`
    command: str  # a digest
    key: str

    @property
    def path(self) -> str:
        return os.path.join(self.folder, f"shims-{self.place}-{self.command}-{self.key}.begun")

    def write(self) -> None:
        open(self.path, "wb").close()


def parse(folder: str, file: str) -> Name | Marker | None:
    if match := _PIECE_NAME.fullmatch(file):
        return Name(folder, match[1], match[2], match[3], int(match[4]))
    if match := _MARKER_NAME.fullmatch(file):
        return Marker(folder, match[1], match[2], match[3])
    return None


def listing(*folders: str, known: Lookup | None = None) -> tuple[list[Name], list[Marker]]:
    """The pieces and the markers in these folders, in no order. The ``known`` folder isn't listed again."""
    names = []
    markers = []
    for folder in folders:
        files_there = known.names if known and known.folder == folder else record.names_in(folder)
        for file in files_there:
            found = parse(folder, file) if file.endswith((".piece", ".begun")) else None  # there may be many others
            if isinstance(found, Name):
                names.append(found)
            elif found is not None:
                markers.append(found)
    return names, markers


def index_key(key: str) -> str:
    """Under what the cache's index (see `borrowing`) lists the folders that have pieces of ``key``."""
    return f"{key}-pieces"


def age_order(stored: Name | Marker) -> tuple[int, str]:
    """A sort key that puts the oldest file first."""
    return files.state(stored.path).mtime, stored.path
