"""All that the core knows of SQLite: the rules for connections and cursors, and which files make up a database.

A connection counts by its settings and by its data. The data counts in one of two ways:

- In a watched step, the key has only the path of a database file. The file is an input in the step's record.
- Otherwise the key has every row. That is so for `shims.fingerprint`, which has no record, and for data that no file
  shows: a database in memory, or one with an open transaction.

These rules are here, and not in the shim (`libraries.sqlite3`), because they need the walk. The rule for a connection
asks whether the walk belongs to a watched step, and hands it the files to watch. The rule for a cursor asks what the
user's code names. A shim's identity is given only the object, and can do none of that. The shim makes connections
pickle, and tells these rules what SQL can't, through the method ``_shims_set_up``.
"""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse

from ..._base.definitions import module_of, namespace_of
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES

if TYPE_CHECKING:
    from sqlite3 import Connection, Cursor

_LOG_SUFFIX = "-wal"
# The statements that read the settings which can change the result of a query.
_SETTINGS = (
    "pragma foreign_keys",
    "pragma recursive_triggers",
    "pragma reverse_unordered_selects",
    "pragma query_only",
    "pragma full_column_names",
    "pragma short_column_names",
    "select 'a' like 'A'",  # case_sensitive_like can't be read
)


@RULES.subclasses_of("sqlite3.Connection")
def _connection(walk: Walker, connection: Connection) -> Parts:
    fields = {name: getattr(connection, name) for name in ("__class__", "row_factory", "text_factory")}
    fields.update(namespace_of(connection))
    fields["<pragmas>"] = [_query(connection, statement) for statement in _SETTINGS]
    fields["<set-up>"] = _set_up(connection)
    for _, raw_name, raw_path in _query(connection, "pragma database_list"):
        name = os.fsdecode(raw_name)  # the connection's text_factory may return bytes
        path = os.fsdecode(raw_path)
        if name == "temp" and not _query(connection, "select 1 from sqlite_temp_master"):
            continue  # an empty temporary database is listed once anything has looked at it
        if path and walk.is_watched and not connection.in_transaction:
            walk.facts.databases.add(path)
            fields[name] = path
        else:
            # Read through the connection: closing a descriptor of our own would drop the process's locks on the file.
            fields[name] = _all_data(connection, _quoted(name))
    return Parts("connection", FIELDS, fields)


def _set_up(connection: Connection) -> object:
    """Return what stands for the SQL functions and collations that the program has added to a connection.

    A connection that the shim has made knows their code. Of any other only their names can be read, so such a
    connection is refused if it has any.
    """
    if hasattr(type(connection), "_shims_set_up"):
        from_shim: Any = connection
        return from_shim._shims_set_up()
    plain_class = next(cls for cls in type(connection).__mro__ if module_of(cls) == "sqlite3")
    with contextlib.closing(plain_class(":memory:")) as fresh:
        # The pragma case_sensitive_like adds the function "like", and counts among the settings.
        added = _functions_and_collations(connection) - _functions_and_collations(fresh) - {"like"}
    if added:
        raise TypeError(f"the code of its SQL function or collation {min(added)} can't be read")
    return None


def _functions_and_collations(connection: Connection) -> set[str]:
    functions = [name for name, is_built_in, *_ in _query(connection, "pragma function_list") if not is_built_in]
    collations = [name for _, name in _query(connection, "pragma collation_list")]
    return set(map(os.fsdecode, functions + collations))


def _all_data(connection: Connection, database: str) -> list[object]:
    """Return a database's version number, its schema, and the content of each SQL table. ``database`` is quoted."""
    schema = _query(connection, f"select type, name, sql from {database}.sqlite_master")
    data: list[object] = [_query(connection, f"pragma {database}.user_version"), schema]
    for kind, name, _ in schema:
        if os.fsdecode(kind) == "table":
            data.append(_query(connection, f"select * from {database}.{_quoted(os.fsdecode(name))}"))
    return data


def _query(connection: Connection, statement: str) -> list[tuple[Any, ...]]:
    """Return the result of a statement as plain tuples, whatever the connection's row_factory is."""
    cursor = connection.cursor()
    cursor.row_factory = None
    return list(cursor.execute(statement))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@RULES.subclasses_of("sqlite3.Cursor")
def _cursor(walk: Walker, cursor: Cursor) -> Parts:
    """Describe a cursor by its connection. One that has run a query is refused, unless the code runs its own."""
    fields = {name: getattr(cursor, name) for name in ("__class__", "connection", "row_factory")}
    has_run_query = cursor.description is not None
    if has_run_query and not walk.decide(lambda: walk.facts.names("execute", own=False)):
        raise TypeError("the rows that are left in this cursor can't be read without using them up")
    return Parts("cursor", FIELDS, fields)


def path_of(database: str) -> str | None:
    """Return the file that ``sqlite3.connect(database)`` opens, or None for a database in memory."""
    if database.startswith("file:"):
        database = unquote(urlparse(database).path)
    return None if database in ("", ":memory:") else database


def files_of(path: str) -> tuple[str, str]:
    """Return the paths of a database and of its write-ahead log, which has what was committed last."""
    return path, path + _LOG_SUFFIX


def is_write_ahead_log(path: str) -> bool:
    """Whether a path names a write-ahead log.

    An empty log says nothing of the data: SQLite makes and removes it as readers come and go.
    """
    return path.endswith(_LOG_SUFFIX)
