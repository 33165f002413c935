"""What the shims of zipfile and tarfile share.

Most programs import these two modules and never use them. So their shims declare nothing, and touch no part of the kit
but `after` and `put`, until an archive is opened or pickled.
"""

from __future__ import annotations

import io

import shims
from shims import kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any, Callable


def is_being_imported(module: ModuleType) -> bool:
    """A module that is still being imported has made no archives yet, so its shim can wait for the first."""
    return bool(getattr(module.__spec__, "_initializing", False))


def on_first_pickle(cls: Any, declare: Callable[[], object]) -> None:
    """Put off ``declare``, which gives ``cls`` its recipe, as a recipe loads the code for files and workers."""

    def __reduce_ex__(obj: Any, protocol: int = 4) -> Any:
        if vars(cls)["__reduce_ex__"] is not __reduce_ex__:  # the recipe is in place, and has returned NotImplemented
            return object.__reduce_ex__(obj, protocol)
        declare()
        return cls.__reduce_ex__(obj, protocol)

    kit.put(cls, "__reduce_ex__", __reduce_ex__)


def is_local(stream: Any) -> bool:
    """Whether the stream is a result of ``open(path, "rb")``, and still open."""
    raw = stream.raw if type(stream) is io.BufferedReader else stream
    return type(raw) is io.FileIO and not raw.closed and raw.mode == "rb"


def given_name(name: Any, source: object) -> Any:
    """The name for a copy to report. None stands for the path at which the copy finds its file."""
    return None if type(source) is shims.File and name == source.path else name
