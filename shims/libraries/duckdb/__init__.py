"""DuckDB: a connection can't be pickled. Nearly all of its state can be asked for in SQL.

- __init__.py: a connection's key and recipe, and the Python functions and tables that it was given.
- catalog.py: what its databases hold.
- sources.py: the files that its views and macros read.
- seeds.py: whether its random generator was seeded.
"""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from types import ModuleType
from typing import Any, Callable

import duckdb

import shims
from shims import kit

from . import catalog, seeds, sources
from .catalog import ask, ask_if_known, literal, quoted

_Connection = duckdb.DuckDBPyConnection
_FIX = "Connect inside the function."
_CREDENTIALS = ("http_proxy_password", "s3_access_key_id", "s3_secret_access_key", "s3_session_token")
_OF_THE_FILE = ("access_mode", "temp_directory")
_OF_THE_MACHINE = ("TimeZone", "Calendar")  # these count even at their defaults
_LAST = ("enable_external_access", "lock_configuration")  # these forbid setting others
_PREPARED = "select name, statement from duckdb_prepared_statements() order by name"
_SECRETS = """
    select name, type, scope, regexp_extract(secret_string, 'endpoint=[^;]*') from duckdb_secrets()
    where not persistent order by all
"""
# The module's functions of these names query its default connection.
_ON_THE_DEFAULT = (
    "sql", "query", "from_query", "execute", "executemany", "table", "view", "table_function",
    "cursor", "duplicate", "default_connection",
)  # fmt: skip

# By method and name, the further arguments and the keywords, as `_weakly` holds them.
_calls: kit.Records[dict[tuple[str, str], Any]] = kit.Records()
_last_default: list[Any] = []  # DuckDB keeps the default connection, but not the object that `_calls` knows it by
_configs: dict[str, dict[str, Any]] = {}  # by path, as all connections to a file in one process must have the same

shims.opens("duckdb:connect", "database")
for _name in ("read_csv", "read_json", "read_parquet", "from_csv_auto", "from_parquet"):
    shims.opens(f"duckdb:{_name}", "path_or_buffer")
    shims.opens(f"duckdb:DuckDBPyConnection.{_name}", "path_or_buffer", 1)


def _state(connection: Any) -> tuple[dict[str, Any], set[str]]:
    functions = {name for (name,) in ask(connection, "select function_name from duckdb_functions() where internal")}
    return dict(ask(connection, "select name, value from duckdb_settings() order by name")), functions


@functools.lru_cache(maxsize=None)
def _new_state(extensions: tuple[str, ...]) -> tuple[dict[str, Any], set[str]]:
    with duckdb.connect(":memory:") as new:
        for name in extensions:
            new.load_extension(name)
        return _state(new)


def _extensions(connection: Any) -> tuple[str, ...]:
    loaded = "select extension_name from duckdb_extensions() where loaded order by all"
    try:
        return tuple(name for (name,) in ask(connection, loaded))
    except duckdb.PermissionException:
        # It may not look at the disk. If it has more than a new connection, their functions get it refused.
        with duckdb.connect(":memory:") as new:
            return _extensions(new)


def _set_up(connection: Any) -> dict[str, Any]:
    """All but the databases."""
    seeds.refuse_if_seeded(connection)
    if not hasattr(connection, "complete") and connection.description is not None:  # newer versions refuse a query
        raise shims.ShimsError("it may hold rows that were not fetched. Query with sql(), or through a cursor().")
    try:
        is_in_transaction = ask(connection, "select txid_current()") == ask(connection, "select txid_current()")
    except duckdb.Error as error:
        raise shims.ShimsError(f"it can't be queried now. {error}") from None
    if is_in_transaction:
        raise shims.ShimsError("it is in a transaction, which a copy would not see. Commit or roll back first.")
    extensions = _extensions(connection)
    (settings, functions), (defaults, built_in) = _state(connection), _new_state(extensions)
    calls = dict(_calls.get(connection) or {})
    views = ask(connection, "select view_name, sql from duckdb_views() where not internal")
    needed = {("create_function", name) for name in functions - built_in}
    needed |= {("register", name) for name, sql in views if catalog.is_from_python(sql)}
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
        "prepared": dict(ask_if_known(connection, _PREPARED)),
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
    for name, path, is_read_only, kind in ask(connection, query):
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


@shims.identity(_Connection)
def _identity(connection: Any) -> Any:
    found, defined = _set_up(connection), catalog.definitions(connection)
    for name, path, is_read_only in [*_databases(connection), ("temp", None, False)]:
        content = _files(path) if path and is_read_only else catalog.rows(connection, name)
        found[f"database {name}"] = is_read_only, content
    found["definitions"] = list(map(tuple, defined))
    found["files"] = sources.files(connection, defined, found["prepared"].values())
    return {**found, "variables": _variables(connection), "secrets": _secrets(connection)}


def _variables(connection: Any) -> list[Any]:
    return ask_if_known(connection, "select * from duckdb_variables() order by all")


def _secrets(connection: Any) -> list[Any]:
    try:
        return ask(connection, _SECRETS)
    except duckdb.PermissionException:  # it may not use the disk or the network, and so no secret either
        return []


class _Default:
    """Stands for the module's default connection, which is only opened and read if this counts."""


@shims.identity(_Default)
def _default_identity(_: _Default) -> Any:
    return kit.SameAs(_default_connection())


