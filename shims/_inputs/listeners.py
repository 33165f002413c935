"""Which watches are notified of an event? Steps can be nested, or run at once, so that depends on the event's thread.

A step *owns* the thread that runs it, the threads that its own threads start, and the tasks that they give to a
`ThreadPoolExecutor`. A step inside another is owned by both. Each active watch gets an event in one of three places:

- The watch itself, if its step owns the thread. Only such an event can make a file the step's output.
- `Watch.concurrent`, if only other steps own the thread. Those may load something that this step goes on to use.
- `Watch.background`, if no step owns the thread. That may be a pool from before the step, which reads files for it.

shims itself reads files too, and those reads are no step's inputs. It does so inside ``with unwatched():``.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import weakref
from typing import Callable, Iterable, Tuple

from .record import Record
from .skipped import Layout
from .watch import Watch

Owners = Tuple[object, ...]  # the `Watch.token` of each step that owns a thread, the outermost first

active: tuple[Watch, ...] = ()  # replaced and never changed in place, so that any thread can read it without a lock

# The owners of the running code. If this is None, they are the owners that the thread had when it was started.
_owners: contextvars.ContextVar[Owners | None] = contextvars.ContextVar("owners", default=None)
_owners_at_start: weakref.WeakKeyDictionary[threading.Thread, Owners] = weakref.WeakKeyDictionary()


class _ThreadFlags(threading.local):
    is_unwatched = False  # whether shims itself is at work on this thread, so that events are dropped


thread = _ThreadFlags()


class unwatched:
    """A context manager that hides from every watch what this thread does during the block."""

    def __enter__(self) -> None:
        self._was_unwatched = thread.is_unwatched
        thread.is_unwatched = True

    def __exit__(self, *error: object) -> None:
        thread.is_unwatched = self._was_unwatched


# Who owns a thread


def _current_owners() -> Owners:
    owners = _owners.get()
    if owners is None:
        return _owners_at_start.get(threading.current_thread(), ())
    return owners


def add(watch: Watch) -> None:
    """Start to notify a watch, whose step then owns this thread. The caller holds the lock in `hooks`."""
    global active
    owners = (*_current_owners(), watch.token)
    _owners.set(owners)
    with unwatched():
        for other in active:
            if other.token not in owners:  # that step isn't around this one, but runs beside it
                other.concurrent = other.concurrent or other.sibling()
                watch.concurrent = watch.concurrent or watch.sibling()
    active = (*active, watch)


def remove(watch: Watch) -> None:
    """Stop notifying a watch. The caller holds the lock in `hooks`."""
    global active
    active = tuple(other for other in active if other is not watch)
    _owners.set(tuple(token for token in _current_owners() if token is not watch.token))


def pass_on_to(started: threading.Thread) -> None:
    """Give a thread that is about to start the owners of the code that starts it."""
    with contextlib.suppress(TypeError):  # a subclass of `Thread` that can't be hashed
        _owners_at_start[started] = _current_owners()


def as_task(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap a function so that the caller's owners own it, on whichever thread it runs."""
    owners = _current_owners()

    def task(*args: object, **kwargs: object) -> object:
        previous = _owners.set(owners)
        try:
            return function(*args, **kwargs)
        finally:
            _owners.reset(previous)

    return task


# Notifying the watches


def notify(method: Callable[..., None], *arguments: object) -> None:
    """Call a method of `Watch` for each active watch, in the place that the module's docstring describes."""
    # As ``with unwatched():``, which would be slower. This runs for each file that a step opens.
    was_unwatched = thread.is_unwatched
    thread.is_unwatched = True
    try:
        owners = _current_owners()
        watches = active
        for watch in watches:
            if watch.token in owners:
                method(watch, *arguments)
            elif watch.concurrent is not None and any(other.token in owners for other in watches):
                method(watch.concurrent, *arguments)
            else:
                watch.background = watch.background or watch.sibling()
                method(watch.background, *arguments)
    finally:
        thread.is_unwatched = was_unwatched


def adopt(records: Iterable[Record]) -> None:
    """Tell the steps around an inner step what it read and did without events: as a cache hit, or in workers."""
    if active:
        for record in records:
            notify(Watch.adopts, record)


def keys_of_steps() -> tuple[str, ...]:
    """The keys of the steps that are computing in this process."""
    return tuple(watch.step_key for watch in active if watch.step_key)


def skip(own_paths: Iterable[str | Layout]) -> None:
    """Keep the files of an inner step's cache out of the inputs and outputs of the steps around it."""
    for watch in active:
        watch.skipped.add(own_paths)


def _after_fork() -> None:
    """A child process can't report to its parent's watches."""
    global active
    active = ()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
