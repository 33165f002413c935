"""Saying how the files that a dataset was loaded from differ between two runs.

The notes keep each list of source files once, under its digest. Small files get a checksum there, which tells a file
that was edited from one that was only touched, as by a ``git checkout``.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any, Iterable, NamedTuple

from .._base.amounts import as_size
from .._inputs import descriptors, files, questions
from . import notes

_MAX_BYTES_TO_READ = 64 << 20
_MAX_FILES_TO_READ = 1000

_saved: set[str] = set()


class Changes(NamedTuple):
    """Each item is a sentence, such as "file a.csv grew by 2 kB"."""

    real: list[str]
    touched: list[str]  # of the files whose content is the same


def save(digest: str, sources: Iterable[tuple[str, int, int]]) -> None:
    """Keep a list of files, each given as its absolute path, size and mtime, unless the notes have that list."""
    if digest in _saved:
        return
    _saved.add(digest)
    if notes.has(digest):
        return
    open_files = descriptors.open_files()
    inside = os.path.join(questions.working_folder(), "")
    bytes_left = _MAX_BYTES_TO_READ
    described = {}
    for index, (path, size, mtime) in enumerate(sources):
        checksum = None
        if index < _MAX_FILES_TO_READ and size <= bytes_left and files.state(path)[:2] == (size, mtime):
            bytes_left -= size
            checksum = files.checksum(path, size, open_files)
        described[path[len(inside) :] if path.startswith(inside) else path] = size, mtime, checksum
    notes.save(digest, described)


def changes(old_digest: str, new_digest: str) -> Changes:
    """Both lists are empty if the files are the same, or if the notes on them are gone."""
    found = Changes([], [])
    old = notes.load(old_digest)
    new = notes.load(new_digest)
    if type(old) is dict and type(new) is dict:
        with contextlib.suppress(TypeError, ValueError):  # damaged notes
            _compare(old, new, found)
    return found


def _compare(old: dict[str, Any], new: dict[str, Any], found: Changes) -> None:
    gone = {tuple(old[path][::2]): path for path in old if path not in new}  # by size and checksum
    moved = set()
    for path, (size, mtime, checksum) in new.items():
        if path not in old:
            if checksum and (size, checksum) in gone:
                moved.add(gone[size, checksum])
                found.touched.append(f"file {gone[size, checksum]} has moved to {path}")
            else:
                found.real.append(f"file {path} is new")
            continue
        old_size, old_mtime, old_checksum = old[path]
        if size != old_size:
            found.real.append(
                f"file {path} {'grew' if size > old_size else 'shrank'} by {as_size(abs(size - old_size))}"
            )
        elif checksum and old_checksum and checksum != old_checksum:
            found.real.append(f"file {path} was edited")
        elif mtime != old_mtime and checksum and old_checksum:
            found.touched.append(f"file {path} was touched")
        elif mtime != old_mtime:
            found.real.append(f"file {path} was edited or touched")
    found.real.extend(f"file {path} is no longer loaded" for path in old if path not in new and path not in moved)
    if not found.real and old.keys() == new.keys() and list(old) != list(new):
        found.real.append("its files are in another order")
