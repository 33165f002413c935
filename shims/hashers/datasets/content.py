"""The key of a step's input: local data counts by its content.

datasets makes the ``_fingerprint`` of a loaded dataset from the paths and times of its source files, or from the
history of the dataset that was saved. So after a ``git checkout``, the same rows have another ``_fingerprint``.

We leave that string alone, and key a step by a digest of the very rows that it is given, if `loaded` knows their files.
It doesn't matter then how those rows were sliced, shuffled or joined since they were loaded. The ``_fingerprint`` still
counts where it may stand for more than the rows:

- It is *opaque* (see `history`), as after a step that wrote files.
- The rows hold only the paths of images or sounds. Native code may decode those out of our sight, and the builder's
  ``_fingerprint`` has the files' times.

The digest of a large table is remembered in a *memo*, ``shims-<digest of the files' versions>.digest``. That lies
beside the rows and their results, so whoever can hit finds the memo too, on any machine.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import weakref
from typing import NamedTuple

import datasets
import pyarrow as pa
from datasets.table import MemoryMappedTable
from xxhash import xxh3_128_hexdigest

from ..._base.stamps import Stamp
from ..._files.small_files import write_with_folder
from . import history, loaded, rows
from .library_types import Dataset, DatasetsTable

_MIN_BYTES_FOR_MEMO = 1 << 20  # a smaller table takes about a millisecond to digest
# A step on less than this share of the rows of a table of this size isn't worth reading the whole table for.
_SMALL_SHARE = 0.01
_LARGE_TABLE_BYTES = 1 << 30
_INDICES_AT_ONCE = 1 << 20
_ROWS_TO_SEARCH = 16  # for paths, at each end of a dataset
_MAX_TEXTS = 200  # of one column of those rows
_MAX_PATH_LENGTH = 1024
_DIGEST = re.compile(rb"[0-9a-f]{32}")

# The `_fingerprint`s that are digests of content already: those of the results of steps whose inputs counted so.
digests: set[str] = set()
# For a table that is too small for a memo, by its id: the version of the file that it maps, and its digest.
_known_tables: dict[int, tuple[list[Stamp], str]] = {}


class InputKey(NamedTuple):
    text: str  # what the step's key has of its input
    cache: str  # the root of the input's cache if `text` says what the rows are; empty if it only names them


def key_of(dataset: Dataset) -> InputKey:
    name = history.with_rows(dataset._fingerprint)
    cache = loaded.cache_of(dataset)
    if not cache or not datasets.is_caching_enabled():
        return InputKey(name, "")
    if name in digests:
        return InputKey(name, cache)
    if _is_small_sample(dataset) or not _files_are_as_mapped(dataset) or loaded.has_bare_paths(dataset):
        return InputKey(name, "")
    try:
        digest = of(dataset)
    except pa.ArrowNotImplementedError:  # a column of a rare type, which the step may well drop
        return InputKey(name, "")
    if history.is_opaque(name):
        return InputKey(f"{digest} {name}", cache)
    return InputKey(digest, cache)


def _is_small_sample(dataset: Dataset) -> bool:
    table = dataset._data.table
    return bool(len(dataset) < _SMALL_SHARE * len(table) and table.get_total_buffer_size() > _LARGE_TABLE_BYTES)


def _files_are_as_mapped(dataset: Dataset) -> bool:
    """False if a file was replaced since. Workers open it by its path, and would see other rows than this process."""
    try:
        return all(_stamp(path).is_unwritten_since(loaded.files[path].stamp) for path in loaded.paths_of(dataset))
    except OSError:
        return False


def _stamp(path: str) -> Stamp:
    return Stamp.of(os.stat(path))


# The digest


def of(dataset: Dataset) -> str:
    """A digest of a dataset's rows, their order, its features, and the columns that it shows."""
    indices = digests_of_indices(dataset)
    shown_columns = dataset._format_columns, dataset._output_all_columns
    return rows.digest([], _digest_of_table(dataset), indices, rows.features_of(dataset), shown_columns)


def digests_of_indices(dataset: Dataset) -> list[str]:
    """Indices come in many small chunks, which are much quicker to join than to digest one by one."""
    if dataset._indices is None:
        return []
    indices = dataset._indices.table
    starts = range(0, len(indices), _INDICES_AT_ONCE)
    return [rows.digest([indices.slice(start, _INDICES_AT_ONCE).combine_chunks()]) for start in starts]


def _digest_of_table(dataset: Dataset) -> str:
    table = dataset._data.table
    stamps = [loaded.files[path].stamp for path in loaded.paths_of(dataset) if path in loaded.files]
    known_stamps, known_digest = _known_tables.get(id(table), ([], ""))
    if known_digest and known_stamps == stamps:
        return known_digest
    is_settled = not any(stamp.seconds_until_settled() for stamp in stamps)
    memo_path = _memo_path(dataset) if table.get_total_buffer_size() >= _MIN_BYTES_FOR_MEMO else ""
    remembered = read_small_file(memo_path) if memo_path else b""
    if _DIGEST.fullmatch(remembered):
        return remembered.decode()

    digest = rows.digest([table])
    if is_settled and loaded.cache_of(dataset) and _files_are_as_mapped(dataset):
        if memo_path:
            write_small_file(memo_path, digest.encode())
        elif type(dataset._data) is MemoryMappedTable:
            _known_tables[id(table)] = stamps, digest
            weakref.finalize(table, _known_tables.pop, id(table), None)
    return digest


def _memo_path(dataset: Dataset) -> str:
    """Empty if we can't tell which versions of its files a dataset has mapped."""
    paths = loaded.paths_of(dataset)
    if not loaded.cache_of(dataset) or not all(loaded.files[path].is_only_version for path in paths):
        return ""
    name = xxh3_128_hexdigest(ascii(_describe(dataset._data)).encode())
    return os.path.join(os.path.dirname(paths[0]), f"shims-{name}.digest")


def _describe(table: DatasetsTable) -> object:
    """What determines a table's rows, without reading its files. It stays the same when the folder is moved."""
    if hasattr(table, "blocks"):  # a grid of tables
        return [[_describe(block) for block in side_by_side] for side_by_side in table.blocks]
    if not isinstance(table, MemoryMappedTable):
        return rows.digest([table.table])
    file = loaded.files[os.path.abspath(table.path)]
    operations = xxh3_128_hexdigest(pickle.dumps(table.replays, protocol=4))  # such as slices and casts
    return os.path.basename(table.path), file.stamp.size, file.stamp.mtime, file.fingerprint, operations


# Rows that point to files


def points_to_files(dataset: Dataset) -> bool:
    """Whether the rows have bare paths, or some string in the first or last rows is the path of a file."""
    if loaded.has_bare_paths(dataset):
        return True
    table = dataset._data.table
    for sample in (table.slice(0, _ROWS_TO_SEARCH), table.slice(max(0, len(table) - _ROWS_TO_SEARCH))):
        for column in loaded.columns_with(sample.columns, "string"):
            if not pa.types.is_nested(column.type) and any(map(_is_file, column[:_MAX_TEXTS].to_pylist())):
                return True
    return False


def _is_file(text: object) -> bool:
    return isinstance(text, str) and len(text) <= _MAX_PATH_LENGTH and os.path.isfile(text)


# Small files in a folder that others may write to


def read_small_file(path: str) -> bytes:
    """The start of a file, or nothing if it can't be read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(1 << 16)
    return b""


def write_small_file(path: str, content: bytes) -> None:
    """Write a file whole or not at all, with the default permissions."""
    with contextlib.suppress(OSError):
        write_with_folder(path, content)
