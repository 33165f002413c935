"""A progress bar for work on files that turns out to take long, so that the program doesn't seem to hang."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Iterator

ProgressBar = Any  # tqdm's, which is untyped

PROGRESS_AFTER_SECONDS = 2.0


@contextlib.contextmanager
def progress(may_be_slow: bool, total: int, name: str, unit: str) -> Iterator[ProgressBar | None]:
    """Give a progress bar that appears if the work takes a while. Give None for quick work, or off a terminal."""
    if not may_be_slow or not _is_terminal():
        yield None
        return
    from tqdm import tqdm

    cls = type("Bar", (tqdm,), {"monitor_interval": 0})  # tqdm's monitor thread would outlive the call
    with cls(total=total, desc=name, unit=unit, unit_scale=True, delay=PROGRESS_AFTER_SECONDS, leave=False) as bar:
        yield bar


def _is_terminal() -> bool:
    return hasattr(sys.stderr, "isatty") and sys.stderr.isatty()  # a program may set sys.stderr to anything
