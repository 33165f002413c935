"""Hearing what the process reads and writes, on any thread, for as long as some step is watched.

Most of it comes as audit events. What has none is wrapped, and unwrapped when the last step ends.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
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

# On Windows these are native, and never call `os.stat`: isdir from Python 3.8, the last two from 3.13, and the rest
# from 3.12. See the end of CPython's ntpath.py.
_PATH_TESTS: dict[str, Any] = {
    **dict.fromkeys(["isdir", "isfile", "exists"], events.stat),
    **dict.fromkeys(["islink", "lexists", "isjunction"], events.lstat),
    "_getfinalpathname": events.resolved,
}
_STATS: dict[str, Any] = {"stat": events.stat, "access": events.stat, "lstat": events.lstat, "readlink": events.lstat}
_IMPORT = builtins.__import__

_handlers: dict[str, Callable[..., None]] = {}  # empty while nothing is watched
_GUARD = Guard("watching a step")
_lock = threading.Lock()
_is_hooked = False


@contextlib.contextmanager
def watching(watch: Watch, *, every_import: bool) -> Iterator[None]:
    was = thread.is_ours
    try:
        with _lock, ledger.on_behalf_of(ledger.STEP):
            if not _handlers:
                _start()
            if every_import and builtins.__import__ is _IMPORT:  # slows each import statement, so only when called for
                _listen(builtins, "__import__", events.dunder_import)
            listeners.add(watch)
        thread.is_ours = False  # a reducer that shims has called may itself run a step
        yield
    finally:
        thread.is_ours = was
        with _lock:
            listeners.remove(watch)
            if not listeners.active:
                ledger.take_back(ledger.STEP)


def _start() -> None:
    global _is_hooked
    if not _is_hooked:  # for good, as Python can't remove one
        sys.addaudithook(_audit_hook(_handlers))
        _is_hooked = True
    ledger.enter("listener", "", declared.open_listeners.clear)
    declared.open_listeners.append(events.opened_natively)

    accessor = getattr(pathlib, "_normal_accessor", None)  # before 3.11, pathlib has its own copies
    for name, hear in _STATS.items():
        _listen(os, name, hear)
        if hasattr(accessor, name):
            _listen(accessor, name, hear)
    for name, hear in _PATH_TESTS.items():
        if hasattr(os.path, name) and type(getattr(os.path, name)) is not FunctionType:
            _listen(os.path, name, hear)
    _wrap(os, "open", events.open_descriptor)
    _listen(os, "getcwd", lambda: listeners.tell(Watch.asks_for_folder))
    replacements.put(type(os.environ), "__getitem__", _reading_variable(type(os.environ).__getitem__))
    for name in ("__setitem__", "__delitem__"):
        _listen(type(os.environ), name, functools.partial(events.variable, Watch.sets_variable))
    # Every `import_module` leads here, also one that was bound by `from importlib import ...`.
    _listen(vars(importlib)["_bootstrap"], "_gcd_import", events.import_module)
    _listen(threading.Thread, "start", listeners.pass_on_to)
    _wrap(ThreadPoolExecutor, "submit", _submit)
    # Last, as this is the sign that all is in place.
    ledger.enter("listener", "", _handlers.clear)
    _handlers.update(events.AUDITED)


def _submit(original: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original(pool, *map(listeners.as_task, args[:1]), *args[1:], **kwargs)


def _listen(owner: Any, name: str, hear: Callable[..., None]) -> None:
    """Have ``hear`` called with the same arguments first."""

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not thread.is_ours:
            hear(*args, **kwargs)
        return original(*args, **kwargs)

    _wrap(owner, name, call)


def _wrap(owner: Any, name: str, ours: Callable[..., Any]) -> None:
    replacements.wrap(owner, name, ours, everywhere=False)  # to search all modules would take longer than most steps


def _reading_variable(original: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A compiler that traces Python code, such as torch's, follows `os.environ.get` into this. So it is kept simple."""
    is_exiting = sys.is_finalizing

    def hear(name: Any) -> None:
        if not is_exiting() and not thread.is_ours:
            with _GUARD:
                events.variable(Watch.reads_variable, os.environ, name)

    def __getitem__(environment: Any, name: Any) -> Any:
        hear(name)
        return original(environment, name)

    vars(hear)["_dynamo_marked_constant"] = True  # as `torch.compiler.assume_constant_result` does: run it, don't trace
    return __getitem__


def _audit_hook(handlers: dict[str, Callable[..., None]]) -> Callable[[str, tuple[Any, ...]], None]:
    """Python calls it to the very end, when this module's globals are gone. So until it has work, it reads none."""
    is_exiting = sys.is_finalizing

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers and not is_exiting() and not thread.is_ours:
            with _GUARD:
                events.AUDITED[event](*arguments)

    return audit


def _after_fork() -> None:
    """A child can't report to its parent's watches, so it goes on as if there were none."""
    global _lock
    _lock = threading.Lock()
    ledger.take_back(ledger.STEP)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
