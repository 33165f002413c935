"""Failing the tasks that a `Pool` has lost, for which it would wait for ever.

A task is lost if its worker dies, or if its result can't be loaded. A `Pool` doesn't know which task that was, and goes
on with the others. Programs rely on that, so only the lost one may fail. To find it, a thread sends *roll calls*
through the pool's queue: tasks that only return the worker's process id. Tasks are taken in order, and results come
back in order. So once every worker has answered, each earlier task has had its result, or never will.

That is the moment at which the pool would start to hang. A warning says what has happened at once.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
import weakref
from types import ModuleType
from typing import Any, Callable

from .._base import replacements
from .._base.errors import ShimsError, cause_of, warn_gently
from .._base.guard import Guard
from .._base.replacements import Original
from . import receivers

Pool = Any
Process = Any

_PAUSE_SECONDS = 0.02  # a worker holds a roll call for this long, so that the next goes to another worker
_GUARD = Guard("looking for a pool's lost task")

_pools: weakref.WeakSet[Pool] = weakref.WeakSet()  # those of processes; a ThreadPool sets up its queues by itself


def install(pools: ModuleType) -> None:
    replacements.wrap(pools.Pool, "_setup_queues", _set_up_queues)
    replacements.wrap(pools.Pool, "_handle_tasks", _send_tasks)
    replacements.wrap(pools.Pool, "_join_exited_workers", _join_exited_workers)


def _set_up_queues(original: Original, pool: Pool) -> None:
    original(pool)
    _pools.add(pool)
    pool._quick_get = functools.partial(_next_result, pool._outqueue._reader, _library(pool), weakref.ref(pool))


def _library(pool: Pool) -> ModuleType:
    """multiprocessing, or multiprocess."""
    return sys.modules[type(pool._outqueue).__module__.partition(".")[0]]


def _send_tasks(original: Original, /, *args: Any) -> object:
    """All that the pool's sending thread does."""
    receivers.note_pool(workers=args[3])
    return original(*args)


def _next_result(reader: Any, library: ModuleType, pool: Callable[[], Pool]) -> object:
    """Replaces ``reader.recv``, whose failure to load a result would end the thread that receives all results."""
    while True:
        data = reader.recv_bytes()
        try:
            return library.reduction.ForkingPickler.loads(data)
        except Exception as error:
            with _GUARD:
                _report_loss(pool(), f"A worker's result can't be loaded here: {cause_of(error)}")


def _join_exited_workers(original: Original, workers: list[Process]) -> object:
    before = workers.copy()
    is_any_gone = original(workers)
    dead = [worker for worker in before if worker not in workers] if is_any_gone else []
    # With `maxtasksperchild`, workers end with status 0 all the time.
    for pool in list(_pools) if dead else ():
        for worker in dead:
            if pool._pool is workers and (worker.exitcode or pool._maxtasksperchild is None):
                from . import deaths

                _report_loss(pool, deaths.describe(worker))
    return is_any_gone


def _report_loss(pool: Pool, reason: str) -> None:
    if pool is None or pool._state == "TERMINATE" or not pool._cache:
        return
    suspects = [job for job in list(pool._cache.values()) if not hasattr(job, "is_roll_call")]
    if suspects:
        warn_gently(f"{reason}\nThe pool's other tasks go on, and then the lost one raises.", about=f"pool {id(pool)}")
        threading.Thread(target=_fail_lost, args=(pool, suspects, reason), name="shims-roll-call", daemon=True).start()


def _fail_lost(pool: Pool, suspects: list[Any], reason: str) -> None:
    with _GUARD:
        if not _call_roll(pool):
            return
        error = _lost_task_class(_library(pool).TimeoutError)(f"a task of this pool was lost. {reason}")
        for job in suspects:
            while job._job in pool._cache:  # a `map` has many tasks; an `imap` counts up to the next that is missing
                job._set(getattr(job, "_index", 0), (False, error))


def _call_roll(pool: Pool) -> bool:
    """Wait until every task that has been submitted is done or lost. False if the pool is terminated before that."""
    answered = {_ask(pool)}  # after the first answer, each earlier task has been taken by one of today's workers
    workers = list(pool._pool)
    while None not in answered and any(each.pid not in answered and each in pool._pool for each in workers):
        answered.add(_ask(pool))
    answered.add(_ask(pool))  # this comes in behind the last result of any worker that has ended meanwhile
    return None not in answered


def _ask(pool: Pool) -> int | None:
    """Send one roll call, and return who answers it. It doesn't use `apply_async`, which a closed pool refuses."""
    answer = sys.modules[f"{_library(pool).__name__}.pool"].ApplyResult(pool, None, None)
    answer.is_roll_call = True
    pool._taskqueue.put(([(answer._job, 0, _answer, (), {})], None))
    while not answer.ready():
        if pool._state == "TERMINATE":
            return None
        answer.wait(0.5)
    pid: int = answer.get()
    return pid


def _answer() -> int:
    time.sleep(_PAUSE_SECONDS)
    return os.getpid()


@functools.lru_cache(None)
def _lost_task_class(timeout_error: type) -> type[Exception]:
    """The error is the library's `TimeoutError` too, which is what ``get(timeout)`` would come to raise."""
    return type("LostTaskError", (ShimsError, timeout_error), {"__module__": "shims"})
