"""loguru: its logger holds streams, files and queues, which don't pickle. Like any logger, it changes no result.

A copy logs to the same places. Only the original rotates, compresses and removes files.
"""

from __future__ import annotations

import importlib
import multiprocessing.context
import os
import sys
from typing import Any

import shims
from shims import kit

_OF_THE_QUEUE = (
    "_queue",
    "_confirmation_event",
    "_confirmation_lock",
    "_owner_process_pid",
    "_multiprocessing_context",
)


@shims.identity("loguru._logger:Logger")
def _logger(logger: Any) -> dict[str, Any]:
    return {"<levels>": logger._core.levels}


shims.noise("loguru._logger:Logger", "how messages are ranked and shown", "<levels>", unless="level")


@shims.recipe("loguru._simple_sinks:StreamSink")
def _reduce_stream(sink: Any) -> Any:
    for name in ("stderr", "stdout", "__stderr__", "__stdout__"):
        if sink._stream is getattr(sys, name):
            return _stream_sink, (name,)
    return NotImplemented


def _stream_sink(name: str) -> Any:
    return importlib.import_module("loguru._simple_sinks").StreamSink(getattr(sys, name))


@shims.recipe("loguru._file_sink:FileSink")
def _reduce_file(sink: Any) -> Any:
    if sink._file is None:  # with delay=True, it pickles until it is first used
        return NotImplemented
    sink._file.flush()
    if "a" not in sink._kwargs["mode"]:  # the original would write over the lines of its copies
        if sys.platform == "win32":
            raise shims.ShimsError('it is not appending to its file, so a copy can\'t share it. Add it with mode="a".')
        import fcntl

        fcntl.fcntl(sink._file, fcntl.F_SETFL, fcntl.fcntl(sink._file, fcntl.F_GETFL) | os.O_APPEND)
        sink._kwargs["mode"] = "a"
    return _file_sink, (sink._file_path, {**sink._kwargs, "buffering": 1})


def _file_sink(path: str, options: dict[str, Any]) -> Any:
    template = path.replace("{", "{{").replace("}", "}}")
    sink = importlib.import_module("loguru._file_sink").FileSink(template, delay=True, **options)
    sink._watch = True  # to follow the path when the original rotates
    return sink


@shims.recipe("loguru._handler:Handler")
def _reduce_handler(handler: Any) -> Any:
    """With enqueue=True. A queue reaches only a process that is being started, and not if it was made for forks."""
    if not handler._enqueue or handler._sink is None:
        return NotImplemented
    if multiprocessing.context.get_spawning_popen() is not None and not _is_for_forks(handler):
        return NotImplemented
    state = {**handler.__getstate__(), **dict.fromkeys(_OF_THE_QUEUE), "_enqueue": False, "_sink": handler._sink}
    return kit.Direct(object.__new__, (type(handler),), state)


def _is_for_forks(handler: Any) -> bool:
    return sys.platform != "win32" and handler._confirmation_lock._semlock.name is None
