"""Finding what an object's own pickle silently loses.

An object that no shim knows is fingerprinted by its own pickle. If its ``__getstate__`` forgets a field, a worker's
copy is wrong, and the key misses the same field, so a cache can be stale. No error shows that. So `explain` pickles and
loads a few objects of each such type, and compares what can be seen of the original and the copy from outside.
"""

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
from .._base.errors import ShimsError, type_name
from .._base.printing import as_name
from .._declare import instances
from .._fingerprint import fingerprint
from .._fingerprint.graph import SCALARS
from .._fingerprint.walk import Walk
from .outline import Problem

_TRIES_PER_TYPE = 3
_MAX_NAMES_SHOWN = 10
_PICKLE_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__")
_LENGTH = "len()"  # the name under which an object's length is listed among its attributes


def problems(walk: Walk) -> Iterator[Problem]:
    """A problem for each object in the graph whose copy lacks something that can be seen from outside."""
    tries: Counter[int] = Counter()  # by the id of a type
    for node in walk.nodes:
        if node.in_shim or node.parts.shim is not None:  # a shim answers for its object and for all that it holds
            continue
        cls = type(node.obj)
        if node.parts.kind != "object" or tries[id(cls)] >= _TRIES_PER_TYPE or not _pickles_in_its_own_way(cls):
            continue
        tries[id(cls)] += 1
        left_out = {name for name, _why in node.parts.left_out}
        lost = _lost_in_a_copy(node.obj, left_out)
        if lost:
            yield Problem(node.path(), type_name(cls), ["copy"], _advice(cls, lost))


def _pickles_in_its_own_way(cls: type) -> bool:
    """Whether the class has a pickle hook that could lose something. Python's own classes and ours are trusted."""
    has_hook = cls in copyreg.dispatch_table or any(
        member(cls, name) is not member(object, name) for name in _PICKLE_HOOKS
    )
    return has_hook and origins.of_module(cls.__module__) not in (origins.PYTHON, origins.SHIMS)


def _lost_in_a_copy(obj: object, left_out: set[str]) -> list[str]:
    """The names of the attributes that differ in a copy, other than those that the fingerprint leaves out."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            original = _visible_state(obj)
            copied = _visible_state(pickle.loads(pickle.dumps(obj)))
    except Exception:  # `pickling` reports what doesn't pickle at all
        return []
    return [
        name for name, value in original.items() if name not in left_out and _differs(value, copied.get(name, ABSENT))
    ]


def _visible_state(obj: Any) -> dict[str, object]:
    """The object's attributes and length, and the scalars that a native type shows. No Python property is run."""
    state = {**instances.attributes(obj), **instances.slots(obj)}
    cls = type(obj)
    native_names = [name for name in dir(cls) if type(member(cls, name)) is GetSetDescriptorType]
    for name in native_names:
        if name.startswith("_"):
            continue
        with contextlib.suppress(Exception):
            value = getattr(obj, name)
            if type(value) in SCALARS:
                state[name] = value
    with contextlib.suppress(Exception):
        state[_LENGTH] = len(obj)
    return state


def _differs(original: object, copied: object) -> bool:
    """Whether an attribute's value in the copy, which may be `ABSENT`, counts as a loss."""
    if copied is ABSENT and type(original) in (type(None), dict, list, set) and not original:  # a cache, still empty
        return False
    if type(original) is MethodType and type(copied) is MethodType:
        # The method's object is left out, as the original may count by a name that its copy doesn't have.
        original = original.__func__, type(original.__self__)
        copied = copied.__func__, type(copied.__self__)
    try:
        return fingerprint(original) != fingerprint(copied)
    except ShimsError:  # a handle, which a copy has to make anew
        return False


def _advice(cls: type, lost: list[str]) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    shown = [as_name(attribute) for attribute in lost[:_MAX_NAMES_SHOWN]]
    cause = f"its own pickle loses {', '.join(shown)}, so a copy may be wrong and a cache stale."
    if _LENGTH in lost:  # which is no attribute that `shims.keeps` could name
        return f"{cause}\nSay how to rebuild it: shims.recipe({name!r})(lambda obj: (rebuild, (arguments,)))"
    fields = ", ".join(map(repr, shown))
    return f"{cause}\nAdd shims.keeps({name!r}, {fields})\nor, if harmless, shims.noise({name!r}, 'a cache', {fields})"
