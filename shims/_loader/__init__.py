"""Pickling an object by its recipe, and rebuilding it in another process.

A recipe says "call ``rebuild(*args)``". If a pickle held just that, a missing library or file would fail deep inside
the unpickler, with an error that names no object and that can hang a pool. So `pack` wraps the call in a call of
`load`, and replaces whatever could fail to load by a `Later`: plain data that `load` turns back into the real thing.
Such a failure then happens inside `load`, where the error can name the object and reach the driver.

For example, the pickle of ``shims.File("/data/words.txt")`` holds this call::

    load(
        1,                                          # the format
        "shims",                                    # the module of the shim, which `load` activates
        "shims.File",                               # the type's name, for messages
        Later("name", "shims._files", "_itself"),   # the rebuild function
        (Later("file", "/data/words.txt", (("", "c6f4...", 3),), False, {}),),      # its arguments
        None,                                       # the user's subclass of a stand-in, if the object has one
    )

That is format 1. The names and arguments of `load` and `Later` are the stored format, and must stay as they are.

- __init__.py: `pack`, `load` and `Later`.
- callbacks.py: carrying a lambda that an object holds.
- functions.py: taking a function apart, and putting it together again.
- credentials.py: keeping API keys and passwords out of pickles.
- workers.py: telling whether this is a pool's worker, and reporting a failure there.
- reuse.py: handing the model that a worker has loaded to its next task.
- references.py: telling whether anything still holds an object, which reuse depends on.
"""

from __future__ import annotations

import importlib
import operator
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any, Callable, Tuple

from .._base import forks, refusal
from .._base.catalog import Entry, entry_of
from .._base.definitions import MAIN, module_of
from .._base.errors import ShimsError, cause_of, warn_gently
from .._files import locate
from .._files.file import File as File
from .._files.file import _itself, is_current
from .._registry import activation
from . import callbacks, credentials, reuse, workers

FORMAT = 1

Reduced = Tuple[Callable[..., Any], Tuple[Any, ...]]  # what `__reduce__` returns: a function and its arguments

_SCALARS = (str, int, bytes, bool, float, type(None))
# Longer or deeper containers are data, not arguments, and are not searched for files and classes.
_MAX_SEARCHED_LENGTH = 1000
_MAX_SEARCHED_DEPTH = 5


class Later:
    """Plain data in a pickle, which `load` turns into a part of the rebuild call. Part of the stored format.

    - ``Later("name", module, qualname)`` is a class or function that can be imported.
    - ``Later("function", function)`` is a lambda or a local function. Earlier releases wrote ``Later("dill", bytes)``.
    - ``Later("credential", parts, is_bytes)`` is a credential that the environment holds: see `credentials.read`.
    - ``Later("file", path, manifest, live, hints)`` is a `File`: see `_files.locate`.
    """

    def __init__(self, kind: str, *data: Any) -> None:
        self.kind = kind
        self.data = data
        self.source: File | None = None  # the `File` itself, in the process that called `pack`

    def __reduce__(self) -> Reduced:
        if self.kind == "function":
            return Later, (self.kind, callbacks.prepare(self.data[0]))
        if self.source is None:
            return Later, (self.kind, *self.data)
        # A file's bytes are embedded here and not in `pack`, because copy.copy and copy.deepcopy never get here.
        return Later, (self.kind, *locate.stored(self.source, embed=True))

    def __deepcopy__(self, memo: dict[int, Any]) -> Later:
        if self.kind == "function":
            return Later(self.kind, callbacks.deep_copy(self.data[0], memo))
        return self

    def resolve(self) -> Any:
        """Import, find or read what this stands for."""
        if self.kind == "name":
            module, qualname = self.data[:2]
            return operator.attrgetter(qualname)(importlib.import_module(module))
        if self.kind == "file":
            if self.source is not None and is_current(self.source):
                return self.source
            return locate.find(*self.data)
        if self.kind == "credential":
            return credentials.read(*self.data)
        if self.kind == "function":
            return self.data[0]
        if self.kind == "dill":
            import dill

            return dill.loads(self.data[0])
        raise ShimsError(f"this pickle holds a part of a newer kind, {self.kind!r}. Upgrade pickle-shims.")


def pack(
    shim: str, label: str, rebuild: Callable[..., Any], args: tuple[Any, ...], subclass: type | None = None
) -> Reduced:
    """What ``__reduce__`` returns for an object that ``rebuild(*args)`` makes. See the example at the top."""
    deferred = _replace_inside((rebuild, args, subclass), _defer)
    return load, (FORMAT, shim, label, *deferred)


def _defer(value: Any) -> object:
    """A `Later` in place of a value that could fail to load in another process; otherwise the value."""
    if type(value) is File:
        later = Later("file", *locate.stored(value, embed=False))
        later.source = value
        return later
    if type(value) is credentials.Secret:
        source = credentials.source_of(value)
        if source is None:
            return value.value
        return Later("credential", *source)
    if not issubclass(type(value), (type, FunctionType, BuiltinFunctionType)):
        return value
    module = module_of(value)
    qualname = value.__qualname__
    if module not in MAIN and _is_found_by_name(value):
        return Later("name", module, qualname)
    if type(value) is FunctionType and "<" in qualname:  # a lambda or a local function
        return Later("function", value)
    return value


