"""Unpickling in a pool's worker, where an exception hangs the pool or kills the worker without a word."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, NoReturn

from ._errors import ShimsError

_UNPICKLERS = ("shims.", "pickle.", "dill.", "cloudpickle.")
_POOLS = ("multiprocessing.", "multiprocess.", "joblib.externals.loky.", "loky.")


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


class Unbuilt:
    """Takes the place of an object that could not be rebuilt, and raises the reason on any use."""

    __slots__ = ("_reason",)

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __setstate__(self, state: object) -> None:
        """The rest of the pickle must still load."""

    def __repr__(self) -> str:
        return f"<{self._reason}>"

    def __setattr__(self, name: str, value: object) -> None:
        if name != "_reason":
            self._fail()
        object.__setattr__(self, name, value)

    def _fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ShimsError(self._reason)

    __getattr__ = __call__ = __bool__ = __len__ = __iter__ = __next__ = __contains__ = __enter__ = __exit__ = _fail
    __getitem__ = __setitem__ = __delitem__ = __fspath__ = __str__ = __reduce_ex__ = __eq__ = _fail
    __hash__ = object.__hash__
