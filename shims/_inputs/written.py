"""The paths that a step has written or removed so far, which a watch keeps apart from the step's inputs.

A step often reads back a file that it has just made. Such a file is no input, so for every path that the step reads,
the watch has to ask "did the step write this?". `WrittenPaths` answers that quickly.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from .skipped import Skipped


class _Write(NamedTuple):
    """The first time that the step wrote or removed a path."""

    spelled: str  # the path as the record will have it
    existed: bool  # whether something was at the path before


class WrittenPaths:
    """The written paths of one watch. Methods take *spelled* paths, which `watch` explains."""

    def __init__(self, start_folder: str, skipped: Skipped) -> None:
        """``skipped`` has the paths that never count as written, such as the cache's own files."""
        self._start_folder = start_folder
        self._skipped = skipped
        self._writes: dict[str, _Write] = {}  # by absolute path
        self._base_names: set[str] = set()  # these rule out most paths without the cost of making them absolute
        self._made_folders: set[str] = set()  # absolute paths

    def __bool__(self) -> bool:
        return bool(self._writes)

    def absolute(self, spelled: str) -> str:
        """The absolute form of a path, under which two spellings of it are one."""
        return os.path.normpath(os.path.join(self._start_folder, spelled))

    def add(self, spelled: str, *, existed: bool) -> bool:
        """Add a path, and return whether it is new. Only the first write tells if it ``existed`` before the step."""
        absolute = self.absolute(spelled)
        if absolute in self._writes:
            return False
        if absolute not in self._skipped:
            self._writes[absolute] = _Write(spelled, existed)
            self._base_names.add(os.path.basename(absolute))
        return True

    def add_folder(self, spelled: str) -> None:
        """Take all that is in this new folder, now or later, as written by the step."""
        self._made_folders.add(self.absolute(spelled))

    def includes(self, spelled: str) -> bool:
        """Whether the step has written this path, or has made a folder that contains it."""
        if not self._made_folders:
            _, _, base_name = spelled.rstrip(os.sep).rpartition(os.sep)
            if base_name not in self._base_names:
                return False
        absolute = self.absolute(spelled)
        return absolute in self._writes or self._is_in_made_folder(absolute)

    def _is_in_made_folder(self, path: str) -> bool:
        if not self._made_folders:
            return False
        while path not in self._made_folders:
            parent = os.path.dirname(path)
            if parent == path:
                return False
            path = parent
        return True

    def without_temporary_files(self) -> list[str]:
        """The written paths, except those that weren't there before the step and aren't there now."""
        writes = list(self._writes.items())  # a copy, as another thread may still be adding
        return [write.spelled for absolute, write in writes if write.existed or os.path.lexists(absolute)]
