"""Which processes will load the pickle that is being made, and which of the script's globals they have.

A function of the script or notebook must go by name to a worker that has it, as it does without shims: that is quick,
and the function then works on the worker's own globals. What a worker has depends on how it was started:

    forked                  all that the driver had at that moment, and nothing that was defined later
    spawned, by a script    what the script defines outside its guard (see `script`)
    spawned, by a notebook  nothing

The fork server counts as spawning. A worker's parent has everything.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from typing import Any, Callable

from .._base.definitions import ABSENT
from .names import Definition, main_globals

Process = Any  # of multiprocessing or multiprocess


class Receiver:
    """A process that has the very objects that this one has. The subclasses have less."""

    def lacks(self, name: str) -> bool:
        """Whether the process is known not to have this global as it is here."""
        return False

    def shares(self, name: str) -> bool:
        """Whether the process is known to have the object that this global is here, so that it needn't be sent."""
        return True

    def unseen(self) -> frozenset[str]:
        """The globals that the process can't have in any form."""
        return frozenset()


class Parent(Receiver):
    """The process that started this worker."""


class Forked(Receiver):
    """Made at the fork. It keeps no object alive, so it can't follow a number, string, list or dict."""

    def __init__(self) -> None:
        self._objects: dict[str, Callable[[], object] | None] = {}
        for name, value in main_globals().copy().items():
            self._objects[name] = weakref.ref(value) if type(value).__weakrefoffset__ else None

    def lacks(self, name: str) -> bool:
        return name not in self._objects or (self._objects[name] is not None and not self.shares(name))

    def shares(self, name: str) -> bool:
        reference = self._objects.get(name)
        value = main_globals().get(name, ABSENT)
        return reference is not None and value is not None and reference() is value


class Spawned(Receiver):
    def __init__(self) -> None:
        from . import script

        self._script = script.current()

    def lacks(self, name: str) -> bool:
        return self._script is None or name in self._script.differing

    def shares(self, name: str) -> bool:
        return False  # it has made its own, and the driver may have changed the one here since

    def unseen(self) -> frozenset[str]:
        return self._script.unseen if self._script else frozenset()


class Unstarted(Receiver):
    """A process that will be forked later, to read a queue that is being filled now."""

    def shares(self, name: str) -> bool:
        return False


at_start: weakref.WeakKeyDictionary[Process, Forked] = weakref.WeakKeyDictionary()  # `starting` fills this
# In a pool's sending thread: its `workers`, what it `has`, and the `oldest` with its `receiver`.
_pool = threading.local()


def note_pool(workers: list[Process]) -> None:
    """The current thread sends the tasks of the pool that keeps its workers in this list."""
    _pool.workers = workers
    _pool.oldest = None
    _pool.has = weakref.WeakValueDictionary()


def note_that_pool_has(definition: Definition) -> None:
    """If this thread sends a pool's tasks, its workers need nothing for this definition but the name."""
    if hasattr(_pool, "has"):
        _pool.has[id(definition)] = definition


def pool_has(definition: Definition) -> bool:
    """A pool sends the same function with each task, so this saves working that out again."""
    return id(definition) in getattr(_pool, "has", ())


def is_spawning(package: str) -> bool:
    """Whether this thread is pickling a new process, with its target and arguments."""
    return sys.modules[f"{package}.context"].get_spawning_popen() is not None


def current(package: str) -> Receiver:
    """Who gets what this thread is pickling. ``package`` is "multiprocessing" or "multiprocess"."""
    # The oldest worker of a pool has the least.
    workers = getattr(_pool, "workers", ())[:1]
    if workers:
        if _pool.oldest is not workers[0]:
            _pool.oldest, _pool.receiver = workers[0], _of(workers[0])
        receiver: Receiver = _pool.receiver
        return receiver
    if is_spawning(package):
        return Spawned()
    workers = _workers_of_executor()
    if workers:
        return _of(workers[0])
    # A queue or pipe of the program's own. Nothing says who reads it, so take the child that was started last.
    processes = sys.modules[f"{package}.process"]
    children = [child for child in processes._children.copy() if _method(child) in ("fork", "spawn", "forkserver")]
    if children:
        return _of(max(children, key=lambda child: child._identity))
    if processes.parent_process() is not None:
        return Parent()
    library = sys.modules[package]
    method = library.get_start_method(allow_none=True) or library.get_all_start_methods()[0]
    return Unstarted() if method == "fork" else Spawned()


def _workers_of_executor() -> list[Process]:
    """The workers of the `ProcessPoolExecutor` whose tasks this thread sends, if it does. Python 3.8 doesn't tell."""
    managers = getattr(sys.modules.get("concurrent.futures.process"), "_threads_wakeups", {})
    for manager in managers.copy():
        with contextlib.suppress(AttributeError):
            if manager.call_queue._thread is threading.current_thread():
                return list(manager.processes.copy().values())
    return []


def _of(worker: Process) -> Receiver:
    if _method(worker) != "fork":
        return Spawned()
    return at_start.get(worker) or Receiver()  # it is from before shims was on


def _method(process: Process) -> str | None:
    return getattr(process._popen, "method", None)
