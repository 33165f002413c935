"""SQLAlchemy: an engine holds a pool, locks and closures, and forgets what `create_engine` was given.

An SQLite database counts by its content, through a connection of the standard library.

- __init__.py: engines and the makers of sessions, with their listeners.
- pools.py: what was done to the connections in an SQLite engine's pool.
- constructs.py: the keys of tables, types and statements.
- models.py: the keys of mapped classes.
"""

from __future__ import annotations

import collections
import functools
import os
from typing import Any

import sqlalchemy

import shims
from shims import kit

from .. import _sqlite
from . import constructs, models, pools

__all__ = ["constructs", "install", "sample"]

_Engine = sqlalchemy.engine.Engine
_FIELDS = ("echo", "hide_parameters")
_FIX = "Hold the engine or a sessionmaker, and connect inside the function."

shims.refuse(sqlalchemy.engine.Connection, f"it is a live connection, whose state is the database's. {_FIX}")
shims.refuse(
    "sqlalchemy.orm.session:Session",
    f"its transaction and the objects that it has loaded can't be copied. {_FIX}",
    when=lambda session: session.bind is not None or session.in_transaction(),
)


def _targets(engine: Any) -> dict[str, Any]:
    return {"engine": engine, "pool": engine.pool, "dialect": engine.dialect}


def _is_for_options(listener: Any) -> bool:
    """A dialect adds these for execution options, and does so again for a copy."""
    return getattr(listener, "__qualname__", "").startswith("DefaultDialect.set_engine_execution_options.")


def _listeners(engine: Any, kind: str = "listeners") -> list[tuple[str, str, int, Any]]:
    """Each with its target, event and place."""
    return [
        (label, event, place, listener)
        for label, target in _targets(engine).items()
        for event in sorted(target.dispatch._event_names)
        for place, listener in enumerate(getattr(getattr(target.dispatch, event), kind))
        if not _is_for_options(listener)
    ]


def _file(engine: Any) -> Any:
    """Where the pool connects, for an SQLite engine."""
    if engine.dialect.name != "sqlite":
        return None
    (name, *_), options = engine.dialect.create_connect_args(engine.url)
    return _sqlite.Opened(name, options.get("uri"))


def _in_memory(engine: Any) -> list[Any]:
    """The connections that are the database, or that a `creator` has opened."""
    file = engine._shims_made["file"]
    if file is None:
        return []
    if file.path is not None:
        for connection in pools.connections(engine.pool):
            if isinstance(getattr(connection, "_file", None), _sqlite.Opened):
                connection._file.verify()
        return []
    return [each for each in pools.connections(engine.pool) if not pools.is_empty(each)]


def _registered(engine: Any) -> dict[str, Any]:
    """sqlite3's adapters and converters."""
    if engine.dialect.name != "sqlite":
        return {}
    connect_args = engine._shims_made["options"].get("connect_args") or {}
    return _sqlite.registered(connect_args.get("detect_types") or engine.url.query.get("detect_types"))


def _settings(engine: Any) -> dict[str, Any]:
    made, url = kit.require(vars(engine).get("_shims_made")), engine.url
    query = {name: list(value) if type(value) is tuple else value for name, value in sorted(url.query.items())}
    parts = url.drivername, url.username, kit.secret(url.password), url.host, url.port, url.database
    return {
        "url": [*parts, kit.mark_secrets(query)],
        "options": kit.mark_secrets(dict(sorted(made["options"].items()))),
        "execution_options": dict(engine.get_execution_options()),
        "fields": {name: getattr(engine, name) for name in _FIELDS},
        "listeners": [each for each in _listeners(engine) if not any(each[3] is own for own in made["listeners"])],
        "listeners of classes": _listeners(engine, "parent_listeners"),
        "registered": _registered(engine),
    }


def _added(engine: Any) -> dict[str, Any]:
    return kit.attributes(engine, {*engine._shims_made["attributes"], "_execution_options", "_has_events", "dispatch"})


@shims.identity(_Engine)
def _identity(engine: Any) -> Any:
    if "_proxied" in vars(engine):
        return NotImplemented
    found, file, url = _settings(engine), engine._shims_made["file"], engine.url
    found["content"] = _in_memory(engine)
    if file is not None and file.path is not None:
        found["url"][5] = os.path.basename(file.path)
        if os.path.exists(file.path) and os.path.getsize(file.path):
            import sqlite3

            found["content"] = sqlite3.Connection(_sqlite.uri(file.path, "mode=ro"), uri=True)
    elif file is None and not url.host and os.path.isfile(url.database or ""):
        found["content"] = shims.File(url.database)
    return {**found, "altered": pools.altered(engine.pool), "<attributes>": _added(engine)}


