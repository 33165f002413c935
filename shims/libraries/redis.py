"""redis: a client is a table of callbacks around a pool, which holds locks, sockets and a random id."""

from __future__ import annotations

import functools
import sys
from typing import Any, Iterable

import redis

import shims
from shims import kit

from . import _redis_modules
from ._clients import absolute

# What a pool adds to its connections' arguments: its own handlers, and a note of where it pointed at first.
_ADDED = (
    *("himport_registry", "maint_notifications_pool_handler"),
    *("orig_host_address", "orig_socket_timeout", "orig_socket_connect_timeout"),
)
_PATHS = ("path", "ssl_keyfile", "ssl_certfile", "ssl_ca_certs", "ssl_ca_path")
_DEFAULT = getattr(redis.utils, "SENTINEL", object())  # known by its address
_CLIENTS = (("redis.client", "Redis"), ("redis.asyncio.client", "Redis"))
_FIX = "Create it inside the function."


def _base(obj: object) -> Any:
    return next(cls for cls in type(obj).__mro__ if cls.__module__.partition(".")[0] == "redis")


def _options(pool: Any) -> dict[str, Any]:
    if "_shims_selected" in vars(pool):
        raise shims.ShimsError("select() moved some of its connections to another database. Pass db= instead.")
    if "_shims_logged_in" in vars(pool):
        raise shims.ShimsError("auth() logged in only some of its connections. Pass username= and password= instead.")
    if _base(pool).__name__ not in ("ConnectionPool", "BlockingConnectionPool"):
        raise shims.ShimsError(f"it finds its server through other connections, which can't be copied. {_FIX}")
    given = pool.connection_kwargs
    options = {name: given[name] for name in given if name not in _ADDED and given[name] is not _DEFAULT}
    for name in ("connection_class", "max_connections", "timeout", "queue_class", "metadata_resolver"):
        if name in vars(pool) and (name == "timeout" or vars(pool)[name] is not None):
            options[name] = vars(pool)[name]
    if vars(pool).get("_maint_notifications_pool_handler", True) is None:
        options["maint_notifications_config"] = redis.maint_notifications.MaintNotificationsConfig(enabled=False)
    options.update({name: absolute(options[name]) for name in _PATHS if name in options})
    marked = kit.mark_secrets(options, "credential_provider")
    provider = options.get("credential_provider")
    if type(provider) is redis.credentials.UsernamePasswordCredentialProvider:
        marked["credential_provider"] = kit.Built(kit.blank, type(provider), kit.mark_secrets(vars(provider)))
    return marked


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
    if kit.pickles_itself(client, "redis") or "connection_pool" not in vars(client):
        return NotImplemented
    if "command_stack" in vars(client):
        return _reduce_pipeline(client)
    if base.__name__ != "Redis":
        return NotImplemented
    new = base(connection_pool=client.connection_pool)
    ours, usual = client.response_callbacks, new.response_callbacks
    modules, codecs = _redis_modules.imitate(ours, new)
    callbacks = {name: ours.get(name) for name in sorted({*ours, *usual}) if ours.get(name) is not usual.get(name)}
    closes_pool = getattr(client, "auto_close_connection_pool", None)  # in redis 4, only an async client has it
    arguments: tuple[Any, ...] = type(client), base, client.connection_pool, callbacks, closes_pool
    if modules:
        arguments += (modules, codecs) if codecs else (modules,)
    return _client, arguments, kit.state(client, (*vars(new), "_event_dispatcher"))


def _client(
    cls: type,
    base: type,
    pool: Any,
    callbacks: dict[str, Any],
    closes_pool: bool | None,
    used_modules: Iterable[str] = (),
    json_codecs: dict[str, Any] | None = None,
) -> Any:
    client = kit.construct(cls, base, connection_pool=pool)
    for module in used_modules:
        _redis_modules.use(client, module, json_codecs or {})
    if closes_pool is not None:
        client.auto_close_connection_pool = closes_pool
    for name, callback in callbacks.items():
        client.response_callbacks[name] = callback
        if callback is None:
            del client.response_callbacks[name]
    return client


def _reduce_pipeline(pipeline: Any) -> Any:
    """A pipeline is its attributes. Its callbacks are lambdas, which travel as those of a client."""
    base = next(cls for cls in type(pipeline).__mro__[::-1] if (cls.__module__, cls.__name__) in _CLIENTS)
    client = base(connection_pool=pipeline.connection_pool)
    client.response_callbacks = pipeline.response_callbacks
    attributes = {**vars(pipeline), "response_callbacks": kit.Built(getattr, client, "response_callbacks")}
    return kit.blank, (type(pipeline),), (attributes, kit.slots(pipeline))


for _cls in (redis.Redis, "redis.asyncio.client:Redis"):
    shims.noise(
        _cls,
        "each module adds its callbacks again before its own commands run",
        "used_modules",
        unless=("execute_command", "response_callbacks"),
    )


def _note(mark: str, _: object, client: Any, /, *args: Any, **kwargs: Any) -> None:
    """Mark the pool of a client whose command has changed the state of one connection."""
    pool = getattr(client, "connection_pool", None)  # a cluster has none
    if pool is not None:
        setattr(pool, mark, True)


def _reduce_json(commands: Any) -> Any:
    """What ``client.json()`` returns. It holds callbacks that are bound to itself."""
    if type(commands).__module__ != "redis.commands.json":
        return NotImplemented
    made = ("client", "execute_command", "_MODULE_CALLBACKS", "MODULE_CALLBACKS", "__encoder__", "__decoder__")
    arguments = type(commands), commands.client, _redis_modules.codecs_of(commands)
    return _json, arguments, kit.state(commands, made)


def _json(cls: Any, client: Any, codecs: dict[str, Any]) -> Any:
    callbacks = dict(client.response_callbacks)
    commands = cls(client, **codecs)
    client.response_callbacks.update(callbacks)  # the client may have been given another decoder since
    return commands


def _declare_json() -> None:
    module = sys.modules["redis.commands.json"]
    for name in ("JSON", "AsyncJSON"):
        if hasattr(module, name):
            shims.recipe(getattr(module, name))(_reduce_json)


def install() -> None:
    for command, mark in (("select", "_shims_selected"), ("auth", "_shims_logged_in")):
        if hasattr(redis.Redis, command):
            kit.after(redis.commands.core.ManagementCommands, command, functools.partial(_note, mark))
    kit.when_imported("redis.commands.json", _declare_json)


def sample() -> Any:
    return redis.Redis("127.0.0.1", 9)
