"""Rtree: an index's pickle leaves out its entries. A copy is empty, and a copy of one on disk empties its files.

The order of results, and which of several ties is nearest, follow from the shape of the tree. That can't be read, so
an index in memory is rebuilt by the same changes in the same order. One on disk can't count as a `shims.File`: each
reader that closes it writes other bytes into the unused part of a page. It counts by the nodes in its pages.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import struct
import zlib
from array import array
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

from rtree import core, index

import shims
from shims import kit

kit.expect(index.Property, "as_dict")

_STREAM, _ARRAYS, _INSERT, _DELETE = b"said"  # what a change was. The first two are bulk loads.
_INTERNAL = {"handle", "properties", "_exception"}
_EXTENSIONS = ("idx_extension", "dat_extension")
_OF_THE_FILES = {"filename", "overwrite", "index_id", *_EXTENSIONS}
_WINDOW = ("result_limit", "result_offset")


class _Log:
    """The changes to an index in memory, by columns, as there may be millions."""

    def __init__(self) -> None:
        self.kinds, self.ids, self.boxes = bytearray(), array("q"), array("d")
        self.payloads: dict[int, bytes] = {}  # by the number of the change

    def add(self, kind: int, key: int, mins: Any, maxs: Any, payload: bytes | None = None) -> None:
        if payload:
            self.payloads[len(self.kinds)] = payload
        self.kinds.append(kind)
        self.ids.append(ctypes.c_int64(key).value)
        self.boxes.extend(mins)
        self.boxes.extend(maxs)


class _Files:
    """Where an index on disk is, and how it was when this handle last wrote all of it."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.name = os.path.abspath(settings["filename"])
        self.paths = [f"{self.name}.{settings[each]}" for each in _EXTENSIONS]
        self.seen = self.state()
        self.is_writer = self.is_unwritten = bool(settings["overwrite"])

    def state(self) -> tuple[list[int], int]:
        """Not their times, which change whenever a reader closes. Opening them here tells a step's record too."""
        with open(self.paths[0], "rb") as table, open(self.paths[1], "rb") as pages:
            return [os.fstat(each.fileno()).st_ino for each in (table, pages)], zlib.crc32(table.read())


# All by the native handle.
_settings: kit.Records[dict[str, Any]] = kit.Records()
_logs: kit.Records[_Log | shims.ShimsError] = kit.Records()
_files: kit.Records[_Files | shims.ShimsError] = kit.Records()


class _Raw(index.Index):
    """Takes payloads that are serialized already."""

    def dumps(self, obj: bytes) -> bytes:
        return obj


def _written_files(tree: Any, settings: dict[str, Any]) -> _Files:
    """Its files, once they hold all that it does."""
    recorded = _files.get(tree.handle)  # not if it is closed, or from before activation
    try:
        files = kit.require(recorded or _Files(settings))
        is_current = files.state() == files.seen
    except OSError:
        is_current = False
    if not is_current:
        raise shims.ShimsError(f"{settings['filename']} changed or was removed since it was opened. Open it again.")
    if tree.handle is not None:
        if files.is_unwritten or recorded is None:
            tree.handle.flush()  # which leaves the header, and the last nodes, in a buffer
            tree.clearBuffer()
            tree.handle.flush()
            files.is_unwritten = False
        tree.clearBuffer()
    return files


def _checksum(table_path: str, pages_path: str) -> str:
    """Of each node's id and bytes. The table has the size of a page, the free pages, then each node's pages."""
    table, digest = Path(table_path).read_bytes(), hashlib.sha256()
    page_size, _, free = struct.unpack_from("=IqI", table)
    at = 20 + 8 * free
    with open(pages_path, "rb") as pages:
        while at < len(table):
            _, length, count = struct.unpack_from("=qII", table, at)
            digest.update(table[at : at + 12])
            for number, page in enumerate(struct.unpack_from(f"={count}q", table, at + 16)):
                pages.seek(page * page_size)
                digest.update(pages.read(min(page_size, length - number * page_size)))
            at += 16 + 8 * count
    return digest.hexdigest()


