"""datasets' own keys: `with_transform`, and `Hasher` for code and shimmed objects, take them from the fingerprint.

`Hasher` also names the download and builder folders, so everything else hashes as it does without shims.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import io
import os
import sys
from types import FunctionType
from typing import Any, Callable, Iterator

from ..._base import guard, replacements
from ..._base.errors import ShimsError, warn_once
from ..._files.file import File, is_current
from .._common import give_up, is_shimmed, is_users_callable, try_fingerprint
from . import history

# The arguments that hold code: of a map or filter that datasets makes by itself, and of with_transform.
_CODE = ("function", "transform")
_gave_up = contextvars.ContextVar("gave_up", default=False)


def install() -> None:
    home: Any = sys.modules["datasets.fingerprint"]
    replacements.wrap(home, "update_fingerprint", _update_fingerprint, alone=_unused_fingerprint)
    dumps = functools.partial(_dumps, _pickler(sys.modules[home.dumps.__module__].Pickler))
    # Only this module's name for it: elsewhere datasets pickles for real with the same function.
    replacements.put(home, "dumps", replacements.guarded(home.dumps, dumps, "datasets.fingerprint.Hasher"))


def _update_fingerprint(original: Any, fingerprint: str, transform: Any, transform_args: dict[str, Any]) -> str:
    faults = guard.faults
    updated = _update(original, history.with_rows(fingerprint), transform, transform_args)
    if guard.faults != faults:
        raise guard.Spoiled
    history.note_update(updated, fingerprint, transform, transform_args)
    return updated


def _unused_fingerprint(original: Any, /, *args: Any, **kwargs: Any) -> str:
    """So that the operation computes."""
    replacements.by_itself(original, *args, **kwargs)
    return os.urandom(8).hex()


def _update(original: Callable[..., str], fingerprint: str, transform: Any, arguments: dict[str, Any]) -> str:
    from ..._fingerprint.graph_hash import hash_graph
    from ..._fingerprint.walk import Walk

    name = next((name for name in _CODE if callable(arguments.get(name))), None)
    if name is None:
        return original(fingerprint, transform, arguments)
    try:
        with Walk(call(arguments, name)) as walk:
            digest = hash_graph(walk)
            warn_of_stale_files(walk)
    except ShimsError as error:
        give_up(error, "datasets")
        with quietly():
            return original(fingerprint, transform, arguments)
    return original(fingerprint, transform, {"shims": digest.hex()})


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For hashing what has been warned of already."""
    token = _gave_up.set(True)
    try:
        yield
    finally:
        _gave_up.reset(token)


def call(arguments: dict[str, Any], name: str, more: str = "fn_kwargs") -> Any:
    """The function with all else that the transform was given, named so that paths read `encode.<fn_kwargs>.model`."""
    from ..._fingerprint.bytecode.flow import ESCAPES, Call, Use
    from ..._fingerprint.code import ignoring
    from ..._fingerprint.code.narrowing import as_given, narrowed
    from ..._fingerprint.graph import Named, root_name
    from ..._fingerprint.ignore import without_ignored

    function = arguments[name]
    if getattr(function, "__globals__", {}).get("__name__") == "datasets.arrow_dataset":
        function = getattr(function, "__wrapped__", function)  # datasets 2 wraps it, closing over the whole dataset
    keywords = without_ignored(function, arguments.get(more) or {})
    if len(keywords) > 1 and not _may_see_order(function):
        keywords = dict(sorted(keywords.items(), key=lambda item: str(item[0])))
    fields = {"": function, **{f"<{more}>.{key}": value for key, value in keywords.items()}}
    fields.update({f"<options>.{key}": arguments[key] for key in sorted(arguments) if key not in (name, more)})

    def narrow(walk: Any) -> dict[str, Any]:
        found = {f"<{more}>.{key}": as_given(walk, value, function, key) for key, value in keywords.items()}
        for key, value in keywords.items():
            ignoring.mark(walk, function, key, value)
        return {"": narrowed(function, [Use((Call(tuple(keywords)),), ESCAPES)]), **found}

    return Named(root_name(function.func if isinstance(function, functools.partial) else function), fields, narrow)


def _may_see_order(function: Any) -> bool:
    """Only `**kwargs` shows a function the order of its keywords."""
    return type(function) is not FunctionType or bool(function.__code__.co_flags & inspect.CO_VARKEYWORDS)


def warn_of_stale_files(walk: Any) -> None:
    """A loaded model outlives its file. A File that the function itself opens does not."""
    for node in walk.nodes:
        if type(node.obj) is File:
            above = node.parent
            while above is not None and above.parts.shim is None:
                above = above.parent
            if above is None and not is_current(node.obj):
                warn_once(
                    f"{node.path()} is {node.obj!r} as it was, but that has changed since. Make a new shims.File."
                )


def _pickler(base: Any) -> Any:
    class Pickler(base):
        __module__ = base.__module__  # dill tells its own picklers by this name
        gave_up = False

        def save(self, obj: Any, *args: Any, **kwargs: Any) -> None:
            if is_shimmed(type(obj)) or (callable(obj) and is_users_callable(obj)):
                key = try_fingerprint(obj, "datasets", quiet=_gave_up.get() or self.gave_up)
                if key is not None:
                    self.save_reduce(str, (f"shims {key}",), obj=obj if id(obj) not in self.memo else None)
                    return
                self.gave_up = True
            super().save(obj, *args, **kwargs)

    return Pickler


def _dumps(pickler: Any, original: Any, obj: Any) -> bytes:
    """What can't be pickled fails in datasets' own function too, which then reports it."""
    file = io.BytesIO()
    pickler(file, recurse=True).dump(obj)
    return file.getvalue()
