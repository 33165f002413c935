"""Carrying a lambda or local function that a shimmed object holds, such as an SQL function of a connection.

The object must pickle with plain pickle, which refuses such a function. And the function's copy must share its data
with the rest of the pickle, or it would go on reading a second copy of a dict that its owner then changes.

So the function is taken apart, and each value that it holds is left to the running pickler. A value that this pickler
can't take, such as a lock, can't be elsewhere in the pickle either. Only such a value gets a pickle of its own, by
dill.

Stored pickles name `set_globals`, besides the functions in `functions`.
"""

from __future__ import annotations

import copy
import pickle
import sys
import threading
import weakref
from types import FrameType, FunctionType
from typing import Any

from .._base import hashing, refusal
from .._base.definitions import MAIN, look_up
from . import functions
from .functions import Reduced, Result

_trial = threading.local()  # `is_running` while a pickler is being tried on a value


def prepare(value: object) -> object:
    """What the running pickler, or `copy.deepcopy`, is to take in the place of a value. It loads as that value."""
    if type(value) is FunctionType and (value.__module__ in MAIN or look_up(value) is not value):
        if getattr(_trial, "is_running", False):
            return None  # the value on trial may lead back to the function that holds it
        return _Function.of(value)
    if _is_taken(value):
        return value
    import dill

    return Result(dill.loads, dill.dumps(value, recurse=True))


def deep_copy(function: FunctionType, memo: dict[Any, Any]) -> object:
    """A deep copy of a function that is among the arguments of a recipe."""
    prepared = prepare(function)
    in_progress = ("shims", id(function))
    if prepared is not None and in_progress in memo:  # `copy` would rebuild the object twice, once for the function
        cause = f"its function {function.__qualname__} holds the object itself, and `copy` can't follow that circle."
        raise refusal.PicklingShimsError(f"cannot copy an object: {cause} Use pickle.loads(pickle.dumps(obj)).")
    memo[in_progress] = True
    try:
        return copy.deepcopy(prepared, memo)
    finally:
        memo.pop(in_progress, None)


def _is_taken(value: object) -> bool:
    """Whether whatever is copying can take the value. For a worker's pickler, cloudpickle answers."""
    caller = _callers_module().split(".")
    was_running = getattr(_trial, "is_running", False)
    _trial.is_running = True
    try:
        if caller == ["copy"]:
            copy.deepcopy(value)
        elif "cloudpickle" in caller or caller[0] == "multiprocessing" or caller[:2] == ["shims", "_workers"]:
            import cloudpickle

            cloudpickle.dump(value, hashing.NOWHERE)
        elif caller[0] != "dill":
            pickle.dump(value, hashing.NOWHERE, pickle.HIGHEST_PROTOCOL)
    except Exception:
        return False
    finally:
        _trial.is_running = was_running
    return True


def _callers_module() -> str:
    """The module that is pickling. Plain pickle is native code, so for that, this is whichever module called it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module != "pickle" and not module.startswith(("shims._base", "shims._loader", "shims._declare")):
            return module
        frame = frame.f_back
    return ""


class _Function:
    """Stands for a function, which loads with copies of the globals that it names. There is one for each function."""

    _live: weakref.WeakValueDictionary[int, _Function] = weakref.WeakValueDictionary()

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    @classmethod
    def of(cls, function: FunctionType) -> _Function:
        return cls._live.setdefault(id(function), cls(function))

    def __reduce__(self) -> Reduced:
        namespace = _Namespace.of(self._function.__globals__)
        values = {name: prepare(value) for name, value in functions.globals_of(self._function).items()}
        return functions.reduce(self._function, namespace, prepare, Result(set_globals, namespace, values))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return functions.deep_copy(self, memo)


class _Namespace:
    """Stands for a module's globals, so that the copies of its functions share one dict, which starts out empty."""

    _live: weakref.WeakValueDictionary[int, _Namespace] = weakref.WeakValueDictionary()

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    @classmethod
    def of(cls, namespace: dict[str, Any]) -> _Namespace:
        return cls._live.setdefault(id(namespace), cls(namespace))

    def __reduce__(self) -> Reduced:
        for_imports = [(name, self._namespace.get(name)) for name in ("__name__", "__package__")]
        return dict, (for_imports,)


def set_globals(namespace: dict[str, Any], values: dict[str, Any]) -> None:
    namespace.update(values)
