"""When a file last changed."""

from __future__ import annotations

import os

# Whether that time can't be set back. On Windows, ctime is when the file was made, and there is only mtime to go by.
IS_RELIABLE = os.name != "nt"


def changed_at(status: os.stat_result) -> int:
    return status.st_ctime_ns if IS_RELIABLE else status.st_mtime_ns
