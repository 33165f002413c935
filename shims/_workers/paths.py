"""Naming what can't travel: pickle's error says what it is, but not where.

    TypeError: cannot pickle 'generator' object

becomes, with the same class,

    TypeError: cannot pickle 'generator' object, at Stream.episodes
    Create it in the worker: ...

The object is pickled once more, into nothing, to see which part fails. The shortest way to that part is its path.
"""

from __future__ import annotations

import collections
import contextlib
import functools
from types import FunctionType, MethodType
from typing import Any, Iterator, NamedTuple

from .._base import hashing
from .._base.definitions import ABSENT, is_module, look_up, namespace_of
from .._base.errors import ShimsError, type_name
from .._base.printing import as_name
from .._loader import functions

PicklerClass = Any

_FIX = "Create it in the worker, as in the function, `__iter__` or an initializer, or give its type a shims.recipe."
_MAX_SEARCHED = 200_000  # objects
# A path starts below these packages' objects, which are the pool's and not the user's.
_PLUMBING = ("multiprocessing", "multiprocess", "concurrent", "shims")


class _Step(NamedTuple):
    obj: object
    segment: str  # such as ".name" or "[0]"
    parent: _Step | None


def add_to(error: Exception, root: object, pickler: PicklerClass) -> None:
    """Add the path and the fix to the message of an error from pickling ``root``."""
    if not isinstance(error, RecursionError) and len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (describe(error, root, pickler),)


def describe(error: Exception, root: object, pickler: PicklerClass, root_name: str = "") -> str:
    """The message of an error from pickling ``root``, with the path to the part that fails, if that can be found."""
    path = _path(root, _culprit(root, pickler), root_name) or root_name
    cause, _, fix = str(error).partition("\n")
    if path:
        cause = f"{cause.rstrip('.')}, at {path}"
    if not isinstance(error, ShimsError):  # a refusal has a fix of its own
        fix = f"{fix}\n{_FIX}".strip()
    return f"{cause}\n{fix}".strip()


def _culprit(root: object, base: PicklerClass) -> object:
    """The last object that the pickler asks about before it fails."""
    last = [ABSENT]

    class Pickler(base):  # type: ignore[misc]
        __module__ = base.__module__  # dill tells its own picklers by this name
        names_culprit = False

        def reducer_override(self, obj: object) -> object:
            last[0] = obj
            return super().reducer_override(obj)

    with contextlib.suppress(Exception):
        Pickler(hashing.NOWHERE).dump(root)
        return ABSENT
    return last[0]


def _path(root: object, culprit: object, root_name: str) -> str:
    queue = collections.deque([_Step(root, root_name, None)])
    seen = {id(root)}
    while queue and len(seen) < _MAX_SEARCHED:
        step = queue.popleft()
        if step.obj is culprit:
            return _spell(step, root_name)
        for segment, child in _children(step.obj):
            if id(child) not in seen and type(child) not in (str, bytes, int, float):
                seen.add(id(child))
                queue.append(_Step(child, segment, step))
    return ""


def _children(obj: Any) -> Iterator[tuple[str, object]]:
    cls = type(obj)
    if issubclass(cls, dict):
        for key, value in list(dict.items(obj)):
            yield (f"[{as_name(repr(key))}]" if type(key) in (str, int) else "[...]"), value
    elif issubclass(cls, (list, tuple, set, frozenset, collections.deque)):
        yield from ((f"[{index}]", item) for index, item in enumerate(list(obj)))
    elif cls is MethodType:
        yield from ((".__self__", obj.__self__), (".__func__", obj.__func__))
    elif cls is functools.partial:
        yield from ((".func", obj.func), (".args", obj.args), (".keywords", obj.keywords))
    elif cls is FunctionType:
        for name, cell in zip(obj.__code__.co_freevars, obj.__closure__ or ()):
            yield f".<closure>.{name}", functions.content(cell)
        yield ".__defaults__", obj.__defaults__
    if is_module(obj) or (issubclass(cls, type) and look_up(obj) is obj and obj.__module__ != "__main__"):
        return
    yield from ((f".{as_name(str(name))}", value) for name, value in list(namespace_of(obj).items()))
    for name, member in vars(cls).items():
        if type(member).__name__ == "member_descriptor" and "__slots__" in vars(cls):
            yield f".{name}", getattr(obj, name, None)
    yield ".__class__", cls


def _spell(last: _Step, root_name: str) -> str:
    steps = [last]
    while steps[0].parent is not None:
        steps.insert(0, steps[0].parent)
    if root_name:
        return "".join(step.segment for step in steps)
    for index, step in enumerate(steps[:-1]):
        if _is_users(step.obj):
            name = step.obj.__name__ if isinstance(step.obj, (FunctionType, type)) else type_name(type(step.obj))
            return as_name(name) + "".join(each.segment for each in steps[index + 1 :])
    # Only containers lead there. The pool's own are tuples, so the user's start at the first dict.
    first_key = next((index for index, step in enumerate(steps[:-1]) if type(step.obj) is dict), len(steps))
    return "".join(step.segment for step in steps[first_key + 1 :])


def _is_users(obj: object) -> bool:
    if isinstance(obj, (FunctionType, type)):
        return True
    return str(type(obj).__module__).partition(".")[0] not in ("builtins", "functools", *_PLUMBING)
