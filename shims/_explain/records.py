"""What each call looked like when it last ran. Records hold digests and paths, and only their owner can read them."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from hashlib import blake2b
from typing import NamedTuple

from .._base.errors import ShimsError
from .._files.checksums import cache_folder, write_privately
from .explanation import Explanation, from_dict

MAX_RECORDS = 200
MAX_BYTES = 50 << 20


class Record(NamedTuple):
    source: str  # the key of the input
    explanation: Explanation


def swap(call: tuple[object, ...], record: Record) -> Record | None:
    """Store the record of a call, and return its last one. The folder is a cache: trouble with it is no error."""
    folder = cache_folder("why")
    path = os.path.join(folder, blake2b(ascii(call).encode(), digest_size=16).hexdigest())
    last = None
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, ShimsError, zlib.error), open(
        path, "rb"
    ) as file:
        data = json.loads(zlib.decompress(file.read()))
        last = Record(data["source"], from_dict(data["explanation"]))
    with contextlib.suppress(OSError):
        data = {"source": record.source, "explanation": record.explanation.to_dict()}
        write_privately(path, zlib.compress(json.dumps(data).encode(), 1))
        _prune(folder)
    return last


def _prune(folder: str) -> None:
    size = 0
    newest_first = sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime_ns)
    for count, entry in enumerate(newest_first, 1):
        size += entry.stat().st_size
        if count > MAX_RECORDS or size > MAX_BYTES:
            os.unlink(entry.path)
