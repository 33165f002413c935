"""Arrow's open files: none pickles, and they are opened in C++, where a step's record wouldn't see them.

Nothing is checksummed when a file is opened, since jobs open thousands that are never pickled.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any, NamedTuple

import pyarrow as pa

import shims
from shims import kit

from .datasets import local_path

shims.opens("pyarrow:input_stream", "source")
shims.opens("pyarrow:memory_map", "path")
shims.opens("pyarrow.csv:open_csv", "input_file")
shims.opens("pyarrow.csv:read_csv", "input_file")
shims.opens("pyarrow.feather:read_table", "source")
shims.opens("pyarrow.ipc:RecordBatchFileReader.__init__", "source", 1)
shims.opens("pyarrow.ipc:RecordBatchStreamReader.__init__", "source", 1)
shims.opens("pyarrow.json:open_json", "input_file")
shims.opens("pyarrow.json:read_json", "input_file")
shims.opens("pyarrow.orc:ORCFile.__init__", "source", 1)
shims.opens("pyarrow.parquet:ParquetDataset.__init__", "path_or_paths", 1)
shims.opens("pyarrow.parquet:ParquetFile.__init__", "source", 1)
shims.opens("pyarrow.parquet:read_metadata", "where")
shims.opens("pyarrow.parquet:read_schema", "where")
shims.opens("pyarrow.parquet:read_table", "source")
shims.opens("pyarrow.csv:write_csv", "output_file", 1, writes=True)
shims.opens("pyarrow.feather:write_feather", "dest", 1, writes=True)
shims.opens("pyarrow.parquet:ParquetWriter.__init__", "where", 1, writes=True)

for _stream in (pa.RecordBatchReader, pa.ipc.RecordBatchStreamReader):
    shims.refuse(_stream, "its batches can't be read without using them up. Keep the table that read_all() gives.")

_ON_DISK = (pa.MemoryMappedFile, pa.OSFile, io.BufferedReader, io.FileIO)


class _Opening(NamedTuple):
    """What a reader's constructor was given."""

    source: Any  # an absolute path, or the object that it reads from
    stamp: kit.Stamp | None  # if that is a file on disk
    args: tuple[Any, ...]
    options: dict[str, Any]


_opened: kit.Records[_Opening | shims.ShimsError] = kit.Records()  # by reader


def _file(path: str, stamp: kit.Stamp | None) -> shims.File:
    if stamp is None or not os.path.isfile(path) or not kit.Stamp.of(os.stat(path)).is_unwritten_since(stamp):
        raise shims.ShimsError(f"{path} changed or was removed since it was opened. Open it again.")
    return shims.File(path, live=True)


