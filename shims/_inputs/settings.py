"""Process-wide settings that change what code returns, though no object holds them."""

from __future__ import annotations

import locale
import os
import sys
import time
from typing import Any, Callable, Iterable

from .._fingerprint.graph import FIELDS, DescribedLast, Parts, Reference, Walker
from .._registry import declared

_DECIMAL = {"prec": 28, "rounding": "ROUND_HALF_EVEN", "Emin": -999999, "Emax": 999999, "capitals": 1, "clamp": 0}


class Settings(Reference):
    __slots__ = ("sources",)

    def __init__(self, sources: Iterable[Callable[[], dict[str, Any]]]) -> None:
        self.sources = sources

    def describe(self, walk: Walker) -> Parts:
        return Parts("settings", FIELDS, dict(sorted(item for source in self.sources for item in source().items())))


class IfLibraries(DescribedLast):
    """Libraries' settings, for a step that reaches some library. Which one uses which other can't be told."""

    __slots__ = ()

    def describe(self, walk: Walker) -> Parts:
        return Parts("settings", FIELDS, {"": LIBRARIES if walk.decide(lambda: walk.facts.uses_libraries) else _NONE})


def _pythons() -> dict[str, Any]:
    found: dict[str, Any] = {"time zone": repr((os.environ.get("TZ"), time.timezone, time.altzone))}
    found["locale"] = repr([locale.setlocale(each) for each in (locale.LC_NUMERIC, locale.LC_TIME, locale.LC_COLLATE)])
    if "decimal" in sys.modules:
        now = {name: getattr(sys.modules["decimal"].getcontext(), name) for name in _DECIMAL}
        found.update({f"decimal.{name}": value for name, value in now.items() if value != _DECIMAL[name]})
    return found


PYTHON, LIBRARIES, _NONE = Settings([_pythons]), Settings(declared.settings), Settings([])
