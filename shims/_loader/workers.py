"""Telling whether this process is a worker, and getting an error from there to the driver.

A pool's worker unpickles a task before it enters the code that catches a task's errors. An exception at that point
hangs the pool, or kills the worker without a word. So when a pool itself is unpickling, `load` doesn't raise. It
returns an `Unbuilt` placeholder, which raises when the task first uses it, and the pool reports that as a task's error.

Who is unpickling, and who is using a placeholder, is told from the module names on the call stack.
"""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any, NoReturn

from .._base.errors import ShimsError
from .._base.origins import of_module

# These are prefixes of a module's name with a dot added, so "pickle." matches `pickle` but not `pickleshare`.
_UNPICKLERS = ("shims.", "pickle.", "dill.", "cloudpickle.")
# Ray and Spark are not here, as they report what unpickling raises.
_POOLS = ("multiprocessing.", "multiprocess.", "joblib.externals.loky.", "loky.", "distributed.protocol.")
# Outside any task, these test every object with `isinstance` and `hasattr`, which must not raise.
_PROBERS = ("dask.", "distributed.")

# The modules of ours that run when a task calls a shimmed object's method, as prefixes of the name alone.
_SHIM_CODE = ("shims.libraries.", "shims._registry.stand_ins", "shims._declare.", "shims._kit.")

# What `__main__` is in the workers that multiprocessing doesn't start.
_WORKER_MODULES = ("pyspark.daemon", "pyspark.worker", "distributed.cli.dask_worker")
_WORKER_SCRIPT = os.path.join("ray", "_private", "workers", "default_worker.py")


def is_worker() -> bool:
    """Whether this process was started to run another's tasks."""
    for name in ("multiprocessing.process", "multiprocess.process"):  # loky and Dask start theirs through the first
        parent_process = getattr(sys.modules.get(name), "parent_process", None)
        if parent_process is not None and parent_process() is not None:
            return True
    main = sys.modules.get("__main__")
    main_module = getattr(getattr(main, "__spec__", None), "name", None)
    main_script = getattr(main, "__file__", None)
    return main_module in _WORKER_MODULES or str(main_script).endswith(_WORKER_SCRIPT)


def cannot_report_errors() -> bool:
    """Whether a pool itself is unpickling. When a task calls `pickle.loads`, an exception does reach the driver."""
    return _calling_module().startswith(_POOLS)


def _calling_module() -> str:
    """The name of the nearest module on the stack that is neither shims nor an unpickler, with a dot after it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if not module.startswith(_UNPICKLERS):
            return module
        frame = frame.f_back
    return ""


class Unbuilt:
    """Takes the place of an object that could not be rebuilt, and raises the reason on any use.

    ``reduced`` is the call of `load` that failed. The placeholder pickles as that call, so a scheduler needs neither
    the library nor the file to pass the object on.
    """

    __slots__ = ("_reason", "_reduced")

    def __new__(cls, reason: str, reduced: tuple[Any, ...]) -> Unbuilt:
        # Native code rejects a placeholder without calling any of its methods, and reports only the name of its type.
        # So each placeholder gets a type of its own, whose name is the reason.
        first_line = reason.partition("\n")[0]
        type_name = ascii(first_line)[1:-1]
        return object.__new__(type(type_name, (Unbuilt,), {"__slots__": ()}))

    def __init__(self, reason: str, reduced: tuple[Any, ...]) -> None:
        object.__setattr__(self, "_reason", reason)
        object.__setattr__(self, "_reduced", reduced)

    def __setstate__(self, state: object) -> None:
        """Keep the state that the pickle has for the real object, so that it is passed on too."""
        function, arguments = self._reduced[:2]
        object.__setattr__(self, "_reduced", (function, arguments, state))

    def __reduce_ex__(self, protocol: object) -> Any:
        return self._reduced

    def __repr__(self) -> str:
        return f"<{self._reason}>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` and `super` ask for this. In a task, a wrong answer would take another branch unnoticed."""
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        is_users_code = of_module(caller) is None and not f"{caller}.".startswith(_UNPICKLERS + _POOLS + _PROBERS)
        if is_users_code or caller.startswith(_SHIM_CODE):
            self._fail()
        return type(self)

    def __getattr__(self, name: str) -> Any:
        is_special = name.startswith("__") and name.endswith("__")
        if cannot_report_errors() and not is_special:  # a bound method unpickles as getattr(obj, name)
            return Unbuilt(self._reason, (getattr, (self, name)))
        if is_special or _calling_module().startswith(_PROBERS):  # the caller only asks whether the attribute exists
            raise AttributeError(self._reason)
        self._fail()

    def _fail(self, *args: object, **kwargs: object) -> NoReturn:
        raise ShimsError(self._reason)

    # Python looks these up on the type, so `__getattr__` never sees them.
    __setattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __enter__ = __exit__ = _fail
    __getitem__ = __setitem__ = __delitem__ = __fspath__ = __str__ = __eq__ = _fail
    __hash__ = object.__hash__
