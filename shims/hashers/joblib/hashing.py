"""``joblib.hash``: shimmed objects and pandas' frames count by their fingerprints.

joblib's ``Hasher`` is a subclass of the pure-Python pickler, and an object's hash is that of its pickle. But a tensor's
pickle holds a memory address, a frame's pickle shows the layout of its columns in memory, and a function's pickle is
only its name. We hook into the pickler in three places:

- ``dispatch_table``, which pickle asks about each object that is not of a built-in type;
- the ``dispatch`` entries of dicts and sets, which joblib has to sort, and `sets` puts in order where it doesn't;
- ``save_global``, which pickles functions and classes.

A shimmed object is then pickled as the call ``str("shims <fingerprint>")``. joblib hashes all else in its own way.

``Memory`` needs more: one fingerprint of the function together with its arguments, so that the function's code decides
which of their fields count. So while `calls` hashes the arguments, shimmed objects and the user's code are only *set
aside*, and leave placeholders in the pickle. ``[tokenizer, 3, clean]`` is hashed much as
``["shims 1", 3, "shims code clean"]``, and `calls` fingerprints the tokenizer and ``clean`` afterwards.
Those hashes only go into our own key, so `of_argument` takes them with a faster function than joblib's md5.
"""

from __future__ import annotations

import contextvars
import copyreg
import sys
from types import FunctionType
from typing import Any, Callable, Iterator, Tuple

from xxhash import xxh3_128

from ..._base import ledger, replacements
from ..._base.guard import Guard
from ..._base.replacements import Original
from ..._registry import declared
from .._common import Keys, is_shimmed, needs_fingerprint, sets

Hasher = Any  # an instance of `joblib.hashing.Hasher`
Reduced = Tuple[Any, ...]  # what `__reduce__` returns

_PLAIN_TYPES = (int, str, bool, type(None))  # whose repr says all
_MAX_PLAIN_SIZE = 256  # bytes
_WHERE = "joblib.hash"  # for the guard's warning
_DISPATCH = "joblib.hashing.Hasher.dispatch"  # for the ledger


class SetAside:
    """The parts of a call's arguments that ``Memory`` fingerprints together with the function."""

    def __init__(self) -> None:
        self.objects: list[object] = []  # shimmed objects and frames; a placeholder has the position in this list
        self.code: dict[str, object] = {}  # the user's functions and classes; a placeholder has the dict key


# None unless `Memory` is hashing the arguments of a call.
set_aside: contextvars.ContextVar[SetAside | None] = contextvars.ContextVar("set_aside", default=None)


def install(hasher_class: Any) -> None:
    # No string, number or list reaches any of these hooks, so those take no longer to hash than without shims.
    ledger.set_attribute(hasher_class, "dispatch_table", property(_DispatchTable))
    for cls in (dict, set, frozenset):
        save = replacements.guarded(hasher_class.dispatch[cls], _save_container, _WHERE)
        ledger.set_item(hasher_class.dispatch, _DISPATCH, cls, save)
    replacements.wrap(hasher_class, "save_global", _save_global)
    for code_type in (type, FunctionType):  # `dispatch` holds the method itself, and so doesn't see the wrapper
        ledger.set_item(hasher_class.dispatch, _DISPATCH, code_type, hasher_class.save_global)


def of_argument(argument: object, aside: SetAside, *, coerce_mmap: bool) -> str:
    """Like ``joblib.hash``, but with xxh3 in the place of md5, which is many times slower on a large array.

    joblib still decides which bytes are hashed. ``joblib.hash`` itself keeps md5, since programs store its results.
    """
    if type(argument) in _PLAIN_TYPES and sys.getsizeof(argument) < _MAX_PLAIN_SIZE:
        return xxh3_128(ascii(argument).encode()).hexdigest()  # to set up a pickler would take ten times as long
    joblib_hashing = sys.modules["joblib.hashing"]
    if "numpy" in sys.modules:
        hasher = joblib_hashing.NumpyHasher(coerce_mmap=coerce_mmap)
    else:
        hasher = joblib_hashing.Hasher()
    hasher._hash = xxh3_128()
    digest: str = hasher.hash(argument)
    # joblib hashes only the class and the values of such an array, and would miss a change to its unit or its mask.
    if getattr(hasher, "_shims_met_array_subclass", False):
        aside.objects.append(argument)
    return digest


