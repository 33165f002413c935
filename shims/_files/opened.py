"""What makes an open file or a memory map what it is. Pickles name `reopen` and `remap`, with these arguments."""

from __future__ import annotations

import gc
import io
import os
import stat
from typing import Any

from .file import File


def of_stream(stream: Any) -> dict[str, Any]:
    """The arguments of `reopen`. Raises TypeError, with the cause and the fix, unless it reads a regular file."""
    raw = getattr(getattr(stream, "buffer", stream), "raw", getattr(stream, "buffer", stream))
    if stream.closed or not stream.readable():
        raise TypeError(f"it is {'closed' if stream.closed else 'open for writing'}. Open it where it is used.")
    if type(raw) is not io.FileIO or not isinstance(raw.name, (str, bytes, os.PathLike)):
        raise TypeError("an open stream's content can't be read without using it up. Pass a path or the data.")
    status = os.fstat(raw.fileno())
    if not (stat.S_ISREG(status.st_mode) and os.path.exists(raw.name) and os.path.samestat(status, os.stat(raw.name))):
        raise TypeError(f"what it reads is not a regular file at {raw.name!r}. Pass the data, or open it again.")
    try:
        found = {"file": File(raw.name), "position": stream.tell(), "mode": getattr(stream, "mode", "r")}
    except OSError:
        raise TypeError("a text file forgets its position while it is iterated. Read it with readline().") from None
    if isinstance(stream, io.TextIOWrapper):
        found.update(encoding=stream.encoding, errors=stream.errors, newline=_newline(stream))
    return {**found, "buffering": 0} if stream is raw else found


def _newline(stream: io.TextIOWrapper) -> str | None:
    """No attribute has it, but the garbage collector is shown the decoder and the line ending."""
    held = gc.get_referents(stream)
    decoder = next((part for part in held if type(part) is io.IncrementalNewlineDecoder), None)
    if decoder is None:
        return next(part for part in held if type(part) is str and part in ("\n", "\r", "\r\n"))
    state = decoder.getstate()
    decoder.reset()
    translates = decoder.decode("\r\n".encode(stream.encoding), final=True) == "\n"
    decoder.reset()
    decoder.setstate(state)
    return None if translates else ""


def reopen(settings: dict[str, Any]) -> Any:
    options = dict(settings)
    position = options.pop("position")
    stream = open(os.fspath(options.pop("file")), **options)  # noqa: SIM115  # the caller's to close
    stream.seek(position)
    return stream


def of_map(mapped: Any) -> dict[str, Any]:
    """The arguments of `remap`. A map doesn't know its file, but Linux does."""
    import ctypes

    if mapped.closed:
        raise TypeError("it is closed. Map the file where it is used.")
    with memoryview(mapped) as view:
        if not view.readonly:
            raise TypeError("it can be written to. Map the file with access=mmap.ACCESS_READ.")
        buffer = (ctypes.c_void_p * 16)()  # a Py_buffer, which starts with the address
        ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), buffer, 0)
        address = buffer[0] or 0
        ctypes.pythonapi.PyBuffer_Release(buffer)
    if not os.path.exists("/proc/self/maps"):
        raise TypeError("only Linux tells which file it maps. Map the file where it is used.")
    with open("/proc/self/maps", "rb") as regions:
        for region in regions:
            span, _, offset, _, _, *path = region.rstrip(b"\n").split(None, 5)
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end and path and os.path.isfile(path[0]):
                place = {"offset": int(offset, 16) + address - start, "length": len(mapped)}
                return {"file": File(path[0]), "position": mapped.tell(), **place}
    raise TypeError("it maps no file, or one that was removed. Map the file again.")


def remap(settings: dict[str, Any]) -> Any:
    import mmap

    with open(os.fspath(settings["file"]), "rb") as file:
        mapped = mmap.mmap(file.fileno(), settings["length"], access=mmap.ACCESS_READ, offset=settings["offset"])
    mapped.seek(settings["position"])
    return mapped
