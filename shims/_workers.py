"""Unpickling in a pool's worker, where an exception hangs the pool or kills the worker without a word."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, NoReturn

from ._errors import ShimsError

_UNPICKLERS = ("shims.", "pickle.", "dill.", "cloudpickle.")
# Ray and Spark are not here, as they report what unpickling raises.
_POOLS = ("multiprocessing.", "multiprocess.", "joblib.externals.loky.", "loky.", "distributed.protocol.")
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

    def __init__(self, reason: str, reduced: tuple[Any, ...]) -> None:
        object.__setattr__(self, "_reason", reason)
        object.__setattr__(self, "_reduced", reduced)

    def __setstate__(self, state: object) -> None:
        object.__setattr__(self, "_reduced", (*self._reduced[:2], state))

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._reduced

    def __repr__(self) -> str:
        return f"<{self._reason}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):  # engines probe for protocols, outside any task
            raise AttributeError(self._reason)
        if cannot_report_errors():  # a bound method unpickles as getattr(obj, name)
            return Unbuilt(self._reason, (getattr, (self, name)))
        self._fail()

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ShimsError(self._reason)

    __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __enter__ = __exit__ = _fail
    __getitem__ = __setitem__ = __delitem__ = __fspath__ = __str__ = __eq__ = _fail
    __hash__ = object.__hash__
