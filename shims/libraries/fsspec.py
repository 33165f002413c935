"""fsspec: its objects pickle by a path, so a key would outlive the content of the files there.

What is on this machine or in memory counts by its content. A remote file counts by its
address, as a key makes no requests.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any

import fsspec

import shims
from shims import kit


def _is_a(obj: object, module: str, name: str) -> bool:
    """fsspec imports an implementation when it is first used."""
    return isinstance(obj, getattr(sys.modules.get(f"fsspec.implementations.{module}"), name, ()))


def _content(filesystem: Any, path: str) -> Any:
    """What counts for a path. Archives, and file systems in a folder or in memory, count by their own content."""
    if _is_a(filesystem, "cached", "CachingFileSystem"):
        return _content(filesystem.fs, path)
    if _is_a(filesystem, "asyn_wrapper", "AsyncFileSystemWrapper"):
        return _content(filesystem.sync_fs, path)
    if not _is_a(filesystem, "local", "LocalFileSystem"):
        return kit.mark_secrets(path)
    path = filesystem._strip_protocol(path)
    return shims.File(path, live=True) if os.path.exists(path) else path


# These packages' file systems take a credential under these names. In another, such a name may be an option.
_CREDENTIALS = {
    "s3fs": ("key", "secret", "token"),
    "gcsfs": ("token",),
    "adlfs": ("account_key", "sas_token"),
    "huggingface_hub": ("token",),
    "fsspec": ("token", "passphrase"),
}


@shims.identity(fsspec.AbstractFileSystem, unless_getstate=True)
def _identity_of_filesystem(filesystem: Any) -> Any:
    """Its pickle keeps the credentials, as programs count on that to hand them to their workers."""
    names = _CREDENTIALS.get(type(filesystem).__module__.partition(".")[0], ())
    if not names and type(filesystem).__reduce__ is not fsspec.AbstractFileSystem.__reduce__:
        return NotImplemented
    options = kit.mark_secrets(filesystem.storage_options, *names)
    if options == filesystem.storage_options:
        return NotImplemented
    return {"args": filesystem.storage_args, "options": options}


# The objects that name a file or a folder


@shims.identity(fsspec.core.OpenFile, unless_getstate=True)
def _identity_of_file(file: Any) -> Any:
    if "r" not in file.mode:
        return NotImplemented
    return {**kit.attributes(file, ("fobjects",)), "content": _content(file.fs, file.path)}


@shims.identity(fsspec.FSMap, unless_getstate=True)
def _identity_of_mapper(mapper: Any) -> Any:
    internal = ("_root_key_to_str", "dirfs", "check", "create")  # made from the root, or only for the constructor
    return {**kit.attributes(mapper, internal), "content": _content(mapper.fs, mapper.root)}


@shims.identity("fsspec.implementations.local:LocalFileOpener", unless_getstate=True)
def _identity_of_stream(stream: Any) -> Any:
    if "r" not in stream.mode or stream.closed:
        return NotImplemented
    if type(stream.f) is io.BufferedReader:  # which tells if another file has taken the path since
        content = kit.opened_file(kit.remember_opening(stream.f))
    else:
        content = shims.File(stream.path, live=True)
    return {**kit.attributes(stream, ("f", "_incontext")), "content": content, "position": stream.tell()}


@shims.recipe(fsspec.core.PickleableTextIOWrapper, unless_getstate=True)
def _reduce_text(stream: Any) -> Any:
    """Its own pickle has the position of the bytes beneath it, which have been read ahead by some kilobytes."""
    if stream.closed or not stream.seekable() or not stream.buffer.tell():
        return NotImplemented
    try:
        return _text_at, (*stream.__reduce__(), stream.tell())
    except OSError:
        raise shims.ShimsError("it forgets its position while it is iterated. Read it with readline().") from None


def _text_at(cls: Any, args: tuple[Any, ...], position: int) -> Any:
    stream = cls(*args)
    stream.seek(position)
    return stream


shims.noise(fsspec.core.OpenFile, "where the file lies", "path", unless=("path", "full_name"))
shims.noise(fsspec.FSMap, "where the files lie", "root")
shims.noise("fsspec.implementations.local:LocalFileOpener", "where the file lies", "path", unless=("path", "name"))

# The file systems that stand for one folder, one archive, or data in memory


@shims.identity("fsspec.implementations.dirfs:DirFileSystem", unless_getstate=True)
def _identity_of_folder(filesystem: Any) -> Any:
    if type(filesystem).__module__ != "fsspec.implementations.dirfs":
        return {"arguments": filesystem.__reduce__(), "content": _content(filesystem.fs, filesystem.path)}
    return {"fs": filesystem.fs, "path": filesystem.path, "content": _content(filesystem.fs, filesystem.path)}


shims.noise("fsspec.implementations.dirfs:DirFileSystem", "where the files lie", "path")


@shims.identity("fsspec.implementations.memory:MemoryFileSystem", unless_getstate=True)
def _identity_of_memory(filesystem: Any) -> Any:
    files = {path: file.getvalue() for path, file in sorted(filesystem.store.items())}
    return {"files": files, "folders": sorted(filesystem.pseudo_dirs), "options": filesystem.storage_options}


shims.noise("fsspec.implementations.memory:MemoryFile", "when it was written", "created", "modified")


def _arguments(archive: Any, source: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments that an archive was made with, but with another source."""
    if archive.storage_args:
        return (source, *archive.storage_args[1:]), archive.storage_options
    return (), {**archive.storage_options, "fo": source}


def _source(archive: Any) -> Any:
    """The `OpenFile` that an archive reads. None if it was given a stream, or is being written."""
    source = getattr(archive, "of", None)
    return source if isinstance(source, fsspec.core.OpenFile) and source.mode == "rb" else None


@shims.identity("fsspec.implementations.zip:ZipFileSystem", unless_getstate=True)
@shims.identity("fsspec.implementations.tar:TarFileSystem", unless_getstate=True)
def _identity_of_archive(archive: Any) -> Any:
    source = _source(archive)
    if source is None:
        return NotImplemented
    for stream in source.fobjects[:1]:
        if type(getattr(stream, "f", None)) is io.BufferedReader:
            kit.opened_file(kit.remember_opening(stream.f))  # refuses an archive whose file was replaced
    args, options = _arguments(archive, None)
    return {"source": source, "args": args, "options": options}


@shims.recipe("fsspec.implementations.zip:ZipFileSystem", unless_getstate=True)
@shims.recipe("fsspec.implementations.tar:TarFileSystem", unless_getstate=True)
def _reduce_archive(archive: Any) -> Any:
    """Its own pickle has the path as it was given, which in another working folder is another file."""
    source = _source(archive)
    given = archive.storage_args[0] if archive.storage_args else archive.storage_options.get("fo")
    if source is None or given is source or not _is_a(source.fs, "local", "LocalFileSystem") or os.path.isabs(given):
        return NotImplemented
    return kit.Direct(fsspec.spec.make_instance, (type(archive), *_arguments(archive, source.path)))


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.txt")
    with open(path, "w") as file:
        file.write("fox")
    return fsspec.open(path)
