"""redis: a client is a table of callbacks around a pool, which holds locks, sockets and a random id."""

from __future__ import annotations

import functools
from typing import Any

import redis

import shims
from shims import kit

# What a pool adds to its connections' arguments: its own handlers, and a note of where it pointed at first.
_ADDED = (
    *("himport_registry", "maint_notifications_pool_handler"),
    *("orig_host_address", "orig_socket_timeout", "orig_socket_connect_timeout"),
)
_DEFAULT = getattr(redis.utils, "SENTINEL", object())  # known by its address
_FIX = "Create it inside the function."


def _base(obj: object) -> Any:
    return next(cls for cls in type(obj).__mro__ if cls.__module__.partition(".")[0] == "redis")


def _options(pool: Any) -> dict[str, Any]:
    if "_shims_selected" in vars(pool):
        raise shims.ShimsError("select() moved some of its connections to another database. Pass db= instead.")
    if _base(pool).__name__ not in ("ConnectionPool", "BlockingConnectionPool"):
        raise shims.ShimsError(f"it finds its server through other connections, which can't be copied. {_FIX}")
    given = pool.connection_kwargs
    options = {name: given[name] for name in given if name not in _ADDED and given[name] is not _DEFAULT}
    for name in ("connection_class", "max_connections", "timeout", "queue_class", "metadata_resolver"):
        if name in vars(pool) and (name == "timeout" or vars(pool)[name] is not None):
            options[name] = vars(pool)[name]
    if vars(pool).get("_maint_notifications_pool_handler", True) is None:
        options["maint_notifications_config"] = redis.maint_notifications.MaintNotificationsConfig(enabled=False)
    return kit.mark_secrets(options, "credential_provider")


@functools.lru_cache(maxsize=None)
def _set_by(base: Any) -> frozenset[str]:
    return frozenset(vars(base()))  # a pool connects on first use


@shims.identity("redis.asyncio.connection:ConnectionPool")
@shims.identity(redis.ConnectionPool)
def _identity_of_pool(pool: Any) -> Any:
    return {**_options(pool), "<attributes>": kit.attributes(pool, _set_by(_base(pool)))}


@shims.recipe("redis.asyncio.connection:ConnectionPool", unless_getstate=True)
@shims.recipe(redis.ConnectionPool, unless_getstate=True)
def _reduce_pool(pool: Any) -> Any:
    if getattr(pool, "cache", None) is not None or len(getattr(pool, "himport_registry", None) or ()):
        raise shims.ShimsError(f"it has a client-side cache or prepared imports, which a copy would lack. {_FIX}")
    return _pool, (type(pool), _base(pool), _options(pool)), kit.state(pool, _set_by(_base(pool)))


def _pool(cls: type, base: type, options: dict[str, Any]) -> Any:
    return kit.construct(cls, base, **options)


@shims.recipe("redis.asyncio.client:Redis")
@shims.recipe(redis.Redis)
def _reduce(client: Any) -> Any:
    if vars(client).get("connection") or vars(client).get("single_connection_client"):
        raise shims.ShimsError(f"it keeps one connection, whose state is the server's. {_FIX}")
    base = _base(client)
    if kit.pickles_itself(client, "redis") or base.__name__ != "Redis" or "connection_pool" not in vars(client):
        return NotImplemented  # a pipeline is its pool and its commands
    new = base(connection_pool=client.connection_pool)
    ours, usual = client.response_callbacks, new.response_callbacks
    callbacks = {name: ours.get(name) for name in sorted({*ours, *usual}) if ours.get(name) is not usual.get(name)}
    closes_pool = getattr(client, "auto_close_connection_pool", None)  # in redis 4, only an async client has it
    arguments = type(client), base, client.connection_pool, callbacks, closes_pool
    return _client, arguments, kit.state(client, (*vars(new), "_event_dispatcher"))


def _client(cls: type, base: type, pool: Any, callbacks: dict[str, Any], closes_pool: bool | None) -> Any:
    client = kit.construct(cls, base, connection_pool=pool)
    if closes_pool is not None:
        client.auto_close_connection_pool = closes_pool
    for name, callback in callbacks.items():
        client.response_callbacks[name] = callback
        if callback is None:
            del client.response_callbacks[name]
    return client


def _note_select(_: object, client: Any, *args: Any, **kwargs: Any) -> None:
    client.connection_pool._shims_selected = True


def install() -> None:
    if hasattr(redis.Redis, "select"):
        kit.after(redis.commands.core.ManagementCommands, "select", _note_select)


def sample() -> Any:
    return redis.Redis("127.0.0.1", 9)
