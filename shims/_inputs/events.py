"""What each of Python's audit events, and each call of a wrapped function, means for a watch.

`hooks` calls the handlers in this module with the raw arguments of an event. A handler turns those into plain paths and
names, drops the events that can't reach the rows, and reports the rest to the watches.

This is how `open("words.txt")` in a step becomes a file in the step's record:

1. Before it opens the file, Python raises the audit event "open", with the path, the mode and the flags.
2. The audit hook in `hooks` finds "open" in `AUDIT_HANDLERS`, and calls `on_open`.
3. The flags say that the file is read, so `on_open` calls ``notify(Watch.opens, "words.txt")``.
4. `listeners.notify` calls that method on the watch of each step that this thread works for.
5. `Watch.opens` keeps the file's `files.State`, which is its size and times, from before the read.
6. When the step has ended, `Watch.inputs` checks that the state is unchanged, and `files.as_stored` adds a checksum.
   The record's first `Inputs` then has these "files":

       {"paths": ["words.txt"], "sizes": [4], "times": [mtime], "contents": {"words.txt": [ctime, checksum]}}

A handler runs before the operation, which may still fail, and its arguments may be of any type. The handler of a
wrapped function gets the call's keywords too, so its parameters must keep the names that the original's have.
"""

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
from . import callers, descriptors, files, questions
from .listeners import notify, thread, unwatched
from .watch import Watch

WatchMethod = Callable[[Watch, str], None]  # such as `Watch.opens`

# The flags of an open. With any of the first, the file's old content isn't read.
_NOT_READING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT

_PATH_TYPES = (str, bytes, os.PathLike)
_GLOB_OPTIONS = ("case_sensitive", "recurse_symlinks")  # of `Path.glob`, from Python 3.12 and 3.13
_MAX_WORDS = 50  # how many words of a program's argument are tried as paths
_MAX_PATH_LENGTH = 1024  # characters; longer text is no path

_descriptor_paths: dict[int, str] = {}  # for each descriptor, the path for which `os.open` last returned it


# From an event's arguments to a path


def _path_text(path: object, dir_fd: int | None = None) -> str | None:
    """A path as text, joined to the folder that ``dir_fd`` stands for.

    The result is None if ``path`` is no path but, say, a descriptor; or if the folder's path can't be found out.
    """
    if type(path) is str:
        text = path
    elif isinstance(path, _PATH_TYPES):
        text = str(os.fsdecode(path))
    else:
        return None
    if dir_fd is None or dir_fd < 0 or os.path.isabs(text):
        return text
    folder = _path_of_descriptor(dir_fd)
    if not folder:
        return folder
    return os.path.join(folder, text)


def _path_of_descriptor(descriptor: int) -> str | None:
    """The path of an open folder, or None if that can't be found out."""
    with unwatched(), contextlib.suppress(OSError):
        open_folder = descriptors.FileId.of(os.fstat(descriptor))
        last_path = _descriptor_paths.get(descriptor, "")
        if descriptors.file_id(last_path) == open_folder:  # the number may have been closed and used again since
            return last_path
        return os.readlink(f"/proc/self/fd/{descriptor}")  # the folder was opened before the step
    return None


def _notify_of_path(method: WatchMethod, path: object, dir_fd: int | None = None) -> None:
    text = _path_text(path, dir_fd)
    if text is not None:
        notify(method, text)


def _notify_of_write(method: WatchMethod, path: object, dir_fd: int | None = None) -> None:
    """As `_notify_of_path`. But what the import of a library writes is the library's own affair, and counts as a log.

    torch, for one, makes a folder as it is imported, and removes the folder at exit.
    """
    _notify_of_path(method, path, dir_fd)
    if callers.is_importing_a_library():
        _notify_of_path(Watch.appends, path, dir_fd)


# Opening and looking at files


def on_open(path: object, mode: object, flags: int) -> None:
    """Handle the opening of a file. With the mode "r+", for one, the file is both read and written."""
    text = _path_text(path)
    if text is None or callers.is_only_quoting_source(text):
        return
    if not flags & _NOT_READING:
        notify(Watch.opens, text)
    if flags & os.O_APPEND:
        notify(Watch.appends, text)
    elif flags & _WRITING and files.state(text) != files.FOLDER:  # tempfile's event names the folder of its file
        _notify_of_write(Watch.writes, text)


