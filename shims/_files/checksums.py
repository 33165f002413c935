"""Checksums of files, remembered so that a large model is read once and not in every run.

A checksum is remembered under the file's `Stamp`: in this process's memory, and in a small *memo file* in the cache
folder. A memo file holds 64 hex digits: the checksum, then a digest of the stamp and the checksum together. A memo that
is damaged, or was written for another file or an older content, fails that second digest and is ignored. So whatever
state the cache folder is in, the result is the same.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import threading
from typing import Iterator

from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest

from .._base import file_times, hashing
from .._base.errors import ShimsError
from .._base.stamps import Stamp
from .own_cache import cache_folder, write_privately
from .progress import progress

_READ_SIZE = 256 << 10  # this much stays in the processor's cache between the read and the hash
_CHECKSUM_DIGITS = 32
_MAX_MEMO_BYTES = 100  # more than a valid memo has, so that one with trailing bytes is rejected
_MEMO_NAME_DIGITS = 4  # bounds the number of memo files. Files that share a name just push each other out.
_MAX_IN_MEMORY = 4096
_SAMPLE_COUNT = 64
_SAMPLE_SIZE = 4096

_in_memory: dict[Stamp, str] = {}  # so that a process reads a file once even if the cache folder can't be written
_seek_lock = threading.Lock()


def of_path(path: str) -> str:
    """The checksum of a file's content, as 32 hex digits."""
    with open(path, "rb", buffering=0) as file:
        return of_open(file.fileno(), path)


def of_open(fd: int, path: str) -> str:
    """The checksum of an open file. ``path`` is only for messages, and need not lead to the file any more."""
    before = Stamp.of(os.fstat(fd))
    checksum = remembered(before)
    if checksum is not None:
        return checksum
    was_settled = not before.seconds_until_settled()
    checksum = _compute(fd, before.size, path)
    after = Stamp.of(os.fstat(fd))
    if after.size != before.size or after.mtime != before.mtime:
        raise ShimsError(f"{path} changed while it was being read. Let its writer finish, then load it again.")
    # A file that was written a moment ago could be written again without getting a new stamp.
    if was_settled and after == before:
        _keep_in_memory(before, checksum)
        with contextlib.suppress(OSError):
            write_privately(_memo_path(before), _memo_content(before, checksum))
    return checksum


def remembered(stamp: Stamp) -> str | None:
    """The checksum that this or an earlier process computed for the file with this stamp, if there is one."""
    checksum = _in_memory.get(stamp)
    if checksum is not None or not file_times.IS_RELIABLE:
        return checksum
    try:
        with open(_memo_path(stamp), "rb", buffering=0) as file:
            memo = file.read(_MAX_MEMO_BYTES)
    except OSError:
        return None
    checksum = memo[:_CHECKSUM_DIGITS].decode("ascii", "replace")
    if memo != _memo_content(stamp, checksum):
        return None
    _keep_in_memory(stamp, checksum)
    return checksum


def _keep_in_memory(stamp: Stamp, checksum: str) -> None:
    if len(_in_memory) >= _MAX_IN_MEMORY:
        _in_memory.clear()
    _in_memory[stamp] = checksum


def _memo_path(stamp: Stamp) -> str:
    """The name depends only on which file this is, so the memo for a new content replaces the one for the old."""
    name = xxh3_64_hexdigest(repr((stamp.device, stamp.inode)).encode())[:_MEMO_NAME_DIGITS]
    return os.path.join(cache_folder("checksums"), name)


def _memo_content(stamp: Stamp, checksum: str) -> bytes:
    proof = xxh3_128(repr((*stamp, checksum)).encode()).hexdigest()
    return (checksum + proof).encode()


def _compute(fd: int, size: int, path: str) -> str:
    """Read and hash the file block by block, on several threads. The result is what `hashing` gives for its bytes."""
    with progress(size > hashing.BLOCK, size, f"Checksumming {os.path.basename(path)}", "B") as bar:
        bar_lock = threading.Lock()

        def hash_block(start: int) -> bytes:
            end = min(start + hashing.BLOCK, size)
            digest = _of_range(fd, start, end)
            if bar is not None:
                with bar_lock:
                    bar.update(end - start)
            return digest

        starts = list(_blocks_with_data(fd, size))
        bytes_to_read = len(starts) * hashing.BLOCK
        if bar is not None:
            bar.total = min(size, bytes_to_read)
        digests = dict(zip(starts, hashing.in_threads(hash_block, starts, bytes_to_read)))
        return hashing.of_blocks(_with_empty_blocks(digests, size)).hex()


def _of_range(fd: int, start: int, end: int) -> bytes:
    digest = xxh3_128()
    position = start
    while position < end:
        data = read_at(fd, min(_READ_SIZE, end - position), position)
        if not data:
            break
        digest.update(data)
        position += len(data)
    return digest.digest()


def _blocks_with_data(fd: int, size: int) -> Iterator[int]:
    """Where each block that must be read starts. A sparse file, such as an lmdb store, may be a terabyte of gaps."""
    position = 0
    while position < size:
        if size > hashing.BLOCK and hasattr(os, "SEEK_DATA"):
            try:
                next_data = os.lseek(fd, position, os.SEEK_DATA)
                position = next_data // hashing.BLOCK * hashing.BLOCK
            except OSError as error:
                # ENXIO means that no data follows. Any other error means that the file system can't tell.
                if error.errno == errno.ENXIO:
                    return
        yield position
        position += hashing.BLOCK


def _with_empty_blocks(digests: dict[int, bytes], size: int) -> Iterator[bytes]:
    """The digest of every block in order, given those that were read, by their start. The others are all zeros."""
    for start in range(0, size, hashing.BLOCK):
        yield digests.get(start) or _of_zeros(min(size - start, hashing.BLOCK))


@functools.lru_cache(maxsize=4)
def _of_zeros(count: int) -> bytes:
    return xxh3_128_digest(bytes(count))


def of_samples(fd: int, size: int) -> bytes:
    """A digest of 64 pages, spread from the file's start to its end.

    A new digest proves that the file changed. An equal one proves nothing, so this never takes a checksum's place.
    """
    last_start = max(0, size - _SAMPLE_SIZE)
    starts = sorted({last_start * index // (_SAMPLE_COUNT - 1) for index in range(_SAMPLE_COUNT)})
    return xxh3_128_digest(b"".join(read_at(fd, _SAMPLE_SIZE, start) for start in starts))


def read_at(fd: int, count: int, position: int) -> bytes:
    """Read up to ``count`` bytes from ``position``. Several threads may do so at once."""
    if hasattr(os, "pread"):  # doesn't use the descriptor's position, which threads and forked children share
        return os.pread(fd, count, position)
    with _seek_lock:
        os.lseek(fd, position, os.SEEK_SET)
        return os.read(fd, count)
