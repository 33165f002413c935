"""pysam: its files are htslib's handles, and can't be pickled. One that is only read is opened again, with its index.

Its classes are sealed, so stand-ins note how each was opened.
"""

from __future__ import annotations

import abc
import os
import time
from typing import Any

import pysam

import shims
from shims import kit

# Each kind's leading parameters.
_PARAMETERS = {
    "FastaFile": ("filename", "filepath_index", "filepath_index_compressed"),
    "AlignmentFile": ("filename", "mode"),
    "VariantFile": ("filename", "mode", "index_filename"),
    "TabixFile": ("filename", "mode", "parser", "index", "encoding"),
    "FastxFile": ("filename",),
}
_OLD_NAMES = {"Fastafile": "FastaFile", "Samfile": "AlignmentFile", "Tabixfile": "TabixFile", "FastqFile": "FastxFile"}
_FILES = ("filepath_index", "filepath_index_compressed", "index_filename", "index", "reference_filename")
# In an order in which they can be set: a sequence clears the qualities, and a position changes the bin.
_OF_READS = (
    *("query_name", "flag", "reference_id", "reference_start", "mapping_quality", "cigartuples", "next_reference_id"),
    *("next_reference_start", "template_length", "query_sequence", "query_qualities", "bin"),
)
_UNKNOWN_PLACE = "its place in this format can't be restored. Use BAM, BCF or bgzip, or hold one that hasn't been read."


class _Kind(abc.ABCMeta):
    """What pysam makes by itself, as in `VariantFile.copy`, is still an instance of the name that a stand-in takes."""

    def __instancecheck__(cls, obj: Any) -> bool:
        return cls.__subclasscheck__(type(obj))

    def __subclasscheck__(cls, other: type) -> bool:
        return type.__subclasscheck__(cls.__bases__[0] if "_kind" in vars(cls) else cls, other)


