"""zarr: an array pickles by the path of its store, so a key would outlive the chunks there.

A local store counts by its files, and one on fsspec as that shim says. In zarr 3 a copy may also go wrong: a relative
path is an empty store in another working folder, and loading a ZipStore that is being written empties its file.
"""

from __future__ import annotations

import os
import sys
from typing import Any

import zarr

import shims
from shims import kit

_WHERE = "where the files lie"


def _content(path: Any) -> Any:
    return shims.File(path, live=True) if os.path.exists(path) else os.path.abspath(path)


# zarr 3


def _identity_of_local_store(store: Any) -> Any:
    return {**kit.attributes(store), "content": _content(store.root)}


def _identity_of_place(place: Any) -> Any:
    """An array or a group reads only its own folder. The rest of the store counts if the code asks for the store."""
    store = place.store
    if type(store) is not zarr.storage.LocalStore:
        return NotImplemented
    content = _content(store.root / place.path)
    return {"path": place.path, "read_only": store.read_only, "content": content, "whole.store": store}


def _reduce_local_store(store: Any) -> Any:
    if store.root.is_absolute():
        return NotImplemented
    return kit.Direct(object.__new__, (type(store),), {**kit.attributes(store), "root": store.root.absolute()})


def _zip_attributes(store: Any) -> dict[str, Any]:
    if store._zmode != "r":
        raise shims.ShimsError(kit.WRITING)
    path = store.path.absolute()
    if store._is_open and store._zf.fp is not None:  # the file that it has open, wherever the program is by now
        path = type(path)(kit.opened_file(kit.remember_opening(store._zf.fp)).path)
    return {**store.__getstate__(), "path": path}


def _identity_of_zip_store(store: Any) -> Any:
    attributes = _zip_attributes(store)
    return {**attributes, "content": _content(attributes["path"])}


def _reduce_zip_store(store: Any) -> Any:
    if store._zmode == "a" or (store._zmode == "r" and store.path.is_absolute()):
        return NotImplemented
    return kit.Direct(object.__new__, (type(store),), _zip_attributes(store))


def _identity_of_fsspec_store(store: Any) -> Any:
    mapper = sys.modules["fsspec"].FSMap(store.path, store.fs)
    return {**kit.attributes(store, ("fs",)), "content": mapper}


def _declare_version_3() -> None:
    storage = zarr.storage
    shims.noise(zarr.abc.store.Store, "it is opened when it is first read", "_is_open", unless=())
    shims.unordered(storage.MemoryStore, "_store_dict")  # chunks are written side by side

    shims.identity(storage.LocalStore, unless_getstate=True)(_identity_of_local_store)
    shims.recipe(storage.LocalStore, unless_getstate=True)(_reduce_local_store)
    shims.noise(storage.LocalStore, _WHERE, "root")
    shims.identity(storage.StorePath)(_identity_of_place)
    shims.noise(storage.StorePath, "the rest of the store", "whole.store", unless=("store", "store_path"))

    shims.identity(storage.ZipStore, unless_getstate=True)(_identity_of_zip_store)
    shims.recipe(storage.ZipStore, unless_getstate=True)(_reduce_zip_store)
    shims.noise(storage.ZipStore, _WHERE, "path")

    shims.identity(storage.FsspecStore, unless_getstate=True)(_identity_of_fsspec_store)
    shims.noise(storage.FsspecStore, _WHERE, "path")

    made_on_use = "made from its other fields when it is first used"
    shims.noise(zarr.codecs.BloscCodec, made_on_use, "_blosc_codec", unless=())
    shims.noise(zarr.codecs.GzipCodec, made_on_use, "_gzip_codec", unless=())
    shims.noise(zarr.codecs.ZstdCodec, made_on_use, "_zstd_codec", unless=())
    shims.noise("zarr.codecs.numcodecs._codecs:_NumcodecsCodec", made_on_use, "_codec", unless=())
    shims.noise("zarr.core.metadata.v2:ArrayV2Metadata", made_on_use, "chunk_grid", unless=())


# zarr 2, whose paths are absolute


def _identity_of_old_store(store: Any) -> Any:
    if isinstance(store, zarr.storage.ZipStore) and store.zf.fp is not None:
        if store.mode == "r":
            kit.opened_file(kit.remember_opening(store.zf.fp))  # refuses a store whose file was replaced
        store.flush()  # as its own pickle does
    return {**kit.attributes(store, ("zf",)), "content": _content(store.path)}


def _identity_of_old_node(node: Any) -> Any:
    """`meta_array` is uninitialized memory, and only says which type of array to return."""
    state = node.__getstate__()
    return {**state, "meta_array": type(state.get("meta_array"))}


def _declare_version_2() -> None:
    for cls in (zarr.Array, zarr.Group):
        shims.identity(cls, unless_getstate=True)(_identity_of_old_node)
    for cls in (zarr.storage.DirectoryStore, zarr.storage.ZipStore):
        shims.identity(cls, unless_getstate=True)(_identity_of_old_store)
        shims.noise(cls, _WHERE, "path")
    shims.noise(zarr.storage.FSStore, _WHERE, "path")  # its `map` counts by the files


if hasattr(zarr.storage, "LocalStore"):
    _declare_version_3()
else:
    _declare_version_2()


def sample() -> Any:
    return zarr.open_array(os.path.join(kit.sample_folder(), "sample.zarr"), mode="w", shape=(2,), dtype="i4")