def _path(descriptor: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH", 50), bytes(1024)).rstrip(b"\0"))
    if not os.path.isdir("/proc/self/fd"):
        raise shims.ShimsError("this system doesn't tell which file it has open. Keep the path, and open it when used.")
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _content(source: Any, stamp: kit.Stamp | None = None) -> Any:
    """A `File`, or a buffer."""
    if isinstance(source, str):
        return _file(source, stamp)
    if getattr(source, "closed", False):
        raise shims.ShimsError(kit.CLOSED)
    if isinstance(source, _ON_DISK):
        if source.writable():
            raise shims.ShimsError('it is open for writing, so a copy would differ. Close it, and open it with "r".')
        return _file(_path(source.fileno()), stamp or kit.Stamp.of(os.fstat(source.fileno())))
    if isinstance(source, pa.BufferReader):
        return source.read_at(source.size(), 0)
    if isinstance(source, (pa.Buffer, bytes, bytearray, memoryview, io.BytesIO)):
        return source.getvalue() if isinstance(source, io.BytesIO) else bytes(source)
    raise shims.ShimsError(f"it reads from a {type(source).__name__}, which can't be opened again. Give a local path.")


@shims.recipe(pa.MemoryMappedFile)
@shims.recipe(pa.OSFile)
@shims.recipe(pa.BufferReader)
def _reduce_handle(handle: Any) -> Any:
    content = _content(handle)
    if type(handle) not in (pa.MemoryMappedFile, pa.OSFile, pa.BufferReader):
        raise shims.ShimsError("a subclass of an Arrow file can't be rebuilt. Hold the file in an attribute instead.")
    is_mapped = isinstance(handle, pa.MemoryMappedFile)
    if isinstance(content, shims.File) and handle.size() != os.path.getsize(content):
        raise shims.ShimsError(f"{content.path} changed since it was opened. Open it again.")
    try:
        position = handle.tell()
    except pa.ArrowInvalid:  # after read_at(), some versions refuse to read on until seek() is called
        position = 0
    return _handle, (content, is_mapped, position)


def _handle(content: Any, is_mapped: bool, position: int = 0) -> Any:
    if isinstance(content, shims.File):
        open_file = pa.memory_map if is_mapped else pa.OSFile
        handle = open_file(os.fspath(content))
    else:
        handle = pa.BufferReader(content)
    handle.seek(position)
    return handle


@shims.recipe("pyarrow.parquet:ParquetFile", unless_getstate=True)
@shims.recipe(pa.ipc.RecordBatchFileReader, unless_getstate=True)
def _reduce_reader(reader: Any) -> Any:
    source, stamp, args, options = kit.require(_opened.get(reader))
    if getattr(reader, "closed", False):
        raise shims.ShimsError(kit.CLOSED)
    state = kit.state(reader, ("reader", "_close_source", "_nested_paths_by_prefix"))
    is_mapped = isinstance(source, pa.MemoryMappedFile)
    return _reader, (type(reader), _content(source, stamp), is_mapped, args, options), state


def _reader(cls: type, content: Any, is_mapped: bool, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    is_path = isinstance(content, shims.File) and not is_mapped
    if options.get("options") is not None:
        options = {**options, "options": pa.ipc.IpcReadOptions(**options["options"])}
    is_ipc = issubclass(cls, pa.ipc.RecordBatchFileReader)
    base = pa.ipc.RecordBatchFileReader if is_ipc else sys.modules["pyarrow.parquet"].ParquetFile
    return kit.construct(cls, base, os.fspath(content) if is_path else _handle(content, is_mapped), *args, **options)


def _opening(source: Any, args: tuple[Any, ...], given: dict[str, Any]) -> _Opening:
    # A memory pool says where the data is put, and the file system is settled here.
    options = {name: value for name, value in given.items() if name not in ("memory_pool", "filesystem")}
    options = {name: list(value) if type(value) is list else value for name, value in options.items()}
    if isinstance(ipc := options.get("options"), pa.ipc.IpcReadOptions):  # which doesn't pickle
        options["options"] = {name: getattr(ipc, name) for name in dir(ipc) if name[0] != "_"}
        options["options"]["included_fields"] = ipc.included_fields or None
    if not isinstance(source, (str, os.PathLike)):
        stamp = kit.Stamp.of(os.fstat(source.fileno())) if isinstance(source, _ON_DISK) else None
        return _Opening(source, stamp, args, options)
    path: Any = os.fsdecode(source)
    if given.get("filesystem") is not None:
        path = local_path(sys.modules["pyarrow.fs"]._ensure_filesystem(given["filesystem"]), path)
    if path is None or not os.path.isfile(path := os.path.expanduser(path)):
        raise shims.ShimsError("it wasn't opened by a local path. Keep a pyarrow.dataset, or open it where it is used.")
    return _Opening(os.path.join(os.getcwd(), path), kit.Stamp.of(os.stat(path)), args, options)


def _note_openings(cls: Any) -> None:
    def note(_: None, reader: Any, /, source: Any, *args: Any, **kwargs: Any) -> None:
        _opened.set(reader, kit.attempt(lambda: _opening(source, args, kwargs)))

    kit.after(cls, "__init__", note)


def install() -> None:
    _note_openings(pa.ipc.RecordBatchFileReader)
    kit.when_imported("pyarrow.parquet", lambda: _note_openings(sys.modules["pyarrow.parquet"].ParquetFile))
