"""When a file last changed.

A program can set a file's mtime back, as `cp -p` does, so shims goes by ctime where it can. This is apart from `stamps`
because the import hook needs it, and must not import `typing`.
"""

from __future__ import annotations

import os

# Whether `changed_at` gives a time that can't be set back. On Windows, ctime is when the file was made, so there is
# only mtime to go by.
IS_RELIABLE = os.name != "nt"


def changed_at(status: os.stat_result) -> int:
    """Return the time of a file's last change, in nanoseconds."""
    return status.st_ctime_ns if IS_RELIABLE else status.st_mtime_ns
