"""What openai and anthropic share: one generator writes both, around an httpx client."""

from __future__ import annotations

import functools
import sys
from types import FunctionType, MethodType
from typing import Any

import shims
from shims import kit

from . import _clients, _httpx


class _OnFirstUse:
    """For the views that older versions build with each client and resource, out of closures."""

    def __init__(self, cls: type, client: Any) -> None:
        self._cls, self._client = cls, client

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._cls(self._client), name)


def _is_cached(owner: object, name: str) -> bool:
    return isinstance(getattr(type(owner), name, None), functools.cached_property)


def _is_as_made(part: Any, client: Any, package: str, seen: set[int]) -> bool:
    """Whether all of a resource is the library's own. Tracing tools put their wrappers in the place of its methods."""
    if part is client or id(part) in seen:
        return True
    seen.add(id(part))
    if type(part) is MethodType:
        is_own = getattr(type(part.__self__), part.__name__, None) is part.__func__
        return is_own and _is_as_made(part.__self__, client, package, seen)
    if type(part) is FunctionType:
        is_own = part.__globals__.get("__name__", "").partition(".")[0] == package
        return is_own and _is_as_made(getattr(part, "__wrapped__", client), client, package, seen)
    if type(part).__module__.partition(".")[0] != package or not hasattr(part, "__dict__"):
        return False
    return all(
        (_is_cached(part, name) or not hasattr(type(part), name)) and _is_as_made(value, client, package, seen)
        for name, value in vars(part).items()
    )


def attributes(obj: Any, client: Any, package: str) -> dict[str, Any]:
    """Without the resources that it has made on first use, and would make again."""
    found = {
        name: value
        for name, value in vars(obj).items()
        if not (_is_cached(obj, name) and _is_as_made(value, client, package, set()))
    }
    for name in ("with_raw_response", "with_streaming_response"):
        if name in found and _is_as_made(found[name], client, package, set()):
            found[name] = _OnFirstUse(type(found[name]), obj)
    return found


def of_client(client: Any, package: str, credentials: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """``credentials`` gives, for each attribute that holds one, the variables that the library reads it from."""
    found: dict[str, Any] = {**attributes(client, client, package), "_platform": None}  # found out on first use
    for name, value in found.items():
        if name in credentials:
            found[name] = kit.secret(value, *credentials[name])
        elif name in ("_custom_headers", "_custom_query"):
            found[name] = _clients.Built(dict, _clients.marked(value))
        elif type(value).__name__ == "URL" and type(value).__module__ in ("httpx", "httpx2"):
            found[name] = _httpx.url(value)
    return found


def refuse_token_sources(client: Any, names: tuple[str, ...]) -> None:
    if any(vars(client).get(name) is not None for name in names):
        raise shims.ShimsError(
            "it gets its tokens from a provider whose state can't be copied. "
            "Give it a key or a token, or create it inside the function."
        )


def _transports(base_client: Any) -> list[str]:
    """The packages that this version sends its requests with."""
    return [name for name in ("httpx", "httpx2") if vars(base_client).get(name) is sys.modules.get(name, False)]


def declare(base_client: Any) -> None:
    for package in _transports(base_client):
        _httpx.declare(package)
        for cls in (sys.modules[package].Client, sys.modules[package].AsyncClient):
            why = "an API's answers don't depend on the cookies that its load balancer sets"
            shims.noise(cls, why, "_cookies", inside=base_client.BaseClient)


def install(base_client: Any) -> None:
    for package in _transports(base_client):
        _httpx.install(package)
        # Importing the SDK renames this class as its own, so other clients' keys and pickles would depend on that.
        kit.put(sys.modules[package].Timeout, "__module__", package)
