"""openai: a client holds an httpx client, its credentials, and each resource that has been used."""

from __future__ import annotations

import sys
from typing import Any

import openai
from openai import _base_client, _resource

import shims
from shims import kit

from . import _clients, _sdk

_CREDENTIALS = {
    "api_key": ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"),
    "admin_api_key": ("OPENAI_ADMIN_KEY",),
    "webhook_secret": ("OPENAI_WEBHOOK_SECRET",),
    "_azure_ad_token": ("AZURE_OPENAI_AD_TOKEN",),
    "_api_key_provider": (),
    "_azure_ad_token_provider": (),
}
_TOKEN_SOURCES = (
    *("workload_identity", "_workload_identity_auth", "_provider", "_provider_runtime"),
    *("_bedrock_provider", "_bedrock_state", "_bedrock_token_provider", "_bedrock_runtime_signature"),
)

_sdk.declare(_base_client)


def _settings(client: Any) -> dict[str, Any]:
    found = _sdk.of_client(client, "openai", _CREDENTIALS)
    azure = sys.modules.get("openai.lib.azure")  # 1.0 has none
    if found.get("_api_key_provider"):
        found["api_key"] = ""  # the provider's last answer
    elif found.get("api_key") and client.api_key == getattr(azure, "API_KEY_SENTINEL", None):
        found["api_key"] = _clients.Built(_no_key)
    if found.get("_ambient_authorizations"):
        found["_ambient_authorizations"] = _clients.Built(frozenset, [*map(kit.secret, client._ambient_authorizations)])
    return found


def _no_key() -> Any:
    """Azure's client knows this text by its address."""
    return openai.lib.azure.API_KEY_SENTINEL


@shims.recipe(_base_client.BaseClient)
def _reduce(client: Any) -> Any:
    reduced = _clients.by_attributes(client, "openai", _settings(client))
    if reduced is not NotImplemented:
        _sdk.refuse_token_sources(client, _TOKEN_SOURCES)
    return reduced


@shims.identity(_base_client.BaseClient)
def _identity(client: Any) -> Any:
    return {name: value for name, value in _settings(client).items() if name not in _TOKEN_SOURCES}


@shims.identity(_resource.SyncAPIResource)
@shims.identity(_resource.AsyncAPIResource)
def _of_resource(resource: Any) -> dict[str, Any]:
    return _sdk.attributes(resource, resource._client, "openai")


@shims.recipe(_resource.SyncAPIResource)
@shims.recipe(_resource.AsyncAPIResource)
def _reduce_resource(resource: Any) -> Any:
    return _clients.by_attributes(resource, "openai", _of_resource(resource))


def install() -> None:
    _sdk.install(_base_client)


def sample() -> Any:
    return openai.OpenAI(api_key="dummy", base_url="http://127.0.0.1:9")