def _fields(tree: Any) -> dict[str, Any]:
    settings = _settings.get(tree.handle) or tree.properties.as_dict()
    attributes = {**kit.attributes(tree, _INTERNAL), **kit.slots(tree)}
    if tree.handle is not None:
        attributes.update({name: getattr(tree, name) for name in _WINDOW if getattr(tree, name, 0)})
    kept = {name: value for name, value in settings.items() if name not in _OF_THE_FILES}
    if settings["type"] != index.RT_RTree or settings["storage"] not in (index.RT_Memory, index.RT_Disk):
        raise shims.ShimsError("a TPR-tree, or one in custom storage, can't be rebuilt. Create it inside the function.")
    if settings["storage"] == index.RT_Disk:
        kept["index_id"] = 1 if settings["index_id"] is None else settings["index_id"]  # where its header is
        return {"settings": kept, "attributes": attributes, "files": _written_files(tree, settings)}
    if tree.handle is None:
        raise shims.ShimsError("it is closed, and its entries are gone. Drop it from the object that holds it.")
    is_empty = _logs.get(tree.handle) is None and not any(ids for _, ids, _ in index.Index.leaves(tree))
    log = _Log() if is_empty else kit.require(_logs.get(tree.handle))
    ids, objects = log.ids, None
    if isinstance(tree, index.RtreeContainer):  # its ids are addresses
        held = attributes.pop("_objects")
        places, objects = {key: place for place, key in enumerate(held)}, list(held.values())
        ids = array("q", [places.setdefault(key, len(places)) for key in ids])
    changes = bytes(log.kinds), ids, log.boxes
    return dict(settings=kept, attributes=attributes, changes=changes, payloads=log.payloads, objects=objects)


@shims.recipe(index.Index, unless_getstate=True)
def _reduce(tree: Any) -> Any:
    fields = _fields(tree)
    files = fields.pop("files", None)
    if files is None:
        return _from_changes, (type(tree), *fields.values())
    if files.is_writer:  # it may go on writing, so a copy gets files of its own
        return _from_files, (type(tree), *fields.values(), [Path(path).read_bytes() for path in files.paths], None)
    fields["settings"].update(zip(_EXTENSIONS, (path[len(files.name) + 1 :] for path in files.paths)))
    return _from_files, (type(tree), *fields.values(), files.name, _checksum(*files.paths))


@shims.identity(index.Index, unless_getstate=True)
def _identity(tree: Any) -> Any:
    fields = _fields(tree)
    if "files" in fields:
        return {**fields, "files": _checksum(*fields["files"].paths)}
    # As objects: their bytes hold the order of a set, and not the code of a class.
    return {**fields, "payloads": {number: tree.loads(data) for number, data in fields["payloads"].items()}}


def _from_files(cls: Any, settings: dict[str, Any], attributes: dict[str, Any], source: Any, checksum: Any) -> Any:
    """``source`` is the name of the two files, with their checksum; or the content of each."""
    tree, properties = cls.__new__(cls), index.Property(**settings)
    name = source if checksum else os.path.join(kit.gather({}, tree), "index")
    paths = [f"{name}.{getattr(properties, each)}" for each in _EXTENSIONS]
    if not checksum:
        for path, content in zip(paths, source):
            Path(path).write_bytes(content)
    elif not all(map(os.path.isfile, paths)) or _checksum(*paths) != checksum:
        raise shims.ShimsError(f"{name} changed or was removed since it was pickled. Put its two files back.")
    raw = _Raw(name, properties=properties)
    files = _files.get(raw.handle)
    if type(files) is _Files:
        files.is_writer = not checksum
    return _adopt(tree, raw, attributes)


def _from_changes(
    cls: Any,
    settings: dict[str, Any],
    attributes: dict[str, Any],
    changes: tuple[bytes, Any, Any],
    payloads: dict[int, bytes],
    objects: list[tuple[int, Any]] | None,
) -> Any:
    kinds, ids, boxes = changes
    if objects is not None:
        ids = [id(objects[place][1]) if place < len(objects) else -place - 1 for place in ids]
        attributes = {**attributes, "_objects": {id(entry[1]): entry for entry in objects}}
    size, loaded = 2 * settings["dimension"], kinds.count(_STREAM) + kinds.count(_ARRAYS)

    def entry(number: int) -> tuple[Any, ...]:
        return ids[number], boxes[number * size : (number + 1) * size], payloads.get(number)

    start: list[Any] = [map(entry, range(loaded))] if loaded else []
    if loaded and kinds[0] == _ARRAYS:
        import numpy

        corners = numpy.hsplit(numpy.array(boxes[: loaded * size]).reshape(loaded, size), 2)
        start = [(numpy.array(ids[:loaded]), *corners)]
    raw = _Raw(*start, properties=index.Property(**settings))
    for number in range(loaded, len(kinds)):
        if kinds[number] == _INSERT:
            raw.insert(*entry(number))
        else:
            raw.delete(*entry(number)[:2])
    return _adopt(cls.__new__(cls), raw, attributes)


