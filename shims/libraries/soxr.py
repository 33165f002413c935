"""soxr: a ResampleStream is a pointer. It forgets its rates, and can't be pickled."""

from __future__ import annotations

from typing import Any

import soxr

import shims
from shims import kit

_REBUILT = ("_csoxr", "_cysoxr", "_process", "_type", "_max_io_ratio")
_IN_FLOW = "it holds samples of earlier chunks, which can't be read back. Call clear(), or create a new one."

streams = shims.recorded(soxr.ResampleStream)
streams.starts("clear")
streams.adds("set_io_ratio")
streams.refuses(_IN_FLOW, "resample_chunk")
streams.reads("delay", "num_clips")
streams.rebuilds(*_REBUILT)


@shims.identity(soxr.ResampleStream)
def _identity(stream: Any) -> Any:
    """A stream that was cleared is as good as new."""
    calls = [(name, sorted(arguments.items())) for name, arguments in streams.calls(stream) if name != "clear"]
    return {**kit.attributes(stream, _REBUILT), "<calls>": calls}


def sample() -> Any:
    return soxr.ResampleStream(44100, 16000, 1)
