"""lxml: nothing of it pickles. Importing the package loads nothing, so this waits for `lxml.etree`."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from shims import kit


def _declare() -> None:
    """This runs within lxml's own import, which a version that doesn't fit must not break."""
    for part in ("tools", "trees"):
        kit.attempt(functools.partial(importlib.import_module, f"{__name__}.{part}"))


kit.when_imported("lxml.etree", _declare)


def sample() -> Any:
    return importlib.import_module("lxml.etree").XPath("//a")
