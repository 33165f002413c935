"""`pyarrow.dataset`: a dataset's pickle has the names of its files, so its key would outlive their content."""

from __future__ import annotations

import operator
import os
import sys
from typing import Any

import shims
from shims import kit

shims.opens("pyarrow.dataset:dataset", "source")
shims.opens("pyarrow.dataset:parquet_dataset", "metadata_path")
shims.refuse(
    "pyarrow._dataset:Scanner",
    "Arrow doesn't tell which files, columns and filter it has. Keep the dataset, and call scanner() where it is used.",
)


def local_path(filesystem: Any, path: str) -> str | None:
    """Where a file system's path is on this machine, if it is."""
    if filesystem.type_name == "subtree":
        return local_path(filesystem.base_fs, filesystem.base_path + path)
    wrapped: Any = getattr(getattr(filesystem, "handler", None), "fs", None)
    if getattr(sys.modules.get("fsspec.implementations.local"), "LocalFileSystem", None) in type(wrapped).__mro__:
        return str(wrapped._strip_protocol(path))
    return path if filesystem.type_name == "local" else None


def _content(filesystem: Any, path: str) -> Any:
    local = local_path(filesystem, path)
    if local is not None:
        return shims.File(local, live=True) if os.path.exists(local) else None
    found = filesystem.get_file_info(path)  # a remote file is too costly to read
    # A file system's own state holds its credentials, so it counts only where there is no time to go by.
    return filesystem.type_name, path, found.size, found.mtime_ns or filesystem


@shims.identity("pyarrow._dataset:FileFragment")
def _fragment(fragment: Any) -> dict[str, Any]:
    source, filesystem, partition, *rest = fragment.__reduce__()[1]
    if filesystem is None and isinstance(source, str):
        raise shims.ShimsError("it reads from an open file that Arrow doesn't name. Make it from a path or a buffer.")
    content = source if filesystem is None else _content(filesystem, source)
    fields = {"content": content, "path": fragment.path, "format": fragment.format, "partition": partition}
    row_groups, footer = rest.pop(0) if rest else None, None
    # Use makes a Parquet fragment list all its row groups, and keep the footer that its file had then.
    if row_groups is not None and content is not None:
        current = fragment.format.make_fragment(source, filesystem).metadata
        if not current.equals(fragment.metadata):
            footer = fragment.metadata
        elif row_groups == list(range(current.num_row_groups)):
            row_groups = None
    return {**fields, "row_groups": row_groups, "footer": footer, "<arguments>": rest}


_SHOWS_PATHS = ("files", "path", "__filename")
shims.noise("pyarrow._dataset:FileFragment", "where the file lies", "path", unless=_SHOWS_PATHS)
shims.noise("pyarrow.parquet:ParquetDataset", "where the files lie", "_base_dir", unless=_SHOWS_PATHS)


@shims.identity("pyarrow._dataset:FileSystemDataset", unless_getstate=True)
@shims.identity("pyarrow._dataset:UnionDataset", unless_getstate=True)
def _dataset(dataset: Any) -> Any:
    options = getattr(dataset, "_scan_options", None)
    _, parts, *state = (_unfiltered(dataset) if options and not _keeps_filter(dataset) else dataset).__reduce__()
    # Each fragment counts by what its file system holds.
    parts = [part for part in parts if not isinstance(part, sys.modules["pyarrow._fs"].FileSystem)]
    fields = {"<parts>": parts, "<state>": state, "<filter>": options}
    return {**kit.attributes(dataset), **fields, "partitioning": getattr(dataset, "partitioning", None)}


shims.noise("pyarrow._dataset:FileSystemDataset", "each fragment has its own partition's values", "partitioning")


@shims.recipe("pyarrow._dataset:InMemoryDataset")
def _reduce_in_memory(dataset: Any) -> Any:
    batches = [batch for batch in dataset.to_batches(batch_size=2**31 - 1) if len(batch)]
    return _in_memory, (batches, dataset.schema), kit.state(dataset)


def _in_memory(batches: list[Any], schema: Any) -> Any:
    from pyarrow.dataset import InMemoryDataset

    return InMemoryDataset(batches, schema)


@shims.recipe("pyarrow._dataset:UnionDataset")
@shims.recipe("pyarrow._dataset:FileSystemDataset")
def _with_filter(dataset: Any) -> Any:
    """In older versions, a pickle leaves `filter()` out, or fails on it."""
    options = getattr(dataset, "_scan_options", None)
    if not options or _keeps_filter(dataset):
        return NotImplemented
    return kit.Direct(operator.methodcaller("filter", options["filter"]), (_unfiltered(dataset),))


def _keeps_filter(dataset: Any) -> bool:
    return bool(type(dataset).__setstate__.__name__ == "__setstate__")  # rather than the stub that Cython adds


def _unfiltered(dataset: Any) -> Any:
    plain = dataset.filter(dataset._scan_options["filter"])
    plain._scan_options = {}
    return plain
