"""aiohttp: its errors can't leave a worker, as they hold read-only views of headers and the responses of redirects.

A ClientSession belongs to one event loop. It has a key, but no pickle.
"""

from __future__ import annotations

import copy
import gc
from typing import Any

import aiohttp
import multidict

import shims
from shims import kit

from ._headers import marked

# Headers and requests


def _viewed(proxy: Any) -> Any:
    """The multidict that a proxy shows, so that a copy goes on showing changes to that one's copy."""
    for part in gc.get_referents(proxy):
        if isinstance(part, multidict.MultiDict):
            return part
    return proxy.copy()


@shims.recipe(multidict.MultiDictProxy)
def _reduce_proxy(proxy: Any) -> Any:
    return kit.Direct(type(proxy), (_viewed(proxy),))


@shims.identity(multidict.MultiDictProxy)
def _identity_of_proxy(proxy: Any) -> Any:
    return {"items": list(proxy.items())}


@shims.identity(multidict.CIMultiDictProxy)
def _identity_of_headers(headers: Any) -> Any:
    return {"items": _marked(headers)}


def _marked(headers: Any) -> list[tuple[str, Any]]:
    return [(str(name), marked(name, value)) for name, value in headers.items()]


@shims.recipe(multidict.CIMultiDictProxy)
def _reduce_headers(headers: Any) -> Any:
    items = _marked(headers)
    if items != list(headers.items()):
        return _headers, (type(headers), items)
    return _reduce_proxy(headers)


def _headers(cls: Any, items: list[tuple[str, Any]]) -> Any:
    return cls(multidict.CIMultiDict(items))


def _url(url: Any) -> Any:
    """A yarl URL, with its credentials marked."""
    text = kit.mark_secrets(str(url))
    return url if type(text) is str else kit.Built(_encoded_url, type(url), text)


def _encoded_url(cls: Any, text: str) -> Any:
    return cls(text, encoded=True)


@shims.recipe(aiohttp.RequestInfo)
def _reduce_request(request: Any) -> Any:
    return _request, (type(request), _url(request.url), request.method, request.headers, _url(request.real_url))


def _request(cls: Any, url: Any, method: str, headers: Any, real_url: Any) -> Any:
    url, real_url = copy.deepcopy((url, real_url))  # `copy.copy` hands a `kit.Built` over as it is
    return cls(url, method, headers, real_url)


# Responses, which are an error's `history`

# What ties a response to its event loop and its connection. A response that is finished has no more use for those.
_TIES = ["_loop", "_session", "_connection", "_protocol", "_continue", "_upload_complete", "_timer"]
_TIES += ["_writer", "_ClientResponse__writer", "_stream_writer"]


@shims.recipe(aiohttp.ClientResponse, unless_getstate=True)
def _reduce_response(response: Any) -> Any:
    content = response.content
    if not response.closed or not (content.exception() or content.at_eof()):
        raise shims.ShimsError("its body has not been read. Await its read(), or call release().")
    attributes = kit.attributes(response, (*_TIES, "content", "_cache", "_traces"))
    attributes.update(_url=_url(response._url), _real_url=_url(response._real_url))
    if getattr(attributes.get("_resolve_charset"), "__module__", None) == "aiohttp.client":
        del attributes["_resolve_charset"]  # a lambda, and the same as the class's default
    return _response, (type(response), attributes)


def _response(cls: type, attributes: dict[str, Any]) -> Any:
    content = kit.blank(aiohttp.StreamReader)
    content._exception = aiohttp.ClientConnectionError("Connection closed")
    return kit.blank(cls, {**dict.fromkeys(_TIES), **attributes, "content": content, "_cache": {}, "_traces": []})


# Sessions

# A connector's connections, the names that it has looked up, and their timers.
_IN_USE = {"_loop", "_factory", "_conns", "_acquired", "_acquired_per_host", "_waiters", "_placeholder_future"}
_IN_USE |= {"_cleanup_handle", "_cleanup_closed_handle", "_cleanup_closed_transports", "_source_traceback"}
_IN_USE |= {"_cached_hosts", "_throttle_dns_events", "_throttle_dns_futures", "_resolve_host_tasks"}


@shims.recipe(aiohttp.ClientSession, unless_getstate=True)
def _reduce_session(session: Any) -> Any:
    raise shims.ShimsError("it belongs to an event loop of this process. Create it in the coroutine that uses it.")


@shims.identity(aiohttp.ClientSession, unless_getstate=True)
def _identity_of_session(session: Any) -> Any:
    fields = {**kit.attributes(session, _IN_USE), **kit.slots(session)}
    fields["_default_headers"] = _marked(session.headers)
    for name in ("_default_auth", "_default_proxy_auth"):
        auth = fields.get(name)
        if auth is not None:
            fields[name] = auth.login if auth.password else ""  # some services take a key as the user's name
    for name in ("_base_url", "_base_url_origin", "_default_proxy"):
        if fields.get(name) is not None:
            fields[name] = kit.mark_secrets(str(fields[name]))
    return fields


@shims.identity(aiohttp.BaseConnector, unless_getstate=True)
def _identity_of_connector(connector: Any) -> Any:
    fields = kit.attributes(connector, _IN_USE)
    context: Any = fields.get("_ssl")
    if hasattr(context, "verify_mode"):  # certificates say whom to trust, not what is asked
        fields["_ssl"] = context.verify_mode, context.check_hostname
    return fields


shims.noise(aiohttp.ThreadedResolver, "the event loop", "_loop", unless=())
shims.noise(aiohttp.DummyCookieJar, "the event loop", "_loop", unless=())
shims.noise(
    aiohttp.CookieJar,
    "the event loop, and an index of the cookies by their use and their expiry",
    *("_loop", "_morsel_cache", "_expire_heap", "_next_expiration", "_access_generations", "_next_access_generation"),
    unless=(),
)


@shims.identity(aiohttp.CookieJar, unless_getstate=True)
def _identity_of_jar(jar: Any) -> Any:
    """Each request leaves an empty entry for the domains that it looked up."""
    return {**kit.attributes(jar), "_cookies": {place: found for place, found in jar._cookies.items() if found}}


def sample() -> Any:
    return multidict.CIMultiDictProxy(multidict.CIMultiDict(Accept="text/plain"))
