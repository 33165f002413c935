"""The runs of each script, as far as they have used the cache.

A process that uses a result makes the file ``runs/<script's digest>/<start>-<random>`` in SHIMS_CACHE, and holds a lock
on that file until it ends. A *complete* run then appends the time of its end. A run is complete if the script reaches
its last line, or calls ``sys.exit`` with 0 or nothing. A notebook has no last line, so no run of it is complete.

``folders/<digest>`` in SHIMS_CACHE names a folder in which some run has used a result.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import opcode
import os
import sys
import threading
import time
from types import FrameType
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from .._base import guard, ledger, replacements
from .._base.sites import is_in_site
from .._files import locks
from .._files.own_cache import cache_folder, private_opener, write_privately
from .._loader import workers

SCRIPT_VARIABLE = "_SHIMS_SCRIPT"  # tells a worker that never imports the script which script it works for
_RUNS = "runs"
_FOLDERS = "folders"


class _Process:
    """What is known of this process's run. A forked worker goes on with a copy."""

    def __init__(self) -> None:
        self.start = time.time_ns()
        self.pid = os.getpid()
        self.folder = os.curdir  # the working folder at the start
        with contextlib.suppress(OSError):
            self.folder = os.getcwd()
        self.main_file = _main_file()  # Python deletes `__main__.__file__` before it calls the exit handlers
        self.main_frame: FrameType | None = None
        self.has_exited_well = False  # by `sys.exit`
        self.path = ""  # of the run's file, once a result has been used
        self.known_folders: set[str] = set()
        self.exit_wrapper: ledger.Change | None = None


def _main_file() -> str:
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    return file if isinstance(file, str) and not file.startswith("<") else ""


_process = _Process()


# Following this run


def install() -> None:
    """See to it that the end of the run is noted. Each cache's shim calls this, and the first call does the work."""
    if _process.exit_wrapper is not None and _process.exit_wrapper.is_made:
        return
    _process.main_frame = _frame_of_script()
    _process.exit_wrapper = replacements.wrap(sys, "exit", _exit, everywhere=False)
    atexit.register(_end)
    ledger.enter("hook", "atexit", _uninstall)


def _uninstall() -> None:
    atexit.unregister(_end)
    _process.main_frame = None


def _frame_of_script() -> FrameType | None:
    """The frame that runs the top level of the script."""
    script_globals = getattr(sys.modules.get("__main__"), "__dict__", None)
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    outermost = None
    while frame is not None:
        if frame.f_globals is script_globals:
            outermost = frame
        frame = frame.f_back
    return outermost


def _exit(original: replacements.Original, /, *args: object, **kwargs: object) -> object:
    """Wraps ``sys.exit``, as Python doesn't tell an exit handler the status."""
    if threading.current_thread() is threading.main_thread():
        status = args[0] if args else None
        is_success = status is None or (isinstance(status, int) and status == 0)
        _process.has_exited_well = is_success and not _is_breaking_off()
    return original(*args, **kwargs)


def _is_breaking_off() -> bool:
    """Whether this thread is handling an exception or a signal. Many programs exit with 0 after Ctrl-C."""
    handlers = guard.code_of_signal_handlers()
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code not in handlers:
        frame = frame.f_back
    return frame is not None or sys.exc_info()[1] is not None


def _is_complete() -> bool:
    if not _process.main_file or os.getpid() != _process.pid or workers.is_worker():
        return False
    if hasattr(sys, "last_value"):  # Python sets this when it prints the traceback of an uncaught exception
        return False
    frame = _process.main_frame
    has_returned = frame is not None and opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")
    return has_returned or _process.has_exited_well


