"""DuckDB: a connection can't be pickled. Nearly all of its state can be asked for in SQL.

Nothing that runs a query is wrapped: DuckDB looks for table names among the variables of its caller's frame.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import re
import weakref
from typing import Any, Callable

import duckdb

import shims
from shims import kit

_Connection = duckdb.DuckDBPyConnection
_FIX = "Connect inside the function."
_CREDENTIALS = ("http_proxy_password", "s3_access_key_id", "s3_secret_access_key", "s3_session_token")
_OF_THE_FILE = ("access_mode", "temp_directory")
_OF_THE_MACHINE = ("TimeZone", "Calendar")  # these count even at their defaults
_LAST = ("enable_external_access", "lock_configuration")  # these forbid setting others
_SCHEMA = """
    select schema_name, sql from duckdb_tables() where database_name = $1
    union all select schema_name, sql from duckdb_views() where database_name = $1 and not internal
    union all select schema_name, sql from duckdb_indexes() where database_name = $1
    union all select schema_name, sql from duckdb_sequences() where database_name = $1
    union all select schema_name, concat_ws(' ', type_name, logical_type, labels::text) from duckdb_types()
        where database_name = $1 and not internal
    union all select schema_name, concat_ws(' ', function_name, parameters::text, macro_definition)
        from duckdb_functions() where database_name = $1 and not internal
    order by all
