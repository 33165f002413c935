"""anthropic: a client holds an httpx client, its credentials, and each resource that has been used."""

from __future__ import annotations

import functools
from typing import Any

import anthropic
from anthropic import _base_client, _resource

import shims

from . import _clients, _sdk

_CREDENTIALS = {
    "api_key": ("ANTHROPIC_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    "auth_token": ("ANTHROPIC_AUTH_TOKEN",),
    "webhook_key": ("ANTHROPIC_WEBHOOK_SIGNING_KEY",),
    "aws_access_key": ("AWS_ACCESS_KEY_ID",),
    "aws_secret_key": ("AWS_SECRET_ACCESS_KEY",),
    "aws_session_token": ("AWS_SESSION_TOKEN",),
    "access_token": (),
    "_azure_ad_token_provider": (),
}
_TOKEN_SOURCES = ("credentials", "_token_cache", "_custom_auth")

_sdk.declare(_base_client)


def _settings(client: Any) -> dict[str, Any]:
    found = _sdk.of_client(client, "anthropic", _CREDENTIALS)
    if "_lazy_tracer" in found:
        found["_lazy_tracer"] = anthropic.NOT_GIVEN
    if found.get("_middleware_chain"):  # closures, which the library makes from `_middleware`
        found["_middleware_chain"] = functools.partial(_through_middleware, client)
    return found


def _through_middleware(client: Any, request: Any) -> Any:
    return client._build_middleware_chain()(request)


@shims.recipe(_base_client.BaseClient)
def _reduce(client: Any) -> Any:
    reduced = _clients.by_attributes(client, "anthropic", _settings(client))
    if reduced is not NotImplemented:
        _sdk.refuse_token_sources(client, _TOKEN_SOURCES)
    return reduced


@shims.identity(_base_client.BaseClient)
def _identity(client: Any) -> Any:
    return {name: value for name, value in _settings(client).items() if name not in _TOKEN_SOURCES}


@shims.identity(_resource.SyncAPIResource)
@shims.identity(_resource.AsyncAPIResource)
def _of_resource(resource: Any) -> dict[str, Any]:
    return _sdk.attributes(resource, resource._client, "anthropic")


@shims.recipe(_resource.SyncAPIResource)
@shims.recipe(_resource.AsyncAPIResource)
def _reduce_resource(resource: Any) -> Any:
    return _clients.by_attributes(resource, "anthropic", _of_resource(resource))


def install() -> None:
    _sdk.install(_base_client)


def sample() -> Any:
    return anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:9")
