"""The guard, which keeps a bug in shims from breaking the user's program.

The program and its libraries call shims without having asked to: through wrappers, reducers and hooks. A *fault* is an
exception that shims didn't mean to raise in such a place. The guard catches a fault, warns once, and lets the library
go on as it would without shims. With ``SHIMS_STRICT=1`` it raises a `ShimsError` instead.

    with Guard("its import hook", on_fault=lambda: print("tidied up")):
        1 / 0
    print("going on")

This prints "tidied up", warns "shims failed in its import hook: ZeroDivisionError: division by zero", and prints "going
on". A second fault in "its import hook" would be tidied up and counted too, but gives no warning. Had the block raised
a `ShimsError`, such as the refusal of a pickle, the guard would have let that through.

Going on must not lead to stale rows. After a fault, some argument may be missing from a key, or some file from a step's
record. So work whose result is stored checks that no guard has caught anything meanwhile:

    faults_before = guard.faults
    key = make_key(arguments)
    if guard.faults != faults_before:
        raise guard.Spoiled  # the guard around this work catches it, silently

`Guard` goes around a block, `Around` around a context manager, and `replacements.guarded` around a wrapper.
"""

from __future__ import annotations

import os
import sys

from . import switches
from .errors import ShimsError, ShimsWarning, cause_of, warn_gently

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import TracebackType
    from typing import Callable, ContextManager


faults = 0  # how many this process has had


class Spoiled(Exception):
    """Ends work during which there was a fault. It gives no warning, since that fault has had one."""


def is_fault(error: BaseException | None) -> bool:
    """Whether an exception is a bug of ours, as opposed to one that is meant to reach the program.

    Our own errors are meant to, as are Ctrl-C and `SystemExit`. So is whatever a signal handler raises, such as a
    timeout: the handler only happened to interrupt our code.
    """
    if not isinstance(error, Exception) or isinstance(error, (ShimsError, ShimsWarning)):
        return False
    return code_of_signal_handlers().isdisjoint(level.tb_frame.f_code for level in _traceback_levels(error))


def code_of_signal_handlers() -> set[object]:
    signal = sys.modules.get("signal")
    if not signal:  # then the program has set no handler
        return set()
    return {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}


def count_fault(error: BaseException, where: str) -> str:
    """Count a fault, and return the warning to pass to `warn`. For `Spoiled` the warning is empty.

    Under ``SHIMS_STRICT`` this raises a `ShimsError` in place of returning a warning.
    """
    global faults
    faults += 1
    if isinstance(error, Spoiled):
        return ""
    summary = f"shims failed in {where}: {cause_of(error)}{_file_and_line(error)}"
    if switches.is_on("SHIMS_STRICT"):
        raise ShimsError(f"{summary}\nWithout SHIMS_STRICT, the library goes on by itself.") from error
    return (
        f"{summary}\nThe library goes on by itself, so a step computes, and a copy has only what its own pickle keeps. "
        "Report this with the output of `python -m shims doctor`; SHIMS_STRICT=1 shows the traceback."
    )


def warn(message: str, where: str) -> None:
    """Give a fault's warning, unless it is empty or there has been one for the same ``where``."""
    if message:
        warn_gently(message, about=f"a fault in {where}")


class Guard:
    """A context manager for a block of our own code. After a fault, the program goes on below the block.

    ``where`` completes the warning "shims failed in ...". ``on_fault`` is called first, to drop whatever the block left
    half done. Exceptions of the types in ``but`` pass through.
    """

    def __init__(self, where: str, on_fault: Callable[[], object] | None = None, but: tuple[type, ...] = ()) -> None:
        self._where = where
        self._on_fault = on_fault
        self._but = but

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if error is None or isinstance(error, self._but) or not is_fault(error):
            return False
        if self._on_fault is not None:
            self._on_fault()
        warn(count_fault(error, self._where), self._where)
        return True


class Around:
    """Guards a context manager of ours that goes around the user's code.

    Making, entering and leaving the manager are guarded. The body of the ``with`` is not, so the user's exceptions pass
    as they are. If making or entering the manager fails, the body runs without it.
    """

    def __init__(self, guard: Guard, make: Callable[[], ContextManager[object]]) -> None:
        self._guard = guard
        self._make = make
        self._entered: ContextManager[object] | None = None

    def __enter__(self) -> None:
        with self._guard:
            manager = self._make()
            manager.__enter__()
            self._entered = manager

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        manager = self._entered
        self._entered = None
        if manager is not None:
            with self._guard:
                return bool(manager.__exit__(error_type, error, traceback))
        return False


def _file_and_line(error: BaseException) -> str:
    """Return where an exception was raised, as in " (walk.py, line 12)". This is empty if it has no traceback."""
    levels = _traceback_levels(error)
    if not levels:
        return ""
    innermost = levels[-1]
    return f" ({os.path.basename(innermost.tb_frame.f_code.co_filename)}, line {innermost.tb_lineno})"


def _traceback_levels(error: BaseException) -> list[TracebackType]:
    """Return the levels of an exception's traceback, from where it was caught down to where it was raised."""
    levels = []
    level = error.__traceback__
    while level is not None:
        levels.append(level)
        level = level.tb_next
    return levels
