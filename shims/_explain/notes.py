"""What every run keeps on disk, so that `why` can say what changed. Notes hold digests and names, and no values.

The ``why`` folder of the cache has two kinds of files, both zlib-compressed JSON that only their owner can read:

- ``<key>`` is the outline of what a step's key was made from, as a `SavedExplanation`.
- ``<digest>.log`` is the log of one script: a `Note` for each step of each run, oldest first. Each note is compressed
  by itself and followed by an end mark, so a run only appends, and a note that was cut short spoils no earlier one.

The notes are only a cache: the oldest are deleted, and trouble with the folder is no error.
"""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from typing import Any, Iterator, NamedTuple, Sequence, TypedDict

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError
from .._files.own_cache import cache_folder, write_privately
from .explanation import Explanation, from_dict

MAX_FILES = 300
MAX_BYTES = 50 << 20
MAX_LOG = 1 << 20  # bytes for one script; beyond that, the older half goes

_FOLDER = "why"
_LOG_SUFFIX = ".log"
_END_MARK = b"\n<end>\n"
# With zlib's defaults, each note would set up 256 kB.
_NOTE_WINDOW_BITS = 10
_NOTE_MEMORY_LEVEL = 2


class Operation(NamedTuple):
    """One of the operations that made a step's input dataset. A note stores it as a list of these fields."""

    name: str
    key: str  # datasets' `_fingerprint` of the operation's result; not a step's key
    is_unseeded: bool = False


class _NoteFromTheStart(TypedDict):
    call: str  # such as "map(encode) on train". In a notebook, a digest of the input's columns is added.
    number: int  # 1 for the first call of that name in the run, and so on. Always 0 in a notebook.
    code: str  # a digest of the function's code if that is a lambda, which has no name to go by; otherwise empty
    key: str  # the step's key, and so the name of its outline
    run: str  # when the run began, in seconds since the epoch
    folder: str  # the working folder
    script: str | None  # None in a notebook
    history: Sequence[Sequence[Any]]  # each `Operation` of the input, oldest first


class Note(_NoteFromTheStart, total=False):
    """What is kept of one step in one run, as JSON. This is a stored format."""

    source: str  # a digest of the key of the step's input. Older notes lack it.
    # `misses.reasons_for` adds these three at a miss; the last two only if it has an earlier note to compare with.
    edition: str  # a digest of the command line and the user's source files
    causes: list[str]  # those reasons for the miss that may be needless
    again: int  # how many runs in a row have missed for one such cause
    # These two are in every stored note.
    said: list[str]  # the lines of the report, whether or not they were printed
    ran: bool  # False if the step was stopped at a miss, by a dry run or SHIMS_MUST_HIT


def has_outline(key: str) -> bool:
    """Whether an outline is saved for the key. Asking counts as a use, so that outline is the last to be deleted."""
    try:
        os.utime(_path(key))
    except OSError:
        return False
    return True


def save_outline(key: str, explanation: Explanation) -> None:
    _write(key, zlib.compress(json.dumps(explanation.to_dict()).encode(), zlib.Z_BEST_SPEED))


def outline(key: str) -> Explanation | None:
    """The outline that is saved for the key, or None if it is gone or damaged."""
    try:
        with open(_path(key), "rb") as file:
            return from_dict(json.loads(zlib.decompress(file.read())))
    except (OSError, ValueError, KeyError, TypeError, ShimsError, zlib.error):
        return None


def log_name(place: str, rank: str | None) -> str:
    """The name of the log for one rank of a program. ``place`` is the script's path, or a notebook's folder."""
    return xxh3_64_hexdigest(ascii((place, rank)).encode()) + _LOG_SUFFIX


def append(log: str, note: Note) -> None:
    """Add a note to the log of this name."""
    compressor = zlib.compressobj(zlib.Z_BEST_SPEED, zlib.DEFLATED, _NOTE_WINDOW_BITS, _NOTE_MEMORY_LEVEL)
    data = compressor.compress(json.dumps(note).encode()) + compressor.flush() + _END_MARK
    path = _path(log)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:  # the log doesn't exist yet
        _write(log, data)
        return
    with contextlib.suppress(OSError), open(descriptor, "ab", buffering=0) as file:
        file.write(data)
        if file.tell() > MAX_LOG:
            with open(path, "rb") as whole_log:
                newer_half = whole_log.read()[-MAX_LOG // 2 :]
                _cut_note, _, whole_notes = newer_half.partition(_END_MARK)
                _write(log, whole_notes)


def read(log: str, containing: str = "") -> Iterator[Note]:
    """The log's notes, oldest first. Those whose JSON lacks the text ``containing`` are skipped without being parsed.

    A note that was cut short is skipped too. The fields are not checked, so the caller must expect any to be missing.
    """
    wanted = json.dumps(containing)[1:-1].encode()  # as JSON spells the text, without the quotes
    try:
        with open(_path(log), "rb") as file:
            content = file.read()
    except OSError:
        return
    for compressed in content.split(_END_MARK):
        try:
            text = zlib.decompress(compressed)
            if wanted not in text:
                continue
            note: Note = json.loads(text)
        except (ValueError, zlib.error):
            continue
        if isinstance(note, dict):
            yield note


def logs() -> list[str]:
    """The names of all logs, the most recently written first."""
    return [file.name for file in _newest_first() if file.name.endswith(_LOG_SUFFIX)]


def _path(name: str) -> str:
    return cache_folder(os.path.join(_FOLDER, name))


def _write(name: str, content: bytes) -> None:
    """Write a whole file, and then delete the oldest files if the folder is over its limits."""
    with contextlib.suppress(OSError):
        write_privately(_path(name), content)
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
