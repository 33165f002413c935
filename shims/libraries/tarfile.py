"""tarfile: an archive holds an open file, so it can't be pickled. A copy gets that file, and the members read so far.

Most programs import tarfile and never use it, so nothing is declared until it is needed.
"""

from __future__ import annotations

import functools
import io
import os
import sys
import tarfile

import shims
from shims import kit

from . import _archives

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Each decompressor's module, its class, and where that holds the compressed file.
_CODECS = {
    "gzip": ("GzipFile", "fileobj"),
    "bz2": ("BZ2File", "_fp"),
    "lzma": ("LZMAFile", "_fp"),
    "compression.zstd": ("ZstdFile", "_fp"),
}
_OPENING = "_shims_opened"  # the attribute that says which file was opened
_INTERNAL = {"fileobj", "_extfileobj", "_mode", "name", _OPENING}
_PROGRESS = ("members", "firstmember", "offset", "_loaded", "pax_headers")
_scans: dict[Any, int | None] = {}  # the last few, as one may have to decompress the whole archive


def _layers(archive: Any) -> tuple[Any, str | None]:
    """The file at the bottom, and the module that decompresses it."""
    for codec, (name, inner) in _CODECS.items():
        if type(archive.fileobj) is getattr(sys.modules.get(codec), name, None):
            return getattr(archive.fileobj, inner), codec
    return archive.fileobj, None


def _source(archive: Any) -> tuple[Any, str | None] | None:
    """None for an archive that is no more than its attributes, or whose file object must answer for itself."""
    stream, codec = _layers(archive)
    is_one_way = isinstance(stream, tarfile._Stream)  # type: ignore[attr-defined]
    stream = stream.fileobj if is_one_way else stream
    stream = stream.fileobj if isinstance(stream, tarfile._StreamProxy) else stream  # type: ignore[attr-defined]
    if archive.closed or (isinstance(stream, io.BytesIO) and (is_one_way or archive.mode != "r")):
        return None
    if archive.mode != "r":
        raise shims.ShimsError(kit.WRITING)
    if getattr(stream, "closed", False):
        raise shims.ShimsError(kit.CLOSED)
    if is_one_way:
        raise shims.ShimsError('it is a stream, which a copy can\'t go back in. Open it with mode "r", not "r|".')
    if type(stream) is io.BytesIO:
        return stream.getvalue(), codec
    if _archives.is_local(stream):
        return kit.opened_file(vars(archive).get(_OPENING) or kit.remember_opening(stream)), codec
    return None


def _reduce(archive: Any) -> Any:
    if type(archive.fileobj) is io.BytesIO or not (found := _source(archive)):
        return NotImplemented
    name = _archives.given_name(archive.name, found[0])
    return kit.recipe_with_state(archive, _open, (type(archive), *found, name), _INTERNAL)


def _stream(source: Any, codec: str | None) -> Any:
    source = io.BytesIO(source) if type(source) is bytes else os.fspath(source)
    if codec:
        return __import__(codec, fromlist=["open"]).open(source, "rb")
    return open(source, "rb") if type(source) is str else source


def _open(cls: type, source: Any, codec: str | None, name: Any) -> Any:
    # An empty archive, as the state says how far this one was read, and how.
    archive = kit.construct(cls, tarfile.TarFile, fileobj=io.BytesIO(bytes(tarfile.BLOCKSIZE)))
    archive.fileobj, archive._extfileobj = _stream(source, codec), False
    archive.name = name or getattr(source, "path", None)
    if _archives.is_local(stream := _layers(archive)[0]):
        vars(archive)[_OPENING] = kit.remember_opening(stream)
    return archive


def _digest(archive: Any) -> int:
    names = [name for name in tarfile.TarInfo.__slots__ if name != "tarfile" and name[0] != "_"]
    rows = [[getattr(member, name, None) for name in names] for member in archive.members]
    return hash(repr((rows, archive.offset, archive.pax_headers)))


def _is_as_read(archive: Any, source: Any, codec: str | None) -> bool:
    """Users rename and drop members. If they haven't, it doesn't matter how many were read so far."""
    options = {name: getattr(archive, name) for name in ("encoding", "errors", "ignore_zeros", "tarinfo")}
    count = None if archive._loaded else len(archive.members)
    key = source.checksum if type(source) is shims.File else hash(source), codec, count, *options.values()
    if key not in _scans:
        if len(_scans) > 64:
            _scans.clear()
        try:
            with _stream(source, codec) as stream:
                fresh = tarfile.TarFile(fileobj=stream, **options)
                while (count is None or len(fresh.members) < count) and fresh.next():  # type: ignore[attr-defined]
                    pass
                _scans[key] = _digest(fresh)
        except (tarfile.TarError, EOFError, OSError):  # it starts further into the file, or is damaged
            _scans[key] = None
    return _scans.get(key) == _digest(archive)


def _identity(archive: Any) -> Any:
    if not (found := _source(archive)):
        return NotImplemented
    fields = {"<content>": found[0], "<codec>": found[1], "name": archive.name}
    if not _is_as_read(archive, *found):
        return {**kit.attributes(archive, _INTERNAL), **fields}
    cursor = archive.offset, archive.firstmember is None
    return {**kit.attributes(archive, {*_INTERNAL, *_PROGRESS}), **fields, "<cursor>": cursor}


@functools.lru_cache(None)
def _declare_keys() -> None:
    shims.identity(tarfile.TarFile)(_identity)
    shims.noise(tarfile.TarFile, "where the file lies", "name")
    shims.noise(tarfile.TarFile, "only to see that the file hasn't changed", _OPENING, unless=())
    shims.noise(tarfile.TarFile, "members are read as they are needed", "<cursor>", unless=("next", *_PROGRESS))


if not _archives.is_being_imported(tarfile):
    _declare_keys()


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.tar")
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("a"))
    return tarfile.open(path)


def _note_opening(_: None, archive: Any, /, *args: Any, **kwargs: Any) -> None:
    _declare_keys()
    if _archives.is_local(stream := _layers(archive)[0]):
        vars(archive)[_OPENING] = kit.remember_opening(stream)


def install() -> None:
    kit.after(tarfile.TarFile, "__init__", _note_opening)
    _archives.on_first_pickle(tarfile.TarFile, lambda: shims.recipe(tarfile.TarFile, unless_getstate=True)(_reduce))
