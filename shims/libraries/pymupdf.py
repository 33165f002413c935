"""PyMuPDF: documents and pages are pointers, and can't be pickled. One that is as its file has it is opened again."""

from __future__ import annotations

import functools
import os
from typing import Any

import pymupdf

import shims
from shims import kit

shims.opens("pymupdf:Document.__init__", "filename", 1)

Document: Any = pymupdf.Document
Page: Any = pymupdf.Page
_OPTIONS = ("filename", "stream", "filetype", "rect", "width", "height", "fontsize", "archive")
# These change how a document is shown, and leave no trace in its objects.
_VIEWS = ("authenticate", "layout", "apply_css", "switch_layer", "set_layer_ui_config")
_HISTORY = "_shims_opened"  # the attribute in which a document keeps its `_History`
# What opening sets, and what use fills. `is_encrypted` follows from the calls of `authenticate`.
_INTERNAL = {"this", "thisown", "this_is_pdf", "page_count2", "is_closed", "is_encrypted", "stream", "_name"}
_INTERNAL |= {"FontInfos", "Graftmaps", "ShownPages", "InsertedImages", "_page_refs", "_graft_id", "_outline", _HISTORY}
_INTERNAL |= {"_resolved_names"}
_OF_PAGES = {"this", "thisown", "parent", "number", "_annot_refs"}
_EDITED = "it differs from its file. Save it and open the result, or hold `document.tobytes()`."

_histories: kit.Records[_History] = kit.Records(attribute=_HISTORY)


class _History:
    def __init__(self, opening: Any, options: dict[str, Any]) -> None:
        self.opening = opening
        self.options = options
        self.calls: list[tuple[str, tuple[Any, ...], dict[str, Any], Any]] = []
        self.was_rewritten = False  # saving forgets which objects were edited


def _arguments(document: Any) -> tuple[Any, ...]:
    if document.is_closed:
        raise shims.ShimsError(kit.CLOSED)
    history: _History = kit.require(_histories.get(document))
    options = dict(sorted(history.options.items()))
    name, stream = options.pop("filename", None), options.pop("stream", None)
    if options.pop("archive", None):
        raise shims.ShimsError("its archive can't be followed. Convert it with convert_to_pdf(), and open that.")
    if stream is None and not (name and document.name):
        raise shims.ShimsError("it was built in memory. Open `document.tobytes()` as a stream, and hold that.")
    source = kit.opened_file(history.opening) if stream is None else bytes(document.stream)
    if not options.get("filetype"):  # a copy's file may have another name
        options["filetype"] = os.path.splitext(str(document.name))[1][1:] if stream is None else name
    calls = [
        (method, *((tuple(map(kit.secret, (*args, *kwargs.values()))), {}) if method == _VIEWS[0] else (args, kwargs)))
        for method, args, kwargs, _ in history.calls
    ]
    if document.is_pdf and not document.is_encrypted:
        with _open(Document, source, options, None, []) as fresh:
            for method, args, kwargs, _ in history.calls:
                getattr(fresh, method)(*args, **kwargs)
            if _is_edited(document, fresh, history.was_rewritten):
                raise shims.ShimsError(_EDITED)
    # Without a name of its own, a copy reports the path at which it finds the file.
    own_name = None if document.name == getattr(source, "path", None) else document.name
    return type(document), source, options, own_name, calls


def _is_edited(document: Any, fresh: Any, was_rewritten: bool) -> bool:
    """`is_dirty` can't say: reading a rotated page sets it, saving clears it, and it leaves out the trailer."""
    if document.xref_length() != fresh.xref_length():
        return True
    mupdf: Any = pymupdf.mupdf
    pdf = mupdf.pdf_specifics(document.this) if isinstance(document.this, mupdf.FzDocument) else document.this
    numbers = range(1, document.xref_length()) if was_rewritten or document.is_dirty else ()
    touched = [number for number in numbers if was_rewritten or mupdf.pdf_xref_is_incremental(pdf, number)]
    return any(_content(document, number) != _content(fresh, number) for number in (-1, *touched))


def _content(document: Any, number: int) -> Any:
    """One PDF object, or the trailer."""
    try:
        entries = {key: document.xref_get_key(number, key) for key in document.xref_get_keys(number)}
        # Saving gives the trailer a random name, and says where its tables lie.
        if number < 0 or entries.get("Type") == ("name", "/XRef"):
            return {key: entries[key] for key in entries.keys() - {"ID", "Size", "Prev", "XRefStm"}}
        if entries.get("Type") == ("name", "/Page"):  # reading a page writes down the rotation that it inherits
            entries["Rotate"] = _inherited(document, number, "Rotate")
        stream = document.xref_stream_raw(number) if document.xref_is_stream(number) else None
        return entries or document.xref_object(number), stream
    except (RuntimeError, pymupdf.mupdf.FzErrorBase):  # a number that is not in use
        return None


