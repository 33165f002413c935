"""anthropic: a client holds an httpx client, its credentials, and each resource that has been used."""

from __future__ import annotations

import functools
from typing import Any

import anthropic

from . import _sdk


def _adjust(client: Any, settings: dict[str, Any]) -> None:
    if "_lazy_tracer" in settings:
        settings["_lazy_tracer"] = anthropic.NOT_GIVEN
    if settings.get("_middleware_chain"):  # closures, which the library makes from `_middleware`
        settings["_middleware_chain"] = functools.partial(_through_middleware, client)


def _through_middleware(client: Any, request: Any) -> Any:
    return client._build_middleware_chain()(request)


_sdk.declare(
    __name__,
    "anthropic",
    credentials={
        "api_key": ("ANTHROPIC_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
        "auth_token": ("ANTHROPIC_AUTH_TOKEN",),
        "webhook_key": ("ANTHROPIC_WEBHOOK_SIGNING_KEY",),
        "aws_access_key": ("AWS_ACCESS_KEY_ID",),
        "aws_secret_key": ("AWS_SECRET_ACCESS_KEY",),
        "aws_session_token": ("AWS_SESSION_TOKEN",),
        "access_token": (),
        "_azure_ad_token_provider": (),
    },
    token_sources=("credentials", "_token_cache", "_custom_auth"),
    adjust=_adjust,
)


def install() -> None:
    _sdk.install("anthropic")


def sample() -> Any:
    return anthropic.Anthropic(api_key="dummy", base_url="http://127.0.0.1:9")
