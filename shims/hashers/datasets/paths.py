"""Letting a `shims.File` go wherever datasets takes a path, as in ``load_dataset("json", data_files=File("a.json"))``.

datasets accepts only a string or a `Path` there. So the functions that take paths are wrapped, and each `File` among
their arguments is replaced by its path.
"""

from __future__ import annotations

import os
from typing import Any

from ..._base.replacements import Original, wrap
from ..._declare import patching
from ..._files.file import File

_FUNCTIONS_THAT_TAKE_PATHS = (
    "datasets.load:load_dataset_builder",
    "datasets.load:load_from_disk",
    "datasets.load:load_dataset",
    "datasets.data_files:sanitize_patterns",
)


def install() -> None:
    for target in _FUNCTIONS_THAT_TAKE_PATHS:
        patching.with_function(__name__, target, lambda module, name: wrap(module, name, _with_paths))


def _with_paths(original: Original, /, *args: object, **kwargs: object) -> object:
    return original(*_files_as_paths(args), **_files_as_paths(kwargs))


def _files_as_paths(value: Any) -> Any:
    """Replace each `File` in nested dicts, lists and tuples by its path. A value without one stays the same object."""
    if type(value) is File:
        return os.fspath(value)
    if type(value) not in (dict, list, tuple):
        return value
    old_items = list(value.values() if type(value) is dict else value)
    new_items = list(map(_files_as_paths, old_items))
    if all(old is new for old, new in zip(old_items, new_items)):
        return value
    if type(value) is dict:
        return dict(zip(value, new_items))
    return type(value)(new_items)
