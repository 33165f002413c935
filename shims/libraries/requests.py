"""requests: the pickles of a Session and of an adapter keep a fixed list of attributes.

So they lose what users add, such as a base URL or an adapter's timeout, and two that differ in those have one key.
A session's pickle also holds the time of its last request, and its credentials. Those stay in the pickle, as programs
count on that to hand them to their workers, but they don't count in the key.
"""

from __future__ import annotations

import functools
import threading
import types
from http.cookiejar import CookieJar, CookiePolicy
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth, HTTPDigestAuth
from requests.cookies import RequestsCookieJar
from requests.structures import CaseInsensitiveDict

import shims
from shims import kit

_CLOCK = "the time of the last request"
shims.noise(RequestsCookieJar, _CLOCK, "_now")
shims.noise(CookieJar, _CLOCK, "_now", inside=requests.Session)
shims.noise(CookiePolicy, _CLOCK, "_now", inside=RequestsCookieJar)
shims.noise(CookiePolicy, _CLOCK, "_now", inside=requests.Session)

_POOLS = ("poolmanager", "proxy_manager")  # an adapter's connections, which its `__setstate__` makes anew


def _login(user: Any, password: Any) -> tuple[Any, Any]:
    """A name without a password is a key. With one it may be a key too, as in ``(key, "X")``."""
    return kit.secret(user, counts=bool(password)), kit.secret(password)


def _added(obj: Any) -> dict[str, Any]:
    """The attributes that the library's pickle of a session or an adapter leaves out."""
    rebuilt = _POOLS if isinstance(obj, HTTPAdapter) else ()
    return {**kit.attributes(obj, (*obj.__attrs__, *rebuilt)), **kit.slots(obj)}


def _credentials(obj: Any) -> dict[str, Any]:
    """Those attributes of a session or an adapter that may hold a credential, with each credential marked."""
    attributes = {**obj.__getstate__(), **_added(obj)}
    found: dict[str, Any] = {}
    sent: list[str] = []  # the credentials among the settings, without a scheme such as "Bearer"
    for name in ("headers", "params", "proxies"):
        settings: Any = attributes.get(name)
        if type(settings) in (dict, CaseInsensitiveDict):
            found[name] = kit.Built(type(settings), kit.mark_secrets(settings))
            sent += [word for key in settings if kit.is_credential(key) for word in str(settings[key]).split()[-1:]]
    auth = attributes.get("auth")
    if type(auth) is tuple and len(auth) == 2:
        found["auth"] = _login(*auth)
    for name, value in attributes.items():
        if type(value) is str and (value in sent or kit.is_credential(name)):  # as a subclass keeps its `token`
            found[name] = kit.secret(value)
    return found


@shims.identity(requests.Session, unless_getstate=True)
@shims.identity(HTTPAdapter, unless_getstate=True)
def _identity(obj: Any) -> Any:
    return {**obj.__getstate__(), **_added(obj), **_credentials(obj)}


@shims.recipe(requests.Session, unless_getstate=True)
@shims.recipe(HTTPAdapter, unless_getstate=True)
def _reduce(obj: Any) -> Any:
    added = _added(obj)
    if not added:
        return NotImplemented
    # `session.get = partial(session.get, timeout=5)` leads back to the session, which only a state may do.
    bound = {name: value for name, value in added.items() if isinstance(value, (functools.partial, types.MethodType))}
    others = {name: value for name, value in added.items() if name not in bound}
    return _with_attributes, (type(obj), kit.carry(obj, others)), {**obj.__getstate__(), **bound}


def _with_attributes(cls: type, attributes: dict[str, Any]) -> Any:
    return kit.with_attributes(kit.blank, (cls,), kit.carried(attributes))


@shims.identity(HTTPBasicAuth, unless_getstate=True)
@shims.identity(HTTPDigestAuth, unless_getstate=True)
def _auth(auth: Any) -> Any:
    attributes = kit.attributes(auth, ["_thread_local"])  # the server's last challenge, which each thread asks for anew
    if kit.slots(auth) or not attributes.keys() >= {"username", "password"}:
        return NotImplemented
    attributes["username"], attributes["password"] = _login(auth.username, auth.password)
    return attributes


@shims.recipe(HTTPDigestAuth, unless_getstate=True)
def _reduce_digest_auth(auth: Any) -> Any:
    attributes = _auth(auth)
    if attributes is NotImplemented:
        return NotImplemented
    return kit.blank, (type(auth),), {**attributes, "_thread_local": kit.Built(threading.local)}


def sample() -> Any:
    session = requests.Session()
    session.auth = HTTPDigestAuth("user", "password")
    return session
