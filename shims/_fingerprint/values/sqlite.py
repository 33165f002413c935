"""All that the core knows of SQLite."""

from __future__ import annotations

import contextlib
import os
from typing import Any
from urllib.parse import unquote, urlparse

from ..._base import definitions
from ..._base.definitions import namespace_of
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES

_LOG_SUFFIX = "-wal"
_SETTINGS = (
    *(f"pragma {name}" for name in ("foreign_keys", "recursive_triggers", "reverse_unordered_selects", "query_only")),
    *(f"pragma {name}" for name in ("full_column_names", "short_column_names")),
    "select 'a' like 'A'",  # case_sensitive_like can't be read
)


@RULES.subclasses_of("sqlite3.Connection")
def _connection(walk: Walker, connection: Any) -> Parts:
    fields = {name: getattr(connection, name) for name in ("__class__", "row_factory", "text_factory")}
    fields.update(namespace_of(connection))
    fields["<pragmas>"] = [_query(connection, statement) for statement in _SETTINGS]
    fields["<set-up>"] = _set_up(connection)
    for _, name, path in _query(connection, "pragma database_list"):
        name, path = os.fsdecode(name), os.fsdecode(path)
        if name == "temp" and not _query(connection, "select 1 from sqlite_temp_master"):
            continue  # it is listed once anything has looked at it
        if path and walk.is_watched and not connection.in_transaction:
            walk.facts.databases.add(path)
            fields[name] = path
        else:  # through the connection, as closing a descriptor of our own would drop its locks on the file
            fields[name] = _tables(connection, _quoted(name))
    return Parts("connection", FIELDS, fields)


def _set_up(connection: Any) -> Any:
    """Its functions and collations. One that the shim has made knows them; of another, only their names can be read."""
    if hasattr(type(connection), "_shims_set_up"):
        return connection._shims_set_up()
    plain = next(cls for cls in type(connection).__mro__ if definitions.module_of(cls) == "sqlite3")
    with contextlib.closing(plain(":memory:")) as new:
        added = _routines(connection) - _routines(new) - {"like"}
    if added:
        raise TypeError(f"the code of its SQL function or collation {min(added)} can't be read")
    return None


def _routines(connection: Any) -> set[str]:
    names = [name for name, is_built_in, *_ in _query(connection, "pragma function_list") if not is_built_in]
    return set(map(os.fsdecode, [*names, *(name for _, name in _query(connection, "pragma collation_list"))]))


def _tables(connection: Any, database: str) -> list[Any]:
    schema = _query(connection, f"select type, name, sql from {database}.sqlite_master")
    names = [_quoted(os.fsdecode(name)) for kind, name, _ in schema if os.fsdecode(kind) == "table"]
    version = _query(connection, f"pragma {database}.user_version")
    return [version, schema, *(_query(connection, f"select * from {database}.{name}") for name in names)]


def _query(connection: Any, statement: str) -> list[Any]:
    cursor = connection.cursor()
    cursor.row_factory = None
    return list(cursor.execute(statement))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@RULES.subclasses_of("sqlite3.Cursor")
def _cursor(walk: Walker, cursor: Any) -> Parts:
    fields = {name: getattr(cursor, name) for name in ("__class__", "connection", "row_factory")}
    if cursor.description is not None and not walk.decide(lambda: walk.facts.names("execute", own=False)):
        raise TypeError("the rows that are left in this cursor can't be read without using them up")
    return Parts("cursor", FIELDS, fields)


def path_of(database: str) -> str | None:
    """The file that ``sqlite3.connect(database)`` opens. None for a database in memory."""
    if database.startswith("file:"):
        database = unquote(urlparse(database).path)
    return None if database in ("", ":memory:") else database


def files_of(path: str) -> tuple[str, str]:
    """A database, and its write-ahead log, which has what was committed last."""
    return path, path + _LOG_SUFFIX


def is_write_ahead_log(path: str) -> bool:
    """An empty one says nothing of the data: SQLite makes and removes it as readers come and go."""
    return path.endswith(_LOG_SUFFIX)
