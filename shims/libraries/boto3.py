"""boto3: clients and resources are of classes that are made at run time, and hold locks, sockets and a whole session.

Their settings are read as they were resolved, so that a worker's own configuration can't send a copy elsewhere.
Credentials that the library found by itself are found again by the worker. They are never read, as that may fetch them.
"""

from __future__ import annotations

import copy
import functools
from typing import Any, Hashable

import boto3
import botocore.client
import botocore.credentials
import botocore.hooks
import botocore.paginate
import botocore.session
import botocore.waiter
from boto3.resources.base import ServiceResource
from boto3.resources.collection import CollectionManager, ResourceCollection
from botocore.config import Config

import shims
from shims import kit

from ._clients import absolute

_CHANGES = ("register", "register_first", "register_last", "unregister")
_AGENT = ("user_agent_name", "user_agent_version", "user_agent_extra")
_PATHS = ("config_file", "credentials_file", "ca_bundle")  # among a session's variables
_FIX = "Create it inside the function."

# For each emitter of events, the calls that changed its handlers: a method's name and arguments, by `_slot`.
_changes: kit.Records[Any] = kit.Records(attribute="_shims_changes")

shims.noise(
    "boto3.dynamodb.conditions:ConditionExpressionBuilder", "reset for each request", "_name_count", "_value_count"
)


def _keys(credentials: Any) -> Any:
    if credentials is None or "_shims_found" in vars(credentials):
        return None
    if type(credentials) is not botocore.credentials.Credentials:
        raise shims.ShimsError(f"its credentials come from a provider that can't be copied. Use a profile. {_FIX}")
    return (
        kit.secret(credentials.access_key, "AWS_ACCESS_KEY_ID"),
        kit.secret(credentials.secret_key, "AWS_SECRET_ACCESS_KEY"),
        kit.secret(credentials.token, "AWS_SESSION_TOKEN"),
        *filter(None, [getattr(credentials, "account_id", None)]),
    )


def _unsigned() -> Any:
    return botocore.UNSIGNED


def _options(options: dict[str, Any]) -> dict[str, Any]:
    options = {name: kit.Built(_unsigned) if value is botocore.UNSIGNED else value for name, value in options.items()}
    certificate = options.get("client_cert")  # a path, or that and the path of its key
    if certificate:
        is_pair = isinstance(certificate, tuple)
        options["client_cert"] = tuple(map(absolute, certificate)) if is_pair else absolute(certificate)
    return kit.mark_secrets(dict(sorted(options.items())))


def _handlers(events: Any) -> list[Any]:
    return list(kit.require(_changes.get(events)).values())


def _replay(events: Any, handlers: list[Any]) -> None:
    for method, given in handlers:
        getattr(events, method)(**given)


def _of_session(core: Any) -> dict[str, Any]:
    variables = {
        **core.instance_variables(),
        **{name: core.get_config_variable(name) for name in ("profile", "region")},
    }
    variables.update({name: absolute(variables.get(name)) for name in _PATHS})
    config = core.get_default_client_config()
    return {
        "is_boto3": "_shims_owner" in vars(core),
        "variables": {name: value for name, value in sorted(variables.items()) if value is not None},
        "agent": [getattr(core, name) for name in _AGENT],
        "config": config and _options(config._user_provided_options),
        "handlers": _handlers(core._events),
    }


def _core(settings: dict[str, Any], keys: Any, cls: type = boto3.Session) -> Any:
    core = botocore.session.get_session()
    for name, value in settings["variables"].items():
        core.set_config_variable(name, value)
    if settings["is_boto3"]:
        kit.construct(cls, boto3.Session, botocore_session=core)
    vars(core).update(zip(_AGENT, settings["agent"]))
    if settings["config"] is not None:
        core.set_default_client_config(Config(**settings["config"]))
    if keys:
        core.set_credentials(*keys)
    _replay(core._events, settings["handlers"])
    return core


def _without_class(reduced: Any) -> Any:
    """A recipe as an identity in which the class doesn't count. One made at run time leads to its session's caches."""
    if reduced is NotImplemented:
        return NotImplemented
    rebuild, args, *state = reduced
    return kit.SameAs(kit.Built(rebuild, *args, *state))


@shims.identity(boto3.Session)
def _identity_of_session(session: Any) -> Any:
    return {**_of_session(session._session), **kit.attributes(session, ("_session", "_loader", "resource_factory"))}


@shims.recipe(boto3.Session, unless_getstate=True)
def _reduce_session(session: Any) -> Any:
    core = session._session
    settings = _of_session(core)
    if core._credentials is None and not _is_usual(core.get_component("credential_provider")):
        raise shims.ShimsError(f"its credentials come from a provider that can't be copied. Use a profile. {_FIX}")
    state = kit.state(session, ("_session", "_loader", "resource_factory"))
    return _session, (type(session), settings, _keys(core._credentials)), state


