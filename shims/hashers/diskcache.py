"""diskcache's key for a memoized call is the pickle of its arguments, which for a spaCy pipeline differs in every run.

An argument that is shimmed, or that would be pickled with a shimmed object inside, gives its fingerprint instead. All
other arguments, and the keys that a program passes to `get` and `set`, stay as they were.
"""

from __future__ import annotations

import functools
import sys

from .._base import replacements

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_PLAIN = frozenset(map(id, (type(None), bool, int, float, str, bytes)))


def install() -> None:
    package: Any = sys.modules["diskcache"]
    for name in ("Cache", "FanoutCache", "DjangoCache"):  # an Index asks its Cache
        cls: Any = getattr(package, name, None)
        if hasattr(cls, "memoize"):
            replacements.wrap(cls, "memoize", _memoize)
    if hasattr(package, "memoize_stampede"):
        replacements.wrap(package.recipes, "memoize_stampede", _memoize)


def _memoize(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return replacements.guarded(original(*args, **kwargs), _decorate, "diskcache's memoize")


def _decorate(original: Any, func: Any) -> Any:
    memoized = original(func)
    if hasattr(memoized, "__cache_key__"):  # which it looks up at each call
        memoized.__cache_key__ = _wrap_key(memoized.__cache_key__, func)
    return memoized


def _wrap_key(original: Callable[..., Any], function: Any) -> Callable[..., Any]:
    @functools.wraps(original)
    def cache_key(*args: Any, **kwargs: Any) -> Any:
        key = original(*args, **kwargs)
        if type(key) is not tuple or _PLAIN.issuperset(map(id, map(type, key))):
            return key
        try:
            from .._base.guard import Guard
        except ImportError:  # cloudpickle has sent the function, and this with it, to a worker that lacks shims
            return key
        with Guard("diskcache's memoize"):
            from ._common import Keys, pickles_shimmed

            keys = Keys("diskcache", [function], (args, kwargs))
            made = (id(type(part)) not in _PLAIN and pickles_shimmed(part) and keys.of(part) for part in key)
            # Interned, as a pickle tells one string that is used twice from two equal ones.
            return tuple(sys.intern(ours) if ours else part for ours, part in zip(made, key))
        return key

    return cache_key