"""
_FROM_PYTHON = r"\b(pandas_scan|arrow_scan\w*|python_\w+)\(|__duckdb_source_|^$"  # the SQL of a view of a Python object

# By method and name, the further arguments and the keywords, as `_weakly` holds them.
_calls: kit.Records[dict[tuple[str, str], Any]] = kit.Records()
_configs: dict[str, dict[str, Any]] = {}  # by path, as all connections to a file in one process must have the same

shims.opens("duckdb:connect", "database")
for _name in ("read_csv", "read_json", "read_parquet", "from_csv_auto", "from_parquet"):
    shims.opens(f"duckdb:{_name}", "path_or_buffer")
    shims.opens(f"duckdb:DuckDBPyConnection.{_name}", "path_or_buffer", 1)


def _ask(connection: Any, query: str, *parameters: Any) -> list[Any]:
    rows: list[Any] = connection.sql(query, params=parameters or None).fetchall()
    return rows


def _quoted(*names: str) -> str:
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _state(connection: Any) -> tuple[dict[str, Any], set[str]]:
    functions = {name for (name,) in _ask(connection, "select function_name from duckdb_functions() where internal")}
    return dict(_ask(connection, "select name, value from duckdb_settings() order by name")), functions


@functools.lru_cache(maxsize=None)
def _new_state(extensions: tuple[str, ...]) -> tuple[dict[str, Any], set[str]]:
    with duckdb.connect(":memory:") as new:
        for name in extensions:
            new.load_extension(name)
        return _state(new)


def _set_up(connection: Any) -> dict[str, Any]:
    """All but the databases."""
    if not hasattr(connection, "complete") and connection.description is not None:  # newer versions refuse a query
        raise shims.ShimsError("it may hold rows that were not fetched. Query with sql(), or through a cursor().")
    try:
        is_in_transaction = _ask(connection, "select txid_current()") == _ask(connection, "select txid_current()")
    except duckdb.Error as error:
        raise shims.ShimsError(f"it can't be queried now. {error}") from None
    if is_in_transaction:
        raise shims.ShimsError("it is in a transaction, which a copy would not see. Commit or roll back first.")
    loaded = "select extension_name from duckdb_extensions() where loaded order by all"
    extensions = tuple(name for (name,) in _ask(connection, loaded))
    (settings, functions), (defaults, built_in) = _state(connection), _new_state(extensions)
    calls = dict(_calls.get(connection) or {})
    views = _ask(connection, "select view_name, sql from duckdb_views() where not internal")
    needed = {("create_function", name) for name in functions - built_in}
    needed |= {("register", name) for name, sql in views if re.search(_FROM_PYTHON, sql or "")}
    if needed - calls.keys() or connection.list_filesystems():
        raise shims.ShimsError(
            "it has a Python function, table or file system that can't be read back. "
            f"Use create_function() and register() of this very connection. {_FIX}"
        )
    changed = {
        name: value for name, value in settings.items() if value != defaults.get(name) or name in _OF_THE_MACHINE
    }
    return {
        "extensions": extensions,
        "settings": kit.mark_secrets({k: v for k, v in changed.items() if k not in _OF_THE_FILE}, *_CREDENTIALS),
        "calls": [kit.Built(_call, method, name, *_held(calls[method, name])) for method, name in sorted(needed)],
    }


def _call(*parts: Any) -> Any:
    """Through the loader, which carries a lambda."""
    return parts


def _databases(connection: Any) -> list[Any]:
    """The name, path, and whether it is read-only, of each. The first is the one that it was opened on."""
    query = (
        "select database_name, path, readonly, type from duckdb_databases() where not internal order by database_oid"
    )
    found = []
    for name, path, is_read_only, kind in _ask(connection, query):
        path = None if not path or path.startswith(":memory:") else os.path.abspath(path)
        if kind != "duckdb" or (path and not _is_open(path)):
            raise shims.ShimsError(f"its database {name} is no local DuckDB file, or was replaced since. {_FIX}")
        found.append((name, path, is_read_only))
    return found


def _is_open(path: str) -> bool:
    if not os.path.isdir("/dev/fd"):  # on Windows, an open file can't be replaced
        return os.path.isfile(path)
    for descriptor in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor)), os.stat(path)):
                return True
    return False


def _files(path: str) -> list[shims.File]:
    return [shims.File(each, live=True) for each in (path, f"{path}.wal") if os.path.exists(each)]


def _rows(connection: Any, database: str) -> list[Any]:
    """Through the connection, as the file is behind it, and closing a descriptor of our own would drop its lock."""
    tables = "select schema_name, table_name from duckdb_tables() where database_name = $1 order by all"
    digest = (
        "select count(*), bit_xor(md5_number(n || ' ' || line)) "
        "from (select row_number() over () as n, _shims_row::text as line from {} as _shims_row)"
    )
    return [_ask(connection, digest.format(_quoted(database, *names))) for names in _ask(connection, tables, database)]


def _named_files(schema: list[Any]) -> list[shims.File]:
    """Those that a view or a macro reads anew for each query."""
    reading = (sql for _, sql in schema if sql and not sql.startswith("CREATE TABLE"))
    texts = [
        text for sql in reading for pair in re.findall(r"'([^']+)'|\"([^\"]+)\"", sql) for text in pair if "." in text
    ]
    paths = (path for text in texts for path in sorted(glob.glob(os.path.expanduser(text), recursive=True)))
    return [shims.File(path) for path in paths if os.path.isfile(path)]


@shims.identity(_Connection)
def _identity(connection: Any) -> Any:
    found = _set_up(connection)
    for name, path, is_read_only in [*_databases(connection), ("temp", None, False)]:
        schema = [each for each in _ask(connection, _SCHEMA, name) if not re.search(_FROM_PYTHON, each[1] or "")]
        content = _files(path) if path and is_read_only else _rows(connection, name)
        found[f"database {name}"] = is_read_only, schema, content, _named_files(schema)
    return {**found, "variables": _variables(connection), "secrets": _secrets(connection)}


def _variables(connection: Any) -> list[Any]:
    is_known = _ask(connection, "select 1 from duckdb_functions() where function_name = 'duckdb_variables'")
    return is_known and _ask(connection, "select * from duckdb_variables() order by all")


def _secrets(connection: Any) -> list[Any]:
    query = "select name, type, scope, regexp_extract(secret_string, 'endpoint=[^;]*') from duckdb_secrets()"
    return _ask(connection, f"{query} where not persistent order by all")


@shims.recipe(_Connection)
def _reduce(connection: Any) -> Any:
    set_up = _set_up(connection)
    temporary = [sql for _, sql in _ask(connection, _SCHEMA, "temp") if not re.search(_FROM_PYTHON, sql or "")]
    if temporary or _variables(connection) or _secrets(connection):
        raise shims.ShimsError(f"it has temporary objects, variables or secrets, which a copy would lack. {_FIX}")
    databases = []
    for name, path, is_read_only in _databases(connection):
        if path and not is_read_only:
            raise shims.ShimsError(
                f"{path} is open for writing, so no other process can open it. Connect with read_only=True."
            )
        databases.append((name, _files(path) if path else _content(connection, name)))
    first = databases[0][1]
    config = _configs.get(os.path.realpath(first[0].path), {}) if isinstance(first, list) else {}
    return _connection, (databases, kit.mark_secrets(config, *_CREDENTIALS), set_up)


@contextlib.contextmanager
def _scratch(connection: Any, content: bytes | None = None) -> Any:
    """A file that is attached as `shims_copy`, and whose content is in the list afterwards."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="shims-") as folder:
        path = os.path.join(folder, "copy")
        written: list[bytes] = []
        if content is not None:
            with open(path, "wb") as file:
                file.write(content)
        connection.sql(f"attach {_literal(path)} as shims_copy (block_size 16384)")
        try:
            yield written
        finally:
            connection.sql("detach shims_copy")
        with open(path, "rb") as file:
            written.append(file.read())


