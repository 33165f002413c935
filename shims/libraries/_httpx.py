"""httpx and its fork httpx2: a client holds locks, open connections and an SSL context, which can't be read back.

A client is its attributes. Only its transport is made anew, from the arguments that it was given.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import importlib
import os
import sys
from typing import Any

import shims
from shims import kit

from ._clients import absolute
from ._headers import marked

_TRANSPORTS = ("HTTPTransport", "AsyncHTTPTransport")
_CLIENTS = ("Client", "AsyncClient")
# A pool's connections and what guards them; and the way in which it opens sockets, chosen on first use.
_IN_USE = ("_connections", "_requests", "_pool", "_optional_thread_lock", "_pool_lock", "_network_backend")
_JAR = ("_cookies", "_cookies_lock", "_policy", "_now", "_next_expiry")  # the last two are readings of the clock

_given: kit.Records[tuple[int, dict[str, Any]]] = kit.Records()  # the id of a transport's pool, and its arguments


def _library(obj: object) -> Any:
    """The module httpx or httpx2, whichever the object's class derives from."""
    packages = (cls.__module__.partition(".")[0] for cls in type(obj).__mro__[::-1])
    return sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))]


def url(value: Any) -> kit.Built:
    """An httpx URL, with its credentials marked."""
    return kit.Built(type(value), kit.mark_secrets(str(value)))


def _headers(headers: Any) -> kit.Built:
    pairs = [(name, marked(name.decode("latin-1"), value)) for name, value in headers.raw]
    return kit.Built(type(headers), pairs, _chosen_encoding(headers))


def _chosen_encoding(headers: Any) -> str | None:
    """None for the encoding that the headers work out by themselves, and keep, when they are first read."""
    worked_out = _library(headers).Headers(headers.raw).encoding
    return None if headers._encoding == worked_out else headers._encoding


def _identity_of_headers(headers: Any) -> Any:
    return {**kit.attributes(headers, ("_list", "_encoding")), **kit.slots(headers), "items": _headers(headers).args}


def _login(user: bytes, password: bytes) -> tuple[Any, ...]:
    """A name without a password is a key. With one it may be a key too, as in ``(key, "X")``."""
    return kit.secret(user, counts=bool(password)), kit.secret(password)


def _auth(auth: Any, library: Any) -> Any:
    if type(auth) is library.BasicAuth:
        user, _, password = base64.b64decode(auth._auth_header.split()[1]).partition(b":")
        return kit.Built(type(auth), *_login(user, password))
    if type(auth) is library.DigestAuth:
        return kit.Built(type(auth), *_login(auth._username, auth._password))
    if isinstance(auth, library.BasicAuth) and "_auth_header" in vars(auth) and not kit.slots(auth):
        header = kit.secret(auth._auth_header, counts=True)
        return kit.Built(kit.blank, type(auth), {**vars(auth), "_auth_header": header})
    return kit.secret(auth) if type(auth) is getattr(library, "NetRCAuth", None) else auth


def _cookies(cls: Any, jar: Any, policy: Any, cookies: list[Any]) -> Any:
    made = kit.construct(jar[0], importlib.import_module("http.cookiejar").CookieJar, policy)
    vars(made).update(jar[1])
    for cookie in cookies:
        made.set_cookie(cookie)
    return cls(made)


def _cookie(cookie: Any) -> Any:
    value = kit.secret(cookie.value, counts=True)
    return cookie if value is cookie.value else kit.Built(kit.blank, type(cookie), {**vars(cookie), "value": value})


def _reduce_cookies(cookies: Any) -> Any:
    jar = cookies.jar
    policy = kit.Built(kit.blank, type(jar._policy), kit.attributes(jar._policy, ("_now",)))
    arguments = type(cookies), (type(jar), kit.attributes(jar, _JAR)), policy, list(map(_cookie, jar))
    return _cookies, arguments, kit.state(cookies, ("jar",))


def _settings(client: Any) -> dict[str, Any]:
    """A client's attributes, with its credentials marked, and without the traces that use leaves."""
    library = _library(client)
    rebuild_cookies, cookies, _ = _reduce_cookies(client._cookies)
    params = [(name, marked(name, value)) for name, value in client._params.multi_items()]
    return {
        **vars(client),
        "_base_url": url(client._base_url),
        "_auth": _auth(client._auth, library),
        "_params": kit.Built(type(client._params), params),
        "_headers": _headers(client._headers),
        "_cookies": kit.Built(rebuild_cookies, *cookies),
        "_state": client._state if client.is_closed else type(client._state).UNOPENED,
    }


def as_state(obj: object, attributes: dict[str, Any]) -> Any:
    """These attributes and the object's slots, as a recipe's state. Unlike arguments, a state may lead back to it."""
    slots = kit.slots(obj)
    return (attributes, slots) if slots else attributes


def _reduce_client(client: Any) -> Any:
    return _client, (_library(client).__name__, type(client)), as_state(client, _settings(client))


def _client(package: str, cls: type) -> Any:
    install(package)
    return kit.blank(cls)


