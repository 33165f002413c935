"""Credentials: they never count in a key, and one that the environment holds travels as the name of its variable."""

from __future__ import annotations

import os
from typing import Any

from .._base.errors import ShimsError

_TELLING = 16  # a shorter text, such as "postgres", may be in some unrelated variable by chance


class Secret:
    def __init__(self, value: Any, variables: tuple[str, ...]) -> None:
        self.value = value
        self.variables = variables

    def __repr__(self) -> str:
        return "<a credential>"


def secret(value: Any, *variables: str) -> Any:
    """A credential, for a recipe or an identity. It loads as ``value``. The library reads it from ``variables``."""
    return Secret(value, variables) if value else value


def source(credential: Secret) -> tuple[str, str | None] | None:
    """The variable that holds it, and the text before that, as in "Bearer ". None for that means a URL's password."""
    value = credential.value
    if not isinstance(value, str):
        return None
    named = [name for name in credential.variables if os.environ.get(name)]
    for name in (*named, *sorted(name for name, text in os.environ.items() if len(text) >= _TELLING)):
        text = os.environ[name]
        if value == text or value.endswith(f" {text}"):
            return name, value[: -len(text)]
        if "://" in text and "@" in text and _password(text) == value:
            return name, None
    return None


def read(name: str, before: str | None) -> str:
    text = os.environ.get(name)
    found = text and (_password(text) if before is None else before + text)
    if not found:
        raise ShimsError(f"its credential came from ${name}, and so was not pickled. Set that variable here too.")
    return found


def _password(url: str) -> str:
    from urllib.parse import unquote

    return unquote(url.partition("://")[2].rpartition("@")[0].partition(":")[2])
