"""tqdm: a progress bar holds clocks and a terminal, and changes no result."""

from __future__ import annotations

from typing import Any

import shims


@shims.identity("tqdm.std:tqdm")
def _bar(bar: Any) -> dict[str, Any]:
    return {"iterable": bar.iterable if isinstance(bar.iterable, (list, tuple, range)) else None}
