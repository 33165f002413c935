"""requests: the pickles of a Session and of an adapter keep a fixed list of attributes.

So they lose what users add, such as a base URL or an adapter's timeout, and two that differ in those have one key.
A session's pickle also holds its credentials, and the time of its last request.
"""

from __future__ import annotations

import copy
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

from ._clients import marked, needs_environment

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
    """Those attributes of a session or an adapter that hold a credential, with each credential marked."""
    attributes = {**obj.__getstate__(), **_added(obj)}
    found: dict[str, Any] = {}
    sent: list[str] = []  # the credentials among the settings, without a scheme such as "Bearer"
    maybe_sent: list[str] = []  # the same for the other settings
    for name in ("headers", "params", "proxies"):
        settings: Any = attributes.get(name)
        if type(settings) in (dict, CaseInsensitiveDict):
            entries = {key: marked(key, value) for key, value in settings.items()}
            if entries != dict(settings):
                found[name] = kit.Built(type(settings), entries)
            for key, value in settings.items():
                words = sent if kit.is_credential(key) else maybe_sent
                words += str(value).split()[-1:]
    auth = attributes.get("auth")
    if type(auth) is tuple and len(auth) == 2:
        found["auth"] = _login(*auth)
    for name, value in attributes.items():
        if type(value) is str and (value in sent or kit.is_credential(name)):  # as a subclass keeps its `token`
            found[name] = kit.secret(value)
        elif type(value) is str and value in maybe_sent:
            found[name] = kit.secret(value, counts=True)
    return found


def _cookies(obj: Any) -> dict[str, Any]:
    """The session's jar with its values marked, if the environment holds any of them."""
    jar = vars(obj).get("cookies")
    if type(jar) is not RequestsCookieJar:
        return {}
    cookies = [copy.copy(cookie) for cookie in jar]
    for cookie in cookies:
        cookie.value = kit.secret(cookie.value, counts=True)
    if not needs_environment([cookie.value for cookie in cookies]):
        return {}
    return {"cookies": kit.Built(_jar, {**jar.__getstate__(), "_cookies": None}, cookies)}


def _jar(state: dict[str, Any], cookies: list[Any]) -> Any:
    jar = RequestsCookieJar()
    jar.__setstate__({**state, "_cookies": {}})
    for cookie in cookies:
        CookieJar.set_cookie(jar, cookie)  # the subclass's own method edits quoted values
    return jar


@shims.identity(requests.Session, unless_getstate=True)
@shims.identity(HTTPAdapter, unless_getstate=True)
def _identity(obj: Any) -> Any:
    return {**obj.__getstate__(), **_added(obj), **_credentials(obj)}


@shims.recipe(requests.Session, unless_getstate=True)
@shims.recipe(HTTPAdapter, unless_getstate=True)
def _reduce(obj: Any) -> Any:
    added, credentials, cookies = _added(obj), _credentials(obj), _cookies(obj)
    if not added and not cookies and not needs_environment(credentials):
        return NotImplemented
    credentials.update(cookies)
    state = {name: value for name, value in obj.__getstate__().items() if name not in credentials}
    others = {}
    for name, value in added.items():
        # `session.get = partial(session.get, timeout=5)` leads back to the session, which only a state may do.
        if isinstance(value, (functools.partial, types.MethodType)):
            state[name] = value
        elif name not in credentials:
            others[name] = value
    return _with_attributes, (type(obj), credentials, kit.carry(obj, others)), state


def _with_attributes(cls: type, credentials: dict[str, Any], others: dict[str, Any]) -> Any:
    credentials = copy.deepcopy(credentials)  # `copy.copy` hands a `kit.Built` over as it is
    return kit.with_attributes(kit.blank, (cls,), {**credentials, **kit.carried(others)})


@shims.recipe(HTTPBasicAuth, unless_getstate=True)
@shims.recipe(HTTPDigestAuth, unless_getstate=True)
def _reduce_auth(auth: Any) -> Any:
    attributes = kit.attributes(auth)
    if kit.slots(auth) or not attributes.keys() >= {"username", "password"}:
        return NotImplemented
    attributes["username"], attributes["password"] = _login(auth.username, auth.password)
    if isinstance(auth, HTTPDigestAuth):  # the server's last challenge, which each new thread asks for again
        attributes["_thread_local"] = kit.Built(threading.local)
    return kit.blank, (type(auth),), attributes


def sample() -> Any:
    session = requests.Session()
    session.auth = HTTPDigestAuth("user", "password")
    return session