def _inherited(document: Any, number: int, key: str) -> Any:
    found = (document.xref_get_key(number, "Parent/" * depth + key) for depth in range(32))
    return next((value for value in found if value[0] != "null"), None)


@shims.recipe(Document, unless_getstate=True)
def _reduce(document: Any) -> Any:
    slots = {name: value for name, value in kit.slots(document).items() if name not in _INTERNAL}
    attributes = kit.attributes(document, _INTERNAL)
    return _open, _arguments(document), (attributes, slots) if slots else attributes


def _open(cls: type, source: Any, options: dict[str, Any], name: Any, calls: list[Any]) -> Any:
    given = {"stream": source} if type(source) is bytes else {"filename": os.fspath(source)}
    document = kit.construct(cls, Document, **given, **options)
    document._name = name or document._name
    for method, args, kwargs in calls:
        getattr(Document, method)(document, *args, **kwargs)
    return document


@shims.identity(Document)
def _identity(document: Any) -> Any:
    _, source, options, _, calls = _arguments(document)
    results = [call[3] for call in kit.require(_histories.get(document)).calls]  # whether each password was right
    fields = {"content": source, "name": document.name, "calls": calls, "results": results, **options}
    return {**kit.attributes(document, _INTERNAL), **{f"file.{key}": value for key, value in fields.items()}}


shims.noise(Document, "where the file lies", "file.name")
shims.noise(Document, "slots that opening sets", "this", "this_is_pdf", "page_count2", unless=())


@shims.recipe(Page)
def _reduce_page(page: Any) -> Any:
    if page.parent is None:
        raise shims.ShimsError("its document was closed, or its pages have changed. Load the page again.")
    return _load_page, (page.parent, page.number), kit.attributes(page, _OF_PAGES)


def _load_page(document: Any, number: Any) -> Any:
    return Document.load_page(document, number)


@shims.settings
def _settings() -> dict[str, Any]:
    """Those of `pymupdf.TOOLS` that can be read back."""
    flags = vars(getattr(pymupdf, "_globals", _History))
    found: dict[str, Any] = {
        name: True for name in ("small_glyph_heights", "subset_fontnames", "skip_quad_corrections") if flags.get(name)
    }
    levels: dict[str, float] = getattr(pymupdf.TOOLS, "show_aa_level", dict)()
    found.update({name: level for name, level in levels.items() if level != (0 if name.endswith("width") else 8)})
    return {f"pymupdf.{name}": value for name, value in found.items()}


def sample() -> Any:
    document = Document()
    document.new_page()
    return Document(stream=document.tobytes())


def _follow(name: str, original: Any, document: Any, /, *args: Any, **kwargs: Any) -> Any:
    history = _histories.get(document)
    if history and name not in _VIEWS:
        history.was_rewritten = True
    result = original(document, *args, **kwargs)
    if history and name in _VIEWS:
        history.calls.append((name, tuple(map(_as_it_is_now, args)), _options(kwargs), result))
    return result


def _as_it_is_now(value: Any) -> Any:
    return tuple(value) if isinstance(value, (list, pymupdf.Rect, pymupdf.IRect)) else value


def _options(given: dict[str, Any]) -> dict[str, Any]:
    return {name: _as_it_is_now(value) for name, value in given.items()}


def _start(original: Any, document: Any, /, *args: Any, **kwargs: Any) -> None:
    options = _options({**dict(zip(_OPTIONS, args)), **kwargs})
    name = options.get("filename")
    if options.get("stream") is None:
        opening = kit.remember_opening(name if isinstance(name, (str, os.PathLike)) else getattr(name, "name", None))
        options["filename"] = opening is not None or (isinstance(name, str) and bool(name))
    else:  # the document has the bytes
        opening, options["stream"] = None, True
    original(document, *args, **kwargs)
    _histories.set(document, _History(opening, options))


def install() -> None:
    kit.around(Document, "__init__")(_start)
    for name in (*_VIEWS, "save", "repair"):
        if hasattr(Document, name):
            kit.around(Document, name)(functools.partial(_follow, name))
