"""h5py: files, groups and datasets refuse to be pickled. Read-only ones can be opened again by file and name.

Nothing is read when a file is opened, since loaders open thousands that are never pickled.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any, NamedTuple

import h5py

import shims
from shims import kit

from . import _hdf5


def _writes(file: Any, name: Any = None, mode: Any = "r", *args: Any, **kwargs: Any) -> bool:
    return mode in ("w", "w-", "x")


shims.opens("h5py:File.__init__", "name", 1, writes=_writes)

_KINDS = {"File": h5py.File, "Group": h5py.Group, "Dataset": h5py.Dataset, "Datatype": h5py.Datatype}
# What opening sets, and the properties that store their value on first use.
_INTERNAL = {"_id", "_libver", "_dxpl", "_readonly", "_cache_props", "_local", "_dcpl", "_filters"}
_INTERNAL |= {name for name, member in vars(h5py.Dataset).items() if type(member).__name__ == "cached_property"}


class _Opening(NamedTuple):
    number: Any  # HDF5's own number for the open file
    path: str
    stamp: kit.Stamp


_openings: dict[str, _Opening] = {}  # by the name that the file was opened with


def _path(file: Any) -> str:
    """Where the content that an open file reads is now."""
    opening = _openings.get(file.filename)
    if opening is not None and opening.number != file.id.fileno:  # it is that of another file with this name
        opening = None
    if file.driver == "sec2":  # the default driver, which tells its descriptor
        descriptor = file.id.get_vfd_handle()
        if opening is None:
            opening = _Opening(file.id.fileno, os.path.abspath(file.filename), kit.Stamp.of(os.fstat(descriptor)))
        paths = [opening.path, os.path.realpath(f"/proc/self/fd/{descriptor}")]  # it may have moved, or we may have
    elif file.driver not in ("core", "stdio", "windows"):
        raise shims.ShimsError(f"its {file.driver} driver reads from no one file. Open a local file by its path.")
    elif opening is None:
        raise kit.Unrecorded
    else:
        paths = [opening.path]
    for path in paths:
        if os.path.exists(path) and kit.Stamp.of(os.stat(path)).is_unwritten_since(opening.stamp):
            return path
    raise shims.ShimsError(kit.CHANGED.format(opening.path))


def _options(file: Any) -> dict[str, Any]:
    access = file.id.get_access_plist()
    options = dict(zip(("rdcc_nslots", "rdcc_nbytes", "rdcc_w0"), access.get_cache()[1:]))
    options.update(driver=file.driver, swmr=file.swmr_mode)
    with contextlib.suppress(AttributeError):  # before HDF5 1.12.1
        is_locking, is_lenient = access.get_file_locking()
        options["locking"] = bool(is_locking) and ("best-effort" if is_lenient else True)
    with contextlib.suppress(AttributeError):
        options.update(zip(("page_buf_size", "min_meta_keep", "min_raw_keep"), access.get_page_buffer_size()))
    return options


def _arguments(obj: Any) -> tuple[Any, ...]:
    if not obj.id.valid:
        raise shims.ShimsError(kit.CLOSED)
    opened = h5py.File(obj.id)
    if opened.mode != "r":
        raise shims.ShimsError(
            'its file is open for writing, so its content can change under a copy. Close it, and open it with mode "r".'
        )
    kind = next(name for name, cls in _KINDS.items() if isinstance(obj, cls))
    file, options = shims.File(_path(opened), live=True), _options(opened)
    linked = _hdf5.linked_files(opened, file, options)
    name = h5py.h5i.get_name(obj.id)
    # Through an external link, an object can have a name that its own file doesn't know it by.
    if kind != "File" and (name is None or name not in opened or opened[name].id != obj.id):
        raise shims.ShimsError("it has no name in its file. Open the file that holds it, and get it by name.")
    if kind == "Dataset" and linked:
        _hdf5.refuse_own_search(obj)
    return type(obj), kind, file, name, options, linked


@shims.recipe(h5py.HLObject, unless_getstate=True)
def _reduce(obj: Any) -> Any:
    return _open, _arguments(obj), kit.state(obj, _INTERNAL)


def _open(cls: type, kind: str, file: shims.File, name: bytes, options: dict[str, Any], linked: tuple[Any, ...]) -> Any:
    opened = kit.construct(cls if kind == "File" else h5py.File, h5py.File, os.fspath(file), "r", **options)
    plain = h5py.File(opened.id)
    _path(plain)  # HDF5 shares what it has read of a file that is already open, however stale
    if linked and not kit.same_content(_hdf5.linked_files(plain, file, options), linked):
        raise shims.ShimsError(f"the links in {file.path} lead to other files here. Keep them together as they were.")
    if kind == "File":
        return opened
    return kit.construct(cls, _KINDS[kind], opened[name].id, **({"readonly": True} if kind == "Dataset" else {}))


@shims.identity(h5py.HLObject)
def _identity(obj: Any) -> Any:
    _, _, file, name, options, linked = _arguments(obj)
    fields = {"content": file, "linked": linked, "name": name, "filename": h5py.h5f.get_name(obj.id), **options}
    return {**kit.attributes(obj, _INTERNAL), **{f"file.{key}": value for key, value in fields.items()}}


shims.noise(h5py.HLObject, "where the file lies", "file.filename")
shims.noise(
    h5py.HLObject,
    "how the file is read, not what it holds",
    *("file.driver", "file.locking", "file.swmr", "file.rdcc_*", "file.page_buf_size", "file.min_*_keep"),
)


@shims.recipe(h5py.AttributeManager, unless_getstate=True)
def _reduce_attributes(attributes: Any) -> Any:
    """Its own pickle has only the number of a handle, which says nothing of the file, and doesn't load."""
    handle = attributes._id
    if not handle.valid:
        raise shims.ShimsError(kit.CLOSED)
    if isinstance(handle, h5py.h5d.DatasetID):
        return getattr, (h5py.Dataset(handle), "attrs")
    cls = h5py.Group if isinstance(handle, h5py.h5g.GroupID) else h5py.Datatype
    return getattr, (cls(handle), "attrs")


for _cls in (h5py.h5f.FileID, h5py.h5g.GroupID, h5py.h5d.DatasetID):
    shims.refuse(_cls, "it is only the number of an open handle. Hold the file, group or dataset itself.")


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.h5")
    with h5py.File(path, "w") as file:
        file["numbers"] = [1, 2, 3]
    return h5py.File(path, "r")["numbers"]


def _note_opening(_: None, file: Any, name: Any, *args: Any, **kwargs: Any) -> None:
    if isinstance(name, (str, bytes, os.PathLike)):
        given, number = os.fsdecode(name), file.id.fileno
        earlier = _openings.get(given)
        if earlier is None or earlier.number != number:  # the same number means the same caches, from that opening
            with contextlib.suppress(OSError, ValueError):
                _openings[given] = _Opening(number, os.path.join(os.getcwd(), given), kit.Stamp.of(os.stat(given)))


def install() -> None:
    kit.after(h5py.File, "__init__", _note_opening)
