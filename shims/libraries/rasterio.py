"""rasterio: a dataset is a GDAL handle, and can't be pickled. A reader counts by all its files, and is opened again."""

from __future__ import annotations

import io
import os
import re
import tempfile
import time
import warnings
from typing import Any

import rasterio
import rasterio.vrt

import shims
from shims import kit

Reader: Any = rasterio.io.DatasetReader
Warped: Any = rasterio.vrt.WarpedVRT
_OPENING = "_shims_opened"  # the attribute that says how a reader or a warped view was opened
_OTHER_GRID = "its files give another grid now. Open it again, in the same rasterio.Env."

shims.opens("rasterio:open", "fp")
shims.refuse(rasterio.io.DatasetWriter, kit.WRITING)
shims.refuse(rasterio.io.BufferedDatasetWriter, kit.WRITING)


def _quietly(path: str, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return rasterio.open(path, **options)


def _outside_archive(name: str, folder: str) -> str:
    """The local file behind a name such as `/vsizip/scenes.zip/a.tif`. Any other name stays as it is."""
    inner = re.match(r"/vsi(?:zip|tar|gzip)/(?!/?vsi)(.+)", name)
    path = inner[1] if inner else ""
    while path.strip("/"):
        if os.path.isfile(os.path.join(folder, path)):
            return path
        path = path.rpartition("/")[0]
    return name


def _paths(dataset: Any, folder: str) -> list[str]:
    """Its own file first, then sidecars and a mosaic's sources. GDAL doesn't list the sources of a source."""
    paths = list(dict.fromkeys(os.path.join(folder, _outside_archive(name, folder)) for name in dataset.files))
    if not paths or any(path.startswith("/vsi") or "://" in path for path in paths):
        raise shims.ShimsError("it reads from no local file. Open a local copy, or open it where it is read.")
    if dataset.driver != "VRT":
        return paths
    if any(_outside_archive(name, folder) != name for name in dataset.files):
        raise shims.ShimsError("it is a mosaic whose files lie in an archive. Unpack that first.")
    for path in paths:  # grows as it is read
        try:
            with _quietly(path) as source:
                paths += [name for name in source.files if name not in paths and os.path.realpath(name) not in paths]
        except rasterio.errors.RasterioIOError:  # a sidecar
            pass
    return paths


def _in_memory(dataset: Any) -> bytes:
    from rasterio.shutil import copyfiles

    with tempfile.TemporaryDirectory() as folder:
        copyfiles(dataset.name, path := os.path.join(folder, os.path.basename(dataset.name)))
        with open(path, "rb") as file:
            return file.read()


def _grid(dataset: Any, has_transform: bool) -> str:
    """What GDAL's settings may change. Of the CRS only its presence, as each release of PROJ has its own wording."""
    transform = tuple(dataset.transform) if has_transform else None
    return repr((dataset.shape, dataset.dtypes, dataset.nodatavals, transform, bool(dataset.crs)))


def _has_transform(files: list[Any], around: tuple[str, str], options: dict[str, Any]) -> bool:
    """If a file has none, rasterio gives its overviews a transform of stray bytes from memory."""
    of_whole = {name: value for name, value in options.items() if name.lower() != "overview_level"}
    if of_whole == options:
        return True
    with _open(Reader, files, around, of_whole) as whole:
        return not whole.transform.is_identity


def _arguments(dataset: Any) -> tuple[Any, ...]:
    if dataset.closed:
        raise shims.ShimsError(kit.CLOSED)
    opening, folder, opened_at = kit.require(vars(dataset).get(_OPENING))
    options = {"driver": dataset.driver, **dict(sorted(dataset.options.items()))}
    around = "", ""  # what goes before and after the path in the dataset's name
    files: list[Any]
    if dataset.name.startswith("/vsimem/") and dataset.files == [dataset.name]:
        files = [_in_memory(dataset)]
    else:
        opened_path = opening[0] if opening else None
        if opening and dataset.name != opened_path and folder != kit.working_folder():
            with _quietly(os.fspath(kit.opened_file(opening)), **options) as fresh:
                first, *others = _paths(fresh, folder)
            if others:  # GDAL looks for these when it first needs them
                raise shims.ShimsError("its other files lie in a folder that we have left. Open it by a full path.")
        else:
            first, *others = _paths(dataset, folder)
        if opened_path != first:  # one part of a file, as in "netcdf:a.nc:rain"
            own_name = _outside_archive(dataset.files[0], folder)
            is_in_archive = own_name != dataset.files[0]  # GDAL's spelling then, as `zip://` is only for rasterio.open
            if is_in_archive and not re.match(r"/vsi|[\w+]+://", dataset.name):
                raise shims.ShimsError("it is one part of a file in an archive. Unpack that first.")
            before, found, after = (dataset.files[0] if is_in_archive else dataset.name).partition(own_name)
            if not found:
                raise shims.ShimsError(f"its name doesn't hold its file, {first}. Open it by that path.")
            opening, around = None, (before, after)
        own = kit.opened_file(opening) if opening else kit.side_file(first, opened_at)
        files = [own, *(kit.side_file(path, opened_at) for path in others)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        has_transform = _has_transform(files, around, options)
        expected = _grid(dataset, has_transform), has_transform
        with _open(Reader, files, around, options, expected) as fresh:
            if (fresh.crs and fresh.crs.to_wkt()) != (dataset.crs and dataset.crs.to_wkt()):
                raise shims.ShimsError(_OTHER_GRID)
    return type(dataset), files, around, options, expected


@shims.recipe(Reader, unless_getstate=True)
def _reduce(dataset: Any) -> Any:
    return kit.recipe_with_state(dataset, _open, _arguments(dataset), {_OPENING})


@rasterio.env.ensure_env  # type: ignore[untyped-decorator,unused-ignore]
def _construct(cls: type, base: Any, /, *args: Any, **kwargs: Any) -> Any:
    dataset = base.__new__(cls, *args, **kwargs)
    base.__init__(dataset, *args, **kwargs)
    return dataset


def _open(
    cls: type,
    files: list[Any],
    around: tuple[str, str],
    options: dict[str, Any],
    expected: tuple[str, bool] | None = None,
) -> Any:
    """``expected`` is a result of `_grid`, and whether that has the transform."""
    if type(files[0]) is bytes:
        dataset = rasterio.open(io.BytesIO(files[0]), **options)
        dataset.__class__ = cls
    else:
        dataset = _construct(cls, Reader, os.fspath(files[0]).join(around), **options)
        if not kit.same_content(map(shims.File, _paths(dataset, "")[1:]), files[1:]):
            raise shims.ShimsError(
                f"other files lie with {files[0].path} now. Keep them and the rasterio.Env as they were, or reopen it."
            )
    if expected and _grid(dataset, expected[1]) != expected[0]:
        raise shims.ShimsError(_OTHER_GRID)
    return dataset


@shims.identity(Reader)
def _identity(dataset: Any) -> Any:
    _, files, around, options, (grid, _) = _arguments(dataset)
    fields = {"content": files, "part": around, "options": options, "name": dataset.name, "files": dataset.files}
    fields["grid"] = grid
    return {**kit.attributes(dataset, {_OPENING}), **{f"file.{key}": value for key, value in fields.items()}}


shims.noise(Reader, "where the files lie", "file.name", "file.files")


@shims.recipe(Warped, unless_getstate=True)
def _reduce_warped(view: Any) -> Any:
    if view.closed:
        raise shims.ShimsError(kit.CLOSED)
    args, options, derived = kit.require(vars(view).get(_OPENING))
    return kit.recipe_with_state(view, _warp, (type(view), args, dict(sorted(options.items()))), {_OPENING, *derived})


def _warp(cls: type, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return _construct(cls, Warped, *args, **options)


def _note_opening(dataset: Any, cls: type, /, *args: Any, **kwargs: Any) -> None:
    path = args[0] if args else kwargs.get("path")
    vars(dataset)[_OPENING] = kit.remember_opening(getattr(path, "path", path)), kit.working_folder(), time.time_ns()


def _start_warping(original: Any, warped: Any, /, *args: Any, **kwargs: Any) -> None:
    own = set(vars(warped))
    original(warped, *args, **kwargs)
    vars(warped)[_OPENING] = args, kwargs, vars(warped).keys() - own


def install() -> None:
    # Not `__init__`: its warnings would come from here, and get past filters that name rasterio.
    kit.after(Reader, "__new__", _note_opening)
    kit.around(Warped, "__init__")(_start_warping)
