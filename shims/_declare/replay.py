"""Rebuilding an object by making the calls of its call log again (see `recorded`).

The pickle of ``tagger = Tagger("ja"); tagger.load("rules.txt")`` holds

    replay(Tagger, Tagger, [("__init__", ("ja",), {}), ("load", (File("rules.txt"),), {})], {}, {})

Stored pickles name `replay`, and keys hold the names of its parameters, so both must stay.
"""

from __future__ import annotations

import importlib
import operator
from typing import Any, Callable, Dict, Tuple

from . import instances
from .calls import Arguments, as_paths

# A name, `args` and `kwargs`. It is a plain tuple, so that a pickle needn't name a class for it.
StoredCall = Tuple[str, Tuple[Any, ...], Dict[str, Any]]

TAKES_FILES = "_shims_takes_files"  # an attribute of each wrapper that logs calls. Such a wrapper accepts a `File`.


def replay(base: Any, cls: type | None, calls: list[StoredCall], fields: Arguments, attributes: Arguments) -> object:
    """Make an object with the first call, which is to a factory or to ``base.__init__``, and then make the others.

    ``base`` is the library's class. Its methods are called, and not those of the user's subclass ``cls``, since the log
    holds what the subclass passed on to the library. ``fields`` are native attributes, and ``attributes`` Python's.
    """
    (name, args, kwargs), *later_calls = calls
    if ":" in name:
        obj = _call_factory(name, args, kwargs)
    else:
        obj = _construct(base, cls or base, args, kwargs)
    for name, args, kwargs in later_calls:
        call_with_files(getattr(base, name), (obj,), args, kwargs)
    for name, value in fields.items():
        setattr(obj, name, value)
    instances.put_attributes(obj, attributes)
    return obj


def _call_factory(name: str, args: tuple[Any, ...], kwargs: Arguments) -> object:
    module, _, qualified_name = name.partition(":")
    factory = operator.attrgetter(qualified_name)(importlib.import_module(module))
    return call_with_files(factory, (), args, kwargs)


def _construct(base: Any, cls: type, args: tuple[Any, ...], kwargs: Arguments) -> object:
    obj: object
    if base.__new__ is object.__new__:
        obj = base.__new__(cls)
    else:  # a native class may do all its work in `__new__`
        obj = call_with_files(base.__new__, (cls,), args, kwargs)
    call_with_files(base.__init__, (obj,), args, kwargs)
    return obj


def call_with_files(
    function: Callable[..., object], first: tuple[object, ...], args: tuple[Any, ...], kwargs: Arguments
) -> object:
    """Call ``function(*first, *args, **kwargs)``, with a path in the place of each `File` unless it is our wrapper."""
    if not hasattr(function, TAKES_FILES):  # the library's own function, as the shim is off in this process
        args = tuple(map(as_paths, args))
        kwargs = {name: as_paths(value) for name, value in kwargs.items()}
    return function(*first, *args, **kwargs)
