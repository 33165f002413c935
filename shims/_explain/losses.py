"""Finding what an object's own pickle loses, for types that no shim knows. Its key then misses the same."""

from __future__ import annotations

import contextlib
import copyreg
import pickle
import warnings
from collections import Counter
from types import GetSetDescriptorType, MethodType
from typing import Any, Iterator

from .._base import origins
from .._base.definitions import ABSENT, member
from .._base.errors import ShimsError
from .._base.printing import as_name
from .._declare import instances
from .._fingerprint import fingerprint
from .._fingerprint.graph import SCALARS, Node
from .._fingerprint.walk import Walk

_EACH_TYPE = 3  # objects that are tried
_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__")
_LENGTH = "len()"


def losses(walk: Walk) -> Iterator[tuple[str, str, Any, str]]:
    """("copy", path, object, advice) for each object whose copy lacks something that can be seen from outside."""
    tried: Counter[int] = Counter()
    shimmed: set[Node | None] = set()  # a shim answers for what its object holds
    for node in walk.nodes:
        cls = type(node.obj)
        if node.parts.shim is not None or node.parent in shimmed:
            shimmed.add(node)
        elif node.parts.kind == "object" and tried[id(cls)] < _EACH_TYPE and _pickles_in_its_own_way(cls):
            tried[id(cls)] += 1
            if lost := _lost(node.obj, {name for name, _ in node.parts.left_out}):
                yield "copy", node.path(), node.obj, _advice(cls, lost)


def _pickles_in_its_own_way(cls: type) -> bool:
    has_hook = cls in copyreg.dispatch_table or any(member(cls, name) is not member(object, name) for name in _HOOKS)
    return has_hook and origins.of_module(cls.__module__) not in (origins.PYTHON, origins.SHIMS)


def _lost(obj: Any, left_out: set[str]) -> list[str]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            before = _visible(obj)
            after = _visible(pickle.loads(pickle.dumps(obj)))
    except Exception:  # what doesn't pickle at all is reported as that
        return []
    return [name for name, value in before.items() if name not in left_out and _differs(value, after.get(name, ABSENT))]


def _visible(obj: Any) -> dict[str, Any]:
    """Attributes, and what a native type shows as plain values. No property of Python's is run."""
    found = {**instances.attributes(obj), **instances.slots(obj)}
    native = [name for name in dir(type(obj)) if type(member(type(obj), name)) is GetSetDescriptorType]
    for name in (name for name in native if name[0] != "_"):
        with contextlib.suppress(Exception):
            found.update({name: value} if type(value := getattr(obj, name)) in SCALARS else {})
    with contextlib.suppress(Exception):
        found[_LENGTH] = len(obj)
    return found


def _differs(value: Any, copied: Any) -> bool:
    if copied is ABSENT and type(value) in (type(None), dict, list, set) and not value:  # a cache that is still empty
        return False
    if type(value) is type(copied) is MethodType:  # the original may count by a name that its copy doesn't have
        value, copied = ((each.__func__, type(each.__self__)) for each in (value, copied))
    try:
        return fingerprint(value) != fingerprint(copied)
    except ShimsError:  # a handle, which a copy has to make anew
        return False


def _advice(cls: type, lost: list[str]) -> str:
    name, shown = f"{cls.__module__}:{cls.__qualname__}", [as_name(each) for each in lost[:10]]
    cause = f"its own pickle loses {', '.join(shown)}, so a copy may be wrong and a cache stale."
    if _LENGTH in lost:
        return f"{cause}\nSay how to rebuild it: shims.recipe({name!r})(lambda obj: (rebuild, (arguments,)))"
    fields = ", ".join(map(repr, shown))
    return f"{cause}\nAdd shims.keeps({name!r}, {fields})\nor, if harmless, shims.noise({name!r}, 'a cache', {fields})"
