"""joblib hashes an object's pickle: a tensor's holds an address, a frame's its layout, and a function's only its name.

Shimmed objects and frames are hashed by their fingerprints instead. All else is hashed as it was.
"""

from __future__ import annotations

import contextvars
import copyreg
from types import FunctionType
from typing import Any, Iterator

from ..._base import ledger, replacements
from ..._base.guard import Guard
from ..._registry import declared
from .._common import Keys, covers, is_shimmed

_WHERE = "joblib.hash"


class Met:
    """What `Memory` fingerprints together with the function, as it is met among the arguments."""

    def __init__(self) -> None:
        self.objects: list[Any] = []  # the hash has their positions
        self.code: dict[str, Any] = {}  # the user's functions and classes; the hash has these names


met: contextvars.ContextVar[Met | None] = contextvars.ContextVar("met", default=None)


def install(hasher: Any) -> None:
    # None of these is reached by a string, a number or a list, which so take no longer than without shims.
    ledger.set_attribute(hasher, "dispatch_table", property(_Reducers))
    for cls in (dict, set, frozenset):
        save = replacements.guarded(hasher.dispatch[cls], _save, _WHERE)
        ledger.set_item(hasher.dispatch, "joblib.hashing.Hasher.dispatch", cls, save)
    replacements.wrap(hasher, "save_global", _save_global)
    for kind in (type, FunctionType):
        ledger.set_item(hasher.dispatch, "joblib.hashing.Hasher.dispatch", kind, hasher.save_global)


def _is_frame(cls: type) -> bool:
    return cls.__module__.startswith("pandas") and bool(declared.views(cls))


def _reduced(hasher: Any, obj: Any) -> Any:
    found = met.get()
    if found is not None:
        found.objects.append(obj)
        key: str | None = f"shims {len(found.objects)}"
    else:
        key = (
            vars(hasher)
            .setdefault("_shims_keys", Keys("joblib"))
            .of(obj, is_safe_without=lambda _: _is_frame(type(obj)))
        )
    return key and (str, (key,), None, _forget(hasher, obj))  # which no string pickles as


def _forget(hasher: Any, obj: Any) -> Iterator[Any]:
    """As the items of a list, of which there are none. One object twice then hashes as two equal ones do."""
    hasher.memo.pop(id(obj), None)
    yield from ()


class _Reducers:
    """What pickle asks for each object that is not of a built-in type."""

    def __init__(self, hasher: Any) -> None:
        self._hasher = hasher

    def get(self, cls: type, default: Any = None) -> Any:
        with Guard(_WHERE):
            if is_shimmed(cls) or issubclass(cls, (dict, set, frozenset)) or _is_frame(cls):
                return self._reduce
        return copyreg.dispatch_table.get(cls, default)

    def _reduce(self, obj: Any) -> Any:
        reduced = None
        with Guard(_WHERE):
            reduced = (covers(obj) or _is_frame(type(obj))) and _reduced(self._hasher, obj)
        own = copyreg.dispatch_table.get(type(obj))
        return reduced or (own(obj) if own else obj.__reduce_ex__(self._hasher.proto))


def _save(original: Any, hasher: Any, obj: Any) -> None:
    reduced = covers(obj) and _reduced(hasher, obj)
    if reduced:
        hasher.save_reduce(*reduced)
    else:
        original(hasher, obj)


def _save_global(original: Any, hasher: Any, obj: Any, *args: Any, **kwargs: Any) -> None:
    found = met.get()
    if found is None or not _is_users(obj):
        original(hasher, obj, *args, **kwargs)
        return
    name = getattr(obj, "__qualname__", "")
    while found.code.setdefault(name, obj) is not obj:
        name += "'"
    hasher.save_reduce(str, (f"shims code {name}",))


def _is_users(obj: Any) -> bool:
    from ..._base import origins
    from ..._fingerprint.code.patches import wraps_users_code

    return origins.of_module(obj.__module__) is None if isinstance(obj, type) else wraps_users_code(obj)
