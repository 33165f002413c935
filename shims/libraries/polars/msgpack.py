"""Reading MessagePack, in which polars writes its plans. Its JSON has one `null` for NaN and infinity."""

from __future__ import annotations

import io
import re
import struct
from typing import Any

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_NUMBERS = dict(zip(range(0xCA, 0xD4), "fdBHIQbhiq"))
# By tag: what follows, and the format of its length.
_SIZED: dict[int, tuple[type, str]] = {
    **{0xC4: (bytes, "B"), 0xC5: (bytes, "H"), 0xC6: (bytes, "I"), 0xD9: (str, "B"), 0xDA: (str, "H")},
    **{0xDB: (str, "I"), 0xDC: (list, "H"), 0xDD: (list, "I"), 0xDE: (dict, "H"), 0xDF: (dict, "I")},
}
_RUN = 4096
_BYTES = re.compile(rb"(?:[\x00-\x7f]|\xcc[\x80-\xff]){%d}" % _RUN)


def loads(data: bytes, offset: int = 0) -> Any:
    """A long list of bytes, as polars writes a frame or a function, is a `bytearray`. Raises on other formats."""
    stream = io.BytesIO(data)
    stream.seek(offset)

    def number(code: str) -> Any:
        return struct.unpack(f">{code}", stream.read(struct.calcsize(f">{code}")))[0]

    def read() -> Any:
        tag = number("B")
        if tag < 0x80 or tag >= 0xE0:
            return tag if tag < 0x80 else tag - 0x100
        if tag in _CONSTANTS or tag in _NUMBERS:
            return _CONSTANTS[tag] if tag in _CONSTANTS else number(_NUMBERS[tag])
        kind: Any
        if tag < 0x90:  # these three have their size in the tag's low bits
            kind, size = dict, tag & 0xF
        elif tag < 0xA0:
            kind, size = list, tag & 0xF
        elif tag < 0xC0:
            kind, size = str, tag & 0x1F
        else:
            kind, size = _SIZED[tag][0], number(_SIZED[tag][1])
        if kind is dict:
            return {read(): read() for _ in range(size)}
        if kind is list:
            return items(size)
        return stream.read(size) if kind is bytes else stream.read(size).decode()

    def items(size: int) -> Any:
        start = bytearray()
        while size - len(start) >= _RUN and (run := _BYTES.match(data, stream.tell())):
            # 0xCC goes before each byte from 0x80 up, itself included. Latin-1 has room for a stand-in for that one.
            text = run[0].decode("latin-1").replace("\xcc\xcc", "\u0100").replace("\xcc", "")
            start += text.replace("\u0100", "\xcc").encode("latin-1")
            stream.seek(run.end())
        rest = [read() for _ in range(size - len(start))]
        if size > 15 and all(type(item) is int and 0 <= item < 0x100 for item in rest):
            start.extend(rest)
            return start
        return [*start, *rest]

    found = read()
    if stream.read(1):
        raise ValueError("there is more than one value")
    return found