def _end() -> None:
    """Note a complete run, and remove the files of the runs before it.

    A run in which no process used a result doesn't count. Otherwise ``python job.py --help`` would free all results.
    """
    with guard.Guard("noting the end of the run"), contextlib.suppress(OSError):
        is_complete = _is_complete()
        _process.main_frame = None
        runs = _runs_in(_folder_of(script())) if is_complete else []
        if not any(run.start >= _process.start for run in runs):
            return
        _begin()
        with open(_process.path, "a", encoding="ascii") as file:
            file.write(str(time.time_ns()))
        start = _start_of_overlapping(runs, _process.start)
        for run in runs:
            if run.path != _process.path and run.end < start and not locks.may_be_in_use(run.path):
                os.unlink(run.path)


def script() -> str:
    """The name under which this program's uses are kept: usually the script's path."""
    return _name_of(_main_file() or _process.main_file)


@functools.lru_cache(maxsize=None)
def _name_of(main_file: str) -> str:
    if workers.is_worker() and SCRIPT_VARIABLE in os.environ:
        return os.environ[SCRIPT_VARIABLE]
    if not main_file:
        return f"notebooks in {_process.folder}"
    path = os.path.realpath(os.path.join(_process.folder, main_file))
    if is_in_site(path) or os.path.dirname(path) == os.path.realpath(os.path.dirname(sys.executable or "")):
        return f"{path} in {_process.folder}"  # one installed command serves many projects
    return path


def note_use_of(folder: str, *, with_subfolders: bool) -> None:
    """Note that this run is going, and that ``folder`` is one to look in."""
    if folder in _process.known_folders:
        return
    _process.known_folders.add(folder)
    with contextlib.suppress(OSError):
        _begin()
        content = os.fsencode(os.path.join(os.path.realpath(folder), "**" if with_subfolders else "*"))
        path = cache_folder(os.path.join(_FOLDERS, xxh3_64_hexdigest(content)))
        if not os.path.exists(path):
            write_privately(path, content)


def _begin() -> None:
    """Make the run's file, unless that is done. Its descriptor stays open, so that the lock lasts."""
    if _process.path:
        return
    folder = _folder_of(script())
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, f"{_process.start}-{os.urandom(4).hex()}")
    locks.lock(private_opener(path, os.O_RDWR | os.O_CREAT | os.O_EXCL), is_shared=True)
    _process.path = path


# Reading


class _Run(NamedTuple):
    path: str
    start: int  # in nanoseconds since the epoch, as are all times here
    end: int  # 0 unless the run was complete


class Timeline(NamedTuple):
    """What `_cleaning` needs to know of one script."""

    last_complete: int | None  # the start of that run
    running_since: int | None  # the start of the oldest run that is still going


def timeline_of(script: str) -> Timeline:
    runs = _runs_in(_folder_of(script))
    last = max((run for run in runs if run.end), key=lambda run: run.end, default=None)
    running = [run.start for run in runs if not run.end and locks.may_be_in_use(run.path)]
    return Timeline(_start_of_overlapping(runs, last.start) if last else None, min(running, default=None))


def _start_of_overlapping(runs: list[_Run], start: int) -> int:
    """Complete runs that overlap count as one, as the ranks of a job or the tasks of a sweep do."""
    for run in sorted(runs, key=lambda run: run.end, reverse=True):
        if run.end >= start:
            start = min(start, run.start)
    return start


def _folder_of(script: str) -> str:
    return cache_folder(os.path.join(_RUNS, xxh3_64_hexdigest(os.fsencode(script))))


def _runs_in(folder: str) -> list[_Run]:
    runs = []
    for path in _paths_in(folder):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            runs.append(_Run(path, int(os.path.basename(path).partition("-")[0]), int(file.read() or 0)))
    return runs


def folders() -> list[tuple[str, bool]]:
    """Each folder that a run has used, and whether its subfolders belong to the cache too."""
    found = []
    for path in _paths_in(cache_folder(_FOLDERS)):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            folder, stars = os.path.split(os.fsdecode(file.read()))
            if stars in ("*", "**"):
                found.append((folder, stars == "**"))
    return found


def _paths_in(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []
