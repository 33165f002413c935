"""Open files and memory maps, which Python can't pickle, as a `File` and the settings that open it again.

`of_stream` and `of_map` describe such an object with a dict of settings. A fingerprint hashes that dict, and a pickle
passes it to `reopen` or `remap`. So the two functions' names, and the dict's keys and their order, are stored format.

What can't be described is refused with a `TypeError`, as pickle does. The message has the cause and the fix.
"""

from __future__ import annotations

import gc
import io
import os
import stat
from typing import IO, TYPE_CHECKING, Any

from .file import File

if TYPE_CHECKING:
    from mmap import mmap as MemoryMap

Stream = Any  # any class of `io`, or a subclass. Which attributes a stream has depends on its layers.

_PY_BUFFER_WORDS = 16  # room for C's `Py_buffer`, in pointers
_MAPS = "/proc/self/maps"


def of_stream(stream: Stream) -> dict[str, Any]:
    """The settings for `reopen`: "file", "position", and keyword arguments of `open`.

    The stream must be open for reading, on a regular file that is still at its path.
    """
    # A text stream lies on a buffered one, and that lies on a raw one. The upper layers may be missing.
    binary = getattr(stream, "buffer", stream)
    raw = getattr(binary, "raw", binary)
    if stream.closed:
        raise TypeError("it is closed. Open it where it is used.")
    if not stream.readable():
        raise TypeError("it is open for writing. Open it where it is used.")
    if type(raw) is not io.FileIO or not isinstance(raw.name, (str, bytes, os.PathLike)):
        raise TypeError("an open stream's content can't be read without using it up. Pass a path or the data.")
    status = os.fstat(raw.fileno())
    if not (stat.S_ISREG(status.st_mode) and os.path.exists(raw.name) and os.path.samestat(status, os.stat(raw.name))):
        raise TypeError(f"what it reads is not a regular file at {raw.name!r}. Pass the data, or open it again.")
    try:
        settings = {"file": File(raw.name), "position": stream.tell(), "mode": getattr(stream, "mode", "r")}
    except OSError:
        raise TypeError("a text file forgets its position while it is iterated. Read it with readline().") from None
    if isinstance(stream, io.TextIOWrapper):
        settings.update(encoding=stream.encoding, errors=stream.errors, newline=_newline_argument(stream))
    if stream is raw:
        settings["buffering"] = 0
    return settings


def _newline_argument(stream: io.TextIOWrapper) -> str | None:
    """The ``newline`` that a text stream was opened with.

    No attribute has that value, but the stream shows its decoder and its line ending to the garbage collector.
    """
    referents = gc.get_referents(stream)
    for referent in referents:
        if type(referent) is io.IncrementalNewlineDecoder:  # only newline=None and newline="" use this decoder
            return None if _translates_newlines(referent, stream.encoding) else ""
    return next(referent for referent in referents if type(referent) is str and referent in ("\n", "\r", "\r\n"))


def _translates_newlines(decoder: io.IncrementalNewlineDecoder, encoding: str) -> bool:
    """Try the decoder on a Windows line ending, and then restore its state, since the stream is still in use."""
    state = decoder.getstate()
    decoder.reset()
    translates = decoder.decode("\r\n".encode(encoding), final=True) == "\n"
    decoder.reset()
    decoder.setstate(state)
    return translates


def reopen(settings: dict[str, Any]) -> IO[Any]:
    """Open the stream that `of_stream` described."""
    options = dict(settings)
    position = options.pop("position")
    stream: IO[Any] = open(os.fspath(options.pop("file")), **options)  # noqa: SIM115  # the caller's to close
    stream.seek(position)
    return stream


def of_map(mapped: MemoryMap) -> dict[str, Any]:
    """The settings for `remap`: "file", "position", "offset" and "length".

    A map doesn't know its file, but Linux lists the file behind each range of addresses.
    """
    if mapped.closed:
        raise TypeError("it is closed. Map the file where it is used.")
    with memoryview(mapped) as view:
        if not view.readonly:
            raise TypeError("it can be written to. Map the file with access=mmap.ACCESS_READ.")
        address = _address_of(view)
    path, offset = _file_mapped_at(address)
    length = len(mapped)
    return {"file": File(path), "position": mapped.tell(), "offset": offset, "length": length}


def _address_of(view: memoryview) -> int:
    import ctypes

    py_buffer = (ctypes.c_void_p * _PY_BUFFER_WORDS)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), py_buffer, 0)
    address = py_buffer[0] or 0  # the struct's first field. ctypes gives None for a null pointer.
    ctypes.pythonapi.PyBuffer_Release(py_buffer)
    return address


def _file_mapped_at(address: int) -> tuple[bytes, int]:
    """The path of the file that is mapped at an address, and the offset in that file."""
    if not os.path.exists(_MAPS):
        raise TypeError("only Linux tells which file it maps. Map the file where it is used.")
    with open(_MAPS, "rb") as regions:
        for region in regions:
            # As in "7f3a00-7f3b00 r--s 00001000 08:01 1234   /data/my file". Anonymous memory has no path.
            span, _permissions, offset, _device, _inode, *path = region.rstrip(b"\n").split(None, 5)
            start, end = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < end and path and os.path.isfile(path[0]):
                return path[0], int(offset, 16) + address - start
    raise TypeError("it maps no file, or one that was removed. Map the file again.")


def remap(settings: dict[str, Any]) -> MemoryMap:
    """Make the read-only map that `of_map` described."""
    import mmap

    with open(os.fspath(settings["file"]), "rb") as file:
        mapped = mmap.mmap(file.fileno(), settings["length"], access=mmap.ACCESS_READ, offset=settings["offset"])
    mapped.seek(settings["position"])
    return mapped