def _adopt(tree: Any, raw: Any, attributes: dict[str, Any]) -> Any:
    for name, value in {"handle": raw.handle, "properties": raw.properties, **attributes}.items():
        object.__setattr__(tree, name, value)
    return tree


def sample() -> Any:
    return index.Index([(1, (0, 0, 1, 1), "square")])


def _around(owner: Any, name: str) -> Callable[[Callable[..., Any]], object]:
    """As `kit.around`, if this release has that name."""
    return kit.around(owner, name) if hasattr(owner, name) else lambda function: None


def _note(handle: Any, *change: Any) -> None:
    log, files = _logs.get(handle), _files.get(handle)
    if type(log) is _Log:
        log.add(*change)
    elif type(files) is _Files:
        files.is_writer = files.is_unwritten = True


def install() -> None:
    @_around(index.Index, "__init__")
    def _(original: Any, tree: Any, *args: Any, **kwargs: Any) -> None:
        original(tree, *args, **kwargs)
        settings = tree.properties.as_dict()  # now, as the next index may be given the same Property
        _settings.set(tree.handle, settings)
        if settings["storage"] == index.RT_Disk:
            _files.set(tree.handle, kit.attempt(lambda: _Files(settings)))
        elif settings["storage"] == index.RT_Memory and type(tree.handle) is index.IndexHandle:
            _logs.set(tree.handle, _Log())

    @_around(index.Index, "_create_idx_from_stream")
    def _(original: Any, tree: Any, stream: Iterable[Any]) -> Any:
        if tree.properties.storage != index.RT_Memory:
            return original(tree, stream)
        log, outcomes, half = _Log(), set(), tree.properties.dimension

        def note(key: int, box: Any, obj: Any) -> None:
            corners = (box[:half], box[half:]) if tree.interleaved else (box[::2], box[1::2])
            if len(box) != 2 * half:
                raise shims.ShimsError("it was loaded from a box of the wrong length. Give each one both corners.")
            log.add(_STREAM, key, *corners, None if obj is None else tree.dumps(obj))

        def noting(entries: Iterator[Any]) -> Iterator[Any]:
            for key, box, obj in entries:
                outcomes.add(kit.attempt(functools.partial(note, key, box, obj)))
                yield key, box, obj

        handle = original(tree, noting(iter(stream)))
        _logs.set(handle, next(filter(None, outcomes), log))
        return handle

    @_around(index.Index, "_create_idx_from_array")
    def _(original: Any, tree: Any, ids: Any, mins: Any, maxs: Any) -> Any:
        import numpy

        handle, log = original(tree, ids, mins, maxs), _Log()
        if tree.properties.storage == index.RT_Memory:
            log.kinds.extend(bytes([_ARRAYS]) * len(ids))
            log.ids.frombytes(ids.astype("q").tobytes())
            log.boxes.frombytes(numpy.hstack(numpy.atleast_2d(mins, maxs)).astype("d").tobytes())
            _logs.set(handle, log)
        return handle

    @_around(core.rt, "Index_InsertData")
    def _(original: Any, handle: Any, key: int, mins: Any, maxs: Any, dimension: int, data: Any, size: int) -> Any:
        result = original(handle, key, mins, maxs, dimension, data, size)
        _note(handle, _INSERT, key, mins[:dimension], maxs[:dimension], size and ctypes.string_at(data, size))
        return result

    @_around(core.rt, "Index_DeleteData")
    def _(original: Any, handle: Any, key: int, mins: Any, maxs: Any, dimension: int) -> Any:
        result = original(handle, key, mins, maxs, dimension)
        _note(handle, _DELETE, key, mins[:dimension], maxs[:dimension])
        return result

    @_around(index.IndexHandle, "flush")
    def _(original: Any, handle: Any) -> None:
        original(handle)
        files = _files.get(handle)
        if type(files) is _Files and all(map(os.path.isfile, files.paths)):
            files.seen = files.seen[0], files.state()[1]
