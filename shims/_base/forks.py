"""Making a fork wait for the other threads that are inside shims.

A child gets only the thread that forked, but every lock as it was. A module that another thread was importing would
stay half imported there, and the child would wait for it for ever.
"""

from __future__ import annotations

import _thread  # threading takes as long to import as all of `shims.auto`
import os
import time

_PATIENCE = 5.0  # seconds. A thread that takes longer is reading data, and holds no lock; or it waits for the fork.

_inside: list[int] = []  # a thread's id, once for each block that it is in
_gate = _thread.RLock()


class _Section:
    def __enter__(self) -> None:
        if _thread.get_ident() in _inside:
            _inside.append(_thread.get_ident())
        else:
            with _gate:
                _inside.append(_thread.get_ident())

    def __exit__(self, *error: object) -> None:
        _inside.remove(_thread.get_ident())


must_wait = _Section()  # for `with`


def _before() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _PATIENCE
    while set(_inside) - {_thread.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    global _gate
    _gate = _thread.RLock()
    _inside[:] = [each for each in _inside if each == _thread.get_ident()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=lambda: _gate.release(), after_in_child=_in_child)
