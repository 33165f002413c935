"""structlog: a logger holds its processors and whatever was bound to it, such as a run's id.

It changes no result, unless code reads its fields, or it wraps a `ReturnLogger`, which hands each message back.
"""

from __future__ import annotations

from typing import Any

import structlog

import shims
from shims import kit

_LOGGERS = ("structlog._base:BoundLoggerBase", "structlog._config:BoundLoggerLazyProxy")


def _logger(logger: Any) -> dict[str, Any]:
    """Without the methods that a logger keeps once they have been called."""
    fields = {name: value for name, value in kit.attributes(logger).items() if not callable(value)}
    config = structlog.get_config()
    if isinstance(fields.get("_logger"), structlog.ReturnLogger) or _will_return(fields, config["logger_factory"]):
        is_configured_later = fields.get("_processors") is None
        return {**fields, "<default processors>": config["processors"] if is_configured_later else None}
    return {f"<logger>.{name}": value for name, value in fields.items()}


def _will_return(fields: dict[str, Any], factory: object) -> bool:
    """A lazy logger gets the one that it wraps from the configured factory."""
    is_returning = factory is structlog.ReturnLogger or isinstance(factory, structlog.ReturnLoggerFactory)
    return is_returning and fields.get("_logger") is None


for _cls in _LOGGERS:
    shims.identity(_cls)(_logger)
    shims.noise(_cls, "what is logged, and where", "<logger>.*", unless="get_context")
