"""Making a fork wait for the other threads that are inside shims.

A child process gets only the thread that forked, but every lock as it was. A module that another thread was importing
would stay half imported in the child, which would wait for it for ever. So code of ours that may import a module or
take a lock runs in a block:

    with forks.must_wait:
        ...

Any number of threads can be in such blocks at once. A thread that is about to fork closes a gate, so that no more
threads enter, and waits until the others have left.
"""

from __future__ import annotations

import _thread  # threading takes as long to import as all of `shims.auto`
import os
import time

# After this long the fork goes ahead. A thread that takes longer is reading data, and holds no lock; or it is itself
# waiting for the fork.
_MAX_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.001

_threads_inside: list[int] = []  # a thread's id, once for each block that the thread is in
_gate = _thread.RLock()  # held for the whole of a fork, and for a moment by a thread that enters


class _Block:
    """The type of `must_wait`."""

    def __enter__(self) -> None:
        thread = _thread.get_ident()
        if thread in _threads_inside:
            # A nested block skips the gate: a fork may be holding the gate until this very thread leaves.
            _threads_inside.append(thread)
        else:
            with _gate:
                _threads_inside.append(thread)

    def __exit__(self, *error: object) -> None:
        _threads_inside.remove(_thread.get_ident())


must_wait = _Block()


def _before_fork() -> None:
    _gate.acquire()
    this_thread = _thread.get_ident()
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while set(_threads_inside) - {this_thread} and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _after_fork_in_parent() -> None:
    _gate.release()


def _after_fork_in_child() -> None:
    """Start with an open gate, and forget the threads that the child doesn't have."""
    global _gate
    _gate = _thread.RLock()
    this_thread = _thread.get_ident()
    _threads_inside[:] = [thread for thread in _threads_inside if thread == this_thread]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
