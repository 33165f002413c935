"""openai: a client holds an httpx client, its credentials, and each resource that has been used."""

from __future__ import annotations

import sys
from typing import Any

import openai

import shims
from shims import kit

from . import _sdk


def _adjust(client: Any, settings: dict[str, Any]) -> None:
    azure = sys.modules.get("openai.lib.azure")  # 1.0 has none
    if settings.get("_api_key_provider"):
        settings["api_key"] = ""  # it is only the provider's last answer
    elif settings.get("api_key") and client.api_key == getattr(azure, "API_KEY_SENTINEL", None):
        settings["api_key"] = kit.Built(_no_key)
    if settings.get("_ambient_authorizations"):
        secrets = [kit.secret(value) for value in client._ambient_authorizations]
        settings["_ambient_authorizations"] = kit.Built(frozenset, secrets)


def _no_key() -> Any:
    """Azure's client compares this text with `is`, so a copy needs the very object."""
    return openai.lib.azure.API_KEY_SENTINEL


_sdk.declare(
    __name__,
    "openai",
    credentials={
        "api_key": ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"),
        "admin_api_key": ("OPENAI_ADMIN_KEY",),
        "webhook_secret": ("OPENAI_WEBHOOK_SECRET",),
        "_azure_ad_token": ("AZURE_OPENAI_AD_TOKEN",),
        "_api_key_provider": (),
        "_azure_ad_token_provider": (),
    },
    token_sources=(
        *("workload_identity", "_workload_identity_auth", "_provider", "_provider_runtime"),
        *("_bedrock_provider", "_bedrock_state", "_bedrock_token_provider", "_bedrock_runtime_signature"),
    ),
    adjust=_adjust,
)


@shims.settings
def _settings() -> dict[str, Any]:
    """Where ``openai.chat`` and its kin send their requests, and with what."""
    names = ("base_url", "azure_endpoint", "api_version", "default_headers", "default_query")
    given = {name: vars(openai)[name] for name in names if vars(openai).get(name)}
    return {
        f"openai.{name}": kit.mark_secrets(value if hasattr(value, "items") else str(value))
        for name, value in given.items()
    }


def install() -> None:
    _sdk.install("openai")


def sample() -> Any:
    return openai.OpenAI(api_key="dummy", base_url="http://127.0.0.1:9")
