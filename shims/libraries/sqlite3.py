"""sqlite3: a connection can't be pickled, and forgets its options and the functions that it was given.

`connect` returns a subclass that notes them. It wraps nothing that runs a statement, and leaves the name
`sqlite3.Connection` alone, so every connection is still an instance of that. The key is the core's, by content.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import operator
import os
import pickle
import sqlite3
import sys
import weakref
from types import ModuleType
from typing import Any

import shims
from shims import kit

from . import _sqlite
from ._sqlite import ask

_PARAMETERS = (
    "database", "timeout", "detect_types", "isolation_level", "check_same_thread", "factory", "cached_statements",
    "uri",
)  # fmt: skip
# For each method that sets a connection up, how many of its first arguments say which earlier call it replaces.
_SET_UP = {"create_function": 2, "create_aggregate": 2, "create_window_function": 2, "create_collation": 1}
_SET_UP.update(set_authorizer=0, set_progress_handler=0, set_trace_callback=0, setlimit=1, setconfig=1)
_SET_UP.update(enable_load_extension=1, load_extension=1)
_PRAGMAS = (
    "analysis_limit", "automatic_index", "busy_timeout", "cache_size", "cell_size_check", "count_changes",
    "foreign_keys", "full_column_names", "ignore_check_constraints", "legacy_alter_table", "max_page_count",
    "mmap_size", "read_uncommitted", "recursive_triggers", "reverse_unordered_selects", "secure_delete",
    "short_column_names", "synchronous", "temp_store", "trusted_schema", "query_only",
)  # fmt: skip
_ATTRIBUTES = ("row_factory", "text_factory", "isolation_level", "autocommit")

_open: weakref.WeakSet[Connection] = weakref.WeakSet()


class _Refusal(shims.ShimsError, pickle.PicklingError, TypeError):
    """What a recipe's refusal is too. A connection has no recipe, as that would take the place of its key."""


class _PicklesAsBase(type):
    """pickle looks for a class under its name, which here leads to its base."""


class Connection(sqlite3.Connection, metaclass=_PicklesAsBase):
    __slots__ = ("__dict__", "__weakref__", "_calls", "_file", "_options")
    __module__, __shims_module__ = "sqlite3", __name__  # programs find a connection's driver by its class's module

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._options = {**dict(zip(_PARAMETERS, args)), **kwargs}
        self._calls: dict[Any, tuple[str, tuple[Any, ...], dict[str, Any]]] = {}
        self._file = kit.attempt(lambda: _sqlite.Opened(self._options["database"], self._options.get("uri")))
        _open.add(self)

    def __reduce__(self) -> Any:
        try:
            with _sqlite.from_any_thread(self):
                built = kit.Built(_connection, *_arguments(self))
        except (shims.ShimsError, sqlite3.Error) as error:
            raise _Refusal(f"cannot pickle sqlite3.Connection: {error}") from None
        return (*built.__reduce_ex__(4), vars(self) or None)

    def _shims_set_up(self) -> dict[str, Any]:
        """What the key needs, and SQL can't tell."""
        kit.require(self._file).verify()
        calls = [call for call in self._calls.values() if call[0] not in _sqlite.OBSERVERS]
        detect_types = self._options.get("detect_types", 0)
        return {"calls": calls, "detect_types": detect_types, **_sqlite.registered(detect_types)}


@shims.identity(ModuleType)
def _package(module: ModuleType) -> Any:
    """What the program has registered also counts for code that makes its own connection."""
    if module is not sqlite3:
        return NotImplemented
    registered = _sqlite.registered(detect_types=True)
    return {**registered, "<package>": sqlite3.Connection} if any(registered.values()) else NotImplemented


def _of_the_program(callback: Any) -> Any:
    """The same callback, but not for the statements by which shims reads a connection."""
    frame_above = sys._getframe  # at exit, this module's globals may be gone

    def observe(*statement: Any) -> Any:
        is_ours = frame_above().f_back and f"{frame_above(1).f_globals.get('__name__')}".startswith("shims.")
        return None if is_ours else callback(*statement)

    return observe if callable(callback) else callback


def _noting(name: str, count: int) -> Any:
    original = getattr(sqlite3.Connection, name)

    @functools.wraps(original, assigned=("__name__", "__doc__"))
    def method(self: Connection, /, *args: Any, **kwargs: Any) -> Any:
        if name in _sqlite.OBSERVERS:
            result = original(self, *map(_of_the_program, args), **{k: _of_the_program(v) for k, v in kwargs.items()})
        else:
            result = original(self, *args, **kwargs)
        if name == "load_extension" and os.path.isfile(args[0]):
            args = (kit.remember(args[0]), *args[1:])
        slot = (name, *args[:count]) if len(args) >= count else object()
        self._calls.pop(slot, None)
        self._calls[slot] = name, args, kwargs
        return result

    method.__qualname__ = f"Connection.{name}"
    return method


for _name, _count in _SET_UP.items():
    if hasattr(sqlite3.Connection, _name):
        setattr(Connection, _name, _noting(_name, _count))


def _is_writing(connection: Connection, inode: object) -> bool:
    with contextlib.suppress(sqlite3.Error):  # it is closed
        return getattr(connection._file, "inode", None) == inode and connection.in_transaction
    return False


