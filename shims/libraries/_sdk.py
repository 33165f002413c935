"""The shim of openai and of anthropic. One generator writes both libraries, around an httpx client.

A client holds an httpx client, its credentials, and each resource (such as ``client.chat``) that has been used. Clients
and resources are copied by their attributes. Credentials are marked, and a resource that the client would make again
on first use is left out, so that using a client doesn't change its key.
"""

from __future__ import annotations

import functools
import importlib
import sys
from types import FunctionType, MethodType
from typing import Any, Callable

import shims
from shims import kit

from . import _httpx
from ._headers import marked

Client = Any  # a library's BaseClient


def declare(
    shim: str,
    package: str,
    *,
    credentials: dict[str, tuple[str, ...]],
    token_sources: tuple[str, ...],
    adjust: Callable[[Client, dict[str, Any]], None],
) -> None:
    """Declare the clients and resources of ``package``, on behalf of the module named ``shim``.

    ``credentials`` gives, for each attribute that holds one, the variables that the library reads it from.
    ``token_sources`` are attributes that fetch tokens. They don't count in a key, and a client with one isn't copied.
    ``adjust(client, settings)`` edits the attributes that are particular to this library.
    """

    def settings_of(client: Client) -> dict[str, Any]:
        settings = _settings(client, package, credentials)
        adjust(client, settings)
        return settings

    def client_identity(client: Client) -> dict[str, Any]:
        identity = {name: value for name, value in settings_of(client).items() if name not in token_sources}
        # A server's cookies are noise, and always have a domain. Those without one are the program's.
        given = [(cookie.name, cookie.value) for cookie in client._client.cookies.jar if not cookie.domain]
        return {**identity, "<cookies>": given} if given else identity

    def reduce_client(client: Client) -> Any:
        settings = settings_of(client)
        if any(vars(client).get(name) is not None for name in token_sources):
            raise shims.ShimsError(
                "it gets its tokens from a provider whose state can't be copied. "
                "Give it a key or a token, or create it inside the function."
            )
        return kit.blank, (_class_of_copy(client, package),), _httpx.as_state(client, settings)

    def resource_identity(resource: Any) -> dict[str, Any]:
        return _attributes(resource, resource._client, package)

    def reduce_resource(resource: Any) -> Any:
        return kit.blank, (type(resource),), _httpx.as_state(resource, resource_identity(resource))

    # A function's module says whose declaration it is, and so which shim a pickle activates when it is loaded.
    for function in (client_identity, reduce_client, resource_identity, reduce_resource):
        function.__module__ = shim

    base_client = importlib.import_module(f"{package}._base_client").BaseClient
    resources = importlib.import_module(f"{package}._resource")
    for transport in _transports(package):
        _httpx.declare(transport)
        why = "an API's answers don't depend on the cookies that its load balancer sets"
        for cls in (sys.modules[transport].Client, sys.modules[transport].AsyncClient):
            shims.noise(cls, why, "_cookies", inside=base_client)
    shims.recipe(base_client, unless_getstate=True)(reduce_client)
    shims.identity(base_client)(client_identity)
    for cls in (resources.AsyncAPIResource, resources.SyncAPIResource):
        shims.recipe(cls, unless_getstate=True)(reduce_resource)
        shims.identity(cls)(resource_identity)


def install(package: str) -> None:
    for transport in _transports(package):
        _httpx.install(transport)
        # Importing the SDK renames this class as its own, so other clients' keys and pickles would depend on that.
        kit.put(sys.modules[transport].Timeout, "__module__", transport)
    # It renames `DefaultHttpxClient` and its kin too, to a module in which pickle doesn't find them.
    home = importlib.import_module(f"{package}._base_client")
    for name, cls in list(vars(home).items()):
        is_renamed = isinstance(cls, type) and (cls.__module__, cls.__name__) == (package, name)
        if is_renamed and name not in vars(sys.modules[package]):
            kit.put(cls, "__module__", home.__name__)


def _transports(package: str) -> list[str]:
    """The packages that this version of the SDK sends its requests with."""
    imported = vars(importlib.import_module(f"{package}._base_client"))
    return [name for name in ("httpx", "httpx2") if imported.get(name) is sys.modules.get(name, False)]


def _settings(client: Client, package: str, credentials: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """The client's attributes, with its credentials marked."""
    settings = {**_attributes(client, client, package), **_of_the_module(client, package)}
    settings["_platform"] = None  # the client finds this out on first use
    for name, value in settings.items():
        if name in credentials:
            settings[name] = kit.secret(value, *credentials[name])
        elif name in ("_custom_headers", "_custom_query"):
            settings[name] = kit.Built(dict, {key: marked(key, item) for key, item in (value or {}).items()})
        elif type(value).__name__ == "URL" and type(value).__module__ in ("httpx", "httpx2"):
            settings[name] = _httpx.url(value)
    return settings


def _module_client(package: str) -> Any:
    """The class of the client behind ``openai.chat``, whose settings are globals such as ``openai.base_url``."""
    return vars(sys.modules[package]).get("_ModuleClient", ())


def _of_the_module(client: Client, package: str) -> dict[str, Any]:
    """The settings that the client reads from its module, as the attributes of an ordinary client."""
    cls = _module_client(package)
    if not isinstance(client, cls):
        return {}
    settings = {name: getattr(client, name) for name, member in vars(cls).items() if isinstance(member, property)}
    settings["_base_url"] = settings.pop("base_url")
    return settings


def _class_of_copy(client: Client, package: str) -> type:
    """A copy of the module's client is an ordinary one, or it would take the settings of the process that loads it."""
    return next(cls for cls in type(client).__mro__ if not issubclass(cls, _module_client(package)))


def _attributes(owner: object, client: Client, package: str) -> dict[str, Any]:
    """The attributes of a client or a resource, without the resources that it would make again on first use."""
    attributes = {
        name: value
        for name, value in vars(owner).items()
        if not (_is_cached(owner, name) and _is_as_made(value, client, package, set()))
    }
    for name in ("with_raw_response", "with_streaming_response"):
        if name in attributes and _is_as_made(attributes[name], client, package, set()):
            attributes[name] = _OnFirstUse(type(attributes[name]), owner)
    return attributes


class _OnFirstUse:
    """Takes the place of ``with_raw_response`` and its kin, which older versions build at once, out of closures.

    Pickles and keys hold this class's name and attributes.
    """

    def __init__(self, cls: type, client: Any) -> None:
        self._cls = cls
        self._client = client

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._cls(self._client), name)


def _is_cached(owner: object, name: str) -> bool:
    return isinstance(getattr(type(owner), name, None), functools.cached_property)


def _is_as_made(part: Any, client: Client, package: str, visited: set[int]) -> bool:
    """Whether all of a resource is the library's own. Tracing tools put their wrappers in the place of its methods."""
    if part is client or id(part) in visited:
        return True
    visited.add(id(part))
    if type(part) is MethodType:
        is_of_its_class = getattr(type(part.__self__), part.__name__, None) is part.__func__
        return is_of_its_class and _is_as_made(part.__self__, client, package, visited)
    if type(part) is FunctionType:
        is_librarys = part.__globals__.get("__name__", "").partition(".")[0] == package
        return is_librarys and _is_as_made(getattr(part, "__wrapped__", client), client, package, visited)
    if type(part).__module__.partition(".")[0] != package or not hasattr(part, "__dict__"):
        return False
    for name, value in vars(part).items():
        hides_a_member = not _is_cached(part, name) and hasattr(type(part), name)
        if hides_a_member or not _is_as_made(value, client, package, visited):
            return False
    return True