def _session(cls: type, settings: dict[str, Any], keys: Any) -> Any:
    return _core(settings, keys, cls)._shims_owner


def _of_client(client: Any) -> dict[str, Any]:
    made, meta = kit.require(vars(client).get("_shims_made")), client.meta
    parts = (client._request_signer, client._endpoint, client._endpoint.http_session)
    if meta.config.signature_version is not made["signature"] or any(
        callable(getattr(type(part), name, None)) for part in parts for name in vars(part)
    ):
        raise shims.ShimsError("the way that it signs or sends requests was patched. Pass it a Config instead.")
    options = {name: getattr(meta.config, name) for name in Config.OPTION_DEFAULTS}
    # Resolved, the first would rule out other ways to sign, and the second describes this machine.
    options.update({name: made["given"].get(name) for name in ("signature_version", "user_agent")})
    # The client's own config leaves out some of what it was given, and always says that it validates.
    options = {name: made["given"].get(name) if value is None else value for name, value in options.items()}
    options["parameter_validation"] = isinstance(client._serializer, botocore.validate.ParamValidationDecorator)
    options = {name: value for name, value in options.items() if value is not None}
    options.pop("region_name", None)
    if "ignore_configured_endpoint_urls" in Config.OPTION_DEFAULTS:
        options["ignore_configured_endpoint_urls"] = True
    arguments = {**made["arguments"], "api_version": meta.service_model.api_version}
    return {
        "session": made["settings"],
        "arguments": kit.mark_secrets({**arguments, "verify": absolute(client._endpoint.http_session._verify)}),
        "config": _options(options),
        "endpoint": kit.mark_secrets(meta.endpoint_url),
        "handlers": _handlers(meta.events),
    }


@shims.identity(botocore.client.BaseClient)
def _identity_of_client(client: Any) -> Any:
    settings = _of_client(client)
    # The session's other variables count through the client's resolved settings.
    session = {**settings["session"], "variables": settings["session"]["variables"].get("profile")}
    # Whether certificates are verified counts, but not where their bundle lies.
    arguments = {**settings["arguments"], "verify": settings["arguments"]["verify"] is not False}
    added = kit.attributes(client, client._shims_made["attributes"])
    return _without_class((_client, ({**settings, "session": session, "arguments": arguments}, None), added))


@shims.recipe(botocore.client.BaseClient)
def _reduce_client(client: Any) -> Any:
    arguments = _of_client(client), _keys(client._request_signer._credentials)
    return _client, arguments, kit.state(client, client._shims_made["attributes"])


def _client(settings: dict[str, Any], keys: Any) -> Any:
    config = Config(**copy.deepcopy(settings["config"]))
    client = _core(settings["session"], keys).create_client(config=config, **settings["arguments"])
    if client.meta.endpoint_url != settings["endpoint"]:
        raise shims.ShimsError("the AWS configuration here gives it another endpoint. Pass it a region_name.")
    _replay(client.meta.events, settings["handlers"])
    return client


@shims.recipe(ServiceResource)
def _reduce_resource(resource: Any) -> Any:
    meta = resource.meta
    identifiers = {name: getattr(resource, name) for name in meta.identifiers}
    data = meta.data and {name: value for name, value in meta.data.items() if name != "ResponseMetadata"}
    state = kit.state(resource, ("meta", "_injector", *(f"_{name}" for name in identifiers)))
    return _resource, (meta.client, meta.service_name, meta.resource_model.name, identifiers, data), state


def _resource(client: Any, service: str, name: str, identifiers: dict[str, Any], data: Any) -> Any:
    core = client._shims_made["session"]
    session = copy.copy(vars(core).get("_shims_owner") or boto3.Session())
    session.client = lambda *args, **kwargs: client
    resource = session.resource(service)
    if name != resource.meta.resource_model.name:
        makers = [each for each in resource.meta.resource_model.subresources if each.resource.type == name]
        resource = getattr(resource, makers[0].name)(**identifiers)
    resource.meta.data = data
    return resource


@shims.recipe(CollectionManager)
@shims.recipe(ResourceCollection)
def _reduce_collection(collection: Any) -> Any:
    return _collection, (collection._parent, collection._model.name, vars(collection).get("_params"))


def _collection(parent: Any, name: str, params: dict[str, Any] | None) -> Any:
    manager = getattr(parent, name)
    return manager if params is None else manager.filter(**params)


@shims.recipe(botocore.paginate.Paginator)
def _reduce_paginator(paginator: Any) -> Any:
    client = getattr(paginator._method, "__self__", None)
    is_clients = isinstance(client, botocore.client.BaseClient)
    return (_paginator, (client, paginator._method.__name__)) if is_clients else NotImplemented


def _paginator(client: Any, operation: str) -> Any:
    return client.get_paginator(operation)


