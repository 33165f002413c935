"""`kit.blank` and `kit.with_attributes`. Pickles and keys hold this module's name and their parameters' names."""

from __future__ import annotations

from typing import Any, Callable


def blank(cls: Any, attributes: dict[str, Any] | None = None) -> Any:
    """An instance of ``cls`` with these attributes, made without its ``__init__`` or ``__setstate__``."""
    obj = cls.__new__(cls)
    if attributes:
        vars(obj).update(attributes)
    return obj


def with_attributes(rebuild: Callable[..., Any], args: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    """The result of ``rebuild(*args)`` with these attributes assigned, for a library's reducer that forgets them."""
    obj = rebuild(*args)
    for name, value in attributes.items():
        setattr(obj, name, value)
    return obj
