"""Plain data as text, for a record. Reading it back can build nothing but containers, so a record runs no code."""

from __future__ import annotations

import base64
import io
import pickle
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any, Iterable

LIMIT = 64 << 20  # bytes
_TYPES = (Counter, OrderedDict, defaultdict, deque, dict, list, set, frozenset, tuple, int, float, complex, str, bool)


class _NotPlain(Exception):
    pass


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if not any(obj is cls or type(obj) is cls for cls in _TYPES):
            raise _NotPlain
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return {(cls.__module__, cls.__name__): cls for cls in _TYPES}[module, name]


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > LIMIT:
            raise _NotPlain
        return super().write(data)


def dump(value: Any, secrets: Iterable[str] = ()) -> str | None:
    """None if it is not plain, is too large, or holds one of the ``secrets``."""
    file = _Bounded()
    try:
        _Pickler(file, 4).dump(value)
    except (_NotPlain, RecursionError):
        return None
    data = file.getvalue()
    return None if any(secret.encode() in data for secret in secrets) else base64.b64encode(data).decode()


def load(text: str) -> Any:
    return _Unpickler(io.BytesIO(base64.b64decode(text))).load()
