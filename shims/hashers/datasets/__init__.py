"""datasets: `map`, `filter` and `from_generator` are steps, and `Hasher` uses the fingerprint."""

from __future__ import annotations

import sys
from typing import Any

from ... import _entropy, _imports  # noqa: F401  # `_entropy` must see `random` before the script seeds it
from . import hasher, shards, wrappers


def install() -> None:
    home: Any = sys.modules["datasets.arrow_dataset"]
    _imports.note_arrivals()
    hasher.install()
    shards.install(home.Dataset)
    wrappers.install(home.Dataset)
