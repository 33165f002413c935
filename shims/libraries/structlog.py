"""structlog: a logger holds its processors and whatever was bound to it, such as a run's id.

It changes no result, unless code reads its fields.
"""

from __future__ import annotations

from typing import Any

import shims
from shims import kit

_LOGGERS = ("structlog._base:BoundLoggerBase", "structlog._config:BoundLoggerLazyProxy")


def _logger(logger: Any) -> dict[str, Any]:
    """Without the methods that a logger keeps once they have been called."""
    return {f"<logger>.{name}": value for name, value in kit.attributes(logger).items() if not callable(value)}


for _cls in _LOGGERS:
    shims.identity(_cls)(_logger)
    shims.noise(_cls, "what is logged, and where", "<logger>.*", unless="get_context")
