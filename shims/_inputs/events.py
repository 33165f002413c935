"""What each audit event and each wrapped call means for a watch. `hooks` calls these."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import pathlib
import sys
from typing import Any, Callable

from .._base import origins
from .._fingerprint.values import sqlite
from . import files, questions
from .listeners import tell, thread, unwatched
from .watch import Watch

# These list every folder on sys.path, which doesn't reach the rows.
_FINDERS = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
# The methods through which one variable is read or set. Others, such as `copy`, read them all.
_ONE_VARIABLE = ("get", "getenv", "__contains__", "expandvars", "expanduser", "setdefault", "update", "pop")
_GLOB_OPTIONS = ("case_sensitive", "recurse_symlinks")  # of `Path.glob`, from Python 3.12 and 3.13
_OURS = (__package__, "shims._base")  # whose frames lie between a caller and its event
_WORDS = 50  # of one argument of a program
_LONGEST = 1024  # characters; longer text is no path

_descriptors: dict[int, str] = {}  # the path that `os.open` last gave each number to


# Paths and callers


def _text(path: Any, dir_fd: int | None = None) -> str | None:
    """A path as text. None for an open file, and for a folder whose path can't be found out."""
    if type(path) is not str:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return None
        path = str(os.fsdecode(path))
    if dir_fd is None or dir_fd < 0 or os.path.isabs(path):
        return path  # type: ignore[no-any-return]
    folder = _folder_of(dir_fd)
    return folder and os.path.join(folder, path)


def _folder_of(descriptor: int) -> str | None:
    with unwatched(), contextlib.suppress(OSError):
        status, known = os.fstat(descriptor), _descriptors.get(descriptor, "")
        if files.inode_of(known) == (status.st_dev, status.st_ino):
            return known
        return os.readlink(f"/proc/self/fd/{descriptor}")  # it was opened before the step
    return None


def _tell_path(method: Callable[..., None], path: Any, dir_fd: int | None = None) -> None:
    text = _text(path, dir_fd)
    if text is not None:
        tell(method, text)


def _caller() -> Any:
    """The frame that set off an event, or called a wrapped function."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") in _OURS:
        frame = frame.f_back
    return frame


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _origin_of(frame: Any) -> Any:
    """None for the user's code."""
    with unwatched():
        return origins.of_module(_module_of(frame))


# Files


def opened(path: Any, mode: Any, flags: int) -> None:
    text = _text(path)
    if text is None or _is_only_quoted(text):
        return
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        tell(Watch.opens, text)
    if flags & os.O_APPEND:
        tell(Watch.appends, text)
    elif flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) and files.state(text) != files.FOLDER:  # tempfile names one
        _written(Watch.writes, text)


def _written(method: Callable[..., None], path: Any, dir_fd: int | None = None) -> None:
    _tell_path(method, path, dir_fd)
    if _is_importing_a_library():  # torch, for one, then makes a folder that it removes at exit
        _tell_path(Watch.appends, path, dir_fd)


def _is_importing_a_library() -> bool:
    """Whether the step is. What such an import writes is the library's own affair, and counts as a log."""
    frame = _caller()
    while frame is not None and not _module_of(frame).startswith("shims.hashers."):
        if frame.f_code.co_name == "<module>" and _origin_of(frame) is not None:
            return True
        frame = frame.f_back
    return False


