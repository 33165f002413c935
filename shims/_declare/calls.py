"""One call in an object's call log (see `recorded`), with its arguments as they were when the call was made.

Holding on to the arguments is not enough. The caller may go on to change a list that it passed, a file may be edited,
and an iterator is used up by the call. So each argument is copied, turned into a `File`, or collected as it is read.

    words = ["a"]
    tagger.load("rules.txt", words)     # declared with files="path"
    words.append("b")

gives ``Call("load", {"path": File("rules.txt"), "words": ["a"]}, positional=("path", "words"))``.

Where an argument can't be kept, the call still succeeds, since the program may never pickle the object. The `Call`
then carries a refusal, which is raised when the object is pickled or fingerprinted.
"""

from __future__ import annotations

import copy
import os
import re
from typing import Any, Callable, Dict, Iterator, Literal, NamedTuple

from .._base.errors import ShimsError
from .._loader import File
from .records import attempt, remember

Arguments = Dict[str, Any]
Effect = Literal["starts", "adds", "sets", "reads"]  # what a method does to its object; see the methods of `Recorded`
Callback = Callable[[Any, Arguments], object]  # a shim's `prepare` or `after`, which gets the object first

_SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})


class Call(NamedTuple):
    """An entry of a call log. A subclass's own pickle may hold these, so the name and the fields must stay."""

    name: str  # of a method, or "module:function" for a factory
    arguments: Arguments  # by name. One that was given by position, and has no known name, is under its number.
    positional: tuple[str, ...] = ()  # the names of the arguments that were given by position
    refusal: ShimsError | None = None


def refused_call(name: str, why: str) -> Call:
    """A call that can't be made again. While it is in the call log, the object is neither pickled nor keyed."""
    return Call(name, {}, (), ShimsError(why))


def split(arguments: Arguments, positional: tuple[str, ...]) -> tuple[tuple[Any, ...], Arguments]:
    """Turn arguments by name back into ``args`` and ``kwargs``."""
    args = tuple(arguments[name] for name in positional)
    kwargs = {name: value for name, value in arguments.items() if name not in positional}
    return args, kwargs


def as_paths(value: Any) -> Any:
    """Turn a `File`, or a list of them, into the plain paths that native code takes."""
    if type(value) is File:
        return os.fspath(value)
    if type(value) in (list, tuple) and value and type(value[0]) is File:
        return type(value)(map(as_paths, value))
    return value


class Method:
    """What a shim has declared of one method or factory. docs/shims.md describes the options."""

    def __init__(
        self,
        text: str,
        effect: Effect,
        *,
        files: str | tuple[str, ...] = (),
        live: bool = False,
        prepare: Callback | None = None,
        after: Callback | None = None,
        atomic: bool = False,
    ) -> None:
        """``text`` is a name, with its parameters if native code gives no signature: "open" or "open(name, mode)"."""
        words = [word for word in re.split(r"[(), ]+", text) if word]
        self.name, *parameters = words
        self.effect = effect
        self.files = (files,) if isinstance(files, str) else files
        self.live = live
        self.prepare = prepare
        self.after = after
        self.atomic = atomic
        self._lists_parameters = bool(parameters)
        self._parameters = parameters or None  # None until the first call, which reads the signature

    def parameters(self, function: Callable[..., object], *, has_self: bool) -> list[str]:
        """The names of the positional parameters, so that `f(1)` and `f(size=1)` give one key."""
        if self._parameters is None:
            names = _positional_parameters(function)
            self._parameters = names[1:] if has_self else names
        return self._parameters

    def misnames_its_files(self, function: Callable[..., object]) -> bool:
        """Whether ``files`` surely names no parameter of the function, so that a file would count by its path alone."""
        import inspect

        if not self.files or self._lists_parameters or self.prepare is not None:  # these may give other names
            return False
        try:
            parameters = inspect.signature(function).parameters
        except (TypeError, ValueError):
            return False
        open_ended = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        if any(parameter.kind in open_ended for parameter in parameters.values()):
            return False
        return parameters.keys().isdisjoint(self.files)

    def failed(self) -> Call:
        """What is logged for a call that raised."""
        why = f"{self.name}() changed it in an unknown way before it raised. Create the object anew."
        return refused_call(self.name, why)


def _positional_parameters(function: Callable[..., object]) -> list[str]:
    import inspect  # late, as it takes longer to import than most libraries do

    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return _parameters_in_docstring(str(function.__doc__))
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [parameter.name for parameter in parameters if parameter.kind in positional]


def _parameters_in_docstring(docstring: str) -> list[str]:
    """pybind11 and nanobind give a signature only as text, such as "load(self: Model, path: str, *, mmap: bool)"."""
    signatures = [line for line in docstring.splitlines() if re.match(r"(\d+\. )?\w+\(self\b", line)]
    if len(signatures) != 1:  # with overloads, a position has no one name
        return []
    before_keyword_only = signatures[0].partition(", *")[0]
    return ["self", *re.findall(r", (\w+): ", before_keyword_only)]


