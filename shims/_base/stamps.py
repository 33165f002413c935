"""Has a file changed? Reading a large file again takes long, so shims compares what `os.stat` says of it: its *stamp*.

A stamp has one blind spot. File clocks tick coarsely, so a second write within the same tick can leave the size and the
times as they were. Code that trusts a stamp first asks whether that tick is over, with `seconds_until_settled`.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from .file_times import changed_at

TICK = 30_000_000  # nanoseconds within which a second write may leave a file's times as they were
COARSE_TICK = 2_000_000_000  # of file systems that keep whole seconds only


class Stamp(NamedTuple):
    """Which file this is, with its size and times. The stamps are equal for as long as nothing touches the file."""

    device: int
    inode: int
    size: int
    mtime: int  # nanoseconds. A program can set this back, as `cp -p` does.
    ctime: int  # nanoseconds. This can't be set back, but it also moves on `chmod`, a rename or a new link.

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, changed_at(status))

    def is_same_file(self, other: Stamp) -> bool:
        return self.device == other.device and self.inode == other.inode

    def is_unwritten_since(self, earlier: Stamp) -> bool:
        """As ``==``, but also true after a `chmod` or a rename; and so after a write that set the time back."""
        return self.is_same_file(earlier) and self.size == earlier.size and self.mtime == earlier.mtime

    def seconds_until_settled(self) -> float:
        """How long another write could still leave this very stamp. 0.0 once any write will show."""
        return seconds_until_settled(self.ctime)


def seconds_until_settled(ctime: int) -> float:
    """As the method of `Stamp`, for code that keeps only a file's size and times."""
    nanoseconds = COARSE_TICK if ctime % 10**9 == 0 else TICK
    tick = nanoseconds / 1e9
    left = ctime / 1e9 + tick - time.time()
    return min(tick, max(0.0, left))
