"""diskcache: a memoized function's shimmed arguments count by their fingerprints.

``@cache.memoize()`` gives the function a ``__cache_key__`` attribute, and calls that attribute for each call's key. The
key is a flat tuple of the function's name and the arguments themselves, and the cache looks up the tuple's pickle. A
stemmer can't be pickled, and the pickle of a spaCy pipeline differs in every run, so that the cache never hits.

We wrap ``__cache_key__``. An argument that is shimmed, or that would be pickled with a shimmed object inside, is
replaced by its fingerprint. So is one with a set that has another order in each process.
For ``stem(stemmer, "cats")``::

    ("__main__.stem", <Stemmer>, "cats", None)          # diskcache's key
    ("__main__.stem", "shims 5f0e...", "cats", None)    # ours

All other arguments, and the keys that a program passes to ``get`` and ``set``, stay as diskcache has them.
"""

from __future__ import annotations

import functools
import sys

from .._base import replacements

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .._base.replacements import Original

    Function = Callable[..., Any]

# Types are compared by id, as a metaclass may make classes unhashable.
_PLAIN_TYPE_IDS = frozenset(map(id, (type(None), bool, int, float, str, bytes)))


def install() -> None:
    package = sys.modules["diskcache"]
    for name in ("Cache", "FanoutCache", "DjangoCache"):  # `Index.memoize` calls `Cache.memoize`
        cls = getattr(package, name, None)
        if hasattr(cls, "memoize"):
            replacements.wrap(cls, "memoize", _memoize)
    if hasattr(package, "memoize_stampede"):
        replacements.wrap(package.recipes, "memoize_stampede", _memoize)


def _memoize(original: Original, /, *args: object, **kwargs: object) -> Function:
    """Wraps ``memoize(...)``, which returns a decorator."""
    decorator = original(*args, **kwargs)
    return replacements.guarded(decorator, _decorate, "diskcache's memoize")


def _decorate(original: Original, func: Function) -> Any:
    """Wraps the decorator. ``func`` has diskcache's name for the parameter, so that it can be given by keyword."""
    memoized = original(func)
    if hasattr(memoized, "__cache_key__"):
        memoized.__cache_key__ = _wrap_key(memoized.__cache_key__, func)
    return memoized


def _wrap_key(original: Function, function: Function) -> Function:
    """Make the ``__cache_key__`` for a memoized ``function`` from diskcache's ``original`` one.

    The result hangs on the user's function, which has two consequences:

    - A fingerprint of that function holds the names of the closure variables, ``original`` and ``function``. To rename
      or add one changes keys.
    - cloudpickle sends the result by value, perhaps to a worker that lacks shims. So it must not use a function or
      class of shims as a global, and imports what it needs.
    """

    @functools.wraps(original)
    def cache_key(*args: object, **kwargs: object) -> object:
        key = original(*args, **kwargs)
        if type(key) is not tuple or _PLAIN_TYPE_IDS.issuperset(map(id, map(type, key))):
            return key
        try:
            from .._base.guard import Guard
        except ImportError:  # this is a worker that lacks shims
            return key
        with Guard("diskcache's memoize"):
            from ._common import Keys, pickles_shimmed, pickles_unstably

            keys = Keys("diskcache", [function], (args, kwargs))
            parts = list(key)
            for index, part in enumerate(key):
                if id(type(part)) in _PLAIN_TYPE_IDS or not pickles_unstably(part):
                    continue
                key_of_part = keys.of(part, is_safe_without=lambda failed: not pickles_shimmed(failed))
                if key_of_part is not None:
                    # Interned, as a pickle tells one string that is used twice from two equal ones.
                    parts[index] = sys.intern(key_of_part)
            return tuple(parts)
        return key  # after a fault, which the guard has reported

    return cache_key
