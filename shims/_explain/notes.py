"""What every run keeps on disk, so that `why` can say what changed. Notes hold digests and names, and no values.

The ``why`` folder of the cache has two kinds of files, both zlib-compressed JSON that only their owner can read:

- ``<digest>`` is the outline of what a step's key was made from, as a `SavedExplanation`; or a list of `sources`.
- ``<digest of the script's name>-<digest of its path>.log`` is the log of one script: a `Note` for each step of each
  run, oldest first, and an `Ending` for each step that was computed. Each of those is compressed by itself and followed
  by an end mark, so a run only appends, and one that was cut short spoils no earlier one.

The notes are only a cache: the oldest are deleted, and trouble with the folder is no error.
"""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from typing import Any, Iterator, Mapping, Sequence, TypedDict

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError
from .._files import small_files
from .._files.own_cache import cache_folder, write_privately
from .explanation import Explanation, from_dict

MAX_FILES = 300
MAX_BYTES = 50 << 20
MAX_LOG = 2 << 20  # bytes for one script; beyond that, the older half goes

_FOLDER = "why"
_LOG_SUFFIX = ".log"
_END_MARK = b"\n<end>\n"
# The folder is brought within its limits at a run's first new file, and then whenever the run has added this share.
_SHARE_BETWEEN_PRUNINGS = 0.1

_share_added = _SHARE_BETWEEN_PRUNINGS


class Ending(TypedDict):
    """What is known of a step once it has its result. `runs` merges this into the step's note."""

    run: str  # when the run began, in seconds since the epoch
    index: int  # of the step among those of its run
    records: list[str]  # the names of the result's records
    seconds: float  # that the result took to compute; -1 if the step didn't end, or that is unknown
    lazy_loads: list[str]  # `misses.digest_of_variable` for each one that the computation loaded lazily


class _NoteOfEveryStep(Ending):
    call: str  # such as "map(encode)"
    code: str  # a digest of the function's code if that is a lambda, which has no name to go by; otherwise empty
    file: str  # of the function, if it has one
    line: int
    number: int  # 1 for the first call of that function in the run, and so on. Always 0 in a notebook.
    order: int  # the same among all calls of `map`, or of whichever the call is
    is_inner: bool  # whether another step made the call
    key: str  # the step's key, and so the name of its outline
    folder: str  # the working folder
    script: str | None  # None in a notebook

    # Of the input dataset. These are empty if there is none.
    source: str  # a digest of its key
    split: str
    columns: str  # a digest of their names, in a notebook
    place: str  # a digest of the folder in which the result lies
    history: Sequence[Sequence[Any]]  # each of its `operations.Operation`s

    title: str  # the call as the user is shown it
    said: list[str]  # the lines of the report, whether or not they were printed
    ran: bool  # False if the step was stopped at a miss, by a dry run or SHIMS_MUST_HIT


class Note(_NoteOfEveryStep, total=False):
    """What is kept of one step in one run, as JSON. `misses.reasons_for` adds these three fields at a miss."""

    edition: str  # a digest of the command line and the user's source files
    causes: list[str]  # those reasons for the miss that may be needless
    again: int  # how many runs in a row have missed for one such cause


_FIELDS = frozenset(_NoteOfEveryStep.__annotations__)


# Outlines and sources


def has(digest: str) -> bool:
    """Whether something is saved under the digest. Asking counts as a use, so that it is the last to be deleted."""
    try:
        os.utime(_path(digest))
    except OSError:
        return False
    return True


def save(digest: str, data: object) -> None:
    _write(digest, small_files.compressed(json.dumps(data).encode()))


def load(digest: str) -> Any:
    """What is saved under the digest, or None if it is gone or damaged."""
    try:
        with open(_path(digest), "rb") as file:
            return json.loads(zlib.decompress(file.read()))
    except (OSError, ValueError, zlib.error):
        return None


def outline(key: str) -> Explanation | None:
    try:
        return from_dict(load(key))
    except (KeyError, TypeError, ShimsError):
        return None


# Logs


def log_name(place: str, rank: str | None) -> str:
    """The name of the log for one rank of a program. ``place`` is the script's path, or a notebook's folder."""
    name = xxh3_64_hexdigest(ascii((os.path.basename(place), rank)).encode())
    return f"{name}-{xxh3_64_hexdigest(ascii(place).encode())}{_LOG_SUFFIX}"


def append(log: str, entry: Mapping[str, object]) -> None:
    """Add a `Note` or an `Ending` to the log of this name."""
    data = small_files.compressed(json.dumps(entry).encode()) + _END_MARK
    path = _path(log)
    with contextlib.suppress(OSError):
        try:
            small_files.write(path, data, os.O_APPEND)
        except FileNotFoundError:
            _write(log, data)
        if os.stat(path).st_size > MAX_LOG:
            with open(path, "rb") as whole_log:
                newer_half = whole_log.read()[-MAX_LOG // 2 :]
            _cut_note, _, whole_notes = newer_half.partition(_END_MARK)
            _write(log, whole_notes)


def read(log: str) -> Iterator[Any]:
    """The log's entries, oldest first. Their fields are not checked, and an earlier release wrote fewer."""
    try:
        with open(_path(log), "rb") as file:
            content = file.read()
    except OSError:
        return
    for compressed in content.split(_END_MARK):
        try:
            entry = json.loads(zlib.decompress(compressed))
        except (ValueError, zlib.error):
            continue
        if isinstance(entry, dict):
            yield entry


def runs(log: str) -> list[list[Note]]:
    """The log's notes by run, the latest run first."""
    by_run: dict[str, dict[int, Note]] = {}
    for entry in read(log):
        if entry.keys() >= _FIELDS:
            by_run.setdefault(entry["run"], {})[entry["index"]] = entry
        elif entry.get("index") in by_run.get(entry.get("run"), ()):
            by_run[entry["run"]][entry["index"]].update(entry)
    return [list(run.values()) for run in reversed(by_run.values())]


def logs() -> list[str]:
    """The names of all logs, the most recently written first."""
    return [file.name for file in _newest_first() if file.name.endswith(_LOG_SUFFIX)]


def namesakes(log: str) -> list[str]:
    """The logs of the scripts that have the same name in other folders, the most recently written first."""
    return [other for other in logs() if other != log and other.startswith(log.partition("-")[0])]


# The folder


def _path(name: str) -> str:
    return cache_folder(os.path.join(_FOLDER, name))


def _write(name: str, content: bytes) -> None:
    """Write a whole file, and now and then delete the oldest files if the folder is over its limits."""
    global _share_added
    with contextlib.suppress(OSError):
        write_privately(_path(name), content)
        _share_added += max(1 / MAX_FILES, len(content) / MAX_BYTES)
        if _share_added < _SHARE_BETWEEN_PRUNINGS:
            return
        _share_added = 0
        total_size = 0
        for count, file in enumerate(_newest_first(), 1):
            total_size += file.stat().st_size
            if count > MAX_FILES or total_size > MAX_BYTES:
                os.unlink(file.path)


def _newest_first() -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(cache_folder(_FOLDER)), key=lambda file: -file.stat().st_mtime_ns)
    except OSError:
        return []
