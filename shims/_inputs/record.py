"""The record: what one run of a step read and left, stored beside its rows.

A record is a file of zlib-compressed JSON, named ``shims-<key>-<digest of the JSON>.record``. For a `map` that read
"stop.txt" and added to a global counter, it has this, with digests cut short and the empty fields left out::

    {"format": 2,
     "inputs": [{"files": {"paths": ["stop.txt"], "sizes": [6], "times": [1798581000000000000],
                           "contents": {"stop.txt": [1798581000000000000, "9f3c"]}},
                 "is_opened": true, "answers": []}],
     "is_stateful": true, "edits": [["values", "5be1"]], "after": "c07a",
     "rank": 0, "shards": 1, "result": "41d8", "rows": "e2f6", "file": "cache-41d8.arrow", "size": 512}

It has paths, digests and the end states of seeded generators, but none of the user's values: the counter is in the
`private` file "5be1". Others may write to the folder, so a record is read as untrusted. It is only a cache: a file that
can't be read, or that has another format or shape, counts as no record.

The names of the fields of `Record`, `Inputs` and `Files` are the stored format. To add, remove or rename a field:

- Update the shapes at the end of this file. A shape allows no missing and no extra field, so without that, `load`
  silently drops every new record.
- Raise `FORMAT`, which has every cached step run again. For a new field that old records may lack, `load` can instead
  fill in the default before it checks the shape. A dataclass default is not enough.
- Say how the field is combined. `finishing.finish_records` takes only the fields that it lists from the driver. And
  `_merged` in `hashers.datasets.generator` takes each field that it doesn't list from just one worker.
  `finishing.joined`, for kept rows and new ones, leaves each field that it doesn't list at its default.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import re
import zlib
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Iterator, List, TypedDict

from xxhash import xxh3_64_hexdigest

from .._files import small_files
from . import files
from .files import Files
from .shapes import anything, dict_of, fields, list_of, sequence

FORMAT = 2
LIMIT = 256 << 20  # bytes of JSON, which is about three million files
_PREFIX = "shims-"
_SUFFIX = ".record"
_PIECE = 16 << 10  # Compressed bytes. zlib expands at most about 1,000 times, so one piece stays far below `LIMIT`.
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_MAX_REMEMBERED_SIZE = 2 << 10  # bytes of the file
_HEX = re.compile(r"[0-9a-f]*")

# One of the `questions` with its answer, as a JSON list: [kind, arguments, digest of the answer].
# For example: ["environment variable", ["LANG"], "7d0e"].
StoredQuestion = List[Any]


class Inputs(TypedDict):
    """A group of things that a step read. A record has several groups, from its threads and from steps inside it."""

    files: Files
    is_opened: bool  # False for files that were only looked at, or that the code only names
    answers: list[StoredQuestion]


@dataclass
class Record:
    """The record of one shard of a result. A result that was computed without workers has a single shard.

    The process that computes a shard makes a *provisional* record, whose `rows` is empty. The driver replaces it with a
    finished one, which also has what the step did as a whole: `edits`, `ends`, `obstacle`, `is_left_unset`, `after` and
    `imported`. Those fields are the same in all shards, so code reads them from the first.
    """

    # What must be the same for a hit.
    inputs: list[Inputs]
    draws: dict[str, str] = field(default_factory=dict)  # `draws.seed_of` each generator that it used, at the start
    conditions: dict[str, str] = field(default_factory=dict)  # the digests of the `conditions` that it needs, by name
    is_stateful: bool = False  # whether a row can depend on the rows that the same process saw before
    workers: int = 0  # must be the same only if `is_stateful`

    # What the step did besides returning rows.
    outputs: Files = field(default_factory=lambda: files.as_stored({}, by_time=True))  # made, replaced or removed
    logs: list[str] = field(default_factory=list)  # the files that it appended to, which aren't checked
    edits: list[list[str]] = field(default_factory=list)  # [["values", digest of a `private` file]] if it changed data
    ends: dict[str, Any] = field(default_factory=dict)  # the state in which it left each seeded generator
    obstacle: str = ""  # a side effect that can't be replayed, with `advice`. The step then runs each time.
    reaches_out: bool = False  # whether it used the network or another program
    is_random: bool = False  # whether it drew from an unseeded generator
    is_left_unset: bool = False  # whether it loaded something that a hit leaves unloaded
    # Only `memo` sets this, as its key may have `baselines` in place of the real values.
    before: str = ""  # the digest of the code, values and seeds before the call
    after: str = ""  # the digest of the code and values after the step
    # A module counts by its source until it is loaded, and by its values from then on. So for each of the user's
    # modules that the step loaded, `questions.MODULE` has two answers. This maps the earlier digest to the later one.
    imported: dict[str, str] = field(default_factory=dict)

    # Where the result is.
    rank: int = 0  # of this shard
    shards: int = 1
    result: str = ""  # the name that the shards of one result share
    rows: str = ""  # the digest by which later steps know the result; empty until every shard is done
    file: str = ""  # this shard's rows, relative to the record's folder
    size: int = 0  # of `file`

    # For the user to read, of the whole result. These are -1 if unknown.
    count: int = -1  # of rows
    seconds: float = -1.0  # that the run which finished the result spent computing. This must be the last field.

    @property
    def has_effects(self) -> bool:
        """Whether the step did more than return rows, load something lazily, draw numbers and append to logs."""
        return bool(self.outputs["paths"] or self.edits or self.obstacle or self.reaches_out)

    @property
    def cause_of_obstacle(self) -> str:
        """The side effect that can't be replayed, without the advice on the lines after it. Empty if there is none."""
        return self.obstacle.partition("\n")[0].rstrip(".")

    @property
    def private_digests(self) -> list[str]:
        """The digests of the `private` files that hold the step's changes. We write at most one."""
        return [digest for _, digest in self.edits]

    def has_file(self, folder: str) -> bool:
        """Whether the file with this shard's rows is in ``folder``, and has the right size."""
        return files.state(os.path.join(folder, self.file)).size == self.size


# Writing and removing


def write(folder: str, key: str, record: Record, *, reserved: str = "") -> str:
    """Write a record whole, and return its path; or write nothing, and return "". The next run then just misses.

    The file gets the default permissions, so that whoever may read the result may read the record. With a ``reserved``
    file from `reserve`, the record is written only if that file is still there.
    """
    content = json.dumps(as_json(record)).encode()
    without_seconds, _, _ = content.rpartition(b'"seconds"')  # so that to compute the same again replaces the record
    path = os.path.join(folder, f"{_PREFIX}{key}-{xxh3_64_hexdigest(without_seconds)}{_SUFFIX}")
    try:
        small_files.write_whole(path, small_files.compressed(content), reserved=reserved)
    except OSError:
        return ""
    return path


def as_json(record: Record) -> dict[str, Any]:
    return {"format": FORMAT, **vars(record)}


def reserve(folder: str) -> tuple[str, list[Record]]:
    """Claim a folder that has room for one result only. Return the reservation's path for `write`, and the old records.

    This removes every record in the folder, and the reservation of any other process.
    """
    reserved = os.path.join(folder, f"{_PREFIX}{os.urandom(8).hex()}{_SUFFIX}.reserved")
    with contextlib.suppress(OSError):
        with contextlib.suppress(FileExistsError):
            os.makedirs(folder)
        small_files.write(reserved, b"", small_files.CREATE)
    others = [path for path in _paths(folder) if path != reserved]
    removed = [stored for stored in map(load, others) if stored is not None]
    for path in others:
        remove(path)
    return reserved, removed


def remove(path: str) -> None:
    """Remove a file if that is possible."""
    with contextlib.suppress(OSError):
        os.unlink(path)


def remove_all(folder: str) -> None:
    """Remove all records and reservations in a folder."""
    for path in _paths(folder):
        remove(path)


def clean(folder: str) -> None:
    """Remove the records, of any format, whose rows are gone; and the unfinished files that a killed process left."""
    for path in _paths(folder):
        data = read_json(path)
        if files.state(os.path.join(folder, str(data.get("file")))).size != data.get("size"):
            remove(path)


# Reading


def read(folder: str, key: str, names: list[str] | None = None) -> Iterator[tuple[str, Record]]:
    """Yield the path and content of each record of ``key``, the newest first. An empty key stands for all keys.

    ``names`` is what `names_in` gave, if the caller has that already.
    """
    paths = _paths(folder, key, names)
    if len(paths) > 1:
        paths.sort(key=lambda path: files.state(path).mtime, reverse=True)
    for path in paths:
        record = load(path)
        if record is not None:
            yield path, record


def load(path: str) -> Record | None:
    """Return the record in a file, or None if the file is not a well-formed record of this format.

    A small record is parsed only once for each version of its file, so the caller must not change the result.
    """
    state = files.state(path)
    if state.size > _MAX_REMEMBERED_SIZE or state.may_change_unnoticed():
        return from_json(read_json(path))
    return _load_version(path, state)


@functools.lru_cache(maxsize=1024)
def _load_version(path: str, state: files.State) -> Record | None:
    return from_json(read_json(path))


def from_json(data: dict[str, Any]) -> Record | None:
    """The reverse of `as_json`, for untrusted data. This changes ``data``."""
    data.setdefault("count", Record.count)
    data.setdefault("seconds", Record.seconds)
    if data.pop("format", None) != FORMAT or not _has_shape_of_record(data):
        return None
    record = Record(**data)
    return record if _is_sound(record) else None


def has_any(folder: str) -> bool:
    """Whether the folder has a record of any key or format, or a file that is to become one."""
    return bool(_paths(folder))


def _paths(folder: str, key: str = "", names: list[str] | None = None) -> list[str]:
    """Return the paths of the records of ``key``, or of all keys. Unfinished files and reservations are among them."""
    prefix = f"{_PREFIX}{key}-" if key else _PREFIX
    if names is None:
        names = names_in(folder)
    return [os.path.join(folder, name) for name in names if name.startswith(prefix) and _SUFFIX in name]


def names_in(folder: str) -> list[str]:
    """Return the names of the files that shims itself keeps in a folder: records, pieces, marks and so on."""
    try:
        return [name for name in os.listdir(folder) if name.startswith(_PREFIX)]
    except OSError:
        return []


def read_json(path: str) -> dict[str, Any]:
    """Return a record's JSON, or an empty dict if the file is unfinished, is too large or has no JSON object."""
    if not path.endswith(_SUFFIX) or not 0 < files.state(path).size <= LIMIT:
        return {}
    try:
        with open(path, "rb", buffering=0) as file:
            compressed = file.readall()
        if _expands_past_limit(compressed):
            return {}
        data = json.loads(zlib.decompress(compressed).decode())
    except (OSError, ValueError, RecursionError, zlib.error):
        return {}
    return data if type(data) is dict else {}


def _expands_past_limit(compressed: bytes) -> bool:
    """Whether the data would be larger than `LIMIT`. This counts piece by piece, and so needs little memory."""
    if len(compressed) <= _PIECE:
        return False
    decompressor = zlib.decompressobj()
    size = 0
    for start in range(0, len(compressed), _PIECE):
        size += len(decompressor.decompress(compressed[start : start + _PIECE]))
        if size > LIMIT:
            return True
    return False


# What a record must look like

_FILES = fields(
    {
        "paths": list_of(str),
        "sizes": list_of(int),
        "times": list_of(int),
        "contents": dict_of(sequence(int, anything)),
    }
)
_ANSWER = sequence(str, list, str)
_has_shape_of_record = fields(
    {
        "inputs": list_of(fields({"files": _FILES, "is_opened": bool, "answers": list_of(_ANSWER)})),
        "draws": dict_of(str),
        "conditions": dict_of(str),
        "is_stateful": bool,
        "workers": int,
        "outputs": _FILES,
        "logs": list_of(str),
        "edits": list_of(sequence(str, str)),
        "ends": dict_of(anything),  # `draws.can_restore` checks these
        "obstacle": str,
        "reaches_out": bool,
        "is_random": bool,
        "is_left_unset": bool,
        "before": str,
        "after": str,
        "imported": dict_of(str),
        "rank": int,
        "shards": int,
        "result": str,
        "rows": str,
        "file": str,
        "size": int,
        "count": int,
        "seconds": lambda value: type(value) is float and math.isfinite(value),
    }
)


def _is_sound(record: Record) -> bool:
    """Whether a record of the right shape is consistent, and can't lead us to a file outside its folder."""
    for group in (record.outputs, *(inputs["files"] for inputs in record.inputs)):
        if not len(group["paths"]) == len(group["sizes"]) == len(group["times"]):
            return False

    parts_of_file_names = [record.result, record.rows, *record.private_digests]
    if not all(map(_HEX.fullmatch, parts_of_file_names)):
        return False

    if not _PLAIN_NAME.fullmatch(record.file):
        file = PurePath(record.file)
        if file.anchor or os.pardir in file.parts:
            return False
    return 0 <= record.rank < record.shards