def _is_found_by_name(value: Any) -> bool:
    """Whether a class or function is found under its own module and name."""
    try:
        return operator.attrgetter(value.__qualname__)(sys.modules[module_of(value)]) is value
    except Exception:
        return False


def _reduce_file(file: File) -> Reduced:
    try:
        return pack("shims", "shims.File", _itself, (file,))
    except ShimsError as error:
        raise refusal.of(File, error) from None


def _reduce_secret(secret: credentials.Secret) -> Reduced:
    return pack("shims", "a client", _itself, (secret,))


# These two classes can't define the method themselves, as their modules can't import this one.
File.__reduce__ = _reduce_file  # type: ignore[method-assign,assignment]
credentials.Secret.__reduce__ = _reduce_secret  # type: ignore[method-assign,assignment]


def load(version: int, *stored: Any) -> Any:
    """Rebuild an object. The arguments after ``version`` depend on the format; `_load` names those of format 1.

    Where an exception would hang a pool, this returns a `workers.Unbuilt`, which raises when the task uses it.
    """
    try:
        if version > FORMAT:
            raise ShimsError(
                f"this pickle is in format {version}, and this shims reads up to {FORMAT}. Upgrade pickle-shims."
            )
        with forks.must_wait:
            return _load(*stored)
    except ShimsError as error:
        if workers.cannot_report_errors():
            warn_gently(str(error))  # for when the error can't get through, as when a `__setstate__` uses the object
            return workers.Unbuilt(str(error), (load, (version, *stored)))
        raise


def _load(shim: str, label: str, rebuild: object, args: tuple[object, ...], subclass: Any) -> object:
    """Activate the shim and rebuild the object. Any failure becomes a `ShimsError` that names the object's type."""
    entry = entry_of(shim)
    try:
        if entry is not None:
            activation.import_library(entry)
            if not activation.is_disabled(entry):
                activation.activate(entry)
        if type(subclass) is Later:
            subclass = subclass.resolve()
        obj = _build_or_reuse(rebuild, args, subclass)
        if subclass is not None:
            obj.__class__ = subclass
        return obj
    except ImportError as error:
        needed = _what_to_install(error, entry)
        raise ShimsError(f"cannot rebuild {label}: {cause_of(error)}.\nInstall {needed} here too.") from error
    except ShimsError as error:
        raise ShimsError(f"cannot rebuild {label}: {error}") from error.__cause__
    except Exception as error:
        raise ShimsError(
            f"cannot rebuild {label}: {cause_of(error)}\nCheck that the library's version is the one that pickled it."
        ) from error


def _what_to_install(error: ImportError, entry: Entry | None) -> str:
    if entry is not None and error.name == entry.trigger:
        return entry.distribution
    return error.name or "it"


def _build_or_reuse(rebuild: object, args: tuple[object, ...], subclass: type | None) -> object:
    # A reused object is not finalized between its holders, so a subclass's `__del__` wouldn't run.
    if workers.is_worker() and reuse.is_allowed() and not hasattr(subclass, "__del__"):
        call = _reusable_call(rebuild, args)
        if call is not None:
            return reuse.obtain(call, lambda: _build(rebuild, args))
    return _build(rebuild, args).obj


def _build(rebuild: object, args: tuple[object, ...]) -> reuse.Built:
    """Resolve each `Later` in the call, and make the call."""
    files: list[File] = []

    def resolve(value: object) -> object:
        if type(value) is not Later:
            return value
        resolved = value.resolve()
        if type(resolved) is File:
            files.append(resolved)
        return resolved

    function, arguments = _replace_inside((rebuild, args), resolve)
    return reuse.Built(function(*arguments), files)


def _reusable_call(rebuild: object, args: tuple[object, ...]) -> tuple[object, ...] | None:
    """The call with a plain tuple for each `Later`, so that two calls can be compared. None if reuse is not wanted."""
    kinds = set()

    def as_tuple(value: object) -> object:
        if type(value) is not Later:
            return value
        kinds.add(value.kind)
        return (Later, value.kind, *value.data[:3])  # leaves out only a file's hints, which may hold all its bytes

    call: tuple[object, ...] = _replace_inside((rebuild, args), as_tuple)
    if "file" not in kinds:  # only an object that is loaded from a file is worth keeping
        return None
    if kinds & {"function", "dill"}:  # a closure may keep state between calls
        return None
    return call


def _replace_inside(value: Any, change: Callable[[Any], object], depth: int = _MAX_SEARCHED_DEPTH) -> Any:
    """Replace each item inside nested tuples, lists and dicts by ``change(item)``. Scalars and dict keys are skipped.

    The containers are never modified. One in which nothing is replaced is returned as the same object, so that pickle
    still shares it with whatever else holds it.
    """
    cls = type(value)
    if cls not in (tuple, list, dict):
        return change(value)
    if depth == 0 or len(value) > _MAX_SEARCHED_LENGTH:
        return value
    old_items = list(value.values() if cls is dict else value)
    new_items = [item if type(item) in _SCALARS else _replace_inside(item, change, depth - 1) for item in old_items]
    if all(map(operator.is_, old_items, new_items)):
        return value
    if cls is dict:
        return dict(zip(value, new_items))
    return cls(new_items)
