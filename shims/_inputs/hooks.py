"""Makes the process report what it reads and writes, on any thread, for as long as some step is watched.

Most operations raise one of Python's audit events, so one audit hook observes them. The functions that raise none, such
as `os.stat`, are wrapped. Both ways lead to a handler in `events`. Only code that looks the function up while the step
runs gets the wrapper: ``os.stat(path)`` is observed, but not the `stat` of an earlier ``from os import stat``.

The first step that is watched installs all this, and the last one to end takes the wrappers back. Python can't remove
an audit hook, so that one stays, and does nothing between steps.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import pathlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType
from typing import Any, Callable, Iterator

from .._base import ledger, replacements
from .._base.guard import Guard
from .._registry import declared
from . import events, listeners
from .listeners import thread
from .watch import Watch

Handler = Callable[..., None]

# The functions of `os` that look at a path and raise no audit event.
_OS_HANDLERS: dict[str, Handler] = {
    "stat": events.on_stat,
    "access": events.on_stat,
    "lstat": events.on_lstat,
    "readlink": events.on_lstat,
}
# The functions of `os.path` that are native on Windows, and so never call `os.stat`: isdir from Python 3.8, lexists and
# isjunction from 3.13, and the other tests from 3.12. See the end of CPython's ntpath.py.
_OS_PATH_HANDLERS: dict[str, Handler] = {
    "isdir": events.on_stat,
    "isfile": events.on_stat,
    "exists": events.on_stat,
    "islink": events.on_lstat,
    "lexists": events.on_lstat,
    "isjunction": events.on_lstat,
    "_getfinalpathname": events.on_native_realpath,
}
_ORIGINAL_IMPORT = builtins.__import__
_GUARD = Guard("watching a step")

_lock = threading.Lock()  # held while a watch is added or removed
_watched_events: set[str] = set()  # the names of audit events; empty while no step is watched
_has_audit_hook = False
_wrappers: dict[tuple[int, str], replacements.Reusable] = {}  # by the id of the owner, and the name


@contextlib.contextmanager
def watching(watch: Watch, *, every_import: bool) -> Iterator[None]:
    """Report to ``watch`` what the process does during this block.

    ``every_import`` also wraps `__import__`. That slows each import statement, so it is only for code that names it.
    """
    was_unwatched = thread.is_unwatched
    try:
        with _lock, ledger.on_behalf_of(ledger.STEP):
            if not _watched_events:
                _install()
            if every_import and builtins.__import__ is _ORIGINAL_IMPORT:
                _call_first(builtins, "__import__", events.on_dunder_import)
            listeners.add(watch)
        thread.is_unwatched = False  # a reducer that shims has called, unwatched, may itself run a step
        yield
    finally:
        thread.is_unwatched = was_unwatched
        with _lock:
            listeners.remove(watch)
            if not listeners.active:
                ledger.take_back(ledger.STEP)


def _install() -> None:
    """Install the audit hook and the wrappers. Each change but the hook goes into the ledger, with its undo."""
    global _has_audit_hook
    if not _has_audit_hook:
        sys.addaudithook(_audit_hook(_watched_events))
        _has_audit_hook = True
    ledger.enter("listener", "", declared.open_listeners.clear)
    declared.open_listeners.append(events.on_native_open)

    _wrap_file_functions()
    _wrap_environment()
    # Every `import_module` leads here, also one that was bound by `from importlib import ...`.
    _call_first(vars(importlib)["_bootstrap"], "_gcd_import", events.on_import_module)
    # These two let `listeners` know which step a thread works for.
    _call_first(threading.Thread, "start", listeners.pass_on_to)
    _wrap(ThreadPoolExecutor, "submit", _submit)

    # This comes last, as a filled set is the sign that all is in place.
    ledger.enter("listener", "", _watched_events.clear)
    _watched_events.update(events.AUDIT_HANDLERS)


def _wrap_file_functions() -> None:
    accessor = getattr(pathlib, "_normal_accessor", None)  # before Python 3.11, pathlib has its own copies
    for name, handler in _OS_HANDLERS.items():
        _call_first(os, name, handler)
        if hasattr(accessor, name):
            _call_first(accessor, name, handler)
    for name, handler in _OS_PATH_HANDLERS.items():
        is_native = hasattr(os.path, name) and type(getattr(os.path, name)) is not FunctionType
        if is_native:
            _call_first(os.path, name, handler)
    _wrap(os, "open", events.around_os_open)
    _call_first(os, "getcwd", events.on_getcwd)


def _wrap_environment() -> None:
    environment_class = type(os.environ)
    replacements.put(environment_class, "__getitem__", _reading_variable(environment_class.__getitem__))
    for name in ("__setitem__", "__delitem__"):
        _call_first(environment_class, name, events.on_set_variable)


def _submit(original: Callable[..., object], pool: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> object:
    """Wrap `ThreadPoolExecutor.submit`, so that a task works for the step that submitted it."""
    if args:
        function, *arguments = args
        args = (listeners.as_task(function), *arguments)
    return original(pool, *args, **kwargs)


def _call_first(owner: object, name: str, handler: Handler) -> None:
    """Wrap a function or method, so that each call first calls ``handler`` with the same arguments."""

    def call(original: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        if not thread.is_unwatched:
            handler(*args, **kwargs)
        return original(*args, **kwargs)

    _wrap(owner, name, call)


def _wrap(owner: object, name: str, ours: Callable[..., object]) -> None:
    """Wrap a function in its owner only. To search all modules for it would take longer than most steps."""
    if (id(owner), name) not in _wrappers:
        _wrappers[id(owner), name] = replacements.Reusable(owner, name, ours)
    _wrappers[id(owner), name].make()


def _reading_variable(original: Callable[[Any, Any], object]) -> Callable[[object, object], object]:
    """Make the replacement for `os.environ`'s `__getitem__`.

    A compiler that traces Python code, such as torch's, follows `os.environ.get` into the replacement. So this is
    simpler than the usual wrapper, and all its work is in a function that the compiler is told not to trace.

    The names in this closure must not change: they are in the key of any code that has kept the replacement.
    """
    is_exiting = sys.is_finalizing  # by then, the globals of this module may be gone

    def hear(name: object) -> None:
        if not is_exiting() and not thread.is_unwatched:
            with _GUARD:
                events.on_read_variable(name)

    def __getitem__(environment: object, name: object) -> object:
        hear(name)
        return original(environment, name)

    vars(hear)["_dynamo_marked_constant"] = True  # the mark that `torch.compiler.assume_constant_result` sets
    return __getitem__


def _audit_hook(watched_events: set[str]) -> Callable[[str, tuple[object, ...]], None]:
    """Make the audit hook.

    Python calls the hook to the very end of the process, when this module's globals are gone. So the hook reads only
    its closure until it knows that it has work.
    """
    is_exiting = sys.is_finalizing

    def audit(event: str, arguments: tuple[object, ...]) -> None:
        if event in watched_events and not is_exiting() and not thread.is_unwatched:
            with _GUARD:
                events.AUDIT_HANDLERS[event](*arguments)

    return audit


def _after_fork() -> None:
    """A child process can't report to its parent's watches, so it goes on as if there were none."""
    global _lock
    _lock = threading.Lock()  # another thread of the parent may have held the lock
    ledger.take_back(ledger.STEP)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
