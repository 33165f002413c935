"""Replays what a step wrote to a file that the program had opened before the step.

    with open("rejected.jsonl", "w") as out:
        ds = ds.filter(lambda row: is_good(row) or print(row, file=out))

Each run of this program empties the file, so the file can't be checked as an output is. Instead, a `Mark` is taken
before the step, the bytes that the file has gained since are stored, and a cache hit writes them again.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any, NamedTuple

Stream = Any  # an open file for which `mark` gave a mark: text, buffered or raw

_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.FileIO)
_LAST_STANDARD_DESCRIPTOR = 2  # standard error


class Mark(NamedTuple):
    """How far an open file had been written at one moment."""

    position: int
    file_size: int

    @property
    def is_at_end(self) -> bool:
        return self.position == self.file_size


def mark(stream: object) -> Mark | None:
    """Flush a stream, and return how far it has been written.

    The result is None for all that isn't replayed: standard output, a pipe, a log that was opened to append, and a
    closed file.
    """
    if not isinstance(stream, _WRITERS) or stream is sys.stdout or stream is sys.stderr:
        return None
    try:
        if stream.fileno() <= _LAST_STANDARD_DESCRIPTOR or "a" in str(getattr(stream, "mode", "")):
            return None
        stream.flush()
        return Mark(stream.tell(), os.fstat(stream.fileno()).st_size)
    except (OSError, ValueError):
        return None


def written_since(stream: Stream, start: Mark, limit: int) -> bytes | None:
    """The bytes that a stream has gained since ``start``, read back from its file.

    The result is None if they can't be written again. That takes a plain file which only grew at its end, by at most
    ``limit`` bytes.
    """
    end = mark(stream)
    if end is None or not _is_plain_named_file(stream):
        return None
    growth = end.file_size - start.file_size
    if not (start.is_at_end and end.is_at_end and 0 <= growth <= limit):
        return None
    try:
        with open(stream.name, "rb") as file:
            if not os.path.sameopenfile(file.fileno(), stream.fileno()):  # the name leads to another file by now
                return None
            file.seek(start.file_size)
            return file.read(growth)
    except OSError:
        return None


def write_again(stream: Stream, data: bytes) -> None:
    """Write the bytes from `written_since` to the stream, past the encoder that a text file has."""
    stream.flush()
    _binary_layer(stream).write(data)
    stream.seek(0, os.SEEK_END)  # tells a text file's encoder that the BOM is written


def _is_plain_named_file(stream: Stream) -> bool:
    """Whether the stream's bytes go to the file as they are, unlike gzip's, and the file was opened by its path."""
    binary = _binary_layer(stream)
    raw = getattr(binary, "raw", binary)
    return type(raw) is io.FileIO and isinstance(stream.name, (str, bytes, os.PathLike))


def _binary_layer(stream: Stream) -> Stream:
    return getattr(stream, "buffer", stream)
