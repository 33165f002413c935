"""What several shims share. Pickles and keys name `blank` and `with_attributes` here."""

from __future__ import annotations

import sys
from typing import Any, Iterable

import shims


def fingerprint_if_recorded(obj: object) -> str | None:
    """None if it is from before activation, or its shim is off. What holds it then pickles as it does without shims."""
    try:
        return shims.fingerprint(obj)
    except shims.ShimsError as error:
        if type(error.__cause__) is shims.ShimsError:  # a shim knows it, and refuses it
            raise
        return None


def calling_module() -> str:
    """In a function for `kit.around` or `kit.after`, the module that called the library."""
    frame: Any = sys._getframe(1)
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("shims."):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def checksums(files: Iterable[shims.File | None]) -> list[str | None]:
    """To compare files by content alone, wherever they were found."""
    return [None if file is None else file.checksum for file in files]


def blank(cls: Any, attributes: dict[str, Any] | None = None) -> Any:
    """An instance that no constructor or ``__setstate__`` has seen."""
    obj = cls.__new__(cls)
    if attributes:
        vars(obj).update(attributes)
    return obj


def with_attributes(rebuild: Any, args: Any, attributes: dict[str, Any]) -> Any:
    """What the library's own reducer builds, with the attributes that it forgets."""
    obj = rebuild(*args)
    for name, value in attributes.items():
        setattr(obj, name, value)
    return obj