def _content(connection: Any, database: str) -> bytes | None:
    if not _ask(connection, _SCHEMA, database):
        return None
    try:
        with _scratch(connection) as written:
            connection.sql(f"copy from database {_quoted(database)} to shims_copy")
    except duckdb.Error as error:
        raise shims.ShimsError(f"its database in memory can't be copied. Keep that in a file. {error}") from None
    return bytes(written[0])


def _connection(databases: list[Any], config: dict[str, Any], set_up: dict[str, Any]) -> Any:
    is_file = isinstance(databases[0][1], list)
    connection = duckdb.connect(os.fspath(databases[0][1][0]) if is_file else ":memory:", is_file, config)
    for extension in set_up["extensions"]:
        connection.load_extension(extension)
    for method, name, args, kwargs in set_up["calls"]:
        if method == "register" or name not in _state(connection)[1]:  # the original may be in this process
            getattr(connection, method)(name, *args, **kwargs)
        _note(method, None, connection, name, *args, **kwargs)
    there = [name for name, _, _ in _databases(connection)]
    for name, content in databases:
        if name not in there:
            source = _literal(os.fspath(content[0])) if isinstance(content, list) else "':memory:'"
            connection.sql(f"attach {source} as {_quoted(name)} {'(read_only)' * isinstance(content, list)}")
        if isinstance(content, bytes):
            with _scratch(connection, content):
                connection.sql(f"copy from database shims_copy to {_quoted(name)}")
    now = dict(_ask(connection, "select name, value from duckdb_settings()"))
    for name, value in sorted(set_up["settings"].items(), key=lambda item: item[0] in _LAST):
        if value != now.get(name):
            connection.sql(f"set {name} = {_literal(value)}")
    return connection


def _weakly(value: Any, forget: Callable[[Any], object]) -> Any:
    """DuckDB holds a registered table or function for as long as it needs it, so the log must not."""
    if type(value) in (list, tuple):
        return type(value)(_weakly(each, forget) for each in value)
    if type(value) is dict:
        return {key: _weakly(each, forget) for key, each in value.items()}
    if type(value).__name__ == "DuckDBPyType":  # the library's types don't pickle, but it takes their names too
        return str(value)
    is_option = hasattr(type(value), "__members__")  # of an enum, which DuckDB doesn't hold
    return weakref.ref(value, forget) if type(value).__weakrefoffset__ and not is_option else value


def _held(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_held, value))
    if type(value) is dict:
        return {key: _held(each) for key, each in value.items()}
    return value() if type(value) is weakref.ref else value


def _note(method: str, _: object, connection: Any, /, *args: Any, **kwargs: Any) -> None:
    name = args[0] if args else kwargs.pop("name", None) or kwargs.pop("view_name")
    calls = _calls.get(connection) or {}
    calls[method, name] = _weakly((args[1:], kwargs), lambda _: calls.pop((method, name), None))
    _calls.set(connection, calls)


def _forget(_: object, connection: Any, view_name: str) -> None:
    (_calls.get(connection) or {}).pop(("register", view_name), None)


def _note_config(_: object, database: Any = "", read_only: bool = False, config: Any = None) -> None:
    if read_only:
        _configs[os.path.realpath(database)] = dict(config or {})


kit.reads_callers_variables("sql", "execute", "query", "from_query")


def install() -> None:
    kit.after(duckdb, "connect", _note_config)
    kit.after(_Connection, "unregister", _forget)
    kit.after(_Connection, "close", lambda _, connection: (_calls.get(connection) or {}).clear())
    for method in ("create_function", "register"):
        kit.after(_Connection, method, functools.partial(_note, method))


def sample() -> Any:
    return duckdb.connect(":memory:")
