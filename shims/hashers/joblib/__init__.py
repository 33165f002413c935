"""joblib: `hash` takes the fingerprint of each shimmed object, and `Memory` follows code, globals and files too."""

from __future__ import annotations

import sys

from . import hashing, memory


def install() -> None:
    hashing.install(sys.modules["joblib.hashing"].Hasher)
    memory.install(sys.modules["joblib.memory"])
