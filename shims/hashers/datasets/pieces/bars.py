"""Starting datasets' progress bar at the rows that are kept, so that its rate and its estimate are right."""

from __future__ import annotations

import contextlib
import sys
from contextvars import ContextVar
from typing import Any, Iterator

from ...._base.replacements import Original, wrap

# The numbers of kept rows and of all rows, for the next bar. The list is emptied, as a step's function may make bars.
_next_bar: ContextVar[list[tuple[int, int]] | None] = ContextVar("next_bar", default=None)


def install() -> None:
    arrow_dataset = sys.modules["datasets.arrow_dataset"]
    if hasattr(arrow_dataset, "hf_tqdm"):
        wrap(arrow_dataset.hf_tqdm, "__init__", _make_bar)
    else:  # before datasets 2.16
        wrap(type(arrow_dataset.logging.tqdm), "__call__", _make_bar)


@contextlib.contextmanager
def starting_at(kept_count: int, row_count: int) -> Iterator[None]:
    token = _next_bar.set([(kept_count, row_count)] if kept_count else None)
    try:
        yield
    finally:
        _next_bar.reset(token)


def _make_bar(original: Original, /, *args: object, **kwargs: Any) -> object:
    counts = _next_bar.get()
    if counts:
        kwargs["initial"], kwargs["total"] = counts.pop()
    return original(*args, **kwargs)
