"""Hearing what the process reads, on any thread, for as long as some step is watched.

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
from typing import Any, Callable, Iterator
from urllib.parse import unquote, urlparse

from .._base import origins
from .._registry import declared
from .watch import Inputs, Watch

_WRITING = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# These list every folder on sys.path, or read a script's text for a traceback. Neither reaches the rows.
_FINDERS = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
_QUOTERS = ("linecache", "tokenize")
# The methods through which one variable is read. Others, such as `copy`, read them all.
_ONE_VARIABLE = ("get", "getenv", "__contains__", "expandvars", "expanduser")

_watches: tuple[Watch, ...] = ()
_handlers: dict[str, Callable[..., None]] = {}  # empty while nothing is watched
_undo = contextlib.ExitStack()
_lock = threading.Lock()
_is_hooked = False


class _Thread(threading.local):
    is_ours = False  # whether shims itself is reading


_thread = _Thread()


@contextlib.contextmanager
def watching(watch: Watch, *, every_import: bool) -> Iterator[None]:
    global _watches
    with _lock:
        if not _watches:
            _start()
        if every_import and builtins.__import__ is _IMPORT:  # slows each import statement, so only when called for
            _wrap(builtins, "__import__", _import)
        _watches = (*_watches, watch)
    try:
        yield
    finally:
        with _lock:
            _watches = tuple(each for each in _watches if each is not watch)
            if not _watches:
                _undo.close()


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    was, _thread.is_ours = _thread.is_ours, True
    try:
        yield
    finally:
        _thread.is_ours = was


def adopt(inputs: list[Inputs]) -> None:
    """What a step that hit would have read is an input of every step around it."""
    with unwatched():
        for watch in _watches:
            watch.adopts(inputs)


def _start() -> None:
    global _is_hooked
    if not _is_hooked:  # for good, as Python can't remove one
        sys.addaudithook(_audit)
        _is_hooked = True
    _handlers.update(_EVENTS)
    _undo.callback(_handlers.clear)
    declared.open_listeners.append(_opened)
    _undo.callback(declared.open_listeners.remove, _opened)
    for name in ("stat", "lstat", "access"):
        _wrap(os, name, _stat)
        if hasattr(getattr(pathlib, "_normal_accessor", None), name):  # before 3.11 it has its own copies
            _wrap(vars(pathlib)["_normal_accessor"], name, _stat)
    _wrap(os, "getcwd", lambda: _tell(Watch.asks_for_folder))
    _wrap(type(os.environ), "__getitem__", _variable)
    _wrap(vars(importlib)["_bootstrap"], "_gcd_import", _import_module)  # also reached by `from importlib import ...`


def _wrap(owner: Any, name: str, hear: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def heard(*args: Any, **kwargs: Any) -> Any:
        if not _thread.is_ours:
            with contextlib.suppress(TypeError):  # the wrong arguments are the original's to report
                hear(*args, **kwargs)
        return original(*args, **kwargs)

    # shutil asks these sets what a function can do.
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        if original in able:
            able.add(heard)
            _undo.callback(able.discard, heard)
    setattr(owner, name, heard)
    _undo.callback(lambda: setattr(owner, name, original) if getattr(owner, name) is heard else None)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _handlers and not _thread.is_ours:
        _EVENTS[event](*arguments)


def _tell(method: Callable[..., None], *arguments: Any) -> None:
    _thread.is_ours = True
    try:
        for watch in _watches:
            method(watch, *arguments)
    finally:
        _thread.is_ours = False


def _tell_path(method: Callable[..., None], path: Any) -> None:
    if type(path) is str:
        _tell(method, path)
    elif isinstance(path, (str, bytes, os.PathLike)):
        _tell(method, str(os.fsdecode(path)))


def _caller() -> Any:
    """The frame that set off an event, or called a wrapped function."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return frame


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _open(path: Any, mode: Any, flags: int) -> None:
    if flags & _WRITING or (flags & os.O_RDWR and mode is None):
        _tell_path(Watch.writes, path)
    elif flags & os.O_RDWR:
        _tell_path(Watch.may_use, path)
    elif type(path) is str and not path.endswith(".py"):  # once a row, so by the shortest way
        for watch in _watches:
            watch.read(path)
    elif not _is_quoted(path):
        _tell_path(Watch.read, path)


def _is_quoted(path: Any) -> bool:
    return type(path) is str and path.endswith(".py") and _module_of(_caller()) in _QUOTERS


def _stat(path: Any, *args: Any, dir_fd: Any = None, **kwargs: Any) -> None:
    # A file that is looked at counts as read: native code may go on to open it.
    if dir_fd is None and not _is_quoted(path):
        _tell_path(Watch.read, path)


