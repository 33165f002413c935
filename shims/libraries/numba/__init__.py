"""Numba: a jitted function pickles with a random id, and hides the values that were compiled into it.

Its typed containers don't pickle at all.
"""

from __future__ import annotations

from typing import Any

import numba

from . import containers, functions  # noqa: F401  # they declare
from .frozen import install as install


def sample() -> Any:
    return numba.typed.List([1])