def around_os_open(original: Callable[..., int], path: object, flags: int, *args: Any, **kwargs: Any) -> int:
    """Wrap `os.open`. Its audit event lacks ``dir_fd``, so the event is muted and the call is reported here."""
    text = _path_text(path, kwargs.get("dir_fd"))
    if not thread.is_unwatched and type(flags) is int:
        on_open(text, None, flags)
    with unwatched():
        descriptor = original(path, flags, *args, **kwargs)
    _descriptor_paths[descriptor] = text or ""
    return descriptor


def on_stat(
    path: object, *args: object, dir_fd: int | None = None, follow_symlinks: bool = True, **kwargs: object
) -> None:
    """Handle `os.stat`, `os.access` and the like."""
    text = _path_text(path, dir_fd)
    if text is None or callers.is_only_quoting_source(text):
        return
    if follow_symlinks:
        notify(Watch.looks_at, text)
    else:
        notify(Watch.looks_at_link, text)


on_lstat = functools.partial(on_stat, follow_symlinks=False)


def on_native_realpath(path: object) -> None:
    """Handle `realpath` on Windows, where it is one native call that follows every link on the way."""
    whole = pathlib.PurePath(_path_text(path) or "")
    for possible_link in (whole, *whole.parents):
        notify(Watch.looks_at_link, str(possible_link))


def on_native_open(path: object, writes: bool) -> None:
    """Handle a call that a shim has declared with `shims.opens`. What is read may be a file, a pattern or a folder."""
    if not isinstance(path, (str, os.PathLike)):
        return
    text = _path_text(path)
    if thread.is_unwatched or text is None:
        return
    if writes:
        notify(Watch.writes, text)
        return
    notify(Watch.opens, text)
    if "*" in text:
        notify(Watch.opens_matches, text)
    if os.path.isdir(text):
        for folder, _, names in os.walk(text):
            for name in names:
                notify(Watch.opens, os.path.join(folder, name))


# Making, moving and removing files


def _on_mkdir(path: object, mode: object, dir_fd: int | None) -> None:
    _notify_of_write(Watch.makes_folder, path, dir_fd)


def _on_remove(path: object, dir_fd: int | None) -> None:
    _notify_of_path(Watch.removes, path, dir_fd)


def _on_rename(old: object, new: object, old_dir_fd: int | None = None, new_dir_fd: int | None = None) -> None:
    _notify_of_path(Watch.removes, old, old_dir_fd)
    _notify_of_write(Watch.writes, new, new_dir_fd)


def _on_hard_link(old: object, new: object, old_dir_fd: int | None = None, new_dir_fd: int | None = None) -> None:
    """A hard link counts as a copy: the old path is read, and the new one is written."""
    _notify_of_path(Watch.opens, old, old_dir_fd)
    _notify_of_path(Watch.writes, new, new_dir_fd)


def _on_symlink(target: object, path: object, dir_fd: int | None) -> None:
    _notify_of_path(Watch.writes, path, dir_fd)


def _on_truncate(path: object, length: object) -> None:
    _notify_of_path(Watch.writes, path)


# Folders


def _on_listing(folder: object, *, gives_entries: bool = False) -> None:
    """Handle `os.listdir`, or with ``gives_entries``, `os.scandir`."""
    frame = callers.caller()
    # A search for a pattern has an event of its own, which tells more exactly than the listing what the step read.
    if callers.is_searching_for_modules(frame) or callers.is_matching_a_pattern(frame):
        return
    if folder is None:
        folder = os.curdir
    elif type(folder) is int:
        folder = _path_of_descriptor(folder)
    text = _path_text(folder)
    if text is None:
        return
    if gives_entries:
        origin = callers.origin_of(frame)
        if origin is not origins.PYTHON:  # the standard library's own scans, as in `os.walk`, count as plain listings
            is_library = origin is not None
            notify(Watch.scans, text, is_library)
            return
    notify(Watch.lists, text)


def _on_glob(pattern: str | bytes, recursive: bool, folder: object = None, dir_fd: int | None = None) -> None:
    """Handle `glob.glob` and `glob.iglob`. The last two arguments exist from Python 3.10."""
    how = questions.RECURSIVE if recursive else questions.FLAT
    notify(Watch.searches, os.fsdecode(pattern), _path_text(folder or "", dir_fd) or "", how)


def _on_pathlib_glob(folder: pathlib.Path, pattern: str | os.PathLike[str], prefix: str = "") -> None:
    """Handle `Path.glob`, or with the ``prefix`` "**", `Path.rglob`."""
    # The event has no options, so they are read from the variables of the method that raised it.
    method = callers.caller()
    assert method is not None
    variables = method.f_locals
    options = {name: bool(variables[name]) for name in _GLOB_OPTIONS if variables.get(name) is not None}
    how = json.dumps(options)
    with contextlib.suppress(ValueError, NotImplementedError, TypeError):  # a bad pattern is pathlib's to report
        notify(Watch.searches, os.path.join(prefix, os.fspath(pattern)), os.fspath(folder), how)


