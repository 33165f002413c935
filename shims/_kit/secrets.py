"""Finding the credentials among a client's settings, so that they stay out of keys and, if possible, out of pickles.

Each credential is wrapped in `kit.secret`. One that is part of a text is cut out, and the text is joined again on load:

    "postgres://ann:hunter2@db/shop"
    -> Built(joined, "postgres://ann:", Built(quoted, secret("hunter2")), "@db/shop")
"""

from __future__ import annotations

import re
from typing import Any, Mapping, overload
from urllib.parse import unquote

from .._loader.credentials import secret
from ..libraries._clients import Built, joined, quoted

# Headers and parameters that a standard, a driver or a large service reserves for a credential. These are whole names
# and never patterns: any other name may be an option, which has to count in the key.
_CREDENTIALS = (
    "authorization", "proxy-authorization", "api-key", "apikey", "x-api-key", "x-goog-api-key", "x-auth-token",
    "x-amz-security-token", "ocp-apim-subscription-key", "private-token", "cf-access-client-secret",
    "cf-aig-authorization", "helicone-auth", "access-token", "client-secret", "password", "passwd", "pwd",
    "sslpassword", "ssl-password", "tlscertificatekeyfilepassword", "aws-session-token",
)  # fmt: skip
_ANY_NAME = "|".join(name.replace("-", "[-_]") for name in _CREDENTIALS)
# These say who is asking, and so count. But some services take a key there.
_MAYBE_CREDENTIALS = ("user", "username", "cookie")
# As in "scheme://user:password@host" or "scheme://user@host", but not "scheme://host;password=p@ss".
_LOGIN = r"^[\w+.-]+://(?P<user>[^:/?#]*(?=:)|[^:/?#;=]*)(?::(?P<password>[^/?#]*))?(?=@)"
_PARAMETER = rf"(?:(?<=[?&;,=])|^)(?:{_ANY_NAME})[=:](?P<parameter>[^&;]+)"  # as in "?api_key=value" or ";PWD=value"
_IN_TEXT = f"(?i){_LOGIN}|{_PARAMETER}"
# Services also take a key in the path, as in "/bot<key>/send", or under any name in the query. The host is no key.
_IN_WEB_ADDRESS = _IN_TEXT + r"|(?<=[/=])(?<!://)(?P<word>[^/?#&;,=]{16,})"
_WEB = ("http://", "https://", "ws://", "wss://")


def is_credential(name: object) -> bool:
    """Whether a header or an option of this name holds a credential. Letter case, and "-" for "_", don't matter."""
    return isinstance(name, str) and name.lower().replace("_", "-") in _CREDENTIALS


@overload
def mark_secrets(settings: Mapping[Any, Any], *names: str) -> dict[Any, Any]: ...


@overload
def mark_secrets(settings: str) -> object: ...


def mark_secrets(settings: Any, *names: str) -> Any:
    """A URL, a connection string or a mapping of options, with `kit.secret` around each credential in it.

    ``names`` are further keys of the mapping that hold a credential. The result is for a recipe's arguments or an
    identity's fields, and loads as a plain text or dict.
    """
    if hasattr(settings, "items"):
        return {name: _mark_option(name, value, names) for name, value in settings.items()}
    return _mark_text(settings)


def _mark_option(name: object, value: object, names: tuple[str, ...]) -> object:
    if type(value) is dict:
        return mark_secrets(value)  # ``names`` are for the top level only
    if type(value) is list:
        return [_mark_option(name, item, names) for item in value]
    if name in names or (is_credential(name) and isinstance(value, (str, bytes))):
        return secret(value)
    if isinstance(name, str) and name.lower() in _MAYBE_CREDENTIALS:
        return secret(value, counts=True)
    return _mark_text(value)


def _mark_text(text: object) -> object:
    """Anything but a text with a credential in it is given back as it is."""
    if type(text) is not str:
        return text
    parts: list[object] = []
    end = 0
    for match in re.finditer(_IN_WEB_ADDRESS if text.startswith(_WEB) else _IN_TEXT, text):
        marked = {
            "user": secret(match["user"], counts=True),
            "password": match["password"] and _mark_password(match["password"]),
            "parameter": secret(match["parameter"]),
            "word": secret(match.groupdict().get("word"), counts=True),
        }
        for group, hidden in marked.items():
            if hidden and hidden != match[group]:
                parts += [text[end : match.start(group)], hidden]
                end = match.end(group)
    if not parts:
        return text
    return Built(joined, *parts, text[end:])


def _mark_password(in_url: str) -> Built:
    """A variable of the environment holds the password itself, and the URL its quoted form."""
    if "+" in in_url:  # a space to pymongo and a plus sign to others, so the copy needs this very spelling
        return Built(quoted, secret(in_url.encode()))
    return Built(quoted, secret(unquote(in_url)))
