"""Keeping torch's threads from blocking a forked worker (datasets 5094).

torch computes with OpenMP, which keeps its threads once it has used them. A forked process has none of those threads,
but GNU's OpenMP thinks that it has, and waits for them for ever. So the threads are let go before the fork. The driver
and the worker each start new ones when they need them.

The OpenMP in older builds of torch can't do that. There, a `map` worker gets one thread, as a DataLoader's worker does.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

_PAUSE_SOFT = 1  # `omp_pause_soft`, which keeps the settings


def before_fork() -> None:
    pause = getattr(_gnu_openmp(), "omp_pause_resource_all", None)
    if pause is not None:
        pause(_PAUSE_SOFT)


def in_forked_map_worker() -> None:
    library = _gnu_openmp()
    if library is not None and not hasattr(library, "omp_pause_resource_all"):
        sys.modules["torch"].set_num_threads(1)


def _gnu_openmp() -> Any:
    """A handle that has the functions of torch's OpenMP, if torch is loaded and that OpenMP is GNU's. Else None."""
    path = getattr(sys.modules.get("torch._C"), "__file__", None)
    return _load(path) if path and sys.platform == "linux" else None


@functools.lru_cache(None)
def _load(path: str) -> Any:
    import ctypes

    library = ctypes.CDLL(path)  # a look-up in it also searches the libraries that it depends on
    is_gnu = hasattr(library, "GOMP_parallel") and not hasattr(library, "kmp_set_blocktime")  # Intel's survives a fork
    return library if is_gnu else None
