"""Rebuilding an object from its calls. Pickles name `replay`, so its name and arguments are a stored format."""

from __future__ import annotations

import importlib
import operator
from typing import Any

from . import instances
from .calls import as_paths

TAKES_FILES = "_shims_takes_files"  # marks a replacement that logs its calls


def call_with_files(function: Any, first: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not hasattr(function, TAKES_FILES):  # the shim is off here
        args, kwargs = tuple(map(as_paths, args)), {name: as_paths(value) for name, value in kwargs.items()}
    return function(*first, *args, **kwargs)


def replay(base: Any, cls: Any, calls: list[Any], fields: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """``calls`` has a name, arguments and keywords for each. The first is of a factory, or of ``base.__init__``."""
    (name, args, kwargs), *rest = calls
    if ":" in name:
        module, _, inside = name.partition(":")
        obj = call_with_files(operator.attrgetter(inside)(importlib.import_module(module)), (), args, kwargs)
    else:
        is_plain = base.__new__ is object.__new__
        obj = base.__new__(cls or base) if is_plain else call_with_files(base.__new__, (cls or base,), args, kwargs)
        call_with_files(base.__init__, (obj,), args, kwargs)
    for name, args, kwargs in rest:
        call_with_files(getattr(base, name), (obj,), args, kwargs)
    for name, value in fields.items():
        setattr(obj, name, value)
    instances.put_attributes(obj, attributes)
    return obj
