"""datasets, as data: the pickle of a Dataset names its files but doesn't follow them, and holds download records.

That of an IterableDataset also holds how far it was last read, and the folders of a cache that it doesn't use.
"""

from __future__ import annotations

import os
from typing import Any

import shims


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
    if not dataset.cache_files:  # the rows say it all, and a transform that couldn't be hashed makes this random
        del state["_fingerprint"]
    return state


shims.noise("datasets.arrow_dataset:Dataset", "where it was downloaded from", "info.download_checksums")

_STREAM, _STAGE = "datasets.iterable_dataset:IterableDataset", "datasets.iterable_dataset:_BaseExamplesIterable"
# The builders whose rows don't say which file they came from, unless they have a column for that.
_FORMATS = {f"datasets.packaged_modules.{name}.{name}" for name in ("arrow", "csv", "json", "parquet", "text")}


@shims.identity(_STREAM)
def _stream(stream: Any) -> dict[str, Any]:
    state = dict(vars(stream))
    return {**state, "_epoch": int(state.get("_epoch", 0))}  # a shared tensor, if torch is installed


@shims.identity(_STAGE)
def _stage(stage: Any) -> dict[str, Any]:
    state = dict(vars(stage))
    named = (value for value in (state.get("fn_kwargs") or {}).values() if isinstance(value, (str, os.PathLike)))
    state["<files>"] = [_followed(value, keeps_paths=True) for value in named]
    if "kwargs" in state:
        builder = getattr(state.get("generate_tables_fn") or state.get("generate_examples_fn"), "__self__", None)
        keeps_paths = type(builder).__module__ not in _FORMATS or "file_path" in (builder.info.features or ())  # type: ignore[union-attr]
        state["kwargs"] = _followed(state["kwargs"], keeps_paths=keeps_paths)
        state["<base>"] = getattr(builder, "base_path", None) if keeps_paths else None
        splits = getattr(getattr(builder, "config", None), "data_files", None)
        state["<remote>"] = [
            (url, revision)
            for files in (splits.values() if isinstance(splits, dict) else ())
            for url, revision in zip(files, getattr(files, "origin_metadata", ()))
            if not os.path.exists(url)
        ]
    return state


def _followed(value: Any, *, keeps_paths: bool, is_listed: bool = False) -> Any:
    """The arguments of a stream's source, with the content of each local file that they name."""
    if isinstance(value, (str, os.PathLike)):
        # As in "zip://a.csv::/data/all.zip".
        inside, _, path = os.fsdecode(value).rpartition("::")
        path = path[len("file://") :] if path.startswith("file://") else path
        if os.path.isfile(path) or (is_listed and os.path.isdir(path)):
            file = shims.File(path, live=True)
            return (value, file) if keeps_paths else (inside, os.path.splitext(path)[1], file)
        return value
    is_theirs = type(value).__module__.startswith("datasets.")
    if type(value) is dict:
        return {key: _followed(item, keeps_paths=keeps_paths) for key, item in value.items()}
    if type(value) in (list, tuple) or (is_theirs and isinstance(value, list)):
        items = [_followed(item, keeps_paths=keeps_paths, is_listed=is_listed) for item in value]
        return tuple(items) if type(value) is tuple else items
    if is_theirs and {"generator", "args"} <= set(getattr(value, "__dict__", ())):  # lists a folder or an archive
        return value.generator, _followed(value.args, keeps_paths=keeps_paths, is_listed=True)
    return value


def _in_streams(cls: str, why: str, *fields: str, unless: tuple[str, ...] | None = ()) -> None:
    shims.noise(cls, why, *fields, unless=unless, inside=_STREAM)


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
