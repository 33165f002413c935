"""datasets: `map`, `filter` and `from_generator` are steps, and `Hasher` uses the fingerprint."""

from __future__ import annotations

import sys
from typing import Any

from ..._base import import_hook, switches
from ..._declare import entropy  # noqa: F401  # it must see `random` before the script seeds it
from . import hasher, paths, shards, wrappers


def install() -> None:
    home: Any = sys.modules["datasets.arrow_dataset"]
    import_hook.note_arrivals()
    hasher.install()
    paths.install()
    if switches.is_on("SHIMS_STEPS", default=True):
        shards.install(home.Dataset)
        wrappers.install(home.Dataset)