def open_descriptor(original: Callable[..., int], path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
    """For `os.open`, whose audit event lacks ``dir_fd``."""
    text = _text(path, kwargs.get("dir_fd"))
    if not thread.is_ours and type(flags) is int:
        opened(text, None, flags)
    with unwatched():
        descriptor = original(path, flags, *args, **kwargs)
    _descriptors[descriptor] = text or ""
    return descriptor


def stat(path: Any, *args: Any, dir_fd: Any = None, follow_symlinks: bool = True, **kwargs: Any) -> None:
    text = _text(path, dir_fd)
    if text is not None and not _is_only_quoted(text):
        tell(Watch.looks_at if follow_symlinks else Watch.looks_at_link, text)


lstat = functools.partial(stat, follow_symlinks=False)


def resolved(path: Any) -> None:
    """On Windows, `realpath` is one native call that follows every link on the way."""
    whole = pathlib.PurePath(_text(path) or "")
    for each in (whole, *whole.parents):
        tell(Watch.looks_at_link, str(each))


def _is_only_quoted(path: str) -> bool:
    """Whether a source file is read for a warning, a log or a printed traceback, none of which reaches the rows.

    It does count when the user's code is given the text, as by `traceback.format_exc` or `inspect.getsource`.
    """
    if not path.endswith(".py"):
        return False
    frame, stack = _caller(), []
    while frame is not None and _origin_of(frame) is origins.PYTHON:
        stack.append(frame)
        frame = frame.f_back
    if "linecache" not in map(_module_of, stack):
        return False
    called = stack[-1]
    gives_text = _module_of(called) in ("traceback", "inspect", "linecache") and "print" not in called.f_code.co_name
    return not (gives_text and frame is not None and _origin_of(frame) is None)


def opened_natively(path: Any, writes: bool) -> None:
    """A shim has said so with `shims.opens`."""
    text = _text(path) if isinstance(path, (str, os.PathLike)) else None
    if thread.is_ours or text is None:
        return
    if writes:
        tell(Watch.writes, text)
        return
    tell(Watch.opens, text)
    if "*" in text:
        tell(Watch.opens_matches, text)
    for folder, _, names in os.walk(text) if os.path.isdir(text) else ():
        for name in names:
            tell(Watch.opens, os.path.join(folder, name))


def _renamed(old: Any, new: Any, old_dir_fd: int | None = None, new_dir_fd: int | None = None) -> None:
    _tell_path(Watch.removes, old, old_dir_fd)
    _written(Watch.writes, new, new_dir_fd)


def _linked(old: Any, new: Any, old_dir_fd: int | None = None, new_dir_fd: int | None = None) -> None:
    _tell_path(Watch.opens, old, old_dir_fd)
    _tell_path(Watch.writes, new, new_dir_fd)


# Folders


def _listed(folder: Any, *, gives_entries: bool = False) -> None:
    frame = _caller()
    module = _module_of(frame)
    if module == "glob" or module.startswith(_FINDERS) or _is_in_pathlibs_glob(frame):
        return
    text = _folder_of(folder) if type(folder) is int else _text(os.curdir if folder is None else folder)
    if text is None:
        return
    if gives_entries and _origin_of(frame) is not origins.PYTHON:
        tell(Watch.scans, text, _origin_of(frame) is not None)
    else:
        tell(Watch.lists, text)


def _is_in_pathlibs_glob(frame: Any) -> bool:
    """Then its pattern has been heard, which says more than the listing. Python 3.8 has no event for that."""
    codes = (pathlib.Path.glob.__code__, pathlib.Path.rglob.__code__) if sys.version_info >= (3, 9) else ()
    while _module_of(frame) == "pathlib" and frame.f_code not in codes:
        frame = frame.f_back
    return _module_of(frame) == "pathlib"


def _globbed(pattern: Any, recursive: bool, folder: Any = None, dir_fd: Any = None) -> None:
    how = questions.RECURSIVE if recursive else questions.FLAT
    tell(Watch.searches, os.fsdecode(pattern), _text(folder or "", dir_fd) or "", how)


def _path_globbed(folder: Any, pattern: Any, start: str = "") -> None:
    given = _caller().f_locals  # the event has no options, but the method that raised it does
    how = json.dumps({name: bool(given[name]) for name in _GLOB_OPTIONS if given.get(name) is not None})
    with contextlib.suppress(ValueError, NotImplementedError, TypeError):  # a bad pattern is pathlib's to report
        tell(Watch.searches, os.path.join(start, os.fspath(pattern)), os.fspath(folder), how)


# Databases, programs, the environment and imports


def _connected(database: Any) -> None:
    path = sqlite.path_of(_text(database) or "")
    if path is not None:
        tell(Watch.uses_database, path)


def _started(program: Any, arguments: Any, folder: Any = None, *more: Any) -> None:
    """What another program reads and writes is out of sight, but its arguments tend to name it."""
    words: dict[str, None] = {}
    for argument in [arguments] if isinstance(arguments, (str, bytes, os.PathLike)) else arguments or ():
        text = _text(argument) or ""
        parts = [word.strip("\"'<>;") for word in text.split()[:_WORDS]]
        words.update(dict.fromkeys([text, text.partition("=")[2], *parts]))
    paths = [os.path.join(_text(folder) or "", word) for word in words if 0 < len(word) <= _LONGEST]
    tell(Watch.starts_program, paths)


def _reached_out(*arguments: Any) -> None:
    if _module_of(_caller()) != "multiprocess.connection":  # by which datasets' workers report their progress
        tell(Watch.connects)


def variable(method: Callable[..., None], environment: Any, name: Any, *value: Any) -> None:
    """Only for the user's code. Libraries read and set many that differ in every job, and change nothing."""
    frame = _caller()
    while frame is not None and frame.f_code.co_name in _ONE_VARIABLE and _origin_of(frame) is origins.PYTHON:
        frame = frame.f_back
    if type(name) is str and frame is not None and _origin_of(frame) is None:
        tell(method, name)


def import_module(name: str, package: str | None = None, level: int = 0) -> None:
    base = (package or "").rsplit(".", level - 1)[0] if level else ""
    tell(Watch.imports, ".".join(filter(None, (base, name))), "")


def dunder_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> None:
    if "__import__" in _caller().f_code.co_names and not level:
        import_module(name)


AUDITED: dict[str, Callable[..., None]] = {
    "open": opened,
    "os.listdir": _listed,
    "os.scandir": functools.partial(_listed, gives_entries=True),
    "glob.glob/2" if sys.version_info >= (3, 10) else "glob.glob": _globbed,
    "pathlib.Path.glob": _path_globbed,
    "pathlib.Path.rglob": functools.partial(_path_globbed, start="**"),
    "sqlite3.connect": _connected,
    "subprocess.Popen": _started,
    "os.system": lambda command: _started(None, command),
    "socket.connect": _reached_out,
    "http.client.send": _reached_out,  # on a connection that was made before the step
    "pickle.find_class": lambda module, name: tell(Watch.imports, str(module), str(name).partition(".")[0]),
    "os.chdir": lambda path: _tell_path(Watch.changes_folder, _folder_of(path) if type(path) is int else path),
    "os.mkdir": lambda path, mode, dir_fd: _written(Watch.makes_folder, path, dir_fd),
    "os.remove": lambda path, dir_fd: _tell_path(Watch.removes, path, dir_fd),
    "os.rmdir": lambda path, dir_fd: _tell_path(Watch.removes, path, dir_fd),
    "os.rename": _renamed,
    "os.link": _linked,
    "os.symlink": lambda target, path, dir_fd: _tell_path(Watch.writes, path, dir_fd),
    "os.truncate": lambda path, length: _tell_path(Watch.writes, path),
}
