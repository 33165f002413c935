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
import marshal
import os
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse

from xxhash import xxh3_128

from ..._base.definitions import module_of, namespace_of
from ..graph import FIELDS, MARSHAL_VERSION, Parts, Walker
from ..rules import RULES

if TYPE_CHECKING:
    from sqlite3 import Connection, Cursor

_LOG_SUFFIX = "-wal"
# The statements that read the settings which can change what a statement does.
_SETTINGS = (
    "pragma automatic_index",  # for the order of a join's rows
    "pragma count_changes",
    "pragma foreign_keys",
    "pragma ignore_check_constraints",
    "pragma legacy_alter_table",
    "pragma recursive_triggers",
    "pragma reverse_unordered_selects",
    "pragma query_only",
    "pragma full_column_names",
    "pragma short_column_names",
    "pragma trusted_schema",
    "select 'a' like 'A'",  # case_sensitive_like can't be read
)
_ATTRIBUTES = ("__class__", "row_factory", "text_factory", "isolation_level")
_ENCODINGS = {b"a": "utf-8", b"a\0": "utf-16-le", b"\0a": "utf-16-be"}  # by how a database stores the letter a
_ROWID_NAMES = ("rowid", "_rowid_", "oid")  # a column may hide any of them
_COLUMNS_AT_ONCE = 1000  # SQLite allows 2,000 in a result, and as many in a table


@RULES.subclasses_of("sqlite3.Connection")
def _connection(walk: Walker, connection: Connection) -> Parts:
    fields = {name: getattr(connection, name) for name in _ATTRIBUTES}
    fields["autocommit"] = getattr(connection, "autocommit", -1)  # Python has it from 3.12, with this default
    fields.update(namespace_of(connection))
    fields["<pragmas>"] = [_query(connection, statement) for statement in _SETTINGS]
    fields["<set-up>"] = _set_up(connection)
    for name, path in _texts(connection, "pragma_database_list", "name", "file"):
        if name == "temp" and not _query(connection, "select 1 from sqlite_temp_master"):
            continue  # an empty temporary database is listed once anything has looked at it
        if path and walk.is_watched and not connection.in_transaction:
            walk.facts.databases.add(path)
            fields[name] = path
        else:
            # Read through the connection: closing a descriptor of our own would drop the process's locks on the file.
            fields[name] = _all_data(connection, name)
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
    """Return a database's header, its schema, and the content of each SQL table."""
    quoted = _quoted(database)
    schema = _texts(connection, f"{quoted}.sqlite_master", "type", "name", "sql", "rootpage > 0")
    header = [_query(connection, f"pragma {quoted}.{name}") for name in ("user_version", "application_id")]
    data: list[object] = [_encoding(connection), header, schema]
    for kind, name, _, is_stored in schema:
        if kind == "table" and is_stored == "1":
            data.append(_rows(connection, database, name))
        elif kind == "table":
            # A virtual table that can't be listed, such as a full-text index without its texts, counts by the tables
            # in which it keeps its data.
            with contextlib.suppress(connection.OperationalError):
                data.append(_rows(connection, database, name))
    return data


def _rows(connection: Connection, database: str, table: str) -> bytes:
    """Return a digest of a table's values as they are stored, of their types, and of its rowids.

    The program's converters and text_factory may fail on a value, or make two values equal. Neither sees these queries:
    an expression has no declared type to be converted by, and a text comes as bytes.
    """
    listing = f"pragma_table_info({_literal(table)}, {_literal(database)})"
    names = [name for (name,) in _texts(connection, listing, "name")]
    columns = list(map(_quoted, names))
    source = f"{_quoted(database)}.{_quoted(table)} not indexed"  # so that each query has the same order

    expressions = [f"case typeof({each}) when 'text' then cast({each} as blob) else {each} end" for each in columns]
    rowid = _rowid_name(connection, source, names)
    if rowid is not None:
        expressions.append(f"+{rowid}")
    # Texts and blobs both come as bytes. Most tables have no blobs, and so need nothing more to tell them apart.
    types = ", ".join(f"typeof({each})" for each in columns)
    if _query(connection, f"select 1 from {source} where 'blob' in ({types}) limit 1"):
        expressions += [f"typeof({each}) = 'blob'" for each in columns]

    digest = xxh3_128()
    for start in range(0, len(expressions), _COLUMNS_AT_ONCE):
        # Without a name of its own, "size [point]" would ask for the converter of points.
        selected = ", ".join(f"{each} as value" for each in expressions[start : start + _COLUMNS_AT_ONCE])
        with contextlib.closing(_execute(connection, f"select {selected} from {source}")) as rows:
            for row in rows:
                digest.update(marshal.dumps(row, MARSHAL_VERSION))
    return digest.digest()


def _rowid_name(connection: Connection, source: str, column_names: list[str]) -> str | None:
    """Return a name by which a table's rowids can be selected, if there is one."""
    for name in _ROWID_NAMES:
        if name not in map(str.lower, column_names):
            try:
                _query(connection, f"select +{name} from {source} limit 0")
            except connection.OperationalError:  # the table is declared "without rowid"
                return None
            return name
    return None


def _texts(connection: Connection, source: str, *columns: str) -> list[tuple[str, ...]]:
    """Return these columns of a table as texts, whatever the connection's text_factory is."""
    encoding = _encoding(connection)
    expressions = ", ".join(f"cast(coalesce({column}, '') as blob)" for column in columns)
    rows = _query(connection, f"select {expressions} from {source}")
    return [tuple(value.decode(encoding, "surrogateescape") for value in row) for row in rows]


def _encoding(connection: Connection) -> str:
    _query(connection, "select 1 from sqlite_master limit 1")  # until it reads the file, a connection assumes UTF-8
    return _ENCODINGS[_query(connection, "select cast('a' as blob)")[0][0]]


def _query(connection: Connection, statement: str) -> list[tuple[Any, ...]]:
    return list(_execute(connection, statement))


def _execute(connection: Connection, statement: str) -> Cursor:
    """Return a cursor over a statement's result as plain tuples, whatever the connection's row_factory is."""
    cursor = connection.cursor()
    cursor.row_factory = None
    cursor.execute(statement)
    return cursor


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@RULES.subclasses_of("sqlite3.Cursor")
def _cursor(walk: Walker, cursor: Cursor) -> Parts:
    """Describe a cursor by its connection. One that has run a query is refused, unless the code runs its own."""
    fields = {name: getattr(cursor, name) for name in ("__class__", "connection", "row_factory", "arraysize")}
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