def _proxy(cls: Any, address: Any, auth: Any, headers: Any) -> Any:
    return cls(address, auth=auth, headers=headers)


def _reduce_transport(transport: Any) -> Any:
    library = _library(transport)
    if "_pool" not in vars(transport):
        return NotImplemented
    pool, given = kit.require(_given.get(transport))
    if pool != id(transport._pool):
        raise shims.ShimsError("its connection pool was replaced. Create the client inside the function.")
    given = dict(given)
    proxy = given.get("proxy")
    if hasattr(given.get("verify"), "wrap_socket") or getattr(proxy, "ssl_context", None):
        raise shims.ShimsError(
            "it was given an SSLContext, whose certificates can't be read back. "
            "Name them in $SSL_CERT_FILE instead, or create the client inside the function."
        )
    if proxy is not None:
        if not isinstance(proxy, library.Proxy):
            proxy = library.Proxy(proxy)
        auth = proxy.auth and (kit.secret(proxy.auth[0], counts=True), kit.secret(proxy.auth[1]))
        given["proxy"] = kit.Built(_proxy, type(proxy), url(proxy.url), auth, _headers(proxy.headers))
    if isinstance(given.get("cert"), tuple):  # the certificate's path, the key's path, and the key's password
        given["cert"] = (*given["cert"][:2], *map(kit.secret, given["cert"][2:]))
    if given.get("uds"):
        given["uds"] = absolute(given["uds"])
    base = next(name for name in _TRANSPORTS if isinstance(transport, getattr(library, name)))
    return _transport, (library.__name__, base, type(transport), given), kit.state(transport, ("_pool",))


def _transport(package: str, base: str, cls: type, given: dict[str, Any]) -> Any:
    install(package)
    return kit.construct(cls, getattr(sys.modules[package], base), **given)


def _without_password(name: bytes, value: bytes) -> tuple[bytes, Any]:
    """A header for a proxy. The user's name counts, as proxies take options there, such as the country to ask from."""
    if name.lower() == b"proxy-authorization" and value.startswith(b"Basic "):
        with contextlib.suppress(ValueError):
            return name, base64.b64decode(value[len(b"Basic ") :]).partition(b":")[0]
    return name, marked(name.decode("latin-1"), value)


def _identity_of_transport(transport: Any) -> Any:
    if "_pool" not in vars(transport):
        return NotImplemented
    pool = kit.attributes(transport._pool, _IN_USE)
    for name in ("_ssl_context", "_proxy_ssl_context"):  # certificates say whom to trust, not what is asked
        pool[name] = pool.get(name) and (pool[name].verify_mode, pool[name].check_hostname)
    headers = pool.get("_proxy_headers", ())
    pool["_proxy_headers"] = [_without_password(*header) for header in headers]
    pool["_proxy_auth"] = pool.get("_proxy_auth") and pool["_proxy_auth"][0]
    if pool.get("_uds"):
        pool["_uds"] = absolute(pool["_uds"])
    backend = getattr(transport._pool, "_network_backend", None)
    pool["_network_backend"] = None if type(backend).__module__.startswith("httpcore") else backend
    return {**vars(transport), "_pool": type(transport._pool), **{f"pool.{name}": pool[name] for name in pool}}


def _remember_arguments(names: tuple[str, ...], _: None, transport: Any, /, *args: Any, **kwargs: Any) -> None:
    """Keep what a transport's constructor was given, with absolute paths. ``names`` are its parameters."""
    given = {**dict(zip(names, args)), **kwargs}
    for name in ("verify", "cert"):
        paths = given.get(name)
        if isinstance(paths, str):
            given[name] = os.path.abspath(paths)
        elif isinstance(paths, (tuple, list)):
            given[name] = (*(path and os.path.abspath(path) for path in paths[:2]), *paths[2:])
    _given.set(transport, (id(transport._pool), given))


@functools.lru_cache(maxsize=None)
def declare(package: str) -> None:
    """Several shims ask for each package, so this acts once."""
    library = importlib.import_module(package)
    shims.identity(library.Headers, unless_getstate=True)(_identity_of_headers)
    for name in _CLIENTS:
        shims.identity(getattr(library, name))(_settings)
    for name in _TRANSPORTS:
        shims.identity(getattr(library, name))(_identity_of_transport)


def install(package: str) -> None:
    library = importlib.import_module(package)
    if library.__name__ != package:  # httpx2 can take the name of httpx
        return install(library.__name__)
    declare(package)
    shims.recipe(library.Cookies, unless_getstate=True)(_reduce_cookies)
    for name in _CLIENTS:
        shims.recipe(getattr(library, name), unless_getstate=True)(_reduce_client)
    for name in _TRANSPORTS:
        cls = getattr(library, name)
        shims.recipe(cls, unless_getstate=True)(_reduce_transport)
        code = cls.__init__.__code__
        kit.after(cls, "__init__", functools.partial(_remember_arguments, code.co_varnames[1 : code.co_argcount]))
