"""Tantivy: an index, a searcher and a text analyzer can't be pickled, and forget their folder and their parts.

An index counts by the segments of the commit that it reads, whose random names are left out.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

import tantivy

import shims
from shims import kit


@dataclass
class _Opened:
    folder: str
    commit: bytes  # its meta.json, when it was last loaded
    is_manual: bool = False  # whether it waits for reload() to see a commit
    analyzers: dict[tuple[str, str], Any] = field(default_factory=dict)  # by registering method and name


_indexes: kit.Records[_Opened | shims.ShimsError] = kit.Records()
_searchers: kit.Records[tuple[Any, bytes | None]] = kit.Records()  # its index, and its commit if that is sure
_steps: kit.Records[tuple[Any, ...]] = kit.Records()  # a tokenizer's factory and arguments, then each filter's


def _commit(folder: str) -> bytes:
    try:
        return Path(folder, "meta.json").read_bytes()
    except OSError:
        return b""


def _current(index: Any) -> _Opened:
    """Its record, once it is sure to read what the folder holds now."""
    opened = kit.require(_indexes.get(index))
    now = _commit(opened.folder)
    if now != opened.commit:
        if not now or json.loads(now)["schema"] != json.loads(opened.commit)["schema"]:
            raise shims.ShimsError(f"{opened.folder} was removed or replaced since it was opened. Open it again.")
        if opened.is_manual:
            raise shims.ShimsError(f"{opened.folder} has a newer commit than the one that it reads. Call reload().")
        index.reload()  # as it would by itself in a moment
    return opened


@shims.recipe(tantivy.Index)
def _reduce_index(index: Any) -> Any:
    opened = _current(index)
    return _index, (shims.File(opened.folder, live=True), opened.is_manual, dict(opened.analyzers))


def _index(folder: shims.File, is_manual: bool, analyzers: dict[tuple[str, str], Any]) -> Any:
    index = tantivy.Index.open(os.fspath(folder))
    if is_manual:
        index.config_reader("Manual")
    for (method, name), analyzer in analyzers.items():
        getattr(index, method)(name, analyzer)
    return index


@shims.identity(tantivy.Index)
def _index_identity(index: Any) -> dict[str, Any]:
    opened = _current(index)
    meta, names = json.loads(opened.commit), sorted(os.listdir(opened.folder))
    for segment in meta["segments"]:
        stem = segment.pop("segment_id").replace("-", "")
        files = (name for name in names if name.startswith(stem))
        segment["files"] = {name[len(stem) :]: shims.File(os.path.join(opened.folder, name)) for name in files}
    return {**meta, "is_manual": opened.is_manual, "analyzers": sorted(opened.analyzers.items())}


@shims.recipe(tantivy.Searcher)
def _reduce_searcher(searcher: Any) -> Any:
    index, commit = kit.require(_searchers.get(searcher))
    if commit != _current(index).commit:
        raise shims.ShimsError("its index has had a commit that it may not see. Call reload(), then searcher() again.")
    return _searcher, (index,)


def _searcher(index: Any) -> Any:
    return index.searcher()


def _reduce_analyzer(analyzer: Any) -> Any:
    steps = kit.require(_steps.get(analyzer))
    return _analyzer, ([kit.require(step) for step in steps],)


def _analyzer(steps: list[Any]) -> Any:
    (name, args, kwargs), *filters = steps
    builder = tantivy.TextAnalyzerBuilder(getattr(tantivy.Tokenizer, name)(*args, **kwargs))
    for name, args, kwargs in filters:
        builder = builder.filter(getattr(tantivy.Filter, name)(*args, **kwargs))
    return builder.build()


if hasattr(tantivy, "TextAnalyzer"):
    shims.recipe(tantivy.TextAnalyzer)(_reduce_analyzer)
if hasattr(tantivy, "IndexWriter"):
    shims.refuse(tantivy.IndexWriter, "it holds the index's one lock for writing. Commit, and pass the Index on.")
shims.opens("tantivy:Index.open", "path")
shims.opens("tantivy:Index.__init__", "path", 2)


def _after(cls: Any, name: str, note: Callable[..., object]) -> None:
    """As `kit.after`, if this release has that name."""

    def unless_refused(*args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(shims.ShimsError):  # as an index in memory is
            note(*args, **kwargs)

    if hasattr(cls, name):
        kit.after(cls, name, unless_refused)


def _note_opening(index: Any, path: Any) -> None:
    if path is None:
        _indexes.set(index, shims.ShimsError("it is in memory, where it can't be read. Give the Index a path."))
    else:
        _indexes.set(index, _Opened(os.path.abspath(path), _commit(path)))


def _note_reload(_: None, index: Any) -> None:
    opened = kit.require(_indexes.get(index))
    now = _commit(opened.folder)
    if json.loads(now)["schema"] == json.loads(opened.commit)["schema"]:
        opened.commit = now


def _note_policy(_: None, index: Any, reload_policy: str = "commit", *args: Any, **kwargs: Any) -> None:
    kit.require(_indexes.get(index)).is_manual = reload_policy.lower() == "manual"
    _note_reload(None, index)


def _note_analyzer(method: str, _: None, index: Any, name: str, analyzer: Any) -> None:
    kit.require(_indexes.get(index)).analyzers[method, name] = analyzer


def _note_searcher(searcher: Any, index: Any) -> None:
    """If the folder holds a later commit than this, the searcher may see either, and is refused."""
    _searchers.set(searcher, (index, getattr(_indexes.get(index), "commit", None)))


def _note_step(name: str, made: Any, /, *args: Any, **kwargs: Any) -> None:
    _steps.set(made, (kit.attempt(lambda: copy.deepcopy((name, args, kwargs))),))


def _note_parts(made: Any, /, *parts: Any, **named: Any) -> None:
    _steps.set(made, tuple(step for part in (*parts, *named.values()) for step in kit.require(_steps.get(part))))


def install() -> None:
    index = tantivy.Index
    _after(index, "__init__", lambda _, made, schema, path=None, *args, **kwargs: _note_opening(made, path))
    _after(index, "open", _note_opening)
    _after(index, "reload", _note_reload)
    _after(index, "config_reader", _note_policy)
    _after(index, "searcher", _note_searcher)
    for name in ("register_tokenizer", "register_fast_field_tokenizer"):
        _after(index, name, functools.partial(_note_analyzer, name))
    if hasattr(tantivy, "TextAnalyzer"):
        for cls in (tantivy.Tokenizer, tantivy.Filter):
            for name in [name for name in vars(cls) if name[0] != "_"]:
                _after(cls, name, functools.partial(_note_step, name))
        _after(tantivy.TextAnalyzerBuilder, "__init__", lambda _, *args, **kwargs: _note_parts(*args, **kwargs))
        _after(tantivy.TextAnalyzerBuilder, "filter", _note_parts)
        _after(tantivy.TextAnalyzerBuilder, "build", _note_parts)


def sample() -> Any:
    return tantivy.Index(tantivy.SchemaBuilder().add_text_field("body").build(), kit.sample_folder())
