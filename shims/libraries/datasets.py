"""datasets, as data: the pickle of a Dataset names its files but doesn't follow them, and says where they are from.

The pickle of an IterableDataset (a *stream*) also holds how far it was last read, and the folders of a cache that it
doesn't use. A stream is a chain of *stages*: a source that reads files, then one for each map, filter or shuffle.
"""

from __future__ import annotations

import os
from typing import Any

from datasets.formatting import formatting

import shims
from shims import kit


@shims.identity("datasets.table:MemoryMappedTable")
def _mapped(table: Any) -> dict[str, Any]:
    try:
        return {"file": shims.File(table.path), "replays": table.replays}
    except shims.ShimsError:  # deleted, but still mapped
        return {"table": table.table}


@shims.identity("datasets.table:InMemoryTable")
def _in_memory(table: Any) -> dict[str, Any]:
    return {"table": table.table}


@shims.identity("datasets.arrow_dataset:Dataset")
def _dataset(dataset: Any) -> dict[str, Any]:
    state = dict(vars(dataset))
    state.update({f"info.{name}": value for name, value in vars(state.pop("_info")).items()})
    # In memory the rows say it all, and datasets makes its own fingerprint random if it couldn't hash a transform.
    if not dataset.cache_files:
        del state["_fingerprint"]
    return state


shims.noise("datasets.arrow_dataset:Dataset", "where it was downloaded from", "info.download_checksums")


def _column_of_row(row: Any, name: Any) -> Any:
    """A step inside a `map` often closes over the outer row. This reads a column of that row, and changes nothing.

    The result is put in a list, which counts whole whatever the code does with the column.
    """
    if name not in row.data:
        return KeyError
    features = row.formatter.features
    if features is None or features._column_requires_decoding.get(name):  # to decode may read a file, unobserved
        return [row]
    return [row.format(name) if name in row.keys_to_format else row.data[name]]


if hasattr(formatting, "LazyRow"):  # from datasets 2.8
    kit.reader(formatting.LazyRow)(_column_of_row)


_STREAM = "datasets.iterable_dataset:IterableDataset"
_STAGE = "datasets.iterable_dataset:_BaseExamplesIterable"
# The builders whose rows don't say which file they came from, unless they have a column for that.
_FORMATS = {f"datasets.packaged_modules.{name}.{name}" for name in ("arrow", "csv", "json", "parquet", "text")}


@shims.identity(_STREAM)
def _stream(stream: Any) -> dict[str, Any]:
    state = dict(vars(stream))
    return {**state, "_epoch": int(state.get("_epoch", 0))}  # a shared tensor, if torch is installed


@shims.identity(_STAGE)
def _stage(stage: Any) -> dict[str, Any]:
    """A stage counts by its attributes, and by the content of the local files that its arguments name."""
    state = dict(vars(stage))
    paths = [value for value in (state.get("fn_kwargs") or {}).values() if isinstance(value, (str, os.PathLike))]
    state["<files>"] = [_followed(path, keeps_paths=True) for path in paths]
    if "kwargs" in state:  # the stage is a source
        builder: Any = getattr(state.get("generate_tables_fn") or state.get("generate_examples_fn"), "__self__", None)
        keeps_paths = type(builder).__module__ not in _FORMATS or "file_path" in (builder.info.features or ())
        state["kwargs"] = _followed(state["kwargs"], keeps_paths=keeps_paths)
        state["<base>"] = getattr(builder, "base_path", None) if keeps_paths else None
        state["<remote>"] = _remote_files(builder)
    return state


def _remote_files(builder: Any) -> list[tuple[str, Any]]:
    """The URL of each of the builder's files that isn't local, with the revision that datasets found for it."""
    splits = getattr(getattr(builder, "config", None), "data_files", None)
    if not isinstance(splits, dict):
        return []
    remote = []
    for files in splits.values():
        for url, revision in zip(files, getattr(files, "origin_metadata", ())):
            if not os.path.exists(url):
                remote.append((url, revision))
    return remote


def _followed(value: Any, *, keeps_paths: bool, is_listed: bool = False) -> Any:
    """The arguments of a stream's source, with the content of each local file that they name.

    With ``keeps_paths`` the paths count too, as the rows may show them. With ``is_listed``, so do folders' contents.
    """
    if isinstance(value, (str, os.PathLike)):
        return _followed_path(value, keeps_paths=keeps_paths, is_listed=is_listed)
    is_of_datasets = type(value).__module__.startswith("datasets.")
    if type(value) is dict:
        return {key: _followed(item, keeps_paths=keeps_paths) for key, item in value.items()}
    if type(value) in (list, tuple) or (is_of_datasets and isinstance(value, list)):
        items = [_followed(item, keeps_paths=keeps_paths, is_listed=is_listed) for item in value]
        return tuple(items) if type(value) is tuple else items
    if is_of_datasets and {"generator", "args"} <= set(getattr(value, "__dict__", ())):  # lists a folder or an archive
        return value.generator, _followed(value.args, keeps_paths=keeps_paths, is_listed=True)
    return value


def _followed_path(value: Any, *, keeps_paths: bool, is_listed: bool) -> Any:
    inside, _, path = os.fsdecode(value).rpartition("::")  # as in "zip://a.csv::/data/all.zip"
    if path.startswith("file://"):
        path = path[len("file://") :]
    if not (os.path.isfile(path) or (is_listed and os.path.isdir(path))):
        return value
    file = shims.File(path, live=True)
    if keeps_paths:
        return value, file
    return inside, os.path.splitext(path)[1], file


def _in_streams(cls: str, why: str, *fields: str, unless: tuple[str, ...] | None = ()) -> None:
    shims.noise(cls, why, *fields, unless=unless, inside=_STREAM, mark=True)


shims.noise(_STREAM, "how far it was last read; the next loop starts anew", "_state_dict", unless=("state_dict",))
shims.noise(_STREAM, "credentials and connections", "_token_per_repo_id", "_IterableDataset__hffs_cache", unless=())
_in_streams(_STAGE, "the next loop sets it", "_state_dict", "_original_state_dict", "_interleaved", "_owned_loops_*")
_in_streams(_STAGE, "credentials", "token_per_repo_id")
_BUILDER = "datasets.builder:DatasetBuilder"
_in_streams(_BUILDER, "a stream writes no cache", "_cache*_dir", "_cache_dir_root", "_output_dir", "_fs", "config_id")
_in_streams(_BUILDER, "its config holds them", "config_kwargs", unless=None)
_in_streams(_BUILDER, "credentials", "token", "use_auth_token", "storage_options")
_in_streams(_BUILDER, "its source counts the files", "base_path", unless=None)
_in_streams("datasets.builder:BuilderConfig", "its source counts the files", "data_files", "data_dir", unless=None)
_in_streams("datasets.download.download_config:DownloadConfig", "credentials", "*token", "storage_options")
_in_streams("datasets.download.download_config:DownloadConfig", "a stream writes no cache", "cache_dir")
