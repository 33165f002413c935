"""Keeping a client's API key or password out of cache keys and, where possible, out of pickles.

A shim marks a credential with `secret`. The fingerprint ignores a marked value. When the value is pickled, the
environment is searched for it. If a variable holds it, the pickle gets only the variable's name, and the loading
process reads its own variable of that name. Otherwise the pickle gets the value itself.

    the credential   the environment                     what the pickle holds
    "sk-1"           API_KEY=sk-1                        ("API_KEY", "")
    "Bearer sk-1"    API_KEY=sk-1                        ("API_KEY", "Bearer ")
    "p@ss"           DB_URL=postgres://me:p%40ss@host    ("DB_URL", None)

A value as short as "sk-1" is only looked for in the variables that the shim names.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from .._base.errors import ShimsError

_MIN_TELLING_LENGTH = 16  # a shorter text, such as "postgres", may be in some unrelated variable by chance


class Secret:
    """A value that is marked as a credential, with the environment variables that its library reads it from."""

    def __init__(self, value: object, variables: tuple[str, ...]) -> None:
        self.value = value
        self.variables = variables

    def __repr__(self) -> str:
        return "<a credential>"


class CredentialSource(NamedTuple):
    """How to get a credential from the environment. These are the arguments of `read`."""

    variable: str
    before: str | None  # the text in front of the variable's value. None means the password of the URL in the variable.


def secret(value: Any, *variables: str) -> Any:
    """A credential, for a recipe or an identity. It loads as ``value``. The library reads it from ``variables``."""
    return Secret(value, variables) if value else value


def source_of(credential: Secret) -> CredentialSource | None:
    """Where the environment holds the credential, if it does. The variables that the shim names are tried first."""
    value = credential.value
    if not isinstance(value, str):
        return None
    named = [variable for variable in credential.variables if os.environ.get(variable)]
    others = sorted(variable for variable, text in os.environ.items() if len(text) >= _MIN_TELLING_LENGTH)
    for variable in named + others:
        text = os.environ[variable]
        if value == text or value.endswith(f" {text}"):
            return CredentialSource(variable, before=value[: -len(text)])
        if "://" in text and "@" in text and _password_in(text) == value:
            return CredentialSource(variable, before=None)
    return None


def read(variable: str, before: str | None) -> str:
    """The credential that a `CredentialSource` describes, from the environment of this process."""
    text = os.environ.get(variable)
    if not text:
        credential = ""
    elif before is None:
        credential = _password_in(text)
    else:
        credential = before + text
    if not credential:
        raise ShimsError(f"its credential came from ${variable}, and so was not pickled. Set that variable here too.")
    return credential


def _password_in(url: str) -> str:
    from urllib.parse import unquote

    _scheme, _, rest = url.partition("://")
    login, _, _host = rest.rpartition("@")
    _user, _, password = login.partition(":")
    return unquote(password)