class _DispatchTable:
    """Takes the place of copyreg's dispatch table for one hasher. Pickle only calls `get`."""

    def __init__(self, hasher: Hasher) -> None:
        self._hasher = hasher

    def get(self, cls: type, default: Any = None) -> Callable[[Any], object] | None:
        """The reducer for the instances of a class."""
        with Guard(_WHERE):
            if is_shimmed(cls) or issubclass(cls, (dict, set, frozenset)) or _is_frame(cls):
                return self._reduce
        return copyreg.dispatch_table.get(cls, default)

    def _reduce(self, obj: object) -> object:
        """Reduce an object to its key. An object that gets no key is reduced as pickle would do it."""
        with Guard(_WHERE):
            if needs_fingerprint(obj) or _is_frame(type(obj)):
                reduced = _reduce_to_key(self._hasher, obj)
                if reduced is not None:
                    return reduced
            if type(obj) not in copyreg.dispatch_table:
                reduced = sets.reduce_in_order(obj, is_sorted_by_cache=False)
                if reduced is not None:
                    return reduced
        registered_reducer = copyreg.dispatch_table.get(type(obj))
        if registered_reducer:
            return registered_reducer(obj)
        return obj.__reduce_ex__(self._hasher.proto)


def _is_frame(cls: type) -> bool:
    """Whether a class is one of pandas' that has an identity. Such a class is not shimmed for the other caches."""
    return cls.__module__.startswith("pandas") and bool(declared.views(cls))


def _save_container(original: Original, hasher: Hasher, obj: object) -> None:
    """Wraps the functions that pickle a plain dict, set or frozenset, for which pickle skips ``dispatch_table``."""
    if needs_fingerprint(obj):
        reduced = _reduce_to_key(hasher, obj)
        if reduced is not None:
            hasher.save_reduce(*reduced)
            return
    reduced = sets.reduce_in_order(obj, is_sorted_by_cache=type(obj) is set)
    if reduced is None:
        original(hasher, obj)
    else:
        hasher.save_reduce(*reduced)


def _reduce_to_key(hasher: Hasher, obj: object) -> Reduced | None:
    """Reduce an object to its fingerprint, or to a placeholder for ``Memory``. None if it has no fingerprint."""
    aside = set_aside.get()
    key: str | None
    if aside is not None:
        aside.objects.append(obj)
        key = f"shims {len(aside.objects)}"
    else:
        # A hasher serves one call of `joblib.hash`, so the keys of that call can be kept on the hasher.
        keys: Keys = hasher.__dict__.setdefault("_shims_keys", Keys("joblib"))
        key = keys.of(obj, is_safe_without=lambda failed: _is_frame(type(failed)))
    if key is None:
        return None
    # No string pickles as a call of `str`, so an argument that happens to equal the key gets another hash.
    return str, (key,), None, _drop_from_memo(hasher, obj)


def _drop_from_memo(hasher: Hasher, obj: object) -> Iterator[object]:
    """An empty iterator, for the place in a reduced object where the items of a list go.

    Pickle runs this iterator after it has memoized the object. We use that moment to drop the memo's entry, so that
    ``[tensor, tensor]`` hashes as ``[tensor, tensor.clone()]`` does.
    """
    hasher.memo.pop(id(obj), None)
    yield from ()


def _save_global(original: Original, hasher: Hasher, obj: object, *args: object, **kwargs: object) -> None:
    """Wraps ``Hasher.save_global``, to set the user's functions and classes aside for ``Memory``."""
    aside = set_aside.get()
    if aside is not None and _is_array_subclass(obj):
        hasher._shims_met_array_subclass = True
    if aside is None or not _is_users_code(obj):
        original(hasher, obj, *args, **kwargs)
        return
    name = getattr(obj, "__qualname__", "")
    while aside.code.setdefault(name, obj) is not obj:  # another object has this name, as two lambdas do
        name += "'"
    hasher.save_reduce(str, (f"shims code {name}",))


def _is_array_subclass(obj: object) -> bool:
    """Whether an object is a class of arrays that may have attributes. Those of a memmap only say where it lies."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(obj, type):
        return False
    return issubclass(obj, numpy.ndarray) and obj not in (numpy.ndarray, numpy.memmap)


def _is_users_code(obj: object) -> bool:
    from ..._base import origins
    from ..._fingerprint.code.patches import wraps_users_code

    if isinstance(obj, type):
        return origins.of_module(obj.__module__) is None
    return wraps_users_code(obj)
