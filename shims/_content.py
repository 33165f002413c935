"""The content that one file had when it was loaded."""

from __future__ import annotations

import os
import stat
import time
import weakref

from . import _checksums
from ._checksums import Stamp
from ._errors import ShimsError

READ_AT_ONCE = 256 << 20


class Content:
    """A small file is checksummed at once. A large one is held open, and read when its checksum is first needed."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._fd = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        self._close = weakref.finalize(self, os.close, self._fd)
        self._status = os.fstat(self._fd)
        self.stamp = Stamp.of(self._status)
        self._is_settled = not self.stamp.unsettled()  # whether any later write will show in the stamp
        self._checksum: str | None
        if self.stamp.size <= READ_AT_ONCE:
            self._checksum = _checksums.of_open(self._fd, path)
        else:
            self._checksum = _checksums.remembered(self.stamp)
        if self._checksum is None:
            time.sleep(self.stamp.unsettled())
            self._is_settled = True
        else:
            self._close()

    @property
    def checksum(self) -> str:
        if self._checksum is None:
            self._check_unwritten()
            checksum = _checksums.of_open(self._fd, self.path)
            self._check_unwritten()
            # The file stays open: another thread may be in the middle of reading it.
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
            return (_checksums.remembered(stamp) or _checksums.of_path(self.path)) == self.checksum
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

    def _check_unwritten(self) -> None:
        then, now = self._status, os.fstat(self._fd)
        # ctime also moves on chmod, link, unlink and rename. With none of those to blame, mtime was set back.
        blameless = any(
            getattr(then, name) != getattr(now, name) for name in ("st_mode", "st_nlink", "st_uid", "st_gid")
        )
        same_ctime = then.st_ctime_ns == now.st_ctime_ns or blameless or not self._has_its_name()
        if (then.st_size, then.st_mtime_ns) != (now.st_size, now.st_mtime_ns) or not same_ctime:
            raise ShimsError(f"{self.path} changed since it was loaded, so the old content is unknown. Load it again.")
