"""The content that one file had when it was loaded, whatever happens to the file afterwards.

The plain way is to checksum the file at once, and small files get that. But a program that never pickles or
fingerprints its 10 GB model shouldn't wait for a checksum of it. So a large file is read when the checksum is first
needed, and `Version` must then prove that it reads the content of the time of loading:

- A few large files are held open. The descriptor still gives the old content after the path is deleted or replaced.
- The others are opened again by their path, and so must stay in place.
- Either way, a file that was written into meanwhile is refused, since its old content is gone.

A write is noticed by the file's `Stamp`: its inode, size and times. A stamp is *settled* once the tick of the file
clock in which it was made is over. Until then, a second write could leave the same stamp.
"""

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

READ_AT_ONCE = 256 << 20  # bytes. A larger file is checksummed only when that is needed.
MAX_HELD = 32 if os.name == "posix" else 0  # on Windows, no one could replace or delete a file that we hold open

# While this is set, a new `Version` of a live file takes a digest of its stamp as its checksum, and doesn't read the
# file. `hashers.dask` sets it, for keys that needn't outlast the file.
by_stamp = contextvars.ContextVar("by_stamp", default=False)
_held_open: weakref.WeakSet[Version] = weakref.WeakSet()


class Version:
    """The content that the regular file at ``path`` has now. ``live`` is as for `File`."""

    def __init__(self, path: str, *, live: bool = False) -> None:
        self.path = path
        self._fd = _open(path)
        self._close = weakref.finalize(self, os.close, self._fd)  # `_close.alive` tells whether `_fd` is still open
        self._status = os.fstat(self._fd)
        self.stamp = Stamp.of(self._status)
        self._is_settled = not self.stamp.seconds_until_settled()  # whether any later write will show in the stamp
        self._samples = b""  # of a file that is read later, to tell a write from a chmod
        self._checksum = self._checksum_if_cheap(live)
        if self._checksum is None:
            self._wait_until_settled()
            self._samples = checksums.of_samples(self._fd, self.stamp.size)
        if self._checksum is None and len(_held_open) < MAX_HELD:
            _held_open.add(self)
        else:
            self._close()

    def _checksum_if_cheap(self, live: bool) -> str | None:
        """The checksum, or None if getting it would mean reading a large file."""
        if live and by_stamp.get():
            self._wait_until_settled()
            return xxh3_128_hexdigest(repr(self.stamp).encode())
        if self.stamp.size <= READ_AT_ONCE:
            return checksums.of_open(self._fd, self.path)
        return checksums.remembered(self.stamp)

    def _wait_until_settled(self) -> None:
        time.sleep(self.stamp.seconds_until_settled())
        self._is_settled = True

    @property
    def checksum(self) -> str:
        """The checksum of the content at the time of loading. Raises `ShimsError` if that content is gone unread."""
        if self._checksum is None:
            self._checksum = self._read_late()
        return self._checksum

    def _read_late(self) -> str:
        try:
            fd = self._fd if self._close.alive else _open(self.path)
        except OSError:
            raise self._content_lost() from None
        try:
            self._check_unwritten(fd)
            checksum = checksums.of_open(fd, self.path)
            self._check_unwritten(fd)
        finally:
            if not self._close.alive:  # a held descriptor stays open, as another thread may be reading from it
                os.close(fd)
        return checksum

    def _check_unwritten(self, fd: int) -> None:
        """Raise unless the open file still has the content that it had at the time of loading."""
        now = Stamp.of(os.fstat(fd))
        if now == self.stamp:
            return
        if not now.is_unwritten_since(self.stamp):
            raise self._content_lost()
        # Only ctime has moved. It does so on chmod, chown, link and rename; but also on a write after which mtime was
        # set back.
        if checksums.of_samples(fd, now.size) != self._samples:
            raise self._content_lost()

    def _content_lost(self) -> ShimsError:
        return ShimsError(f"{self.path} changed since it was loaded, so the old content is unknown. Load it again.")

    @property
    def descriptor(self) -> int | None:
        """The file descriptor, if this object holds the file open."""
        return self._fd if self._close.alive else None

    def is_at_path(self) -> bool:
        """Whether the path still leads to this content, be it in the same file or in an equal one."""
        try:
            status = os.stat(self.path)
            stamp = Stamp.of(status)
            if stamp == self.stamp and self._is_settled:
                return True
            if stamp.size != self.stamp.size or not stat.S_ISREG(status.st_mode):
                return False
            checksum_now = checksums.remembered(stamp) or checksums.of_path(self.path)
            return checksum_now == self.checksum
        except OSError:
            return False

    def was_overwritten(self) -> bool:
        """Whether this very file got new content, as opposed to being deleted or replaced by another."""
        return self._is_same_file_at_path() and not self.is_at_path()

    def _is_same_file_at_path(self) -> bool:
        try:
            return os.path.samestat(os.stat(self.path), self._status)
        except OSError:
            return False


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
