"""Which connections may have been seeded, as by ``select setseed(0.5)``.

No query can read the state of a connection's generator without drawing from it. So the text of each query is looked at,
and a connection that has met that function is refused.
"""

from __future__ import annotations

import re
from typing import Any, Callable

import duckdb

import shims
from shims import kit

_QUERIES = ("sql", "query", "from_query", "execute", "executemany")
_CALL = re.compile(r"""(?i)\bsetseed"?\s*\(""")

_seeded: kit.Records[bool] = kit.Records()


def refuse_if_seeded(connection: Any) -> None:
    if _seeded.get(connection):
        raise shims.ShimsError(
            "it was given a seed, and the state of its generator can't be read. "
            "Call setseed inside the function, on a cursor() of this connection."
        )


def _seeds(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    query = args[0] if args else kwargs.get("query")
    text = getattr(query, "query", query)  # of a `Statement`
    return isinstance(text, str) and _CALL.search(text) is not None


def watch(default_connection: Callable[[], Any]) -> None:
    def of_connection(original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _seeds(args, kwargs):
            _seeded.set(connection, True)
        return original(connection, *args, **kwargs)

    def of_module(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _seeds(args, kwargs):
            _seeded.set(kwargs.get("connection") or default_connection(), True)
        return original(*args, **kwargs)

    if duckdb.__version__.startswith(("0.", "1.0.")):  # these take a frame's locals for a dict, and crash on a view
        return
    for name in _QUERIES:
        kit.around(duckdb.DuckDBPyConnection, name, sees_caller=True)(of_connection)
        kit.around(duckdb, name, sees_caller=True)(of_module)
