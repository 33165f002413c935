"""safetensors: an open file forgets its path and can't be pickled. Rust opens it, unseen by a step's record."""

from __future__ import annotations

from typing import Any

import safetensors

import shims
from shims import kit

shims.opens("safetensors:safe_open.__init__", "filename", 1)
shims.opens("safetensors:serialize_file", "filename", 1, writes=True)

# By address: a `kit.Records` would keep each file mapped. The next object at an address writes over the entry.
_opened: dict[int, tuple[Any, ...]] = kit.tracked({})


@shims.recipe(safetensors.safe_open)
def _reduce(tensors: Any) -> Any:
    opening, args, options = kit.require(_opened.get(id(tensors)))
    try:
        tensors.metadata()
    except safetensors.SafetensorError:
        raise shims.ShimsError(kit.CLOSED) from None
    options = {"device": "cpu", **dict(zip(("framework", "device"), args)), **options}
    return _open, (kit.opened_file(opening), dict(sorted(options.items())))


def _open(file: shims.File, options: dict[str, Any]) -> Any:
    return safetensors.safe_open(str(file), **options)


def _note_opening(_: None, tensors: Any, /, filename: Any = None, *args: Any, **kwargs: Any) -> None:
    _opened[id(tensors)] = kit.remember_opening(filename), args, kwargs


def install() -> None:
    kit.after(safetensors.safe_open, "__init__", _note_opening)
