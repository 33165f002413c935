"""loguru: its logger holds handlers, streams and clocks. Like any logger, it changes no result."""

import shims


@shims.identity("loguru._logger:Logger")
def _logger(logger: object) -> None:
    """Only its class counts."""
