"""structlog: a logger holds its processors and whatever was bound to it, such as a run's id. It changes no result."""

import shims


@shims.identity("structlog._base:BoundLoggerBase")
@shims.identity("structlog._config:BoundLoggerLazyProxy")
def _logger(logger: object) -> None:
    """Only its class counts."""
