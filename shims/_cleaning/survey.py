"""Searching datasets' cache, and every folder that a run has used, for the results that marks claim."""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import Dict

from .._files.own_cache import is_my_file
from .._inputs import private
from .._usage import marks, runs
from . import layouts
from .inventory import Entry, Files, Inventory, Mark, Sum
from .layouts import Folder

Tree = Dict[str, Dict[str, os.stat_result]]  # the plain files of each folder, by name

_INDEX = os.path.join("shims", "folders")  # in datasets' cache; see `hashers.datasets.borrowing`


def take() -> Inventory:
    roots = runs.folders()
    with contextlib.suppress(ImportError):
        cache = os.environ.get("HF_DATASETS_CACHE") or importlib.import_module("datasets").config.HF_DATASETS_CACHE
        roots.append((os.path.realpath(os.path.expanduser(cache)), True))
    tree: Tree = {}
    searched = []
    for root, with_subfolders in sorted(roots, key=lambda root: (not root[1], root[0])):
        if root not in tree and os.path.isdir(root):
            searched.append(root)
            _list_into(tree, root, with_subfolders=with_subfolders)

    entries: list[Entry] = []
    unmarked: Files = {}
    builders = layouts.builders_in(tree)
    indexes = {path: statuses for path, statuses in tree.items() if path.endswith(os.sep + _INDEX)}
    for path, statuses in tree.items():
        if any(name.startswith("shims-") for name in statuses):
            folder = Folder(path, statuses, builders)
            found = _entries_in(folder, statuses)
            for entry in found:
                _add_files_elsewhere(entry, folder, indexes)
            entries += found
            unmarked.update(_unmarked_results(folder, {entry.name for entry in found}))

    claimed = {path for entry in entries for path in (*entry.files, *(mark.path for mark in entry.marks))}
    earlier = {path: status for path, status in unmarked.items() if path not in claimed}
    not_ours = {
        folder + os.sep + name: status
        for folder, statuses in tree.items()
        for name, status in statuses.items()
        if folder not in indexes and not name.startswith("shims-")  # those are a few bytes of our own bookkeeping
    }
    not_ours = {path: status for path, status in not_ours.items() if path not in claimed and path not in earlier}
    return Inventory(sorted(searched), entries, Sum.of(earlier), Sum.of(not_ours))


def _list_into(tree: Tree, root: str, *, with_subfolders: bool) -> None:
    """No link is followed or listed. Files may come and go meanwhile."""
    waiting = [root]
    while waiting:
        folder = waiting.pop()
        statuses = tree[folder] = {}
        with contextlib.suppress(OSError), os.scandir(folder) as files:
            for file in files:
                try:
                    if file.is_file(follow_symlinks=False):
                        statuses[file.name] = file.stat(follow_symlinks=False)
                    elif with_subfolders and file.is_dir(follow_symlinks=False):
                        waiting.append(file.path)
                except OSError:
                    continue


def _entries_in(folder: Folder, statuses: dict[str, os.stat_result]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    temporary_names: dict[str, list[str]] = {}
    for name, status in statuses.items():
        match = marks.NAME.fullmatch(name)
        if match is None:
            continue
        path = folder.path + os.sep + name
        # A mark that can't be read may be half written, or of a later release. It keeps its result as another's would.
        read = marks.read(path)
        use, its_names = read or (marks.Use(marks.TRANSFORM, "", ""), [])
        is_mine = read is not None and match["user"] == marks.user() and is_my_file(status)
        entry = entries.setdefault(match["result"], Entry(folder.path, match["result"], []))
        entry.marks.insert(0 if read else len(entry.marks), Mark(path, use, is_mine, status.st_uid, status.st_mtime_ns))
        entry.keys.add(use.key)
        entry.needs.update(use.needs)
        temporary_names.setdefault(entry.name, []).extend(its_names)
    for entry in entries.values():
        folder.fill(entry, temporary_names[entry.name])
    return list(entries.values())


def _add_files_elsewhere(entry: Entry, folder: Folder, indexes: Tree) -> None:
    """Add the entry's lines in the index of results, and the private files with what its hit puts back."""
    for index, statuses in indexes.items():
        entry.others.update({index + os.sep + key: statuses[key] for key in entry.keys if key in statuses})
    for name, fields in folder.records.get(entry.name, {}).items():
        edits = fields.get("edits")
        for edit in edits if type(edits) is list else ():
            if type(edit) is list and len(edit) == 2 and str(edit[1]).isalnum():
                path = private.path_of(name.split("-")[1], edit[1])
                with contextlib.suppress(OSError):
                    entry.others[path] = os.lstat(path)


def _unmarked_results(folder: Folder, marked: set[str]) -> Files:
    """The records and pieces that no mark claims, with their rows."""
    found: Files = {}
    for name in folder.records.keys() - marked:
        found.update(folder.files(list(folder.records[name])))
        for kind in (marks.NAMED, marks.JOBLIB):
            found.update(folder.data_of(kind, name))
    for pieces in folder.pieces.values():
        found.update(folder.files_of_pieces(pieces))
    return found
