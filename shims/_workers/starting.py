"""What happens when a worker starts.

The driver notes what a forked worker inherits (see `receivers`), and has one that isn't forked turn this shim on, so
that its errors come back. The worker notes how the script's globals look before any task or initializer has run.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, Tuple

from .._base import replacements
from .._base.definitions import namespace_of
from .._base.replacements import Original
from . import names, openmp, receivers

Process = Any
Outline = Tuple[int, ...]

_PACKAGES = ("multiprocessing.process", "multiprocess.process")
_ATTRIBUTE = "_shims_activation"  # of a process, while that is being pickled
_MAX_OUTLINED = 1000  # items of a container
_ACTIVATE = """
try:
    import shims
    shims.install("workers")
except Exception:
    pass
"""

_outlines: dict[str, Outline] = {}  # of the script's globals, when this worker started


class Activation:
    """Loading this turns the shim on. It is source text, so that it does nothing in a worker that lacks shims."""

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_ACTIVATE, {})


def install(process: ModuleType) -> None:
    replacements.wrap(process.BaseProcess, "start", _start)
    replacements.wrap(process.BaseProcess, "_bootstrap", _bootstrap)


def _start(original: Original, process: Process) -> object:
    receivers.at_start[process] = receivers.Forked()
    openmp.before_fork()
    process.__dict__[_ATTRIBUTE] = Activation()
    try:
        return original(process)
    finally:
        del process.__dict__[_ATTRIBUTE]


def _bootstrap(original: Original, process: Process, /, *args: object, **kwargs: object) -> object:
    """Runs in the worker, around all its work."""
    is_forked = isinstance(process.__dict__.pop(_ATTRIBUTE, None), Activation)
    if is_forked and original.function.__module__ == "multiprocess.process":
        openmp.in_forked_map_worker()
    _outlines.clear()
    _outlines.update({name: _outline(value) for name, value in names.main_globals().copy().items()})
    return original(process, *args, **kwargs)


def has_changed(name: str) -> bool:
    """Whether this worker has assigned to a global since it started, or to an item or attribute of that global."""
    return bool(_outlines) and _outlines.get(name) != _outline(names.main_globals().get(name))


def _outline(value: Any) -> Outline:
    """The addresses of a value and of what it holds directly."""
    if type(value) in (list, set):
        items = value
    elif issubclass(type(value), dict):
        items = dict.values(value)
    elif callable(value) or issubclass(type(value), ModuleType):
        items = ()
    else:
        items = namespace_of(value).values()
    if len(items) > _MAX_OUTLINED:
        return id(value), len(items)
    return id(value), *map(id, items)


def parent_ids() -> list[int]:
    """The process id of the one that started this worker. There is none for a driver."""
    parents = [sys.modules[name].parent_process() for name in _PACKAGES if name in sys.modules]
    return [parent.pid for parent in parents if parent is not None]


def is_being_spawned() -> bool:
    """Whether this is a new worker that is still loading its target and arguments."""
    processes = [sys.modules[name].current_process() for name in _PACKAGES if name in sys.modules]
    return any(getattr(process, "_inheriting", False) for process in processes)
