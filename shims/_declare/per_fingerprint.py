"""Work that the identities of many objects have in common, such as numbering the children of their parent.

An identity is called once for each object. To keep a result between calls would be wrong, since the program may change
anything between two fingerprints. Within one fingerprint it doesn't, so `once` keeps a result for just that long.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any, Callable, Hashable, TypeVar

T = TypeVar("T")

# The walk sets this while it calls identities.
results: ContextVar[dict[Hashable, Any] | None] = ContextVar("results", default=None)


def once(function: Callable[..., T], *objects: object) -> T:
    """Return ``function(*objects)``. Within one fingerprint, it is called only once for the very same objects.

    Don't change the result. Outside a fingerprint, as in a recipe that pickle calls, the function is always called.
    """
    known = results.get()
    if known is None:
        return function(*objects)
    key = (function, *map(id, objects))
    if key not in known:
        known[key] = function(*objects), objects  # the objects are kept alive, so that their ids stay their own
    result: T = known[key][0]
    return result
