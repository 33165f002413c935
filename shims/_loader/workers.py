"""Unpickling in a pool's worker, where an exception hangs the pool or kills the worker without a word."""

from __future__ import annotations

import contextlib
import os
import sys
from types import FrameType
from typing import Any, NoReturn

from .._base.errors import ShimsError, warn_once
from .._base.origins import of_module

_UNPICKLERS = ("shims.", "pickle.", "dill.", "cloudpickle.")
# Ray and Spark are not here, as they report what unpickling raises.
_POOLS = ("multiprocessing.", "multiprocess.", "joblib.externals.loky.", "loky.", "distributed.protocol.")
_PROBERS = ("dask.", "distributed.")  # outside any task, these ask every object what it is
_WORKER_MODULES = ("pyspark.daemon", "pyspark.worker", "distributed.cli.dask_worker")
_WORKER_SCRIPT = os.path.join("ray", "_private", "workers", "default_worker.py")


def _unpickled_by() -> str:
    """The module that called the unpickler, with a dot after it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if not module.startswith(_UNPICKLERS):
            return module
        frame = frame.f_back
    return ""


def cannot_report_errors() -> bool:
    """Whether a pool itself is unpickling. A task's own `pickle.loads` is not that, and can raise."""
    return _unpickled_by().startswith(_POOLS)


def is_worker() -> bool:
    """Whether this process was started to run another's tasks."""
    for name in ("multiprocessing.process", "multiprocess.process"):  # loky and Dask start theirs through the first
        if getattr(sys.modules.get(name), "parent_process", lambda: None)() is not None:
            return True
    main = sys.modules.get("__main__")
    module, script = getattr(getattr(main, "__spec__", None), "name", None), getattr(main, "__file__", None)
    return module in _WORKER_MODULES or str(script).endswith(_WORKER_SCRIPT)


class Unbuilt:
    """Takes the place of an object that could not be rebuilt, and raises the reason on any use.

    It pickles as the object did, so a scheduler needs neither the library nor the file to pass it on.
    """

    __slots__ = ("_reason", "_reduced")

    def __new__(cls, reason: str, reduced: tuple[Any, ...]) -> Unbuilt:
        # For when the error can't get through, as when a `__setstate__` uses the placeholder.
        with contextlib.suppress(Warning):
            warn_once(reason)
        # Other native code rejects it without asking it anything, and reports only its type's name.
        name = ascii(reason.partition("\n")[0])[1:-1]
        return object.__new__(type(name, (Unbuilt,), {"__slots__": ()}))

    def __init__(self, reason: str, reduced: tuple[Any, ...]) -> None:
        object.__setattr__(self, "_reason", reason)
        object.__setattr__(self, "_reduced", reduced)

    def __setstate__(self, state: object) -> None:
        object.__setattr__(self, "_reduced", (*self._reduced[:2], state))

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._reduced

    def __repr__(self) -> str:
        return f"<{self._reason}>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` and `super` ask for this. In a task, a wrong answer would take another branch unnoticed."""
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        is_users = of_module(caller) is None and not f"{caller}.".startswith(_UNPICKLERS + _POOLS + _PROBERS)
        if is_users or caller.startswith(("shims.libraries.", "shims._registry.stand_ins", "shims._declare.")):
            self._fail()
        return type(self)

    def __getattr__(self, name: str) -> Any:
        is_protocol = name.startswith("__") and name.endswith("__")
        if cannot_report_errors() and not is_protocol:  # a bound method unpickles as getattr(obj, name)
            return Unbuilt(self._reason, (getattr, (self, name)))
        if is_protocol or _unpickled_by().startswith(_PROBERS):
            raise AttributeError(self._reason)
        self._fail()

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ShimsError(self._reason)

    __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __enter__ = __exit__ = _fail
    __getitem__ = __setitem__ = __delitem__ = __fspath__ = __str__ = __eq__ = _fail
    __hash__ = object.__hash__
