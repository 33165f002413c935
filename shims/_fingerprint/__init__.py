"""The fingerprint: `walk` turns an object into a graph of parts, and `hash_graph` gives each node its digest."""

from __future__ import annotations

from .graph_hash import hash_graph
from .walk import Walk


def fingerprint(obj: object) -> str:
    """A hash of all that decides how ``obj`` behaves, as 32 hex digits; the same in every process.

    Raises `ShimsError`, with the path to it, if some part can't be read.
    """
    with Walk(obj) as walk:
        return hash_graph(walk).hex()
