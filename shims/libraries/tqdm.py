"""tqdm: a progress bar holds clocks and a terminal. It changes no result, unless code takes items or fields from it."""

from __future__ import annotations

from typing import Any

import shims
from shims import kit


@shims.identity("tqdm.std:tqdm")
def _bar(bar: Any) -> dict[str, Any]:
    fields = kit.attributes(bar, ("iterable", "sp"))  # the latter is a closure that prints, with a common name
    return {"iterable": bar.iterable, **{f"<shown>.{name}": value for name, value in fields.items()}}


@shims.identity("tqdm._monitor:TMonitor")
def _monitor(thread: object) -> None:
    """The thread that redraws bars, which tqdm keeps on a user's subclass. Only its class counts."""


shims.noise("tqdm.std:tqdm", "what it shows", "<shown>.*", unless="format_dict")
