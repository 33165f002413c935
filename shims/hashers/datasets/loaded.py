"""Noting which Arrow files hold local data, at the moment when datasets maps them. `content` is the reason.

These are the files of ``load_dataset`` on local files, of ``from_json`` and its like, and of ``load_from_disk``; and
the results that are made from those. A dataset from the Hub is left out: its ``_fingerprint`` has its revision, which
is the same on every machine and costs nothing to check.

No rows are read here, so a program that never runs a step pays one `os.stat` for each file and source file.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import TYPE_CHECKING, Any, Iterator, NamedTuple

from xxhash import xxh3_64_hexdigest

from ..._base.replacements import Original, wrap
from ..._base.stamps import Stamp
from ..._declare import patching
from . import history

if TYPE_CHECKING:
    from .library_types import ArrowColumn, Dataset, DatasetClass


class MappedFile(NamedTuple):
    """An Arrow file as it was when a dataset mapped it."""

    cache: str  # the root folder of the cache in which its steps may look for results
    stamp: Stamp
    fingerprint: str  # of the first dataset that mapped it
    # False if this process has mapped another file under the same path, which an older dataset may still be using.
    is_only_version: bool


files: dict[str, MappedFile] = {}  # by path


def install(cls: DatasetClass) -> None:
    wrap(cls, "load_from_disk", _load_from_disk)
    wrap(cls, "flatten_indices", _flatten_indices)
    builders_method = "datasets.builder:DatasetBuilder._as_dataset"
    patching.with_function(__package__, builders_method, lambda builder, name: wrap(builder, name, _as_dataset))


def _load_from_disk(original: Original, /, *args: object, **kwargs: object) -> Dataset:
    dataset = original(*args, **kwargs)
    remember(dataset, sys.modules["datasets"].config.HF_DATASETS_CACHE)
    _remember_loading(dataset, "load_from_disk", paths_of(dataset), [])
    return dataset


def _as_dataset(original: Original, builder: Any, /, *args: object, **kwargs: object) -> Dataset:
    """Wraps the method by which every builder maps one split."""
    dataset = original(builder, *args, **kwargs)
    paths_by_split = _local_files(builder)
    if paths_by_split and not has_bare_paths(dataset):
        remember(dataset, builder._cache_dir_root)
    named_splits = paths_by_split.keys() & re.findall(r"\w+", str(dataset.split))  # as in "train[:10%]+test"
    paths = [path for split in sorted(named_splits or paths_by_split) for path in paths_by_split[split]]
    name = "load_dataset" if paths else f"load_dataset({getattr(builder, 'dataset_name', builder.name)!r})"
    others = [path for split in sorted(paths_by_split.keys() - named_splits) for path in paths_by_split[split]]
    _remember_loading(dataset, name, paths, others if named_splits else [])
    return dataset


def _remember_loading(dataset: Dataset, name: str, paths: list[str], of_other_splits: list[str]) -> None:
    """Put the loading into the dataset's history, so that `why` can name the source file that changed."""
    own, others = _states(paths), _states(of_other_splits)
    sources = history.Sources(_digest(own), own, _digest(others)) if own else None
    history.remember(history.PastOperation(name, dataset._fingerprint, "", sources=sources))


def _states(paths: list[str]) -> list[tuple[str, int, int]]:
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            found.append((path, status.st_size, status.st_mtime_ns))
    return found


def _digest(states: object) -> str:
    return xxh3_64_hexdigest(ascii(states).encode())


def _flatten_indices(original: Original, /, *args: object, **kwargs: object) -> Dataset:
    """Wraps the one operation that writes rows into a new file without being a step."""
    result = original(*args, **kwargs)
    remember(result, cache_of(args[0] if args else kwargs["self"]))
    return result


def _local_files(builder: Any) -> dict[str, list[str]]:
    """The paths of a builder's source files, by split. Empty unless it has some, and all are local."""
    by_split = builder.config.data_files
    if not isinstance(by_split, dict):
        return {}
    # In a chain such as "zip://a.csv::/data/all.zip", the last part says where the bytes are.
    places = {str(split): [str(path).rpartition("::")[2] for path in paths] for split, paths in by_split.items()}
    paths = {split: [re.sub("^file://", "", place) for place in its_places] for split, its_places in places.items()}
    return {} if any("://" in path for its_paths in paths.values() for path in its_paths) else paths


def remember(dataset: Dataset, cache: str) -> None:
    """Note the files that a dataset has just mapped. This does nothing if ``cache`` is empty."""
    if not cache:
        return
    for path in paths_of(dataset):
        try:
            stamp = Stamp.of(os.stat(path))
        except OSError:
            files.pop(path, None)
            continue
        first = files.get(path) or MappedFile("", stamp, dataset._fingerprint, is_only_version=True)
        is_only_version = first.is_only_version and stamp.is_unwritten_since(first.stamp)
        files[path] = MappedFile(os.path.abspath(cache), stamp, first.fingerprint, is_only_version)


def cache_of(dataset: Dataset) -> str:
    """The root folder of a dataset's cache. Empty unless the dataset has files, and all of them have been noted."""
    paths = paths_of(dataset)
    if not paths or not all(path in files for path in paths):
        return ""
    return files[paths[0]].cache


def paths_of(dataset: Dataset) -> list[str]:
    """The files with a dataset's rows, without those that hold its indices."""
    return [os.path.abspath(path) for path in sys.modules["datasets.table"].list_table_cache_files(dataset._data)]


def has_bare_paths(dataset: Dataset) -> bool:
    """Whether some image, sound or the like is stored as a path without bytes, so that the rows don't hold it."""
    import pyarrow as pa

    for column in columns_with(dataset._data.table.columns, "bytes: "):
        if pa.types.is_struct(column.type):
            parts = dict(zip([field.name for field in column.type], column.flatten()))
            # This pair of fields is how datasets stores each of the features that it decodes.
            if parts.keys() == {"bytes", "path"} and parts["bytes"].null_count > column.null_count:
                return True
    return False


def columns_with(columns: list[ArrowColumn], in_type: str) -> Iterator[ArrowColumn]:
    """Yield the columns, and their fields and items at any depth, whose Arrow type has ``in_type`` in its text.

    That test spares taking apart the columns that are of no interest, such as lists of tokens.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    for column in columns:
        kind = column.type
        if in_type not in str(kind):
            continue
        yield column
        if pa.types.is_struct(kind):
            yield from columns_with(column.flatten(), in_type)
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            yield from columns_with([pc.list_flatten(column)], in_type)
