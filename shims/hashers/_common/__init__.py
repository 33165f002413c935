"""What all hashers share. In reading order:

- `selection`: which objects get a fingerprint. Every other object must keep the key that its cache gives it.
- `sets`: an order for the sets that a cache hashes differently in each process.
- `search`: finding such objects inside other objects.
- `keys`: turning a fingerprint into a key, and what happens if an object can't be fingerprinted.

Hashers import these names from here. A function that diskcache has memoized does so even from inside a stored pickle,
so `Keys`, `pickles_shimmed` and `pickles_unstably` must stay importable from this package.
"""

from .keys import Keys, give_up, try_fingerprint
from .search import held_by, pickles_shimmed, pickles_unstably
from .selection import innermost_callable, is_shimmed, is_users_callable, needs_fingerprint

__all__ = [
    "Keys",
    "give_up",
    "held_by",
    "innermost_callable",
    "is_shimmed",
    "is_users_callable",
    "needs_fingerprint",
    "pickles_shimmed",
    "pickles_unstably",
    "try_fingerprint",
]
