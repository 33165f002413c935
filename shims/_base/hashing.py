"""Hashing large data quickly, with xxh3-128 on several threads.

One running hash can't be shared between threads. So the data is cut into blocks of 4 MiB, each block is hashed by
itself, and the blocks' digests are hashed in turn. For 9 MiB:

    digest = xxh3(xxh3(data[0:4 MiB]) + xxh3(data[4 MiB:8 MiB]) + xxh3(data[8 MiB:]))

The result depends neither on the number of threads nor on how the data arrived: in one buffer, in pieces, or from a
file. Changing `BLOCK` changes the keys of large data.
"""

from __future__ import annotations

import contextlib
import os
from collections import deque
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Callable, Iterable, Sequence, TypeVar

from xxhash import xxh3_128, xxh3_128_digest

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
Buffer = Any  # whatever `memoryview` takes, such as bytes or a numpy array

BLOCK = 4 << 20  # bytes
_BYTES_PER_THREAD = 2 * BLOCK  # below this, starting a thread costs more than it saves
_MAX_THREADS = 8  # more threads only wait for memory

# A file that discards what is written to it, for a pickler that runs only to visit the objects.
NOWHERE: Any = SimpleNamespace(write=lambda data: None)


def of_blocks(digests: Iterable[bytes]) -> bytes:
    """Return the digest of some data, given the digests of its blocks in order."""
    return xxh3_128_digest(b"".join(digests))


def of_buffers(buffers: Sequence[memoryview]) -> list[bytes]:
    """Return a digest for each flat buffer of bytes, without copying any. The blocks of all share the threads."""
    blocks: list[memoryview] = []
    ends = []  # for each buffer, the index in `blocks` after its last block
    for buffer in buffers:
        for offset in range(0, len(buffer), BLOCK):
            blocks.append(buffer[offset : offset + BLOCK])
        ends.append(len(blocks))
    digests = in_threads(xxh3_128_digest, blocks, sum(map(len, buffers)))
    starts = [0, *ends]
    return [of_blocks(digests[start:end]) for start, end in zip(starts, ends)]


def of_pieces(pieces: Iterable[Buffer]) -> tuple[bytes, int]:
    """Return the digest and the size that the pieces would have if joined. Only one piece is needed at a time."""
    digests = []
    block = xxh3_128()
    size = 0
    for piece in pieces:
        rest = as_bytes(memoryview(piece))
        while rest:
            room_in_block = BLOCK - size % BLOCK
            part = rest[:room_in_block]
            rest = rest[room_in_block:]
            block.update(part)
            size += len(part)
            if size % BLOCK == 0:
                digests.append(block.digest())
                block.reset()
    if size % BLOCK:  # the last block is not full
        digests.append(block.digest())
    return of_blocks(digests), size


def as_bytes(view: memoryview) -> memoryview:
    """Return a buffer's contents as flat bytes, copying them only if there is no other way."""
    try:
        return view.cast("B")
    except TypeError:  # it is empty, strided, or in a format that memoryview can't cast
        return memoryview(view.tobytes())


def in_threads(work: Callable[[T], bytes], items: Sequence[T], size: int) -> list[bytes]:
    """Return ``[work(item) for item in items]``, using as many threads as ``size`` bytes in all are worth.

    No thread outlives the call, so a later fork is safe.
    """
    worthwhile = size // _BYTES_PER_THREAD
    count = min(_thread_count(), worthwhile) if worthwhile > 1 else 1
    if count > 1:
        # A RuntimeError means that the process is out of threads, or is exiting. This thread then does the work.
        with contextlib.suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor  # imports logging, which small data shouldn't wait for

            with ThreadPoolExecutor(count - 1, "shims-digest") as pool:
                return _share_work(work, items, pool, count - 1)
    return [work(item) for item in items]


def _share_work(work: Callable[[T], bytes], items: Sequence[T], pool: Executor, helper_count: int) -> list[bytes]:
    """This thread and the pool's take items from one queue. A future for each item would cost as much as its work."""
    results = [b""] * len(items)
    waiting = deque(enumerate(items))

    def take_items() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            results[index] = work(item)

    try:
        helpers = [pool.submit(take_items) for _ in range(helper_count)]
        take_items()
    finally:
        waiting.clear()  # so that the helpers stop after an error or Ctrl-C
    for helper in helpers:
        helper.result()
    return results


def _thread_count() -> int:
    """Return the most threads to use: one for each core that this process may run on, up to the limit."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    return min(os.cpu_count() or 1, _MAX_THREADS)
