"""Objects of the standard library that are in the middle of something: caches, generators, connections and pools."""

from __future__ import annotations

import contextlib
import functools
import gc
import itertools
import os
import types
from typing import Any

from ..._base import definitions, origins
from ..._base.definitions import namespace_of
from ..bytecode.summaries import summarize
from ..code import imports, narrowing, scopes, variables
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES
from .stdlib import own_attributes

LRU_CACHE: Any = type(functools.lru_cache(len))


@RULES.exactly(LRU_CACHE)
def _lru_cache(walk: Walker, cached: Any) -> Parts:
    parts = Parts("cached function", FIELDS, own_attributes(cached))
    parts.content["typed"] = parts.content.pop("cache_parameters", dict)().get("typed")
    calls = narrowing.calls(walk, cached)
    if calls is not None and "__wrapped__" in parts.content:
        parts.content = {"__wrapped__": narrowing.narrowed(cached.__wrapped__, calls), "typed": parts.content["typed"]}
    is_librarys = origins.of_module(getattr(cached, "__module__", None)) and definitions.look_up(cached) is cached
    if is_librarys:
        parts.leave_out("<cache>", "a library's own, filled by use")
    else:
        parts.content["<cache>"] = _cached(cached)
    return parts


def _cached(cached: Any) -> list[Any]:
    """The keys and results, which only the garbage collector is shown."""
    held = gc.get_referents(cached) if cached.cache_info().currsize else []
    return [part for part in held if part is not vars(cached) and not _is_bookkeeping(part)]


def _is_bookkeeping(part: Any) -> bool:
    """A bounded cache shows its entries one by one. Its dict only leads to the links between them."""
    cls = type(next(iter(part.values()), None)) if type(part) is dict else part
    return type(cls) is type and cls.__module__ == "functools"


@RULES.exactly(types.GeneratorType)
def _generator(walk: Walker, generator: Any) -> Parts:
    frame = generator.gi_frame
    if frame is None:
        return Parts("generator", FIELDS, {})
    if generator.gi_running or origins.of_module(frame.f_globals.get("__name__")) is not None:
        raise TypeError("what is left of this generator can't be read without using it up")
    summary, local = summarize(generator.gi_code), frame.f_locals
    walk.facts.learn(summary)
    # The iterators of its open loops have no name. They are on the frame's stack, which later moved into the generator.
    held = (part for holder in (generator, frame) for part in gc.get_referents(holder))
    loops = [part for part in held if hasattr(type(part), "__next__")]
    fields = {"<code>": summary.digest, "<position>": frame.f_lasti, "<locals>": dict(local), "<loops>": loops}
    code, scope = generator.gi_code, scopes.of_module(walk, frame.f_globals)
    return Parts(
        "generator",
        FIELDS,
        {**fields, **variables.global_fields(walk, code, scope), **imports.fields(walk, code, scope)},
    )


@RULES.exactly(itertools.count)
def _count(walk: Walker, counter: Any) -> Parts:
    return Parts("count", FIELDS, {"<next>": repr(counter)})  # Python 3.14 no longer pickles it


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


@RULES.subclasses_of(
    "concurrent.futures.thread.ThreadPoolExecutor", "concurrent.futures.process.ProcessPoolExecutor",
    "multiprocessing.pool.Pool", "multiprocess.pool.Pool",
)  # fmt: skip
def _pool(walk: Walker, pool: Any) -> Parts:
    setup = {name: getattr(pool, name, None) for name in ("__class__", "_initializer", "_initargs")}
    parts = Parts("pool", FIELDS, setup)
    parts.leave_out("*", "a pool's workers don't change results")
    return parts
