"""A wrapper puts frames between a library and its caller. This finds the caller all the same."""

from __future__ import annotations

import sys
from types import FrameType


def calling_module() -> str:
    """The name of the module that called the library. Use it in a function given to `kit.around` or `kit.after`."""
    frame = sys._getframe(1)
    # First come the frames of the shim itself, if it is in another package. Then come those of our wrapper.
    while frame.f_back is not None and not _is_ours(frame):
        frame = frame.f_back
    while frame.f_back is not None and _is_ours(frame):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("shims.")
