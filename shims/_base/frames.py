"""Calling a wrapped native function so that it still sees the variables of the program's frame.

DuckDB's ``sql("from prices")`` looks for ``prices`` in the frame that called it. Under a wrapper, that is a frame of
ours. So the call is made from one more frame, which has the program's globals, and a view of its locals.
"""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any, Callable, Iterator, Mapping

from . import replacements

_NAME = "_shims_call"
_CALL = compile(f"{_NAME}()", "<shims>", "eval")


class _Locals(Mapping[str, object]):
    """A frame's locals, which are read only if the library asks for them.

    Before Python 3.13, reading them fills a dict that keeps their values alive, even after a ``del``.
    """

    def __init__(self, frame: FrameType, call: Callable[[], object]) -> None:
        self._frame = frame
        self._call = call

    def __getitem__(self, name: str) -> object:
        return self._call if name == _NAME else self._frame.f_locals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._frame.f_locals))

    def __len__(self) -> int:
        return len(self._frame.f_locals)


def call_as_caller(function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Call ``function`` with the variables of the frame that called its replacement."""
    frame = sys._getframe(1)
    is_outside = False  # whether we have passed the replacement's own frame, and so the wrapper's
    while frame.f_back is not None and (not is_outside or frame.f_globals is vars(replacements)):
        is_outside = is_outside or (frame.f_globals is vars(replacements) and frame.f_code.co_name == "replacement")
        frame = frame.f_back
    return eval(_CALL, frame.f_globals, _Locals(frame, functools.partial(function, *args, **kwargs)))
