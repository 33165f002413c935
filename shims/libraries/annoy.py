"""Annoy: an index can't be pickled, and shows neither its metric, its file nor its trees.

One that is in memory counts by its items and by how it was built: threads lay the same trees out anew in each run.
"""

from __future__ import annotations

import array
import os
import time
from pathlib import Path
from typing import Any, Callable, Iterator

import annoy

import shims
from shims import kit

_Native: Any = annoy.annoylib.Annoy


def _query(native: Any) -> Callable[..., Any]:
    """A query releases the GIL, and `_trees` must not free the memory that it reads."""

    def query(self: Any, *args: Any, **kwargs: Any) -> Any:
        process = os.getpid()
        while True:
            self._readers.append(process)
            try:
                if not self._is_saving:
                    return native(self, *args, **kwargs)
            finally:
                self._readers.remove(process)
            time.sleep(0.001)

    query.__name__ = native.__name__
    query.__qualname__ = f"Annoy.{native.__name__}"
    query.__doc__ = native.__doc__
    return query


@shims.stand_in
class Annoy(annoy.annoylib.Annoy):
    __doc__ = _Native.__doc__
    _metric: str | None
    _ids: set[int]
    _readers: list[int]  # for each running query, its process: a fork takes no threads along
    _is_saving = False
    _seed: int | None = None
    _built: tuple[int, int, int | None] | None = None  # trees, threads and seed
    _file: shims.File | shims.ShimsError | None = None  # the user's, from which it was loaded
    _saved: str | None = None  # where `_trees` has put it
    _on_disk: str | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = _Native.__new__(cls, *args, **kwargs)
        self._metric = args[1] if len(args) > 1 else kwargs.get("metric")
        self._ids = set()
        self._readers = []
        return self

    get_nns_by_item = _query(_Native.get_nns_by_item)
    get_nns_by_vector = _query(_Native.get_nns_by_vector)

    def add_item(self, i: int, vector: Any) -> None:
        _Native.add_item(self, i, vector)
        self._ids.add(int(i))
        if self._built:
            self._file = shims.ShimsError("an item was added after build(). Call unbuild() before adding.")

    def set_seed(self, seed: int, /) -> None:
        _Native.set_seed(self, seed)
        self._seed = int(seed)

    def build(self, n_trees: int, n_jobs: int = -1) -> Any:
        result = _Native.build(self, n_trees, n_jobs)
        self._built = int(n_trees), (os.cpu_count() or 1) if n_jobs == -1 else int(n_jobs), self._seed
        return result

    def unbuild(self) -> Any:
        if self._saved:  # only we know that it is mapped from a file, which Annoy wouldn't unbuild
            items = [(i, _Native.get_item_vector(self, i)) for i in sorted(self._ids)]
            seed = self._seed
            Annoy.unload(self)
            _Native.unbuild(self)
            _fill(self, items, seed)
        result = _Native.unbuild(self)
        self._built = None
        return result

    def on_disk_build(self, fn: str) -> Any:
        result = _Native.on_disk_build(self, fn)
        self._on_disk = os.path.abspath(fn)
        return result

    def load(self, fn: str, prefault: bool = False) -> Any:
        result = _Native.load(self, fn, prefault)
        self._forget(kit.remember(fn, live=True))
        return result

    def save(self, fn: str, prefault: bool = False) -> Any:
        result = _Native.save(self, fn, prefault)
        if not self._on_disk:  # Annoy goes on with the file in place of its memory
            self._forget(kit.remember(fn, live=True))
        return result

    def unload(self) -> Any:
        result = _Native.unload(self)
        self._forget(None)
        return result

    def _forget(self, file: shims.File | shims.ShimsError | None) -> None:
        self._file, self._ids = file, set()
        self._seed = self._built = self._saved = self._on_disk = None


shims.opens(f"{__name__}:Annoy.load", "fn", 1)


def _vectors(index: Annoy) -> Iterator[array.array[float]]:
    return (array.array("f", _Native.get_item_vector(index, i)) for i in sorted(index._ids))


def _fill(index: Annoy, items: Any, seed: int | None) -> None:
    for i, vector in items:
        Annoy.add_item(index, i, vector)
    if seed is not None:
        Annoy.set_seed(index, seed)


@shims.identity(Annoy)
def _identity(index: Annoy) -> dict[str, Any]:
    shape = {"f": index.f, "metric": index._metric or "angular"}
    if index._file is not None:
        return {**shape, "file": kit.require(index._file)}
    items = {"ids": sorted(index._ids), "vectors": (vector.tobytes() for vector in _vectors(index))}
    return {**shape, **items, "seed": index._seed, "built": index._built}


@shims.recipe(Annoy)
def _reduce(index: Annoy) -> Any:
    shape, built = (index.f, index._metric or "angular"), index._built
    if index._file is not None:
        return _loaded, (*shape, kit.require(index._file))
    # One thread builds the same index again. So do several, if each tree is one leaf.
    if built is None or built[1] == 1 or (index._metric != "hamming" and len(index._ids) <= index.f + 2):
        return _from_items, (*shape, sorted(index._ids), b"".join(_vectors(index)), built, index._seed)
    if index._metric == "hamming" or index._on_disk:
        raise shims.ShimsError(
            "several threads built it, so a copy could find other neighbours. Save it and load() it, or pass n_jobs=1."
        )
    return _from_trees, (*shape, sorted(index._ids), _trees(index), built, index._seed)


def _trees(index: Annoy) -> bytes:
    """Saving is the only way to read them, and leaves the index mapped from the file."""
    if index._saved is None:
        path, index._is_saving = os.path.join(kit.gather({}, index), "index.ann"), True
        try:
            while os.getpid() in index._readers:
                time.sleep(0.001)
            _Native.save(index, path)
            index._saved = path
        finally:
            index._is_saving = False
    return Path(index._saved).read_bytes()


def _loaded(f: int, metric: str, file: shims.File) -> Any:
    index = Annoy(f, metric)
    index.load(os.fspath(file))
    return index


def _from_items(f: int, metric: str, ids: list[int], vectors: bytes, built: Any, seed: int | None) -> Any:
    index, numbers = Annoy(f, metric), array.array("f", vectors)
    _fill(index, ((i, numbers[row * f : (row + 1) * f]) for row, i in enumerate(ids)), built and built[2])
    if built:
        index.build(*built[:2])
    _fill(index, (), seed)
    return index


def _from_trees(f: int, metric: str, ids: list[int], trees: bytes, built: Any, seed: int | None) -> Any:
    index = Annoy(f, metric)
    path = Path(kit.gather({}, index), "index.ann")
    path.write_bytes(trees)
    _Native.load(index, str(path))
    index._ids, index._saved, index._built, index._seed = set(ids), str(path), built, seed
    return index


def sample() -> Any:
    index = annoy.AnnoyIndex(2, "euclidean")
    index.add_item(0, [1, 2])
    index.build(1)
    return index
