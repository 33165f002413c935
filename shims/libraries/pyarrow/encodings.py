"""A dataset's `CsvFileFormat` says that it reads UTF-8, whatever encoding it was given, and so does its pickle.

The encoding is only in a `Transcoder`, a Python object that Arrow's C++ code holds and calls with each block of a file.
So the format is given a block of ours to read, and a transcoder that gets that block answers with its encoding.
"""

from __future__ import annotations

import codecs
import contextlib
import sys
from typing import Any

import pyarrow as pa

import shims
from shims import kit

_FORMAT = "pyarrow._dataset:CsvFileFormat"
# Only empty lines, so that the program's handler of invalid rows isn't called, in an order that no real file has.
_QUESTION = b"".join(b"\r" * count + b"\n" for count in range(12))


class _Answer(shims.ShimsError):
    """Ends the reading, and has the transcoder's decoder."""


def _answer(original: Any, transcoder: Any, block: Any) -> Any:
    if len(block) == len(_QUESTION) and bytes(block) == _QUESTION:
        raise _Answer(transcoder._decoder)
    return original(transcoder, block)


_listening: list[bool] = []  # not empty while transcoders answer


def _hidden_encoding(csv_format: Any) -> str | None:
    """None for UTF-8."""
    if not _listening:
        return None
    try:
        with contextlib.suppress(pa.ArrowException):  # no transcoder was called, and its options don't fit our block
            csv_format.inspect(pa.py_buffer(_QUESTION))
    except _Answer as answer:
        decoder: Any = type(answer.args[0])
    else:
        return None
    name: str = decoder.__module__.rpartition(".")[2]  # as in "encodings.latin_1"
    with contextlib.suppress(LookupError):
        if codecs.getincrementaldecoder(name) is decoder:
            return name
    raise shims.ShimsError("Arrow doesn't tell its encoding, which is none of Python's own. Make it where it is used.")


def _arguments(csv_format: Any) -> tuple[Any, Any] | None:
    """Those that make this format again, unless its own pickle does."""
    encoding = kit.once(_hidden_encoding, csv_format)  # a key asks the identity, the recipe and the pickle
    if encoding is None:
        return None
    options = csv_format.default_fragment_scan_options
    read_options = options.read_options  # a copy
    read_options.encoding = encoding
    scan_options = sys.modules["pyarrow._dataset"].CsvFragmentScanOptions(options.convert_options, read_options)
    return csv_format.parse_options, scan_options


@shims.identity(_FORMAT)
def _identity(csv_format: Any) -> Any:
    return _arguments(csv_format) or NotImplemented


@shims.recipe(_FORMAT)
def _reduce(csv_format: Any) -> Any:
    arguments = _arguments(csv_format)
    return kit.Direct(type(csv_format), arguments) if arguments else NotImplemented


def install() -> None:
    kit.around(pa.lib.Transcoder, "__call__")(_answer)
    kit.change("pyarrow: asking a CsvFileFormat for its encoding", lambda: _listening.append(True), _listening.clear)
