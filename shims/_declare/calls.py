"""One call in an object's record: its arguments by name, as they were when it was made."""

from __future__ import annotations

import copy
import os
import re
from typing import Any, Callable, Iterator, NamedTuple

from .._base.errors import ShimsError
from .._loader import File
from .records import attempt, remember

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]  # one that was given by position, and has no known name, is under its number
    positional: tuple[str, ...] = ()
    refusal: ShimsError | None = None


def split(arguments: dict[str, Any], positional: tuple[str, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    keywords = {name: value for name, value in arguments.items() if name not in positional}
    return tuple(map(arguments.__getitem__, positional)), keywords


def as_paths(value: Any) -> Any:
    """Native code takes only strings."""
    if type(value) in (list, tuple) and value and type(value[0]) is File:
        return type(value)(map(as_paths, value))
    return os.fspath(value) if type(value) is File else value


class Method:
    """What a declaration says of one method or factory."""

    def __init__(
        self,
        text: str,
        effect: str,
        *,
        files: str | tuple[str, ...] = (),
        live: bool = False,
        prepare: Callable[[Any, dict[str, Any]], object] | None = None,
        after: Callable[[Any, dict[str, Any]], object] | None = None,
        atomic: bool = False,
    ) -> None:
        self.name, *listed = filter(None, re.split(r"[(), ]+", text))
        self.effect = effect
        self.files = (files,) if isinstance(files, str) else files
        self.live = live
        self.prepare = prepare
        self.after = after
        self.atomic = atomic
        self._parameters = listed or None

    def parameters(self, function: Any, *, is_bound: bool) -> list[str]:
        if self._parameters is None:
            self._parameters = _parameters_of(function)[is_bound:]
        return self._parameters

    def failed(self) -> Call:
        reason = f"{self.name}() changed it in an unknown way before it raised. Create the object anew."
        return Call(self.name, {}, (), ShimsError(reason))


def _parameters_of(function: Any) -> list[str]:
    import inspect  # takes longer to import than most libraries do

    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        # pybind11 and nanobind give a signature only as the first line of the docstring, unless there are several.
        lines = [line for line in str(function.__doc__).splitlines() if re.match(r"(\d+\. )?\w+\(self\b", line)]
        return ["self", *re.findall(r", (\w+): ", lines[0].partition(", *")[0])] if len(lines) == 1 else []
    return [each.name for each in found if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


class Pending:
    """A call that is about to be made. Whatever goes wrong in noting it, the library gets its arguments."""

    def __init__(self, method: Method, names: list[str], obj: Any, args: tuple[Any, ...], kwargs: dict[str, Any]):
        self._method = method
        self._positional = (*names[: len(args)], *map(str, range(len(names), len(args))))
        self._given = {**dict(zip(self._positional, args)), **kwargs}
        self._kept: dict[str, Any] = {}
        self._folders: list[str] = []
        self.args, self.kwargs = args, kwargs
        self.changes_nothing = False
        fits = len(self._given) == len(args) + len(kwargs)
        self._refusal = attempt(lambda: self._note(obj)) if fits else method.failed().refusal
        if fits:
            self.args, self.kwargs = split({k: as_paths(v) for k, v in self._given.items()}, self._positional)

    def _note(self, obj: Any) -> None:
        method, given = self._method, self._given
        if method.prepare is not None and method.prepare(obj, given) is NotImplemented:
            self.changes_nothing = True
            return
        for name, value in given.items():
            if name in method.files and _is_path(value) and type(value) is not File and os.path.isdir(value):
                self._folders.append(name)  # a mistaken path could be any large tree, so the library sees it first
                self._kept[name] = value
            elif name in method.files:
                self._kept[name] = _files(value, method.live)
            elif hasattr(type(value), "__next__") and type(value).__module__ in ("builtins", "itertools"):
                self._kept[name] = []
                given[name] = _noting(value, self._kept[name], self._refuse)
            else:
                self._kept[name] = _as_it_is_now(value)

    def _refuse(self, refusal: ShimsError) -> None:
        self._refusal = refusal

    def done(self, obj: Any) -> Call:
        for name in self._folders:
            self._kept[name] = remember(self._kept[name], live=self._method.live, folder=True)
            self._refusal = self._kept[name] if isinstance(self._kept[name], ShimsError) else self._refusal
        if self._refusal is None and (after := self._method.after):
            outcome = attempt(lambda: after(obj, self._kept))
            self._refusal = outcome if isinstance(outcome, ShimsError) else None
        return Call(self._method.name, self._kept, self._positional, self._refusal)


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _files(value: Any, live: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_files(each, live) for each in value)
    if not _is_path(value):
        return _as_it_is_now(value)
    if type(value) is File and not live:
        return value
    found = remember(value, live=live, folder=os.path.isdir(value))
    if isinstance(found, ShimsError):
        raise found
    return found


def _as_it_is_now(value: Any) -> Any:
    """Containers and buffers are copied, as the caller may go on to change them. Other objects are held."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple):
        return kind(value if _SCALARS.issuperset(map(type, value)) else map(_as_it_is_now, value))
    if kind is dict:
        return {key: _as_it_is_now(item) for key, item in value.items()}
    if kind is memoryview:
        return value.tobytes()
    if isinstance(value, (list, dict, set, bytearray)) or hasattr(kind, "__array_interface__"):
        return copy.copy(value)
    if hasattr(kind, "__next__") or (hasattr(kind, "read") and hasattr(kind, "seek")):
        raise ShimsError(f"it was read from a {kind.__name__}, which can't be read again. Pass a path or the data.")
    return value


def _noting(items: Iterator[Any], taken: list[Any], refuse: Callable[[ShimsError], None]) -> Iterator[Any]:
    for item in items:
        taken.append(attempt(lambda: _as_it_is_now(item)))  # noqa: B023  # called at once
        if isinstance(taken[-1], ShimsError):
            refuse(taken[-1])
        yield item
