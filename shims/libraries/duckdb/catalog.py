"""Asking a DuckDB connection what its databases hold: their definitions and their rows."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import duckdb

_DEFINITIONS = """
    select 'schema', database_name, schema_name, '', '', comment from duckdb_schemas()
        where not internal and schema_name != 'main'
    union all select 'table', database_name, schema_name, table_name, sql, comment from duckdb_tables()
    union all select 'column', database_name, schema_name, table_name, column_name, comment from duckdb_columns()
        where not internal and comment is not null
    union all select 'view', database_name, schema_name, view_name, sql, comment from duckdb_views() where not internal
    union all select 'index', database_name, schema_name, index_name, sql, comment from duckdb_indexes()
    union all select 'sequence', database_name, schema_name, sequence_name, sql, comment from duckdb_sequences()
    union all select 'type', database_name, schema_name, type_name, labels::text, comment from duckdb_types()
        where not internal
    union all select function_type, database_name, schema_name, function_name, macro_definition, comment
        from duckdb_functions() where not internal
"""
_TRIGGERS = "select 'trigger', database_name, schema_name, trigger_name, sql, comment from duckdb_triggers()"
# The SQL of a view of a Python object.
_FROM_PYTHON = r"\b(pandas_scan|arrow_scan\w*|python_\w+)\(|__duckdb_source_|^$"
_RANDOM_ALIAS = r"\bunnamed_relation_[0-9a-f]{16}\b"  # in the SQL of a view that was made from a relation


class Definition(NamedTuple):
    kind: str  # such as "table", "view", "macro" or "table_macro"
    database: str
    schema: str
    name: str
    sql: str  # of a macro, only its body
    comment: str | None
    signature: str  # a macro's parameters with their types and defaults, or what a type stands for


def ask(connection: Any, query: str, *parameters: Any) -> list[Any]:
    rows: list[Any] = connection.sql(query, params=parameters or None).fetchall()
    return rows


def ask_if_known(connection: Any, query: str) -> list[Any]:
    """No rows in a release that lacks the function which is asked."""
    try:
        return ask(connection, query)
    except duckdb.CatalogException:
        return []


def quoted(*names: str) -> str:
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def is_from_python(view: str | None) -> bool:
    return re.search(_FROM_PYTHON, view or "") is not None


def definitions(connection: Any) -> list[Definition]:
    """All that was created in its databases, but for the views of Python objects."""
    found = []
    listed = ask(connection, _DEFINITIONS) + ask_if_known(connection, _TRIGGERS)
    for kind, database, schema, name, sql, comment in sorted(listed, key=repr):
        if kind != "view" or not is_from_python(sql):
            signature = _signature(connection, kind, quoted(database, schema, name))
            sql = _with_numbered_aliases(sql or "")
            found.append(Definition(kind, database, schema, name, sql, comment, signature))
    return found


def _with_numbered_aliases(sql: str) -> str:
    for number, alias in enumerate(dict.fromkeys(re.findall(_RANDOM_ALIAS, sql))):
        sql = sql.replace(alias, f"unnamed_relation_{number}")
    return sql


def _signature(connection: Any, kind: str, name: str) -> str:
    """The catalog lists neither a macro's defaults nor the parts of a type.

    The error for a call with too many arguments spells out the calls that a macro takes.
    """
    too_many = ", ".join("0" * 100)
    questions = {"type": f"select typeof(null::{name})", "macro": f"select {name}({too_many})"}
    questions["table_macro"] = f"from {name}({too_many})"
    if kind not in questions:
        return ""
    try:
        return str(ask(connection, questions[kind]))
    except duckdb.Error as error:
        return str(error)


def rows(connection: Any, database: str) -> list[Any]:
    """A digest of each table.

    It is made through the connection: the file lags behind that, and closing a descriptor of our own would drop the
    file's lock. A row's text doesn't tell the number 1 from the text "1" in a union, and its 64-bit hash does.
    """
    tables = "select schema_name, table_name from duckdb_tables() where database_name = $1 order by all"
    digest = """
        select count(*), bit_xor(md5_number(line)) from (
            select concat_ws(' ', row_number() over (), rowid, hash(_shims_row), _shims_row::text) as line
            from {} as _shims_row
        )
    """
    return [ask(connection, digest.format(quoted(database, *names))) for names in ask(connection, tables, database)]
