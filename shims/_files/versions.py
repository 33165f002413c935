"""The content that one file had when it was loaded."""

from __future__ import annotations

import contextvars
import os
import stat
import time
import weakref

from xxhash import xxh3_128_hexdigest

from .._base.errors import ShimsError
from .._base.stamps import Stamp
from . import checksums

READ_AT_ONCE = 256 << 20
MAX_HELD = 32 if os.name == "posix" else 0  # on Windows, no one could replace or delete a file that we hold

# While this is set, a live file stands for its stamp and is not read. That is for keys that needn't outlast the file.
by_stamp = contextvars.ContextVar("by_stamp", default=False)
_held: weakref.WeakSet[Version] = weakref.WeakSet()


class Version:
    """A small file is checksummed at once, and a large one when that is first needed.

    Until then a few are held open, so that their content outlives a later replacement. The others must stay in place.
    """

    def __init__(self, path: str, *, live: bool = False) -> None:
        self.path = path
        self._fd = _open(path)
        self._close = weakref.finalize(self, os.close, self._fd)
        self._status = os.fstat(self._fd)
        self.stamp = Stamp.of(self._status)
        self._is_settled = not self.stamp.seconds_until_settled()  # whether any later write will show in the stamp
        self._samples = b""
        self._checksum: str | None
        if live and by_stamp.get():
            self._settle()
            self._checksum = xxh3_128_hexdigest(repr(self.stamp).encode())
        elif self.stamp.size <= READ_AT_ONCE:
            self._checksum = checksums.of_open(self._fd, path)
        else:
            self._checksum = checksums.remembered(self.stamp)
        if self._checksum is None:
            self._settle()
            self._samples = checksums.of_samples(self._fd, self.stamp.size)
        if self._checksum is None and len(_held) < MAX_HELD:
            _held.add(self)
        else:
            self._close()

    def _settle(self) -> None:
        time.sleep(self.stamp.seconds_until_settled())
        self._is_settled = True

    @property
    def checksum(self) -> str:
        if self._checksum is None:
            try:
                fd = self._fd if self._close.alive else _open(self.path)
            except OSError:
                raise self._lost() from None
            try:
                self._check_unwritten(fd)
                checksum = checksums.of_open(fd, self.path)
                self._check_unwritten(fd)
            finally:
                if not self._close.alive:  # one that is held stays open: another thread may be reading it
                    os.close(fd)
            self._checksum = checksum
        return self._checksum

    @property
    def descriptor(self) -> int | None:
        """Of a file that is held open."""
        return self._fd if self._close.alive else None

    def is_at_path(self) -> bool:
        """Whether the path still leads to this content."""
        try:
            status = os.stat(self.path)
            stamp = Stamp.of(status)
            if stamp == self.stamp and self._is_settled:
                return True
            if stamp.size != self.stamp.size or not stat.S_ISREG(status.st_mode):
                return False
            return (checksums.remembered(stamp) or checksums.of_path(self.path)) == self.checksum
        except OSError:
            return False

    def was_overwritten(self) -> bool:
        """Whether this very file got new content, as opposed to being deleted or replaced by another."""
        return self._has_its_name() and not self.is_at_path()

    def _has_its_name(self) -> bool:
        try:
            return os.path.samestat(os.stat(self.path), self._status)
        except OSError:
            return False

    def _check_unwritten(self, fd: int) -> None:
        now = Stamp.of(os.fstat(fd))
        if now == self.stamp:
            return
        # ctime alone moves on chmod, chown, link and rename; but also on a write after which mtime was set back.
        if now._replace(ctime=self.stamp.ctime) != self.stamp or checksums.of_samples(fd, now.size) != self._samples:
            raise self._lost()

    def _lost(self) -> ShimsError:
        return ShimsError(f"{self.path} changed since it was loaded, so the old content is unknown. Load it again.")


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