class PendingCall:
    """A call that is about to be made: give the library `args` and `kwargs`, and then get the `Call` from `finish`.

    Whatever goes wrong in keeping the arguments, the library still gets them.
    """

    def __init__(
        self, method: Method, parameters: list[str], obj: object, args: tuple[Any, ...], kwargs: Arguments
    ) -> None:
        self._method = method
        unnamed = map(str, range(len(parameters), len(args)))
        self._positional = (*parameters[: len(args)], *unnamed)
        self._for_library = {**dict(zip(self._positional, args)), **kwargs}
        self._for_log: Arguments = {}
        self._folder_arguments: list[str] = []
        self._refusal: ShimsError | None
        self.args = args
        self.kwargs = kwargs
        self.changes_nothing = False  # the shim's `prepare` may say so, and the call is then left out of the log

        if len(self._for_library) != len(args) + len(kwargs):
            # An argument was given both by position and by name. Reporting that is left to the library.
            self._refusal = method.failed().refusal
            return
        self._refusal = attempt(lambda: self._keep_arguments(obj))
        with_paths = {name: as_paths(value) for name, value in self._for_library.items()}
        self.args, self.kwargs = split(with_paths, self._positional)

    def _keep_arguments(self, obj: object) -> None:
        method = self._method
        if method.prepare is not None and method.prepare(obj, self._for_library) is NotImplemented:
            self.changes_nothing = True
            return
        for name, value in self._for_library.items():
            if name in method.files and _names_a_folder(value):
                # A mistaken path could be any large tree. So it is read in `finish`, once the library has accepted it.
                self._folder_arguments.append(name)
                self._for_log[name] = value
            elif name in method.files:
                self._for_log[name] = _as_files(value, method.live)
            elif _is_builtin_iterator(value):
                self._for_log[name] = []
                self._for_library[name] = self._collecting(value, self._for_log[name])
            else:
                self._for_log[name] = _as_it_is_now(value)

    def _collecting(self, items: Iterator[object], collected: list[object]) -> Iterator[object]:
        """Pass the items on to the library, and keep a copy of each one that it takes."""
        for item in items:
            kept = attempt(lambda: _as_it_is_now(item))  # noqa: B023  # called at once
            collected.append(kept)
            if isinstance(kept, ShimsError):
                self._refusal = kept
            yield item

    def finish(self, obj: object) -> Call:
        """The entry for the call log, once the library's call has returned."""
        for name in self._folder_arguments:
            folder = remember(self._for_log[name], live=self._method.live, folder=True)
            self._for_log[name] = folder
            if isinstance(folder, ShimsError):
                self._refusal = folder
        after = self._method.after
        if after is not None and self._refusal is None:
            outcome = attempt(lambda: after(obj, self._for_log))
            if isinstance(outcome, ShimsError):
                self._refusal = outcome
        return Call(self._method.name, self._for_log, self._positional, self._refusal)


def _is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


def _names_a_folder(value: Any) -> bool:
    return _is_path(value) and type(value) is not File and os.path.isdir(value)


def _is_builtin_iterator(value: object) -> bool:
    """True for a generator, a `map` and the like. The library can't tell these from a generator of ours."""
    return hasattr(type(value), "__next__") and type(value).__module__ in ("builtins", "itertools")


def _as_files(value: Any, live: bool) -> object:
    """Make a `File` of a path, or of each path in a list. Raises if one can't be read again."""
    if type(value) in (list, tuple):
        return type(value)(_as_files(item, live) for item in value)
    if not _is_path(value):
        return _as_it_is_now(value)
    if type(value) is File and not live:
        return value
    file = remember(value, live=live, folder=os.path.isdir(value))
    if isinstance(file, ShimsError):
        raise file
    return file


def _as_it_is_now(value: Any) -> object:
    """Copy a container or a buffer, as the caller may go on to change it. Any other object is kept as it is."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind in (list, tuple):
        if _SCALARS.issuperset(map(type, value)):  # saves a call for each word of a long list
            return kind(value)
        return kind(map(_as_it_is_now, value))
    if kind is dict:
        return {key: _as_it_is_now(item) for key, item in value.items()}
    if kind is memoryview:
        return value.tobytes()
    if isinstance(value, (list, dict, set, bytearray)) or hasattr(kind, "__array_interface__"):
        return copy.copy(value)
    is_stream = hasattr(kind, "read") and hasattr(kind, "seek")
    if is_stream or hasattr(kind, "__next__"):
        raise ShimsError(f"it was read from a {kind.__name__}, which can't be read again. Pass a path or the data.")
    return value
