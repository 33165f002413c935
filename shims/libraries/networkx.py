"""NetworkX: a graph stores each view of itself, such as `nodes`, when that is first asked for."""

from __future__ import annotations

from typing import Any

import networkx

import shims


@shims.identity(networkx.Graph, unless_getstate=True)
def _graph(graph: Any) -> Any:
    """Not noise, which would count again for all code that reads `graph.nodes`."""
    return {name: value for name, value in vars(graph).items() if not _is_stored_view(graph, name, value)}


def _is_stored_view(graph: Any, name: str, value: Any) -> bool:
    make = getattr(getattr(type(graph), name, None), "func", None)  # of a cached_property
    return getattr(make, "__module__", "").startswith("networkx.") and type(value) is type(make(graph))  # type: ignore[misc]


shims.noise(networkx.Graph, "the same graph, converted for a backend", "__networkx_cache__", unless=())
