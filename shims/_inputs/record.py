"""A record: one result, what was read to compute it, and what that left behind. It lies beside the result.

A record is zlib-compressed JSON. It is only a cache: one that can't be read is no record.
"""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from dataclasses import dataclass, field
from typing import Any, Iterator

from xxhash import xxh3_64_hexdigest

from .draws import Draws

FORMAT = 1
_PREFIX, _SUFFIX = "shims-", ".record"


@dataclass
class Record:
    inputs: list[dict[str, Any]]  # one for each process, as `Watch.inputs` gives them
    draws: Draws
    edits: list[Any] = field(default_factory=list)  # as in `changes.Effects`
    traces: list[Any] = field(default_factory=list)
    is_stateful: bool = False  # whether a row can depend on those that the same process saw before it
    workers: int = 0
    rank: int = 0  # of its shard
    shards: int = 1
    result: str = ""  # the name that the shards of one result share
    rows: str = ""  # the digest of the whole result; empty until every shard is done
    file: str = ""  # relative to the record's folder
    size: int = 0

    def has_file(self, folder: str) -> bool:
        try:
            return os.path.getsize(os.path.join(folder, self.file)) == self.size
        except OSError:
            return False


def write(folder: str, key: str, record: Record) -> None:
    """Whole or not at all, and for whoever may read the result. Without it the next run misses, and that is all."""
    content = json.dumps({"format": FORMAT, **vars(record)}).encode()
    path = os.path.join(folder, f"{_PREFIX}{key}-{xxh3_64_hexdigest(content)}{_SUFFIX}")
    partial = f"{path}.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError):
        try:
            with open(partial, "xb") as file:
                file.write(zlib.compress(content, 1))
            os.replace(partial, path)
        finally:
            os.unlink(partial)


def read(folder: str, key: str) -> Iterator[tuple[str, Record]]:
    """The path and content of each record of a key, the newest first."""
    for path in sorted(_paths(folder, f"{key}-"), key=_age):
        record = _load(path) if path.endswith(_SUFFIX) else None
        if record is not None:
            yield path, record


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def remove_all(folder: str) -> None:
    for path in _paths(folder, ""):
        remove(path)


def has_any(folder: str) -> bool:
    return bool(_paths(folder, ""))


def clean(folder: str) -> None:
    """Remove the records that have lost their files, and what a killed process left."""
    for path in _paths(folder, ""):
        record = _load(path) if path.endswith(_SUFFIX) else None
        if record is None or not record.has_file(folder):
            remove(path)


def _paths(folder: str, start: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [os.path.join(folder, name) for name in names if name.startswith(_PREFIX + start) and _SUFFIX in name]


def _age(path: str) -> int:
    try:
        return -os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _load(path: str) -> Record | None:
    try:
        with open(path, "rb") as file:
            data = json.loads(zlib.decompress(file.read()))
        return Record(**data) if data.pop("format") == FORMAT else None
    except (OSError, ValueError, TypeError, KeyError, AttributeError, zlib.error):
        return None
