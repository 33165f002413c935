"""Failing the tasks that a `Pool` has lost, for which it would wait for ever.

A task is lost if its worker dies, or if its result can't be loaded. A `Pool` doesn't know which task that was, and goes
on with the others. Programs rely on that, so only the lost one may fail. To find it, a thread sends *roll calls*
through the pool's queue: tasks that only return the worker's process id. Tasks are taken in order, and results come
back in order. So once every worker has answered, each earlier task has had its result, or never will.

That is the moment at which the pool would start to hang. A warning says what has happened at once.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from types import ModuleType
from typing import Any, NamedTuple

from .._base import replacements
from .._base.errors import ShimsError, cause_of, warn_gently
from .._base.guard import Guard
from .._base.replacements import Original
from . import deaths, receivers

Job = Any  # the pool's result object for one `apply`, `map` or `imap`
Pool = Any
Process = Any

_PAUSE_SECONDS = 0.02  # a worker holds a roll call for this long, so that the next goes to another worker
_POLL_SECONDS = 0.2
_MAX_FAILED_STARTS = 3  # for each of the pool's workers
_GUARD = Guard("looking for a pool's lost task")

_watches: weakref.WeakSet[_Watch] = weakref.WeakSet()


def install(pools: ModuleType) -> None:
    replacements.wrap(pools.Pool, "_setup_queues", _set_up_queues)  # a ThreadPool has its own, and is left alone
    replacements.wrap(pools.Pool, "_handle_tasks", _send_tasks)
    replacements.wrap(pools.Pool, "_join_exited_workers", _join_exited_workers)


def _set_up_queues(original: Original, pool: Pool) -> None:
    original(pool)
    watch = _Watch(pool)
    _watches.add(watch)
    pool._quick_get = watch.next_result


def _send_tasks(original: Original, /, *args: Any) -> object:
    """All that the pool's sending thread does."""
    receivers.note_pool(workers=args[3])
    return original(*args)


def _join_exited_workers(original: Original, workers: list[Process]) -> object:
    before = workers.copy()
    is_any_gone = original(workers)
    if is_any_gone:
        for watch in list(_watches):
            if watch.workers is workers:
                watch.note_exits([worker for worker in before if worker not in workers])
    return is_any_gone


class _Loss(NamedTuple):
    suspects: list[Job]  # all that were unfinished at the time, so also what is left of an earlier loss
    reason: str


class _Superseded(Exception):
    """Ends a roll call: the pool was terminated, or another worker has died, and a new roll call has begun."""


class _Watch:
    """Watches one pool. A pool lives for as long as the program holds it, or it has an unfinished job."""

    def __init__(self, pool: Pool) -> None:
        self.workers: list[Process] = pool._pool
        self._pool = weakref.ref(pool)
        self._reader = pool._outqueue._reader
        self._library = type(pool._outqueue).__module__.partition(".")[0]  # multiprocessing, or multiprocess
        self._load = sys.modules[f"{self._library}.reduction"].ForkingPickler.loads
        self._has_had_result = False
        self._failed_starts = 0
        self._latest: _Loss | None = None

    def next_result(self) -> object:
        """Replaces the reader's ``recv``, whose failure to load a result ends the thread that receives all results."""
        while True:
            data = self._reader.recv_bytes()
            self._has_had_result = True
            try:
                return self._load(data)
            except Exception as error:
                with _GUARD:
                    self._look_for_loss(self._pool(), f"A worker's result can't be loaded here: {cause_of(error)}")

    def note_exits(self, gone: list[Process]) -> None:
        pool = self._pool()
        for worker in gone:
            if pool is None or (worker.exitcode == 0 and pool._maxtasksperchild is not None):  # it has done its share
                continue
            if worker.exitcode == 1:
                self._failed_starts += 1
            if not self._has_had_result and self._failed_starts > _MAX_FAILED_STARTS * pool._processes:
                # The initializer raises, or the script has no guard. No worker would ever answer a roll call.
                self._latest = None
                self._fail(pool, _Loss(list(pool._cache.values()), deaths.describe(worker)))
            else:
                # With status 1, the worker has printed its own error. After Ctrl-C, a warning would only mislead.
                self._look_for_loss(pool, deaths.describe(worker), warns=worker.exitcode != 1)

    def _look_for_loss(self, pool: Pool, reason: str, *, warns: bool = True) -> None:
        if pool is None or pool._state == "TERMINATE" or not pool._cache:
            return
        if warns:
            warning = f"{reason}\nThe pool's other tasks go on, and then a lost one raises."
            warn_gently(warning, about=f"pool {id(pool)}")
        # A closed pool ends with its last job, and would strand a roll call. This job is failed with the lost ones.
        self._new_job(pool)
        self._latest = _Loss(list(pool._cache.values()), reason)
        threading.Thread(target=self._call_roll, args=(pool, self._latest), name="shims-roll-call", daemon=True).start()

    def _call_roll(self, pool: Pool, loss: _Loss) -> None:
        """Wait until every suspect is done or lost, and fail the lost ones."""
        with _GUARD, contextlib.suppress(_Superseded):
            answered = {self._ask(pool, loss)}  # by now, each earlier task has been taken by one of today's workers
            awaited = self.workers.copy()
            while any(worker.pid not in answered and worker in self.workers for worker in awaited):
                answered.add(self._ask(pool, loss))
            self._ask(pool, loss)  # this comes in behind the last result of any worker that has ended meanwhile
            self._latest = None
            self._fail(pool, loss)

    def _ask(self, pool: Pool, loss: _Loss) -> object:
        """Send one roll call, and return who answers it. A closed pool would refuse `apply_async`."""
        answer = self._new_job(pool)
        pool._taskqueue.put(([(answer._job, 0, _answer, (), {})], None))
        while True:
            answer.wait(_POLL_SECONDS)
            if pool._state == "TERMINATE" or self._latest is not loss:
                raise _Superseded
            if answer.ready():
                return answer.get()

    def _new_job(self, pool: Pool) -> Job:
        return sys.modules[f"{self._library}.pool"].ApplyResult(pool, None, None)

    def _fail(self, pool: Pool, loss: _Loss) -> None:
        error_class = _lost_task_class(sys.modules[self._library].TimeoutError)
        error = error_class(f"a task of this pool was lost. {loss.reason}")
        for job in loss.suspects:
            while job._job in pool._cache:  # a `map` has many tasks; an `imap` counts up to the next that is missing
                job._set(getattr(job, "_index", 0), (False, error))


def _answer() -> int:
    time.sleep(_PAUSE_SECONDS)
    return os.getpid()


@functools.lru_cache(None)
def _lost_task_class(timeout_error: type) -> type[Exception]:
    """The error is the library's `TimeoutError` too, which is what ``get(timeout)`` would come to raise."""
    return type("LostTaskError", (ShimsError, timeout_error), {"__module__": "shims"})
