"""Mending a pickle that drops attributes. Pickles name `restore` and `call`, which are so a stored format."""

from __future__ import annotations

import copy
import copyreg
import sys
from typing import Any

from .._base.errors import ShimsError
from .._registry import activation
from . import patching
from .recipes import recipe


def keeps(cls: type | str, *fields: str) -> None:
    """The pickle of ``cls`` drops these attributes. They now count in its fingerprint, and are set on a copy."""
    if not fields:
        raise ShimsError(f"shims.keeps({cls!r}) names no attribute. Give those that a copy lacks.")
    shim = sys._getframe(1).f_globals.get("__name__", "")

    def declare(found: Any) -> None:
        own, registered = found.__reduce_ex__, copyreg.dispatch_table.get(found)

        def reducer(obj: Any) -> Any:
            reduced = registered(obj) if registered else own(obj, 4)
            kept = {name: getattr(obj, name) for name in fields if hasattr(obj, name)}
            return restore, (_OwnPickle(reduced), kept)

        recipe(found)(patching.named(reducer, shim))

    activation.with_class(shim, cls, declare)


class _OwnPickle:
    def __init__(self, reduced: Any) -> None:
        self.reduced = [list(part) if index in (3, 4) and part else part for index, part in enumerate(reduced)]

    def __reduce__(self) -> Any:
        rebuild, args, *rest = self.reduced
        rest = [iter(part) if index in (1, 2) and part is not None else part for index, part in enumerate(rest)]
        if getattr(rebuild, "__name__", "").startswith("__newobj"):  # pickle checks these against the class
            rebuild, args = call, (rebuild, *args)
        return (rebuild, args, *rest)


def call(function: Any, *args: Any) -> Any:
    return function(*args)


def restore(obj: Any, kept: dict[str, Any]) -> Any:
    obj = copy.copy(obj) if type(obj) is _OwnPickle else obj
    for name, value in kept.items():
        setattr(obj, name, value)
    return obj
