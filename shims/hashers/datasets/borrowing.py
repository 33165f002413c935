"""Finding a step's result in another folder of the cache.

A result lies beside its input. When a source file is saved again, ``load_dataset`` makes a new folder, in which a step
has its old key (see `content`) but no result. So each cache has an *index*, ``shims/folders/<key>``: a JSON list of the
folders that have stored a result under that key, the latest first. A folder inside the cache is listed by its relative
path, so that the cache can be moved.

To *borrow* a result is to link its files into the step's own folder, and to write its records there. It is then a
result like any other, and outlasts the folder that it came from.

The index is untrusted, and only says where to look: the records that are found there are checked as usual.
"""

from __future__ import annotations

import json
import os
from typing import Callable

from ..._inputs import record
from ..._inputs.lookup import Lookup
from . import results
from .content import read_small_file, write_small_file

_MAX_FOLDERS = 8  # for one key


def announce(cache: str, key: str, folder: str) -> None:
    """Enter in the index that ``folder`` has the latest result for ``key``."""
    others = [other for other in _listed(cache, key) if other != folder]
    inside = os.path.join(cache, "")
    entries = [path[len(inside) :] if path.startswith(inside) else path for path in [folder, *others]]
    write_small_file(_index_path(cache, key), json.dumps(entries[:_MAX_FOLDERS]).encode())


def withdraw(cache: str, key: str) -> None:
    record.remove(_index_path(cache, key))


def lenders(cache: str, key: str, folder: str) -> list[str]:
    """The folders that have stored a result for ``key`` since ``folder`` last did.

    An older result is of no use. If the user has deleted this folder's, it was to have the step run again.
    """
    listed = _listed(cache, key)
    if folder in listed:
        return listed[: listed.index(folder)]
    return listed


def borrow(lender: str, folder: str, look_in: Callable[[str], Lookup]) -> bool:
    """Bring the latest valid result from ``lender`` into ``folder``, and return whether that worked."""
    lookup = look_in(lender)
    records = next(lookup.results(), [])
    if not records or records[0].obstacle or not all(map(results.names_a_results_file, records)):
        return False

    name = os.urandom(8).hex()  # so that no file is ever overwritten
    copies = [results.renamed(shard, name) for shard in records]
    is_whole = False
    try:
        for shard, copy in zip(records, copies):
            _take_file(os.path.join(lender, shard.file), os.path.join(folder, copy.file))
        # A process that replaces a result removes the records first. If those are still there, we have their rows.
        if all(os.path.exists(lookup.path_of(shard)) for shard in records):
            is_whole = all(record.write(folder, lookup.key, copy) for copy in copies)
    except OSError:
        pass
    finally:
        if not is_whole:
            for copy in copies:
                record.remove(os.path.join(folder, copy.file))
    return is_whole


def _take_file(old_path: str, new_path: str) -> None:
    if os.path.islink(old_path) or not os.access(old_path, os.R_OK):
        raise PermissionError(old_path)
    results.link_or_copy(old_path, new_path)


def _index_path(cache: str, key: str) -> str:
    return os.path.join(cache, "shims", "folders", key)


def _listed(cache: str, key: str) -> list[str]:
    """The absolute paths of the folders in the index. A damaged index has none."""
    try:
        entries = json.loads(read_small_file(_index_path(cache, key)))
    except (ValueError, RecursionError):
        return []
    if type(entries) is not list:
        return []
    paths = [os.path.join(cache, entry) for entry in entries[:_MAX_FOLDERS] if type(entry) is str]
    return [path for path in paths if os.path.isdir(path)]
