"""datasets, as data: the pickle of a Dataset names its files but doesn't follow them, and holds download records."""

from __future__ import annotations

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
