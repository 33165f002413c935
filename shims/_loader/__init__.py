"""The one function that every recipe's pickle calls. Its name and arguments are the stored format.

Format 1 is ``load(1, shim, label, rebuild, args, subclass)``: the shim's module, the type's name for messages, and the
call that rebuilds the object. Whatever could fail to load (a library's class, a file) travels as a `Later`, so that it
fails in here, where the error can name the object and reach the driver. Those are ``Later("name", module, qualname)``,
``Later("dill", bytes)``, ``Later("credential", variable, before)`` and ``Later("file", path, manifest, live, hints)``;
`_files.locate` lists the hints.
"""

from __future__ import annotations

import importlib
import operator
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any, Callable

from .._base import forks, refusal
from .._base.catalog import entry_of
from .._base.definitions import MAIN, module_of
from .._base.errors import ShimsError, cause_of
from .._files import locate
from .._files.file import File as File
from .._files.file import _itself, is_current
from .._registry import activation
from . import credentials, reuse, workers

FORMAT = 1
_SCALARS = (str, int, bytes, bool, float, type(None))
_SEARCHED = 1000  # longer containers are data, not arguments, and are left as they are


class Later:
    """Plain data that the loader turns into an argument. Part of the stored format."""

    def __init__(self, kind: str, *data: Any) -> None:
        self.kind = kind
        self.data = data
        self.source: File | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Bytes are embedded only here, which copy.copy and copy.deepcopy never reach.
        return Later, (self.kind, *(locate.stored(self.source, embed=True) if self.source else self.data))

    def __deepcopy__(self, memo: object) -> Later:
        return self

    def resolve(self) -> Any:
        if self.kind == "name":
            return operator.attrgetter(self.data[1])(importlib.import_module(self.data[0]))
        if self.kind == "file":
            return self.source if self.source and is_current(self.source) else locate.find(*self.data)
        if self.kind == "credential":
            return credentials.read(*self.data)
        if self.kind != "dill":
            raise ShimsError(f"this pickle holds a part of a newer kind, {self.kind!r}. Upgrade pickle-shims.")
        import dill

        return dill.loads(self.data[0])


def pack(
    shim: str, label: str, rebuild: Callable[..., Any], args: tuple[Any, ...], subclass: type | None = None
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    return load, (FORMAT, shim, label, *_replace((rebuild, args, subclass), _defer))


def _reduce_file(file: File) -> tuple[Any, ...]:
    try:
        return pack("shims", "shims.File", _itself, (file,))
    except ShimsError as error:
        raise refusal.of(File, error) from None


File.__reduce__ = _reduce_file  # type: ignore[method-assign,assignment]
credentials.Secret.__reduce__ = lambda self: pack("shims", "a client", _itself, (self,))  # type: ignore[method-assign]


def load(version: int, *stored: Any) -> Any:
    try:
        if version > FORMAT:
            raise ShimsError(
                f"this pickle is in format {version}, and this shims reads up to {FORMAT}. Upgrade pickle-shims."
            )
        with forks.must_wait:
            return _load(*stored)
    except ShimsError as error:
        if workers.cannot_report_errors():
            return workers.Unbuilt(str(error), (load, (version, *stored)))
        raise


def _load(shim: str, label: str, rebuild: Any, args: tuple[Any, ...], subclass: Any) -> Any:
    row = entry_of(shim)
    try:
        if row is not None:
            activation.import_library(row)
            if not activation.is_disabled(row):
                activation.activate(row)
        subclass = subclass.resolve() if type(subclass) is Later else subclass
        # A reused object is never finalized between its holders.
        may_reuse = workers.is_worker() and reuse.is_allowed() and not hasattr(subclass, "__del__")
        key = _reuse_key(rebuild, args) if may_reuse else None
        obj = _build(rebuild, args)[0] if key is None else reuse.obtain(key, lambda: _build(rebuild, args))
        if subclass is not None:
            obj.__class__ = subclass
        return obj
    except ImportError as error:
        needed = row.distribution if row and error.name == row.trigger else error.name or "it"
        raise ShimsError(f"cannot rebuild {label}: {cause_of(error)}.\nInstall {needed} here too.") from error
    except ShimsError as error:
        raise ShimsError(f"cannot rebuild {label}: {error}") from error.__cause__
    except Exception as error:
        raise ShimsError(
            f"cannot rebuild {label}: {cause_of(error)}\nCheck that the library's version is the one that pickled it."
        ) from error


def _build(*call: Any) -> tuple[Any, list[File]]:
    """The object, and the files that it was built from."""
    files = []

    def resolve(value: Any) -> Any:
        if type(value) is Later:
            value = value.resolve()
            if type(value) is File:
                files.append(value)
        return value

    rebuild, args = _replace(call, resolve)
    return rebuild(*args), files


def _reuse_key(*call: Any) -> Any:
    """The call without its files' hints, if it makes an object that is worth keeping."""
    kinds = set()

    def plain(value: Any) -> Any:
        if type(value) is not Later:
            return value
        kinds.add(value.kind)
        return (Later, value.kind, *value.data[:3])

    key = _replace(call, plain)
    return key if "file" in kinds and "dill" not in kinds else None  # a closure may keep state between calls


def _replace(value: Any, change: Callable[[Any], Any], depth: int = 5) -> Any:
    """Apply ``change`` inside plain containers. Those it leaves alone stay the same objects, for pickle to share."""
    kind = type(value)
    if kind not in (tuple, list, dict):
        return change(value)
    if not depth or len(value) > _SEARCHED:
        return value
    old = list(value.values() if kind is dict else value)
    new = [item if type(item) in _SCALARS else _replace(item, change, depth - 1) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    return dict(zip(value, new)) if kind is dict else kind(new)


def _defer(value: Any) -> Any:
    if type(value) is File:
        later = Later("file", *locate.stored(value, embed=False))
        later.source = value
        return later
    if type(value) is credentials.Secret:
        source = credentials.source(value)
        return Later("credential", *source) if source else value.value
    if not issubclass(type(value), (type, FunctionType, BuiltinFunctionType)):
        return value
    module, name = module_of(value), value.__qualname__
    if module not in MAIN and _is_named(value):
        return Later("name", module, name)
    if type(value) is FunctionType and "<" in name:  # a lambda or a local function
        import dill

        return Later("dill", dill.dumps(value, recurse=True))
    return value


def _is_named(value: Any) -> bool:
    """Whether a class or function is found under its own module and name."""
    try:
        return operator.attrgetter(value.__qualname__)(sys.modules[module_of(value)]) is value
    except Exception:
        return False
