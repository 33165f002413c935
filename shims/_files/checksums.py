"""Checksums of files, remembered on disk. The store is only a cache: whatever its state, the result is the same."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import sys
import threading
from typing import Any, Iterator

from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest

from .._base import file_times, hashing, switches
from .._base.errors import ShimsError
from .._base.stamps import Stamp

PROGRESS_AFTER_SECONDS = 2.0
_READ = 256 << 10  # stays in the processor's cache between the read and the hash
_seek_lock = threading.Lock()
_IN_MEMORY = 4096
_known: dict[Stamp, str] = {}  # so that a process reads a file once even if the store can't be written


def cache_folder(name: str) -> str:
    # Beside Hugging Face's and torch's, on every system. platformdirs takes longer to import than a shim does.
    caches = switches.folder("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache"))
    root = switches.folder("SHIMS_CACHE") or os.path.join(caches, "pickle-shims")
    return os.path.abspath(os.path.join(root, name))


def write_privately(path: str, content: bytes) -> None:
    """Write a whole file or none, for its owner's eyes only."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def of_path(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return of_open(file.fileno(), path)


def of_open(fd: int, path: str) -> str:
    stamp = Stamp.of(os.fstat(fd))
    checksum = remembered(stamp)
    if checksum is None:
        settled = not stamp.seconds_until_settled()
        checksum = _read(fd, stamp.size, path)
        after = Stamp.of(os.fstat(fd))
        if (after.size, after.mtime) != (stamp.size, stamp.mtime):
            raise ShimsError(f"{path} changed while it was being read. Let its writer finish, then load it again.")
        if settled and after == stamp:
            _note(stamp, checksum)
            with contextlib.suppress(OSError):
                write_privately(_entry(stamp), _sealed(stamp, checksum))
    return checksum


def remembered(stamp: Stamp) -> str | None:
    known = _known.get(stamp)
    if known is not None or not file_times.IS_RELIABLE:
        return known
    try:
        with open(_entry(stamp), "rb", buffering=0) as file:
            entry = file.read(100)
    except OSError:
        return None
    checksum = entry[:32].decode("ascii", "replace")
    return _note(stamp, checksum) if entry == _sealed(stamp, checksum) else None


def _note(stamp: Stamp, checksum: str) -> str:
    if len(_known) >= _IN_MEMORY:
        _known.clear()
    _known[stamp] = checksum
    return checksum


def _entry(stamp: Stamp) -> str:
    # Four hex digits bound the store; files that share an entry just push each other out.
    return os.path.join(cache_folder("checksums"), xxh3_64_hexdigest(repr(stamp[:2]).encode())[:4])


def _sealed(stamp: Stamp, checksum: str) -> bytes:
    return (checksum + xxh3_128(repr((*stamp, checksum)).encode()).hexdigest()).encode()


def _read(fd: int, size: int, path: str) -> str:
    with progress(size > hashing.BLOCK, size, f"Checksumming {os.path.basename(path)}", "B") as bar:
        lock = threading.Lock()

        def block(start: int) -> bytes:
            digest, position, end = xxh3_128(), start, min(start + hashing.BLOCK, size)
            while position < end:
                data = read_at(fd, min(_READ, end - position), position)
                if not data:
                    break
                digest.update(data)
                position += len(data)
            if bar is not None:
                with lock:
                    bar.update(end - start)
            return digest.digest()

        starts = list(_blocks_with_data(fd, size))
        if bar is not None:
            bar.total = min(size, len(starts) * hashing.BLOCK)
        digests = dict(zip(starts, hashing.in_threads(block, starts, len(starts) * hashing.BLOCK)))
        every = range(0, size, hashing.BLOCK)
        return hashing.of_blocks(digests.get(at) or _of_zeros(min(size - at, hashing.BLOCK)) for at in every).hex()


def _blocks_with_data(fd: int, size: int) -> Iterator[int]:
    """Where each starts. A sparse file, such as an lmdb store, may be a terabyte of holes."""
    position = 0
    while position < size:
        if size > hashing.BLOCK and hasattr(os, "SEEK_DATA"):
            try:
                position = os.lseek(fd, position, os.SEEK_DATA) // hashing.BLOCK * hashing.BLOCK
            except OSError as error:
                if error.errno == errno.ENXIO:  # only holes follow. Any other error means that it can't tell.
                    return
        yield position
        position += hashing.BLOCK


@functools.lru_cache(maxsize=4)
def _of_zeros(count: int) -> bytes:
    return xxh3_128_digest(bytes(count))


def of_samples(fd: int, size: int) -> bytes:
    """A digest of 64 pages from the start to the end. It can show that a file changed, and never stands for it."""
    starts = sorted({max(0, size - 4096) * index // 63 for index in range(64)})
    return xxh3_128_digest(b"".join(read_at(fd, 4096, start) for start in starts))


def read_at(fd: int, count: int, position: int) -> bytes:
    if hasattr(os, "pread"):  # has no position for threads and forks to share
        return os.pread(fd, count, position)
    with _seek_lock:
        os.lseek(fd, position, os.SEEK_SET)
        return os.read(fd, count)


@contextlib.contextmanager
def progress(may_be_slow: bool, total: int, name: str, unit: str) -> Iterator[Any]:
    if not may_be_slow or not getattr(sys.stderr, "isatty", bool)():
        yield None
        return
    from tqdm import tqdm

    bar = type("Bar", (tqdm,), {"monitor_interval": 0})  # tqdm's monitor thread would outlive the call
    with bar(total=total, desc=name, unit=unit, unit_scale=True, delay=PROGRESS_AFTER_SECONDS, leave=False) as shown:
        yield shown
