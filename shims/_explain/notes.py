"""What every run keeps for `why`: an entry for each step, and an outline of each key. Digests and names, no values.

Both are zlib-compressed JSON that only their owner can read. They are a cache, so trouble with the folder is no error.
"""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from typing import Any, Iterator

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError
from .._files.checksums import cache_folder, write_privately
from .explanation import Explanation, from_dict

MAX_FILES = 300
MAX_BYTES = 50 << 20
MAX_LOG = 1 << 20  # bytes for one script; beyond that, the older half goes
_LOG = ".log"
_END = b"\n<end>\n"  # of an entry in a log


def has_outline(key: str) -> bool:
    try:
        os.utime(cache_folder(os.path.join("why", key)))  # so that it is the last to go
    except OSError:
        return False
    return True


def save_outline(key: str, explanation: Explanation) -> None:
    _write(key, zlib.compress(json.dumps(explanation.to_dict()).encode(), 1))


def outline(key: str) -> Explanation | None:
    try:
        with open(cache_folder(os.path.join("why", key)), "rb") as file:
            return from_dict(json.loads(zlib.decompress(file.read())))
    except (OSError, ValueError, KeyError, TypeError, ShimsError, zlib.error):
        return None


def log_of(program: tuple[object, ...]) -> str:
    return xxh3_64_hexdigest(ascii(program).encode()) + _LOG


def append(log: str, note: dict[str, Any]) -> None:
    packer = zlib.compressobj(1, zlib.DEFLATED, 10, 2)  # the default would set up 256 kB for each entry
    entry = packer.compress(json.dumps(note).encode()) + packer.flush() + _END
    path = cache_folder(os.path.join("why", log))
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:
        return _write(log, entry)
    with contextlib.suppress(OSError), open(descriptor, "ab", buffering=0) as file:
        file.write(entry)
        if file.tell() > MAX_LOG:
            with open(path, "rb") as whole:
                _write(log, whole.read()[-MAX_LOG // 2 :].partition(_END)[2])


def read(log: str, containing: str = "") -> Iterator[dict[str, Any]]:
    """The oldest first. An entry that was cut short is passed over."""
    wanted = json.dumps(containing)[1:-1].encode()
    with contextlib.suppress(OSError), open(cache_folder(os.path.join("why", log)), "rb") as file:
        for entry in file.read().split(_END):
            with contextlib.suppress(ValueError, zlib.error):
                if wanted in (text := zlib.decompress(entry)) and type(note := json.loads(text)) is dict:
                    yield note


def logs() -> list[str]:
    """The newest first."""
    return [entry.name for entry in _newest_first() if entry.name.endswith(_LOG)]


def _write(name: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        write_privately(cache_folder(os.path.join("why", name)), content)
        size = 0
        for count, entry in enumerate(_newest_first(), 1):
            size += entry.stat().st_size
            if count > MAX_FILES or size > MAX_BYTES:
                os.unlink(entry.path)


def _newest_first() -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(cache_folder("why")), key=lambda entry: -entry.stat().st_mtime_ns)
    except OSError:
        return []
