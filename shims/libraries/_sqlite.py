"""Which file an SQLite connection has open."""

from __future__ import annotations

import os
from typing import Any

import shims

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
