"""Gathering a function and all else that datasets was given into one object, the *root* of a fingerprint's graph.

For ``dataset.map(encode, fn_kwargs={"model": model}, batched=True)``, the root is named ``encode`` and has the fields::

    {"": encode, "<fn_kwargs>.model": model, "<options>.batched": True, "<options>.remove_columns": []}

The labels are part of the key. They also make up the paths in messages, such as ``encode.<fn_kwargs>.model``.

The package `shims._fingerprint` is imported inside the functions, so that ``import datasets`` doesn't load it.
"""

from __future__ import annotations

import functools
import inspect
from types import FunctionType
from typing import TYPE_CHECKING

from ..._base.errors import warn_once
from ..._files.file import File, is_current

if TYPE_CHECKING:
    from ..._fingerprint.graph import Named, Walker
    from ..._fingerprint.walk import Walk
    from .library_types import Arguments

FUNCTION = ""  # the label of the function among a root's fields


def of_call(arguments: Arguments, function_parameter: str, keywords_parameter: str = "fn_kwargs") -> Named:
    """The root for a call of datasets.

    The two parameters are the names in ``arguments`` of the user's function, and of the dict of keywords that datasets
    passes on to that function. All other arguments count as options.
    """
    from ..._fingerprint.bytecode import flow
    from ..._fingerprint.code import ignoring
    from ..._fingerprint.code.narrowing import as_given, narrowed
    from ..._fingerprint.graph import Named, root_name
    from ..._fingerprint.ignore import without_ignored

    function = _without_datasets_wrapper(arguments[function_parameter])
    keywords = without_ignored(function, arguments.get(keywords_parameter) or {})
    if len(keywords) > 1 and not _may_see_order_of_keywords(function):
        keywords = dict(sorted(keywords.items(), key=lambda item: str(item[0])))

    fields = {FUNCTION: function}
    for name, value in keywords.items():
        fields[f"<{keywords_parameter}>.{name}"] = value
    for name in sorted(arguments):
        if name not in (function_parameter, keywords_parameter):
            fields[f"<options>.{name}"] = arguments[name]

    def narrow(walk: Walker) -> dict[str, object]:
        """Tell the walk that the function is only called, and that only the function uses the keywords' values."""
        narrowed_keywords = {}
        for name, value in keywords.items():
            narrowed_keywords[f"<{keywords_parameter}>.{name}"] = as_given(walk, value, function, name)
        for name, value in keywords.items():
            ignoring.mark(walk, function, name, value)
        called_with_keywords = flow.Use((flow.CallAccess(tuple(keywords)),), flow.ESCAPES)
        return {FUNCTION: narrowed(function, [called_with_keywords]), **narrowed_keywords}

    if isinstance(function, functools.partial):
        return Named(root_name(function.func), fields, narrow)
    return Named(root_name(function), fields, narrow)


def _without_datasets_wrapper(function: object) -> object:
    """datasets 2 wraps the user's function in a closure that holds the whole dataset, which must not be hashed."""
    if getattr(function, "__globals__", {}).get("__name__") == "datasets.arrow_dataset":
        return getattr(function, "__wrapped__", function)
    return function


def _may_see_order_of_keywords(function: object) -> bool:
    """A plain function sees the order of its keywords only through ``**kwargs``. Any other callable may see it."""
    return type(function) is not FunctionType or bool(function.__code__.co_flags & inspect.CO_VARKEYWORDS)


def warn_of_stale_files(walk: Walk) -> None:
    """Warn of each `File` in a root's graph that has changed on disk since the `File` was made.

    The key has the file's old content, while the function would open the file and read the new content. A `File` inside
    a shimmed object is no cause to warn, since a loaded model stays as it is when its file changes.
    """
    for node in walk.nodes:
        if type(node.obj) is File and not node.in_shim and not is_current(node.obj):
            warn_once(f"{node.path()} is {node.obj!r} as it was, but that has changed since. Make a new shims.File.")
