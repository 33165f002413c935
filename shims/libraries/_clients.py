"""`kit.Built`, and the small functions that clients' shims share. Pickles and keys hold this module's name."""

from __future__ import annotations

import os
from typing import Any, Callable

import shims


class Built:
    """Among a recipe's arguments, this loads as ``function(*args)``.

    The loader only looks for a `kit.secret`, a `File` or a lambda inside plain tuples, lists and dicts. With `Built`,
    an object of any other type can be made from those, as in ``Built(Headers, {"api-key": kit.secret(key)})``.
    """

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function = function
        self.args = args


@shims.recipe(Built)
def _reduce(built: Built) -> Any:
    return built.function, built.args


def joined(*parts: str) -> str:
    return "".join(parts)


def quoted(password: str | bytes) -> str:
    """A password as it stands in a URL. One that is given as bytes is quoted already."""
    from urllib.parse import quote

    return quote(password, safe="%+" if isinstance(password, bytes) else "")


def absolute(path: Any, folder: str = "") -> Any:
    """The same place for a process in any working folder. A relative path starts at ``folder``, or else here.

    Options that take a path also take other values, such as ``True`` or an abstract socket's name. Those stay.
    """
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text or text.startswith(("\0", "~", "$")) or os.path.isabs(text):
        return path
    return os.path.join(folder or os.getcwd(), text)
