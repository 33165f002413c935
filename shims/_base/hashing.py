"""xxh3-128 over large data, on several threads.

Data is cut into blocks of one size and the blocks' digests are hashed, so the result depends neither on the number of
threads nor on how the data arrived: in one buffer, in pieces, or from a file.
"""

from __future__ import annotations

import contextlib
import os
from types import SimpleNamespace
from typing import Any, Callable, Iterable, Sequence, TypeVar

from xxhash import xxh3_128, xxh3_128_digest

T = TypeVar("T")

BLOCK = 4 << 20
_BYTES_PER_THREAD = 2 * BLOCK  # below this, starting a thread costs more than it saves
_MAX_THREADS = 8  # more only wait for memory
NOWHERE: Any = SimpleNamespace(write=lambda data: None)  # a file for a pickler that is only to meet the objects


def of_blocks(digests: Iterable[bytes]) -> bytes:
    return xxh3_128_digest(b"".join(digests))


def of_buffers(buffers: Sequence[memoryview]) -> list[bytes]:
    """The digest of each flat byte buffer, read in place."""
    blocks = [[view[start : start + BLOCK] for start in range(0, len(view), BLOCK)] for view in buffers]
    flat = [block for group in blocks for block in group]
    digests = iter(in_threads(xxh3_128_digest, flat, sum(map(len, buffers))))
    return [of_blocks([next(digests) for _ in group]) for group in blocks]


def of_pieces(pieces: Iterable[Any]) -> tuple[bytes, int]:
    """The digest and size of the buffers joined, holding one at a time."""
    digests, block, size = [], xxh3_128(), 0
    for piece in pieces:
        view = as_bytes(memoryview(piece))
        while view:
            part = view[: BLOCK - size % BLOCK]
            block.update(part)
            size, view = size + len(part), view[len(part) :]
            if size % BLOCK == 0:
                digests.append(block.digest())
                block.reset()
    if size % BLOCK:
        digests.append(block.digest())
    return of_blocks(digests), size


def as_bytes(view: memoryview) -> memoryview:
    try:
        return view.cast("B")
    except TypeError:  # empty, strided, or in a format that memoryview can't cast
        return memoryview(view.tobytes())


def in_threads(work: Callable[[T], bytes], items: Sequence[T], size: int) -> list[bytes]:
    """``[work(item) for item in items]``. No thread outlives the call, so a later fork is safe."""
    count = min(_thread_count(), size // _BYTES_PER_THREAD) if size >= 2 * _BYTES_PER_THREAD else 1
    if count > 1:
        # RuntimeError: out of threads, or at exit.
        with contextlib.suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor  # imports logging, which small data shouldn't wait for

            with ThreadPoolExecutor(count, "shims-digest") as pool:
                return list(pool.map(work, items))
    return [work(item) for item in items]


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MAX_THREADS)
