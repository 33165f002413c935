"""Where datasets takes only a string or a `Path`, a `File` becomes its path."""

from __future__ import annotations

import os
from typing import Any, Callable

from ..._base.replacements import wrap
from ..._declare import patching
from ..._files.file import File

_TAKE_PATHS = ("load:load_dataset_builder", "load:load_from_disk", "load:load_dataset", "data_files:sanitize_patterns")


def install() -> None:
    for target in _TAKE_PATHS:
        patching.with_function(__name__, f"datasets.{target}", lambda home, name: wrap(home, name, _with_paths))


def _with_paths(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return original(*_as_paths(args), **_as_paths(kwargs))


def _as_paths(value: Any) -> Any:
    """What holds no `File` stays the same object."""
    if type(value) is File:
        return os.fspath(value)
    if type(value) not in (dict, list, tuple):
        return value
    old = list(value.values() if type(value) is dict else value)
    new = list(map(_as_paths, old))
    if all(a is b for a, b in zip(old, new)):
        return value
    return dict(zip(value, new)) if type(value) is dict else type(value)(new)