def _on_chdir(path: object) -> None:
    if type(path) is int:
        path = _path_of_descriptor(path)
    _notify_of_path(Watch.changes_working_folder, path)


def on_getcwd() -> None:
    notify(Watch.asks_for_working_folder)


# Databases, programs and the network


def _on_database(database: object) -> None:
    path = sqlite.path_of(_path_text(database) or "")
    if path is not None:
        notify(Watch.uses_database, path)


def _on_popen(program: object, arguments: Any, folder: object = None, *more: object) -> None:
    """Handle the start of a program. What that reads and writes is out of sight, but its arguments tend to name it."""
    if isinstance(arguments, _PATH_TYPES):
        arguments = [arguments]
    words = []
    for argument in arguments or ():
        words += _possible_paths_in(_path_text(argument) or "")
    paths = []
    for word in dict.fromkeys(words):
        if 0 < len(word) <= _MAX_PATH_LENGTH:
            paths.append(os.path.join(_path_text(folder) or "", word))
    notify(Watch.starts_program, paths)


def _possible_paths_in(argument: str) -> list[str]:
    """The whole argument, the value in "--out=a.txt", and each word of a shell command such as "sort <a.txt"."""
    _, _, value = argument.partition("=")
    words = [word.strip("\"'<>;") for word in argument.split()[:_MAX_WORDS]]
    return [argument, value, *words]


def _on_system(command: object) -> None:
    _on_popen(None, command)


def _on_network(*arguments: object) -> None:
    # datasets' workers report their progress through this module, which is no doing of the step's.
    if callers.module_of(callers.caller()) != "multiprocess.connection":
        notify(Watch.connects)


# The environment. Only the user's code counts: libraries read and set many variables that differ in every job, and
# that change no rows.


def on_read_variable(name: object) -> None:
    if callers.is_user_naming_a_variable() and type(name) is str:
        notify(Watch.reads_variable, name)


def on_set_variable(environment: object, name: object, *value: object) -> None:
    """Handle `os.environ`'s `__setitem__`, or without a ``value``, its `__delitem__`."""
    if callers.is_user_naming_a_variable() and type(name) is str:
        notify(Watch.sets_variable, name)


# Imports that a call makes. Those that a statement makes are in the step's key already.


def on_import_module(name: str, package: str | None = None, level: int = 0) -> None:
    """Handle `importlib.import_module`. A relative import has ``level`` leading dots, and starts from ``package``."""
    parent = ""
    if level:
        parent = (package or "").rsplit(".", level - 1)[0]
    module = ".".join(filter(None, (parent, name)))
    notify(Watch.imports, module, "")


def on_dunder_import(
    name: str, globals: object = None, locals: object = None, fromlist: object = (), level: int = 0
) -> None:
    """Handle `__import__`. Every import statement calls that too, so only code that names the function counts."""
    frame = callers.caller()
    assert frame is not None
    if "__import__" in frame.f_code.co_names and not level:
        on_import_module(name)


def _on_unpickled_name(module: object, name: object) -> None:
    """Handle the look-up of a class or function that a pickle names. For "Outer.Inner", the import is of "Outer"."""
    outermost, _, _ = str(name).partition(".")
    notify(Watch.imports, str(module), outermost)


_GLOB_EVENT = "glob.glob/2" if sys.version_info >= (3, 10) else "glob.glob"

# Python's manual lists the arguments of each event, in its "Audit events table".
AUDIT_HANDLERS: dict[str, Callable[..., None]] = {
    "open": on_open,
    "os.mkdir": _on_mkdir,
    "os.remove": _on_remove,
    "os.rmdir": _on_remove,
    "os.rename": _on_rename,
    "os.link": _on_hard_link,
    "os.symlink": _on_symlink,
    "os.truncate": _on_truncate,
    "os.listdir": _on_listing,
    "os.scandir": functools.partial(_on_listing, gives_entries=True),
    _GLOB_EVENT: _on_glob,
    "pathlib.Path.glob": _on_pathlib_glob,
    "pathlib.Path.rglob": functools.partial(_on_pathlib_glob, prefix="**"),
    "os.chdir": _on_chdir,
    "sqlite3.connect": _on_database,
    "subprocess.Popen": _on_popen,
    "os.system": _on_system,
    "socket.connect": _on_network,
    "http.client.send": _on_network,  # on a connection that was made before the step
    "pickle.find_class": _on_unpickled_name,
}
