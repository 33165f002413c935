"""`kit.Built`, and the functions that `kit.mark_secrets` gives it. Pickles and keys hold this module's name."""

from __future__ import annotations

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


def quoted(password: str) -> str:
    from urllib.parse import quote

    return quote(password, safe="")
