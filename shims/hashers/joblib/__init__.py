"""joblib: `hash` takes the fingerprint of each shimmed object, and `Memory` follows code, globals and files too."""

from __future__ import annotations

import sys
from typing import Any

from ..._base import replacements, switches
from . import hashing, memory


def install() -> None:
    hashing.install(sys.modules["joblib.hashing"].Hasher)
    home = sys.modules["joblib.memory"]
    memory.declare(home)
    # Before 1.4, one method looks a result up, computes it and stores it, so there is no place for a record.
    if switches.is_on("SHIMS_STEPS", default=True) and hasattr(home.MemorizedFunc, "_call"):
        memory.install(home)
    replacements.wrap(sys.modules["joblib._parallel_backends"].LokyBackend, "_prepare_worker_env", _with_shims)


def _with_shims(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`Parallel`'s workers never run the script, so a cached function would there have joblib's key and go stale."""
    variables = original(*args, **kwargs)
    return {**variables, "SHIMS_AUTO": "1"} if "shims.auto" in sys.modules else variables