def _opened(path: Any) -> None:
    if not _thread.is_ours and isinstance(path, (str, os.PathLike)):
        _tell_path(Watch.read, path)
        if "*" in os.fsdecode(path):
            _tell_path(Watch.reads_all, path)
        for folder, _, names in os.walk(os.fspath(path)) if os.path.isdir(path) else ():
            for name in names:
                _tell_path(Watch.read, os.path.join(folder, name))


def _list(folder: Any) -> None:
    frame = _caller()
    module = _module_of(frame)
    if not (module == "glob" or module.startswith(_FINDERS) or _is_in_pathlibs_glob(frame)):
        _tell_path(Watch.lists, os.curdir if folder is None else folder)


def _is_in_pathlibs_glob(frame: Any) -> bool:
    """Then its pattern has been heard, which says more than the listing. Python 3.8 has no event for that."""
    codes = (pathlib.Path.glob.__code__, pathlib.Path.rglob.__code__) if sys.version_info >= (3, 9) else ()
    while _module_of(frame) == "pathlib" and frame.f_code not in codes:
        frame = frame.f_back
    return _module_of(frame) == "pathlib"


def _glob(pattern: Any, recursive: bool, folder: Any = None, descriptor: Any = None) -> None:
    _tell(Watch.searches, os.fsdecode(pattern), os.fsdecode(folder or ""), "recursive" if recursive else "flat")


def _glob_path(folder: Any, pattern: Any, start: str = "") -> None:
    with contextlib.suppress(ValueError, NotImplementedError, TypeError):  # a bad pattern is pathlib's to report
        _tell(Watch.searches, os.path.join(start, os.fspath(pattern)), os.fspath(folder), "pathlib")


def _connect(database: Any) -> None:
    name = os.fsdecode(database) if isinstance(database, (str, bytes, os.PathLike)) else ""
    name = unquote(urlparse(name).path) if name.startswith("file:") else name
    if name and name != ":memory:":
        _tell(Watch.uses_database, name)


def _start_program(program: Any, arguments: Any, folder: Any = None, *more: Any) -> None:
    """What another program reads is out of sight, but its arguments tend to name it."""
    for argument in [arguments] if isinstance(arguments, (str, bytes, os.PathLike)) else arguments or ():
        text = os.fsdecode(argument)
        for word in {text, text.partition("=")[2], *(word.strip("\"'<") for word in text.split()[:50])}:
            path = os.path.join(os.fsdecode(folder or ""), word)
            with unwatched():
                is_file = os.path.isfile(path)
            if is_file:
                _tell(Watch.may_use, path)


def _write(*paths: Any) -> None:
    for path in paths:
        _tell_path(Watch.writes, path)


def _variable(environment: Any, name: Any) -> None:
    """Only for the user's code. Libraries read many that differ in every job, and change nothing."""
    frame = _caller()
    while frame is not None and frame.f_code.co_name in _ONE_VARIABLE and _is_pythons(frame):
        frame = frame.f_back
    if type(name) is str and frame is not None and _is_users(frame):
        _tell(Watch.reads_variable, name)


def _is_pythons(frame: Any) -> bool:
    with unwatched():
        return origins.of_module(_module_of(frame)) is origins.PYTHON


def _is_users(frame: Any) -> bool:
    with unwatched():
        return origins.of_module(_module_of(frame)) is None


def _import_module(name: str, package: str | None = None, level: int = 0) -> None:
    base = (package or "").rsplit(".", level - 1)[0] if level else ""
    _tell(Watch.imports, ".".join(filter(None, (base, name))), "")


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> None:
    if "__import__" in _caller().f_code.co_names and not level:
        _import_module(name)


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()


_IMPORT = builtins.__import__
_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _list,
    "glob.glob/2" if sys.version_info >= (3, 10) else "glob.glob": _glob,
    "pathlib.Path.glob": _glob_path,
    "pathlib.Path.rglob": functools.partial(_glob_path, start="**"),
    "sqlite3.connect": _connect,
    "subprocess.Popen": _start_program,
    "os.system": lambda command: _start_program(None, command),
    "pickle.find_class": lambda module, name: _tell(Watch.imports, str(module), str(name).partition(".")[0]),
    "os.chdir": lambda path: _tell_path(Watch.changes_folder, path),
    "os.mkdir": lambda path, *more: _tell_path(Watch.makes_folder, path),
    "os.remove": lambda path, descriptor: _write(path) if descriptor in (None, -1) else None,
    "os.rename": lambda old, new, *more: _write(old, new),
    "os.link": lambda old, new, *more: _write(new),
    "os.symlink": lambda old, new, *more: _write(new),
    "os.truncate": lambda path, *more: _write(path),
}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