def _default_connection() -> Any:
    default: Any = duckdb.default_connection
    _last_default[:] = [default() if callable(default) else default]
    return _last_default[0]


@shims.identity(ModuleType)
def _package(module: ModuleType) -> Any:
    """`duckdb.sql("from prices")` reads what an earlier `duckdb.sql("create table prices ...")` has made."""
    if module is not duckdb:
        return NotImplemented
    return {"<package>": _Connection, "<default connection>": _DEFAULT}


_DEFAULT = _Default()
shims.noise(ModuleType, "the code runs no query", "<default connection>", unless=_ON_THE_DEFAULT)


def _relative_files(connection: Any, defined: list[catalog.Definition], prepared: dict[str, str]) -> dict[str, str]:
    """The checksums of the files that its queries find from the working folder."""
    found = sources.files(connection, defined, prepared.values())
    return {path: file.checksum for path, file in found.items() if not os.path.isabs(path)}


@shims.recipe(_Connection)
def _reduce(connection: Any) -> Any:
    set_up, defined = _set_up(connection), catalog.definitions(connection)
    if _names(defined, "temp") or _variables(connection) or _secrets(connection):
        raise shims.ShimsError(f"it has temporary objects, variables or secrets, which a copy would lack. {_FIX}")
    databases = []
    for name, path, is_read_only in _databases(connection):
        if path and not is_read_only:
            raise shims.ShimsError(
                f"{path} is open for writing, so no other process can open it. Connect with read_only=True."
            )
        databases.append((name, _files(path) if path else _content(connection, name, defined)))
    first = databases[0][1]
    config = _configs.get(os.path.realpath(first[0].path), {}) if isinstance(first, list) else {}
    relative = _relative_files(connection, defined, set_up["prepared"])
    if relative:
        set_up["relative"] = kit.working_folder(), relative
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
        connection.sql(f"attach {literal(path)} as shims_copy (block_size 16384)")
        try:
            yield written
        finally:
            connection.sql("detach shims_copy")
        with open(path, "rb") as file:
            written.append(file.read())


def _names(defined: list[catalog.Definition], database: str) -> set[tuple[str, str, str]]:
    return {(each.kind, each.schema, each.name) for each in defined if each.database == database}


def _content(connection: Any, database: str, defined: list[catalog.Definition]) -> bytes | None:
    names = _names(defined, database)
    if not names:
        return None
    try:
        with _scratch(connection) as written:
            connection.sql(f"copy from database {quoted(database)} to shims_copy")
            lost = names - _names(catalog.definitions(connection), "shims_copy")
    except duckdb.Error as error:
        raise shims.ShimsError(f"its database in memory can't be copied. Keep that in a file. {error}") from None
    if lost:
        kind, _, name = min(lost)
        raise shims.ShimsError(f"DuckDB can't copy its {kind} {name}. Keep that database in a file.")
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
            source = literal(os.fspath(content[0])) if isinstance(content, list) else "':memory:'"
            connection.sql(f"attach {source} as {quoted(name)} {'(read_only)' * isinstance(content, list)}")
        if isinstance(content, bytes):
            with _scratch(connection, content):
                connection.sql(f"copy from database shims_copy to {quoted(name)}")
    now = dict(ask(connection, "select name, value from duckdb_settings()"))
    for name, value in sorted(set_up["settings"].items(), key=lambda item: item[0] in _LAST):
        if value != now.get(name):
            connection.sql(f"set {name} = {literal(value)}")
    prepared = set_up.get("prepared", {})  # pickles of earlier releases lack it
    if "relative" in set_up:
        _verify_relative_files(connection, prepared, *set_up["relative"])
    for name, statement in prepared.items():
        connection.sql(f"prepare {quoted(name)} as {statement}")
    return connection


def _verify_relative_files(copy: Any, prepared: dict[str, str], folder: str, checksums: dict[str, str]) -> None:
    """In the original's folder, a copy reads the files as they are now, as the original does."""
    if folder != kit.working_folder() and _relative_files(copy, catalog.definitions(copy), prepared) != checksums:
        raise shims.ShimsError(
            f"it reads {min(checksums)} from the folder {folder}, and would find other files from this one. "
            "Give its views, macros and file_search_path absolute paths."
        )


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


def _on_the_default(note: Callable[..., None], result: object, /, *args: Any, **kwargs: Any) -> None:
    """Note a call of one of the module's functions, which stands for a method."""
    note(result, kwargs.pop("connection", None) or _default_connection(), *args, **kwargs)


def _note_config(_: object, database: Any = "", read_only: bool = False, config: Any = None) -> None:
    if read_only:
        _configs[os.path.realpath(database)] = dict(config or {})


kit.reads_callers_variables("sql", "execute", "query", "from_query")


def install() -> None:
    seeds.watch(_default_connection)
    kit.after(duckdb, "connect", _note_config)
    kit.after(_Connection, "close", lambda _, connection: (_calls.get(connection) or {}).clear())
    notes: dict[str, Any] = {method: functools.partial(_note, method) for method in ("create_function", "register")}
    for method, note in {**notes, "unregister": _forget}.items():
        kit.after(_Connection, method, note)
        kit.after(duckdb, method, functools.partial(_on_the_default, note))


def sample() -> Any:
    return duckdb.connect(":memory:")