def _arguments(connection: Connection) -> tuple[Any, ...]:
    file = kit.require(connection._file)
    file.verify()
    if connection.in_transaction:
        raise shims.ShimsError("it is in a transaction, which a copy would not see. Commit or roll back first.")
    others = ask(connection, "select count(*) from pragma_database_list where name not in ('main', 'temp')")
    if others or ask(connection, "select count(*) from sqlite_temp_master"):
        raise shims.ShimsError(
            "it has attached databases or temporary tables, which a copy would lack. Connect inside the function."
        )
    pragmas = {name: ask(connection, f"pragma {name}") for name in _PRAGMAS}
    pragmas = {"case_sensitive_like": ask(connection, "select 'a' not like 'A'"), **pragmas}
    # `deserialize` moves a database into memory, and gives it the name "x".
    is_on_disk = ask(connection, "select file not in ('', 'x') from pragma_database_list")
    if file.path is None or not is_on_disk:
        if file.is_shared:
            raise shims.ShimsError("it shares a database in this process's memory. Keep that in a file.")
        source: Any = _content(connection)
    elif file.is_read_only and not _is_locked(file):
        source = shims.File(file.path, live=True)
    else:
        source = file.path, file.inode
        pragmas.update(_journal_mode(connection))
    options = {name: value for name, value in connection._options.items() if name not in ("database", "factory", "uri")}
    attributes = {name: getattr(connection, name) for name in _ATTRIBUTES if hasattr(connection, name)}
    calls = [(name, tuple(map(_checked, args)), kwargs) for name, args, kwargs in connection._calls.values()]
    query = "" if isinstance(source, bytes) else file.query
    registered = _sqlite.registered(options.get("detect_types"))
    return source, query, options, pragmas, calls, attributes, registered["converters"], registered["adapters"]


def _journal_mode(connection: Connection) -> dict[str, str]:
    """These belong to the connection. "delete" is the default, and "wal" is stored in the file."""
    query = "select journal_mode = '{}' from pragma_journal_mode"
    for mode in ("off", "memory", "persist", "truncate"):
        if ask(connection, query.format(mode)):  # the text_factory has no say in a comparison
            return {"journal_mode": mode}
    return {}


def _checked(value: Any) -> Any:
    return kit.require(value) if isinstance(value, shims.ShimsError) else value


def _is_locked(file: _sqlite.Opened) -> bool:
    """Reading a file for its checksum drops this process's locks on it. With a write-ahead log it always has one."""
    has_log = os.path.exists(f"{os.path.realpath(str(file.path))}-wal")
    return has_log or any(_is_writing(each, file.inode) for each in list(_open))


def _content(connection: Connection) -> bytes:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="shims-") as folder:
        with contextlib.closing(sqlite3.Connection(os.path.join(folder, "copy"))) as target:
            target.execute("pragma synchronous = off")
            connection.backup(target)
        with open(os.path.join(folder, "copy"), "rb") as file:
            return file.read()


def _restore(content: bytes, connection: Connection) -> None:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="shims-") as folder:
        with open(os.path.join(folder, "copy"), "wb") as file:
            file.write(content)
        with contextlib.closing(sqlite3.Connection(file.name)) as source:
            source.backup(connection)


def _connection(
    source: Any,
    query: str,
    options: Any,
    pragmas: Any,
    calls: Any,
    attributes: Any,
    converters: Any,
    adapters: Any = (),
) -> Connection:
    """``source`` is the content, a `File`, or the path and inode of a file that has to be that very one."""
    # A pool may also load it on another thread than the one that will use it.
    options = {**options, "check_same_thread": False}
    if isinstance(source, bytes):
        connection = Connection(":memory:", **options)
        _restore(source, connection)
    else:
        path = _sqlite.same_file(*source) if isinstance(source, tuple) else os.fspath(source)
        connection = Connection(_sqlite.uri(path, query), uri=True, **options)
    for name, value in pragmas.items():
        if value is not None and value != (ask(connection, f"pragma {name}") or 0):
            connection.execute(f"pragma {name} = {value}")
    for name, args, kwargs in calls:
        getattr(connection, name)(
            *(os.fspath(each) if isinstance(each, shims.File) else each for each in args), **kwargs
        )
    for name, value in attributes.items():
        if getattr(connection, name, -1) != value:
            setattr(connection, name, value)
    _sqlite.register(converters, adapters)
    return connection


def _connect(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) <= _PARAMETERS.index("factory") and kwargs.get("factory", sqlite3.Connection) is sqlite3.Connection:
        kwargs["factory"] = Connection
    return original(*args, **kwargs)


def install() -> None:
    kit.around(sqlite3, "connect")(_connect)
    register = functools.partial(copyreg.pickle, _PicklesAsBase, lambda cls: (operator.itemgetter(0), (cls.__bases__,)))
    kit.change("copyreg.dispatch_table[_PicklesAsBase]", register, lambda: copyreg.dispatch_table.pop(_PicklesAsBase))


def sample() -> Any:
    connection = sqlite3.connect(":memory:")
    connection.execute("create table numbers as select 1 as n")
    return connection
