"""Adding the process-wide settings to a step's key.

The time zone or torch's default dtype changes what code returns, though no object of the step holds it. So the root of
a step's walk gets two more fields: one for Python's own settings, which this module reads, and one for the settings of
libraries. A shim declares how to read those with the decorator `shims.settings`, which is not defined here.
"""

from __future__ import annotations

import locale
import os
import sys
import time
from typing import Callable, Iterable, Mapping

from .._fingerprint.graph import FIELDS, DescribedLast, Named, Parts, Reference, Walker
from .._registry import declared

_LOCALE_CATEGORIES = (locale.LC_NUMERIC, locale.LC_TIME, locale.LC_COLLATE)
_DECIMAL_DEFAULTS = {
    "prec": 28,
    "rounding": "ROUND_HALF_EVEN",
    "Emin": -999999,
    "Emax": 999999,
    "capitals": 1,
    "clamp": 0,
}


def added_to(root: Named) -> Named:
    """Return a copy of a step's root that also has the settings. Each walk reads them anew."""
    fields = {**root.fields, "<settings>": _PYTHON, "<libraries' settings>": IfLibraries()}
    return Named(root.name, fields, root.narrow)


class Settings(Reference):
    """A node of the graph whose fields are process-wide settings."""

    __slots__ = ("sources",)

    def __init__(self, sources: Iterable[Callable[[], Mapping[str, object]]]) -> None:
        """Each of the ``sources`` returns the current values of some settings, by name."""
        self.sources = sources

    def describe(self, walk: Walker) -> Parts:
        settings = [setting for source in self.sources for setting in source().items()]
        return Parts("settings", FIELDS, dict(sorted(settings)))


class IfLibraries(DescribedLast):
    """A node that has the settings of all libraries if the step uses any library, and otherwise none.

    We can't tell which library uses which other, so the step's own libraries are not enough.
    """

    __slots__ = ()

    def describe(self, walk: Walker) -> Parts:
        uses_libraries = walk.decide(lambda: walk.facts.uses_libraries)
        return Parts("settings", FIELDS, {"": _LIBRARIES if uses_libraries else _NO_SETTINGS})


def _python_settings() -> dict[str, object]:
    settings: dict[str, object] = {
        "time zone": repr((os.environ.get("TZ"), time.timezone, time.altzone)),
        "locale": repr([locale.setlocale(category) for category in _LOCALE_CATEGORIES]),  # This call only reads.
    }
    if "decimal" in sys.modules:
        # Defaults are left out, so that merely importing decimal doesn't change the key.
        context = sys.modules["decimal"].getcontext()
        for name, default in _DECIMAL_DEFAULTS.items():
            value = getattr(context, name)
            if value != default:
                settings[f"decimal.{name}"] = value
    return settings


_PYTHON = Settings([_python_settings])
_LIBRARIES = Settings(declared.settings)  # the list itself, which grows as shims are declared
_NO_SETTINGS = Settings([])