@shims.recipe(_Engine)
def _reduce(engine: Any) -> Any:
    if "_proxied" in vars(engine):
        local = engine.dispatch.local
        if any(not _is_for_options(each) for event in local._event_names for each in getattr(local, event).listeners):
            raise shims.ShimsError("it has listeners of its own. Put them on the engine that it was derived from.")
        return _with_options, (engine._proxied, dict(engine.get_execution_options()))
    settings, file = _settings(engine), engine._shims_made["file"]
    if _in_memory(engine) and "creator" not in settings["options"]:
        raise shims.ShimsError("its database is in this process's memory. Keep that in a file.")
    if pools.altered(engine.pool):
        raise shims.ShimsError(
            "a connection in its pool has pragmas, functions or tables that a new one would lack. "
            'Set those in a listener for "connect", before the first connection.'
        )
    place = None
    if file is not None and file.path is not None:
        place = file.path, _sqlite.inode(file.path)
        settings["url"][5] = _sqlite.uri(file.path, "")[:-1] if engine.url.database.startswith("file:") else file.path
    return _engine, (settings, place), _added(engine) or None


def _engine(settings: dict[str, Any], place: tuple[str, int | None] | None) -> Any:
    if place is not None:
        _sqlite.same_file(*place)
    engine = sqlalchemy.create_engine(sqlalchemy.engine.URL.create(*settings["url"]), **settings["options"])
    if settings["execution_options"] != dict(engine.get_execution_options()):
        engine.update_execution_options(**settings["execution_options"])
    for name, value in settings["fields"].items():
        setattr(engine, name, value)
    for label, event, index, listener in settings["listeners"]:
        target = _targets(engine)[label]
        getattr(target.dispatch, event).for_modify(target.dispatch).listeners.insert(index, listener)
        target._has_events = True
    # Pickles of earlier releases lack these two.
    if settings.get("registered"):
        _sqlite.register(**settings["registered"])
    if settings.get("listeners of classes"):
        inherit = functools.partial(_inherit, settings["listeners of classes"])
        inherit(engine)
        sqlalchemy.event.listen(engine, "engine_disposed", inherit)  # which makes a new pool
        engine._shims_made["listeners"].append(engine.dispatch.engine_disposed.listeners[-1])
    return engine


def _inherit(listeners: list[tuple[str, str, int, Any]], engine: Any) -> None:
    """Give a copy the listeners that the original had from its classes, such as `Engine` and `Pool`.

    They take the place of what those classes have here for the same event, or a forked worker would run them twice.
    Other engines are left alone.
    """
    by_event = collections.defaultdict(list)
    for label, event, _, listener in listeners:
        by_event[label, event].append(listener)
    for (label, event), inherited in by_event.items():
        target = _targets(engine)[label]
        getattr(target.dispatch, event).for_modify(target.dispatch).parent_listeners = inherited
        target._has_events = True


def _with_options(engine: Any, options: dict[str, Any]) -> Any:
    return engine.execution_options(**options)


@shims.recipe("sqlalchemy.orm.session:sessionmaker", unless_getstate=True)
def _reduce_maker(maker: Any) -> Any:
    made, base = maker.class_, maker.class_.__bases__[0]
    listeners = []
    for event in sorted(made.dispatch._event_names):
        listeners += [(event, each) for each in _of_class(made, event)]
    return _maker, (type(maker), base, maker.kw, listeners, True), kit.state(maker, ("kw", "class_"))


def _of_class(cls: Any, event: str) -> Any:
    """A session class's own list of listeners, which starts with those of its bases."""
    collection = getattr(cls.dispatch, event)
    if cls not in collection._clslevel:
        collection.update_subclass(cls)
    return collection._clslevel[cls]


def _maker(
    cls: type, base: type, options: dict[str, Any], listeners: list[tuple[str, Any]], has_inherited: bool = False
) -> Any:
    maker = kit.construct(cls, sqlalchemy.orm.sessionmaker, class_=base, **options)
    if has_inherited:  # then they take the place of those that `Session` has here, as in `_inherit`
        for event, _ in listeners:
            _of_class(maker.class_, event).clear()
    for event, listener in listeners:
        _of_class(maker.class_, event).append(listener)
    return maker


@shims.recipe("sqlalchemy.orm.scoping:scoped_session")
def _reduce_scoped(scoped: Any) -> Any:
    if scoped.registry.has() and scoped.registry().in_transaction():
        raise shims.ShimsError("its session is in a transaction. Commit it, or call remove() first.")
    return type(scoped), (scoped.session_factory, getattr(scoped.registry, "scopefunc", None))


def _note(engine: Any, url: Any, **options: Any) -> None:
    options = {name: dict(value) if type(value) is dict else value for name, value in options.items()}
    listeners = [each[3] for each in _listeners(engine)]
    attributes = {*vars(engine), "_shims_made"}
    engine._shims_made = {"options": options, "file": _file(engine), "listeners": listeners, "attributes": attributes}


def install() -> None:
    kit.after(sqlalchemy.engine.create, "create_engine", _note)
    pools.install()
    models.install()


def sample() -> Any:
    return sqlalchemy.create_engine("sqlite://")