def _note(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    source = args[0] if args else kwargs.get("filename", kwargs.get("filepath_or_object"))
    return kit.remember_opening(source) if isinstance(source, (str, bytes, os.PathLike)) else None


def _stand_in(name: str, kind: str) -> None:
    base = getattr(pysam, name)

    def __new__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        opening = _note(args, kwargs)
        self = base.__new__(cls, *args, **kwargs)
        self._opened = opening, kit.working_folder(), time.time_ns(), args, kwargs
        return self

    def open(self: Any, /, *args: Any, **kwargs: Any) -> None:
        opening = _note(args, kwargs)
        base.open(self, *args, **kwargs)
        self._opened = opening, kit.working_folder(), time.time_ns(), args, kwargs

    def seek(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._was_moved = True
        return base.seek(self, *args, **kwargs)

    def add_hts_options(self: Any, /, format_options: Any = None) -> None:
        if format_options and self._opened:
            self._opened = shims.ShimsError(
                "add_hts_options() was called. Give its constructor format_options instead."
            )
        base.add_hts_options(self, format_options)

    body = {"__module__": __name__, "__doc__": base.__doc__, "_kind": kind, "_opened": None, "_was_moved": False}
    # A VariantFile is opened by that method, which its `__init__` calls. The others are opened as they are made.
    for method in (open if hasattr(base, "open") else __new__, seek, add_hts_options):
        if hasattr(base, method.__name__):
            method.__qualname__, body[method.__name__] = f"{name}.{method.__name__}", method
    cls = shims.stand_in(_Kind(name, (base,), body))
    globals()[name] = cls  # where pickle finds it
    shims.recipe(cls)(_reduce)
    shims.identity(cls)(_identity)
    shims.noise(cls, "where the file lies", "filename")
    shims.opens(f"pysam:{name}.__init__", "filename", 1)


def _indexes(file: Any, path: str, given: dict[str, Any]) -> dict[str, Any]:
    """Those that htslib looks for by itself, in its order."""
    if file._kind == "FastaFile":
        wanted = {"filepath_index": [f"{path}.fai"], "filepath_index_compressed": [f"{path}.gzi"]}
    elif file._kind == "TabixFile":
        wanted = {"index": [f"{path}.tbi"]}
    elif given.get("filepath_index") or not (
        file.has_index() if file._kind == "AlignmentFile" else file.index is not None
    ):
        wanted = {}
    else:
        endings = ["csi", "bai"] if file._kind == "AlignmentFile" else ["csi", "tbi"]
        if file.is_cram:
            endings = ["crai"]
        wanted = {"index_filename": [f"{stem}.{end}" for end in endings for stem in (path, os.path.splitext(path)[0])]}
    found = {name: next(filter(os.path.exists, paths), None) for name, paths in wanted.items() if not given.get(name)}
    if any(path is None and name != "filepath_index_compressed" for name, path in found.items()):
        raise shims.ShimsError(kit.CHANGED.format(f"the index of {path}"))
    return found


def _arguments(file: Any) -> tuple[Any, ...]:
    kind = file._kind
    opening, folder, opened_at, args, kwargs = kit.require(file._opened)
    if kind == "FastxFile":
        raise shims.ShimsError("it can't tell how far it has read. Hold its path, or use an indexed FastaFile.")
    if file.closed:
        raise shims.ShimsError(kit.CLOSED)
    if getattr(file, "is_write", False):
        raise shims.ShimsError(kit.WRITING)
    if len(args) > len(_PARAMETERS[kind]):
        raise shims.ShimsError("its options are unknown. Give them all to its constructor, by name.")
    source = kit.opened_file(opening)
    given = {**dict(zip(_PARAMETERS[kind], args)), **kwargs}
    given.update(_indexes(file, source.path, given))
    given = {name: given[name] for name in sorted(given.keys() - {"filename", "filepath_or_object"})}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() & _FILES:
        options[name] = kit.side_file(os.path.join(folder, os.fsdecode(options[name])), opened_at)
    name = next(cls for cls in type(file).__mro__ if "_kind" in vars(cls)).__name__
    if kind in ("FastaFile", "TabixFile"):  # every fetch says where to start
        return name, source, options, None, None
    header = str(file.header) if kind == "VariantFile" else None
    try:
        position = file.tell()
    except (OSError, NotImplementedError):
        raise shims.ShimsError("it is compressed with gzip, where it can't tell its place. Use bgzip.") from None
    # These readers hold records that lie before the place that they tell.
    reads_ahead = file.is_cram or (file.is_sam and (file.threads > 1 or not file.references))
    if reads_ahead or header is not None:
        with _open(name, source, options, header, None) as fresh:
            if reads_ahead and (file._was_moved or position != fresh.tell() or (file.is_sam and not file.references)):
                raise shims.ShimsError(_UNKNOWN_PLACE)
    return name, source, options, header, None if reads_ahead else position


def _reduce(file: Any) -> Any:
    return _open, _arguments(file)


def _open(name: str, source: shims.File, options: dict[str, Any], header: str | None, position: int | None) -> Any:
    options = {key: os.fspath(value) if type(value) is shims.File else value for key, value in options.items()}
    file = globals()[name](os.fspath(source), **options)
    if header is not None and header != str(file.header):
        # Users choose samples and add lines, and so does reading a record of an undeclared contig.
        *lines, columns = header.splitlines()
        if columns.split("\t")[9:] != list(file.header.samples):
            file.subset_samples(columns.split("\t")[9:])
        known = set(str(file.header).splitlines())
        for line in lines:
            if line not in known:
                file.header.add_line(line)
        if header != str(file.header):
            raise shims.ShimsError("its header was edited. Edit `file.header.copy()` instead.")
    if position is not None and position != file.tell():
        file.seek(position)
    return file


def _identity(file: Any) -> Any:
    _, source, options, header, position = _arguments(file)
    return {"content": source, "options": options, "header": header, "position": position, "filename": file.filename}


for _name, _of_kind in {**dict(zip(_PARAMETERS, _PARAMETERS)), **_OLD_NAMES}.items():
    if hasattr(pysam, _name):
        _stand_in(_name, _of_kind)


@shims.recipe(pysam.AlignmentHeader)
def _reduce_header(header: Any) -> Any:
    return _header, (str(header).rstrip("\n"), header.references, header.lengths)


def _header(text: str, references: tuple[str, ...], lengths: tuple[int, ...]) -> Any:
    return pysam.AlignmentHeader.from_references(references, lengths, text=text and f"{text}\n", add_sq_text=False)


@shims.recipe(pysam.AlignedSegment)
def _reduce_read(read: Any) -> Any:
    """By its fields. Its line of SAM would round the tags' floats, and choose their types anew."""
    fields = {name: getattr(read, name) for name in _OF_READS}
    tags = [(name, value, None if kind == "B" else kind) for name, value, kind in read.get_tags(with_value_type=True)]
    made = kit.attempt(lambda: _read(read.header, fields, tags))
    if isinstance(made, shims.ShimsError) or made.compare(read):
        raise shims.ShimsError("its fields don't give the same record again. Hold its to_string() instead.")
    return _read, (read.header, fields, tags)


def _read(header: Any, fields: dict[str, Any], tags: list[tuple[str, Any, str | None]]) -> Any:
    read = pysam.AlignedSegment(header)
    for name, value in fields.items():
        setattr(read, name, value)
    for tag in tags:
        read.set_tag(*tag, replace=False)
    return read
