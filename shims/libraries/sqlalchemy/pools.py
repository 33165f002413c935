"""The connections in the pool of an SQLite engine.

A pool keeps a connection as it was returned. After ``pragma foreign_keys = on``, the engine has foreign keys, but its
copy, which connects anew, has none. So each connection's state is noted once the engine has set it up, and is compared
with that later.
"""

from __future__ import annotations

from typing import Any

import sqlalchemy

from shims import kit

from .. import _sqlite

# These change what a statement does. Those that only tune speed, such as `synchronous`, are not worth a refusal.
_PRAGMAS = (
    "count_changes", "foreign_keys", "full_column_names", "ignore_check_constraints", "legacy_alter_table",
    "query_only", "recursive_triggers", "reverse_unordered_selects", "short_column_names", "trusted_schema",
)  # fmt: skip


def connections(pool: Any) -> list[Any]:
    return [record.dbapi_connection for record in _records(pool)]


def altered(pool: Any) -> list[Any]:
    """The connections that are no longer as a new one would be."""
    return [
        record.dbapi_connection
        for record in _records(pool)
        if hasattr(record, "_shims_state") and record._shims_state != _state(record.dbapi_connection, pool)
    ]


def is_empty(connection: Any) -> bool:
    try:
        with _sqlite.from_any_thread(connection):
            return _sqlite.ask(connection, "select 1 from sqlite_master union select 1 from sqlite_temp_master") is None
    except Exception:  # it is another driver's, which can't be asked from here
        return False


def _records(pool: Any) -> list[Any]:
    own = vars(pool)
    records = [*getattr(own.get("_pool"), "queue", ()), *own.get("_all_conns", ()), own.get("connection")]
    return [record for record in records if getattr(record, "dbapi_connection", None) is not None]


def _state(connection: Any, pool: Any) -> object:
    """Nothing here reads the database's file, so it waits for no lock. A listener that came too late hasn't run."""
    import sqlite3

    try:
        with _sqlite.from_any_thread(connection):
            cursor = connection.cursor()
            cursor.row_factory = None
            pragmas = [cursor.execute(f"pragma {name}").fetchall() for name in _PRAGMAS]
            like = cursor.execute("select 'a' like 'A'").fetchall()
            databases = cursor.execute("pragma database_list").fetchall()
            temporary = []
            if any(number == 1 for number, _, _ in databases):  # it is listed once anything has looked at it
                temporary = cursor.execute("select sql from sqlite_temp_master").fetchall()
    except sqlite3.Error:  # as under the program's authorizer
        return None
    attached = [database for database in databases if database[0] > 1]
    callables = [connection.row_factory, connection.text_factory, *pool.dispatch.connect]
    calls = [call for call in getattr(connection, "_calls", {}).values() if call[0] not in _sqlite.OBSERVERS]
    return pragmas, like, attached, temporary, callables, calls


def _note(_: None, record: Any) -> None:
    connection = record.dbapi_connection
    if type(connection).__module__ == "sqlite3":
        record._shims_state = _state(connection, record._ConnectionRecord__pool)


def install() -> None:
    kit.after(sqlalchemy.pool.base._ConnectionRecord, "_ConnectionRecord__connect", _note)
