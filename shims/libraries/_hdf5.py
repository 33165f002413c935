"""The other files that an HDF5 file reads: through external links, virtual datasets and external storage."""

from __future__ import annotations

import os
from typing import Any

import h5py

import shims

_PREFIXES = ("HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX")
_FIX = "Keep the linked files beside the main one, under plain names."

_scanned: dict[str, list[tuple[str, bool]]] = {}  # by checksum, as a scan visits every object in the file


def linked_files(opened: Any, file: shims.File, options: dict[str, Any]) -> tuple[shims.File | None, ...]:
    """Every file that a link may lead to, however indirectly. None ends the candidates for each link."""
    found: list[shims.File | None] = []
    seen = {os.path.realpath(file.path)}
    # All openings of one file must agree on these.
    shared = {key: options[key] for key in ("locking", "swmr") if key in options}

    def follow(opened: Any, file: shims.File) -> None:
        for name, is_hdf5 in _links(opened, file.checksum):
            for path in _candidates(name, file.path, is_hdf5):
                linked = shims.File(path, live=True)
                found.append(linked)
                if is_hdf5 and os.path.realpath(path) not in seen and h5py.is_hdf5(path):
                    seen.add(os.path.realpath(path))
                    with h5py.File(path, "r", **shared) as inner:
                        if inner.mode != "r":
                            raise shims.ShimsError(f"it links to {path}, which is open for writing. Close that first.")
                        follow(inner, linked)
            found.append(None)

    follow(opened, file)
    return tuple(found)


def refuse_own_search(dataset: Any) -> None:
    """Refuse a dataset that looks for its data in other places than those that `linked_files` knows."""
    access = dataset.id.get_access_plist()
    if access.get_efile_prefix() or access.get_virtual_prefix():
        raise shims.ShimsError(f"it was opened with a prefix for finding its data. {_FIX}")


def _candidates(name: str, holder: str, is_hdf5: bool) -> list[str]:
    """The files in the places where HDF5 looks, in its order. Raw storage is looked for in the current folder only."""
    for variable in _PREFIXES:
        if os.environ.get(variable):
            raise shims.ShimsError(f"it links to {name}, and {variable} changes where that is found. {_FIX}")
    paths = [name]
    if is_hdf5:
        relative = os.path.basename(name) if os.path.isabs(name) else name
        beside, beside_target = (
            os.path.join(os.path.dirname(at), relative) for at in (holder, os.path.realpath(holder))
        )
        if not (os.path.isabs(name) and os.path.isfile(name)):
            paths = [beside, relative, beside_target]
    distinct: dict[str, str] = {}
    for path in filter(os.path.isfile, paths):
        distinct.setdefault(os.path.realpath(path), path)
    return list(distinct.values())


def _links(opened: Any, checksum: str) -> list[tuple[str, bool]]:
    """Each file name that is written in the file, and whether it stands for HDF5 rather than raw bytes."""
    if checksum in _scanned:
        return _scanned[checksum]
    links: list[tuple[bytes, int]] = []
    opened.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    found = set()
    for name, kind in links:
        if kind == h5py.h5l.TYPE_EXTERNAL:
            found.add((os.fsdecode(opened.id.links.get_val(name)[0]), True))
        elif kind == h5py.h5l.TYPE_HARD and isinstance(target := h5py.h5o.open(opened.id, name), h5py.h5d.DatasetID):
            layout = target.get_create_plist()
            found.update((os.fsdecode(layout.get_external(i)[0]), False) for i in range(layout.get_external_count()))
            if layout.get_layout() == h5py.h5d.VIRTUAL:
                sources = {layout.get_virtual_filename(i) for i in range(layout.get_virtual_count())} - {"."}
                if any("%" in source for source in sources):
                    raise shims.ShimsError(f"its virtual dataset {name.decode()} names its files by a pattern. {_FIX}")
                found.update((source, True) for source in sources)
    _scanned[checksum] = sorted(found)
    return _scanned[checksum]
