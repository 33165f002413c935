"""What the shims of clients share. Pickles and keys name `Built`, `joined` and `quoted` here."""

from __future__ import annotations

import re
from typing import Any, Callable, Mapping

import shims
from shims import kit

from ._handles import blank

# Headers and parameters that a standard, a driver or a large service reserves for a credential. These are whole names
# and never patterns: any other may be an option, which has to count.
_CREDENTIALS = (
    "authorization", "proxy-authorization", "api-key", "apikey", "x-api-key", "x-goog-api-key", "x-auth-token",
    "x-amz-security-token", "ocp-apim-subscription-key", "private-token", "cf-access-client-secret",
    "cf-aig-authorization", "helicone-auth", "access-token", "client-secret", "password", "passwd", "pwd",
    "sslpassword", "ssl-password", "tlscertificatekeyfilepassword", "aws-session-token",
)  # fmt: skip
_NAMES = "|".join(name.replace("-", "[-_]") for name in _CREDENTIALS)
_IN_ADDRESS = rf"(?i)^[\w+.-]+://[^:/@]*:(?P<password>[^/?#]+)(?=@)|(?:(?<=[?&;,=])|^)(?:{_NAMES})[=:]([^&;]+)"


class Built:
    """A part of a client's settings that loads as ``function(*args)``, so that it can hold a `kit.secret`."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args = function, args


@shims.recipe(Built)
def _reduce(built: Built) -> Any:
    return built.function, built.args


def address(text: Any) -> Any:
    """A URL or a connection string, with its credentials marked."""
    parts: list[Any] = []
    end = 0
    for match in re.finditer(_IN_ADDRESS, text) if type(text) is str else ():
        from urllib.parse import unquote

        group = 1 if match["password"] else 2
        hidden = Built(quoted, kit.secret(unquote(match[1]))) if group == 1 else kit.secret(match[2])
        parts += text[end : match.start(group)], hidden
        end = match.end(group)
    return Built(joined, *parts, text[end:]) if parts else text


def joined(*parts: str) -> str:
    return "".join(parts)


def quoted(password: str) -> str:
    from urllib.parse import quote

    return quote(password, safe="")


def is_credential(name: Any) -> bool:
    return isinstance(name, str) and name.lower().replace("_", "-") in _CREDENTIALS


def marked(options: Mapping[Any, Any], *credentials: str) -> dict[Any, Any]:
    """Headers, parameters or keyword arguments, with their credentials marked."""

    def mark(name: Any, value: Any) -> Any:
        if type(value) is dict:
            return marked(value)
        if type(value) is list:
            return [mark(name, each) for each in value]
        is_hidden = name in credentials or (is_credential(name) and isinstance(value, (str, bytes)))
        return kit.secret(value) if is_hidden else address(value)

    return {name: mark(name, value) for name, value in options.items()}


def by_attributes(obj: object, library: str, attributes: dict[str, Any]) -> Any:
    """The recipe of an object that is no more than these. As a state, they may lead back to it."""
    if kit.pickles_itself(obj, library):
        return NotImplemented
    slots = kit.slots(obj)
    return blank, (type(obj),), (attributes, slots) if slots else attributes
