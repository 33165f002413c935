"""One process computes a step, and the others wait for it."""

from __future__ import annotations

import contextlib
import os


def lock_path(folder: str, key: str) -> str:
    return os.path.join(folder, f"shims-{key}.lock")


def show_progress(folder: str, key: str) -> None:
    """Tell the processes that wait for this step that rows are being finished. Any of the step's workers calls this."""
    with contextlib.suppress(OSError):
        os.utime(lock_path(folder, key))
