"""Rebuilding an exception whose own pickle wouldn't load.

An exception pickles as a call of its class with its ``args``, which are whatever it passed on to `Exception`:

    class Rejected(Exception):
        def __init__(self, row, why):
            super().__init__(f"row {row}: {why}")

Loading that raises a TypeError in the pool's thread, and the pool waits for ever. With one parameter it would load, but
with a garbled message. So each exception's pickle is tried in the worker. If it fails or changes the message, the
exception is rebuilt without its constructor, from its class, ``args``, attributes and cause. A part that can't travel
is left out, and a note on the exception says so.
"""

from __future__ import annotations

import contextlib
import threading
from types import MemberDescriptorType
from typing import Any, Callable, NamedTuple

from .._base.errors import cause_of, type_name

Reduced = Any  # what `__reduce__` returns, or NotImplemented to leave the exception to the pickler

_SCALARS = (str, int, float, bytes, bool, type(None))


class Transport(NamedTuple):
    """How an engine pickles and loads an exception."""

    dumps: Callable[[object], Any]
    loads: Callable[[Any], Any]


class Parts(NamedTuple):
    """What an exception is rebuilt from."""

    args: tuple[object, ...]
    attributes: dict[str, object]
    fields: dict[str, object]  # slots, and native ones such as an OSError's `errno`
    cause: object
    message: str | None
    notes: list[str]


class Rebuilt:
    """Loads as the exception that ``reduced`` rebuilds."""

    def __init__(self, reduced: Reduced) -> None:
        self._reduced = reduced

    def __reduce__(self) -> Reduced:
        return self._reduced


_thread = threading.local()  # `busy` has the ids of the exceptions that this thread is trying out


def reduce(error: BaseException, transport: Transport) -> Reduced:
    """Return how to rebuild an exception, or ``NotImplemented`` if its own pickle is good."""
    busy = vars(_thread).setdefault("busy", set())
    if id(error) in busy or _is_simple(error):
        return NotImplemented
    busy.add(id(error))
    try:
        if _travels_whole(error, transport):
            return NotImplemented
        return _by_parts(error, transport)
    finally:
        busy.discard(id(error))


def portable(value: object, transport: Transport) -> object:
    """What to pickle in the place of a value that may be an exception."""
    reduced = reduce(value, transport) if isinstance(value, BaseException) else NotImplemented
    return value if reduced is NotImplemented else Rebuilt(reduced)


def _is_simple(error: BaseException) -> bool:
    """Whether it is like ``ValueError("empty")``, which needs no trial."""
    if type(error).__module__ != "builtins":
        return False
    reduced: Reduced = error.__reduce__()  # `vars` would give it a dict, and its pickle other bytes
    _cls, args, *state = reduced
    return not state and all(type(arg) in _SCALARS for arg in args)


def _travels_whole(error: BaseException, transport: Transport) -> bool:
    try:
        twin = transport.loads(transport.dumps(error))
        if type(error).__reduce__ not in (BaseException.__reduce__, OSError.__reduce__):
            return True  # its author has said what is to arrive
        return isinstance(twin, BaseException) and _texts(twin.args) == _texts(error.args)
    except Exception:
        return False


def _texts(args: tuple[object, ...]) -> list[object]:
    """What can be compared of an exception's ``args``."""
    return [arg if type(arg) is str else None for arg in args]


def _by_parts(error: BaseException, transport: Transport) -> Reduced:
    notes: list[str] = []

    def carry(values: dict[str, object], label: str) -> dict[str, object]:
        carried = {}
        for name, value in values.items():
            prepared = portable(value, transport)
            problem = _problem(prepared, transport)
            if problem:
                notes.append(f"shims left out {label.format(name)}, which can't leave the worker: {problem}")
            else:
                carried[name] = prepared
        return carried

    arguments = {str(index): arg for index, arg in enumerate(error.args)}
    carried = carry(arguments, "args[{}], but for its text")
    args = tuple(carried[key] if key in carried else _text(repr, arg) for key, arg in arguments.items())
    attributes = carry(vars(error), "the attribute {}")
    fields = carry(_fields(error), "the attribute {}")
    cause = carry({"": error.__cause__}, "the cause").get("")
    parts = Parts(args, attributes, fields, cause, _text(str, error), notes)

    is_group = hasattr(error, "subgroup") and "exceptions" in _fields(error)
    new_args = (fields["message"], [portable(each, transport) for each in error.exceptions]) if is_group else ()  # type: ignore[attr-defined]
    # A native class may have no way to be made but its own. The nearest base class that has one takes its place.
    for cls in type(error).__mro__:
        if issubclass(cls, BaseException) and not _problem(Rebuilt((rebuild, (cls, new_args, parts))), transport):
            if cls is not type(error):
                notes.append(f"This was a {type_name(type(error))}, which shims can't rebuild outside the worker.")
            return rebuild, (cls, new_args, parts)
    return NotImplemented


def _fields(error: BaseException) -> dict[str, object]:
    """The values that an exception keeps outside its ``__dict__``. One that is None may be unset, and stays so."""
    found = {}
    for cls in type(error).__mro__:
        for name, member in vars(cls).items():
            if type(member) is MemberDescriptorType and name != "__weakref__":
                with contextlib.suppress(AttributeError):
                    found[name] = member.__get__(error)
    return {name: value for name, value in found.items() if value is not None}


def _problem(value: object, transport: Transport) -> str:
    """Why a value can't travel, or an empty text."""
    try:
        if type(value) not in _SCALARS:
            transport.loads(transport.dumps(value))
    except Exception as error:
        return cause_of(error).partition("\n")[0]
    return ""


def _text(convert: Callable[[object], str], value: object) -> str | None:
    try:
        return convert(value)
    except Exception:
        return None


def rebuild(cls: type[BaseException], new_args: tuple[object, ...], parts: Parts) -> BaseException:
    error = _make(cls, new_args, parts)
    if parts.message is not None and _text(str, error) != parts.message and parts.notes:
        # Its `__str__` needs a part that was left out. A subclass of the same name has the message as it was.
        message = parts.message
        members = {"__str__": lambda self: message, "__module__": cls.__module__, "__qualname__": cls.__qualname__}
        error = _make(type(cls.__name__, (cls,), members), new_args, parts)
    if parts.notes:
        vars(error)["__notes__"] = [*vars(error).get("__notes__", ()), *parts.notes]
    return error


def _make(cls: type[BaseException], new_args: tuple[object, ...], parts: Parts) -> BaseException:
    """Make an exception and set its parts, with none of the Python code of its class."""
    native: Any = next(base for base in cls.__mro__ if type(vars(base).get("__new__")) is type(len))
    error: BaseException = native.__new__(cls, *new_args)
    vars(error).update(parts.attributes)
    for name, value in {"args": parts.args, "__cause__": parts.cause, **parts.fields}.items():
        with contextlib.suppress(AttributeError):  # it is read-only, and `__new__` has set it
            BaseException.__setattr__(error, name, value)
    return error
