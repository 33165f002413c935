"""zipfile: an archive holds an open file and a lock, so it can't be pickled. One that is only read is opened again.

Most programs import zipfile and never use it, so nothing is declared until it is needed.
"""

from __future__ import annotations

import functools
import io
import operator
import os
import zipfile

import shims
from shims import kit

from . import _archives

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What opening sets, what travels as an argument, and what `zipfile.Path` keeps of both.
_INTERNAL = {"fp", "_lock", "_fileRefCnt", "_filePassed", "filename", "filelist", "NameToInfo", "pwd"}
_INTERNAL |= {"_FastLookup__names", "_FastLookup__lookup", "_saved___init__"}
_INTERNAL |= {"_InitializedState__args", "_InitializedState__kwargs"}


def _is_left_alone(archive: Any) -> bool:
    """One that is closed, or is being written in memory, is no more than its attributes."""
    return archive.fp is None or (archive.mode != "r" and isinstance(archive.fp, io.BytesIO))


def _entries(archive: Any) -> Any:
    row = operator.attrgetter(*(name for name in zipfile.ZipInfo.__slots__ if hasattr(archive.filelist[0], name)))
    return list(map(row, archive.filelist)), {name: row(info) for name, info in archive.NameToInfo.items()}


def _arguments(archive: Any) -> tuple[Any, ...]:
    if archive.mode != "r":
        raise shims.ShimsError(kit.WRITING)
    if getattr(archive.fp, "closed", False):
        raise shims.ShimsError(kit.CLOSED)
    source, directory = archive.fp, (archive.filelist, archive.NameToInfo)
    options = {"metadata_encoding": archive.metadata_encoding} if getattr(archive, "metadata_encoding", None) else {}
    if _archives.is_local(source):
        source = kit.opened_file(kit.remember_opening(source))
    elif type(source) is io.BytesIO:
        source = source.getvalue()
    is_as_read = source is not archive.fp and _is_as_read(archive, source, options)
    name = _archives.given_name(archive.filename, source)
    return type(archive), source, options, name, kit.secret(archive.pwd), None if is_as_read else directory


def _is_as_read(archive: Any, source: Any, options: dict[str, Any]) -> bool:
    """Users rename and drop entries. One whose checksum is no longer in the file shows that it was written over."""
    content = operator.attrgetter("header_offset", "CRC", "compress_size")
    try:
        with _open(zipfile.ZipFile, source, options, None, None, None) as fresh:
            if set(map(content, archive.filelist)) <= set(map(content, fresh.filelist)):
                return bool(archive.filelist) and _entries(archive) == _entries(fresh)
    except zipfile.BadZipFile:
        pass
    raise shims.ShimsError(kit.CHANGED.format(getattr(source, "path", "its buffer")))


def _reduce(archive: Any) -> Any:
    if _is_left_alone(archive):
        return NotImplemented
    return kit.recipe_with_state(archive, _open, _arguments(archive), _INTERNAL)


def _open(cls: type, source: Any, options: dict[str, Any], name: Any, password: Any, directory: Any) -> Any:
    source = io.BytesIO(source) if type(source) is bytes else source
    archive = kit.construct(cls, zipfile.ZipFile, source, **options)
    archive.filename, archive.pwd = name or archive.filename, password
    if directory:
        archive.filelist, archive.NameToInfo = directory
    return archive


def _identity(archive: Any) -> Any:
    if _is_left_alone(archive):
        return NotImplemented
    _, source, _, _, password, directory = _arguments(archive)
    fields = {"<content>": source, "filename": archive.filename, "pwd": password, "<edits>": directory}
    return {**kit.attributes(archive, _INTERNAL), **fields}


def _reduce_member(member: Any) -> Any:
    archive = getattr(getattr(member._fileobj, "_close", None), "__self__", None)
    if member.closed or not isinstance(archive, zipfile.ZipFile):
        return NotImplemented
    if archive.fp is None or archive.mode != "r" or getattr(member, "_pwd", None) not in (None, archive.pwd):
        raise shims.ShimsError("its archive is closed, is being written, or lacks its password. Hold the archive.")
    # An archive may have several entries of one name. This one is the last that starts before its data.
    before = [each for each in enumerate(archive.filelist) if each[1].header_offset < member._orig_compress_start]
    index, info = max(before, key=lambda each: each[1].header_offset, default=(0, None))
    if info is None or (info.filename, info.CRC) != (member.name, member._expected_crc):
        raise shims.ShimsError("its archive no longer lists it. Hold the archive, and open the entry where it is read.")
    return _open_member, (archive, index, member.tell())


def _open_member(archive: Any, index: int, position: int) -> Any:
    member = zipfile.ZipFile.open(archive, archive.filelist[index])
    member.seek(position)
    return member


def _member_identity(member: Any) -> Any:
    reduced = _reduce_member(member)
    if reduced is NotImplemented:
        return NotImplemented
    _, (archive, index, position) = reduced
    return {"archive": archive, "index": index, "position": position}


@functools.lru_cache(None)
def _declare_keys() -> None:
    shims.identity(zipfile.ZipFile)(_identity)
    shims.identity(zipfile.ZipExtFile)(_member_identity)
    shims.noise(zipfile.ZipFile, "where the file lies", "filename")


if not _archives.is_being_imported(zipfile):
    _declare_keys()


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.zip")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a", "fox")
    return zipfile.ZipFile(path)


def install() -> None:
    kit.after(zipfile.ZipFile, "__init__", lambda *args, **kwargs: _declare_keys())
    _archives.on_first_pickle(zipfile.ZipFile, lambda: shims.recipe(zipfile.ZipFile, unless_getstate=True)(_reduce))
    _archives.on_first_pickle(zipfile.ZipExtFile, lambda: shims.recipe(zipfile.ZipExtFile)(_reduce_member))
