"""What the shims of sqlite3 and SQLAlchemy both ask of SQLite: a connection's file, and what the process registered.

This doesn't import sqlite3, as SQLAlchemy doesn't until an engine needs it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any, Iterator

import shims

OBSERVERS = ("set_trace_callback", "set_progress_handler")  # the methods whose callbacks change no result

_system = __import__(os.name)  # not `os`, through which these look-ups would count among a step's inputs


class Opened:
    """From the arguments of a connection that has just been made. ``path`` is None for a database in memory."""

    def __init__(self, database: Any, is_uri: Any) -> None:
        name = os.fsdecode(database)
        self.query = ""
        options: dict[str, str] = {}
        # Some builds take a URI unasked.
        if name.startswith("file:") and (is_uri or inode(name) is None):
            from urllib.parse import parse_qsl, unquote, urlsplit

            parts = urlsplit(name)
            name = unquote(parts.path)
            self.query = parts.query
            options = dict(parse_qsl(parts.query))
            if os.name == "nt" and name[2:3] == ":":  # as in "/C:/data.db"
                name = name[1:]
        is_in_memory = name in ("", ":memory:") or options.get("mode") == "memory" or options.get("vfs") == "memdb"
        self.path = None if is_in_memory else os.path.join(_system.getcwd(), name)
        self.inode = self.path and inode(self.path)
        self.is_shared = is_in_memory and (options.get("cache") == "shared" or name.startswith("/"))
        self.is_read_only = options.get("mode") == "ro" or options.get("immutable") in ("1", "true", "yes", "on")

    def verify(self) -> None:
        if self.path and inode(self.path) != self.inode:
            raise shims.ShimsError(f"{self.path} was replaced or removed since it was opened. Connect to it again.")


def inode(path: str) -> int | None:
    try:
        return int(_system.stat(path).st_ino)
    except OSError:
        return None


def same_file(path: str, number: int | None) -> str:
    """The path, if it still has that inode number. A copy that may write has to do so where the original does."""
    if number is not None and inode(path) != number:
        raise shims.ShimsError(
            f"{path} is not the file that it had open. To use a copy of a database, open it as "
            '"file:...?mode=ro" with uri=True, and without a write-ahead log.'
        )
    return path


def uri(path: str, query: str) -> str:
    from pathlib import Path

    return f"{Path(path).as_uri()}?{query}"


def registered(detect_types: object) -> dict[str, Any]:
    """The adapters and converters that apply to a connection, but for Python's own. The whole process shares them."""
    import sqlite3

    def is_added(function: object) -> bool:
        return getattr(function, "__module__", "") != "sqlite3.dbapi2"

    converters = sorted(sqlite3.converters.items()) if detect_types else []
    adapters = [(cls, adapter) for (cls, _), adapter in sqlite3.adapters.copy().items() if is_added(adapter)]
    return {
        "converters": {name: converter for name, converter in converters if is_added(converter)},
        "adapters": sorted(adapters, key=lambda pair: pair[0].__qualname__),
    }


def register(converters: dict[str, Any], adapters: Any) -> None:
    """Register in this process what `registered` gave in another."""
    import sqlite3

    for name, converter in converters.items():
        sqlite3.register_converter(name, converter)
    for cls, adapter in adapters:
        sqlite3.register_adapter(cls, adapter)


@functools.lru_cache(maxsize=None)
def _thread_check() -> int | None:
    """Where a connection keeps `check_same_thread`: the one number that the option changes, before the thread's id."""
    import ctypes
    import sqlite3
    import struct
    import threading

    def memory(is_checked: bool) -> bytes:
        with contextlib.closing(sqlite3.Connection(":memory:", check_same_thread=is_checked)) as probe:
            if sys.implementation.name != "cpython" or ("THREADSAFE=1",) not in probe.execute("pragma compile_options"):
                return b""
            return ctypes.string_at(id(probe), sqlite3.Connection.__basicsize__)

    on, off, thread = memory(True), memory(False), struct.pack("L", threading.get_ident())
    change = struct.pack("i", 1), struct.pack("i", 0)
    found = [at for at in range(0, len(on), 4) if (on[at : at + 4], off[at : at + 4]) == change]
    return found[0] if len(found) == 1 and thread in on[found[0] : found[0] + 24] else None


@contextlib.contextmanager
def from_any_thread(connection: Any) -> Iterator[None]:
    """Pools pickle on a thread of their own. SQLite locks for itself, but Python has no way to lift its check."""
    import sqlite3

    offset = None
    if isinstance(connection, sqlite3.Connection):
        try:
            connection.cursor()
        except sqlite3.ProgrammingError:
            offset = _thread_check()
    if offset is None:
        yield
        return
    import ctypes

    is_checked = ctypes.c_int.from_address(id(connection) + offset)
    before, is_checked.value = is_checked.value, 0
    try:
        yield
    finally:
        is_checked.value = before


def ask(connection: Any, statement: str) -> Any:
    """The first value of the answer."""
    cursor = connection.cursor()
    cursor.row_factory = None
    rows = cursor.execute(statement).fetchall()
    return rows[0][0] if rows else None