@shims.recipe(botocore.waiter.Waiter)
def _reduce_waiter(waiter: Any) -> Any:
    client = getattr(getattr(waiter._operation_method, "_client_method", None), "__self__", None)
    name = botocore.xform_name(waiter.name)
    is_clients = isinstance(client, botocore.client.BaseClient) and name in client.waiter_names
    if not is_clients or type(waiter).__module__ != "botocore.waiter":
        return NotImplemented
    return _waiter, (client, name), kit.state(waiter, ("_operation_method",))


def _waiter(client: Any, name: str) -> Any:
    return client.get_waiter(name)


@shims.settings
def _default_session() -> dict[str, Any]:
    """What `setup_default_session` was given. The session that ``boto3.client`` makes on first use has none of it."""
    session = boto3.DEFAULT_SESSION
    given = session._session.instance_variables() if session is not None else {}
    return {f"boto3.{name}": given[name] for name in ("profile", "region") if given.get(name)}


shims.identity(ServiceResource)(lambda resource: _without_class(_reduce_resource(resource)))
shims.identity(CollectionManager)(lambda manager: _without_class(_reduce_collection(manager)))
shims.identity(ResourceCollection)(lambda collection: _without_class(_reduce_collection(collection)))
shims.identity(botocore.paginate.Paginator)(lambda paginator: _without_class(_reduce_paginator(paginator)))
shims.identity(botocore.waiter.Waiter)(lambda waiter: _without_class(_reduce_waiter(waiter)))


def _is_usual(resolver: Any) -> bool:
    parts = (resolver, *getattr(resolver, "providers", ()))
    return all(type(part).__module__.startswith("botocore.") for part in parts)


def _note_found(credentials: Any, resolver: Any) -> None:
    if credentials is not None and _is_usual(resolver):
        credentials._shims_found = True


def _change_handlers(method: str, original: Any, events: Any, /, *args: Any, **kwargs: Any) -> None:
    given = {**dict(zip(("event_name", "handler", "unique_id", "unique_id_uses_count"), args)), **kwargs}
    was_taken = given.get("unique_id") in events._emitter._unique_id_handlers
    original(events, *args, **kwargs)
    changes, slot = _changes.get(events), _slot(given)
    if changes is None or str(getattr(given.get("handler"), "__module__", "")).startswith("s3transfer."):
        return  # each transfer registers these for its progress reports
    has_plain_id = given.get("unique_id") is not None and not given.get("unique_id_uses_count")
    if has_plain_id and was_taken != (method == "unregister"):  # botocore then does nothing
        return
    if method == "unregister" and slot in changes:
        del changes[slot]
    else:
        changes[slot if method != "unregister" and slot not in changes else object()] = method, given


def _slot(given: dict[str, Any]) -> object:
    """The same for a call that registers a handler and for the one that cancels it."""
    which = given.get("unique_id") or given.get("handler")
    if given.get("unique_id_uses_count") or not isinstance(which, Hashable):
        return object()
    return given["event_name"], which


def _note_client(names: tuple[str, ...], client: Any, core: Any, /, *args: Any, **kwargs: Any) -> None:
    given = {**dict(zip(names, args)), **kwargs}
    configs = filter(None, (core.get_default_client_config(), given.get("config")))
    options = {name: value for config in configs for name, value in config._user_provided_options.items()}
    builtins = getattr(getattr(client, "_ruleset_resolver", None), "_builtins", {})
    _changes.set(client.meta.events, {})
    client._shims_made = {
        "session": core,
        "settings": _of_session(core),
        "given": options,
        "signature": client.meta.config.signature_version,
        "attributes": {*vars(client), "_shims_made", "waiter_names"},
        "arguments": {
            "service_name": given["service_name"],
            "region_name": given.get("region_name") or options.get("region_name") or core.get_config_variable("region"),
            "use_ssl": given.get("use_ssl", True),
            "endpoint_url": given.get("endpoint_url") or builtins.get("SDK::Endpoint"),
        },
    }


def _register_default_handlers(original: Any, session: Any) -> None:
    """A copy gets these from its own constructor."""
    events = session._session.get_component("event_emitter")
    changes = _changes.get(events)
    _changes.set(events, None)
    original(session)
    _changes.set(events, changes)
    session._session._shims_owner = session


def install() -> None:
    import inspect

    core = botocore.session.Session
    kit.around(boto3.Session, "_register_default_handlers")(_register_default_handlers)
    names = tuple(inspect.signature(core.create_client).parameters)[1:]
    kit.after(core, "create_client", functools.partial(_note_client, names))
    kit.after(core, "__init__", lambda _, made, *args, **kwargs: _changes.set(made._events, {}))
    kit.after(botocore.credentials.CredentialResolver, "load_credentials", _note_found)
    for method in _CHANGES:
        kit.around(botocore.hooks.EventAliaser, method)(functools.partial(_change_handlers, method))


def sample() -> Any:
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    return session.client("s3", endpoint_url="http://127.0.0.1:9", config=Config(defaults_mode="legacy"))
