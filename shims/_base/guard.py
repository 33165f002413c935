"""The guard: a fault of ours never reaches the user's program.

A *door* is a place where the program or a library calls shims without having asked for it: a replaced function, a
reducer, a hook. At each door, an exception that shims didn't mean gives one warning, and the library goes on by itself.
"""

from __future__ import annotations

import os
import sys

from . import switches
from .errors import ShimsError, ShimsWarning, cause_of, warn_gently

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, ContextManager


faults = 0  # so far. Work during which this goes up may have missed something, and so keeps no record.


class Spoiled(Exception):
    """Ends work that an earlier fault has spoiled. That fault has had its warning."""


def is_fault(error: BaseException | None) -> bool:
    """False for what is meant to reach the program: our own errors, Ctrl-C, and what a signal handler raises."""
    if not isinstance(error, Exception) or isinstance(error, (ShimsError, ShimsWarning)):
        return False
    signal = sys.modules.get("signal")
    handlers = [signal.getsignal(number) for number in signal.valid_signals()] if signal else []
    codes = {getattr(handler, "__code__", None) for handler in handlers}
    return codes.isdisjoint(entry.tb_frame.f_code for entry in _entries(error))


def note(error: BaseException, where: str) -> str:
    """Count a fault, and return its warning: none if there is nothing new to say. Raises under ``SHIMS_STRICT``."""
    global faults
    faults += 1
    if isinstance(error, Spoiled):
        return ""
    places = [f" ({os.path.basename(at.tb_frame.f_code.co_filename)}, line {at.tb_lineno})" for at in _entries(error)]
    summary = f"shims failed in {where}: {cause_of(error)}{''.join(places[-1:])}"
    if switches.is_on("SHIMS_STRICT"):
        raise ShimsError(f"{summary}\nWithout SHIMS_STRICT, the library goes on by itself.") from error
    return (
        f"{summary}\nThe library goes on by itself, so a step computes, and a copy has only what its own pickle keeps. "
        "Report this with the output of `python -m shims doctor`; SHIMS_STRICT=1 shows the traceback."
    )


def warn(message: str, where: str) -> None:
    """Once for each door."""
    if message:
        warn_gently(message, about=f"a fault in {where}")


class Guard:
    """Around a block of our own code. After a fault it calls ``on_fault``, and the program goes on below the block."""

    def __init__(self, where: str, on_fault: Callable[[], object] | None = None, but: tuple[type, ...] = ()) -> None:
        self._where, self._on_fault, self._but = where, on_fault, but

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None or isinstance(error, self._but) or not is_fault(error):
            return False
        if self._on_fault is not None:
            self._on_fault()
        warn(note(error, self._where), self._where)
        return True


class Around:
    """Guards a context manager of ours that goes around the user's code, whose own exceptions pass as they are."""

    def __init__(self, guard: Guard, make: Callable[[], ContextManager[Any]]) -> None:
        self._guard, self._make = guard, make
        self._entered: ContextManager[Any] | None = None

    def __enter__(self) -> None:
        with self._guard:
            manager = self._make()
            manager.__enter__()
            self._entered = manager

    def __exit__(self, *error: Any) -> bool:
        manager, self._entered = self._entered, None
        with self._guard:
            return bool(manager is not None and manager.__exit__(*error))
        return False


def _entries(error: BaseException) -> list[Any]:
    found, entry = [], error.__traceback__
    while entry is not None:
        found.append(entry)
        entry = entry.tb_next
    return found
