"""Sending a class by value, so that each process makes it once.

cloudpickle takes the class apart, into an empty class and its members. Left alone, it would make an empty class on each
arrival, which runs ``__init_subclass__``, and would overwrite the members each time, even those of the driver's own
class when an instance comes back. Here a process that knows the class uses the one it has:

- the driver's stays as it is, so ``isinstance`` and ``except`` hold for what comes back;
- a worker's copy gets its members again only if they have changed in the driver.
"""

from __future__ import annotations

import enum
import io
import os
import sys
import weakref
from typing import Any, Callable, NamedTuple

import cloudpickle

from .._base.definitions import MAIN, look_up
from . import digests
from .names import Namespace


class Members(NamedTuple):
    """cloudpickle's state of a class, and what the receiver needs to tell whether to set it."""

    state: object
    set_state: Callable[[type, object], object]
    digest: bytes | None
    sender: int  # the process id
    script_globals: Any  # loads as the dict in which the class has a name; None if it has none


class _Arrival(NamedTuple):
    sender: int
    digest: bytes | None


_by_token: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_copies: weakref.WeakKeyDictionary[type, _Arrival | None] = weakref.WeakKeyDictionary()  # None until it has members


def reduce(cls: type, script_globals: object) -> Any:
    parts = cloudpickle.CloudPickler(io.BytesIO()).reducer_override(cls)
    if parts is NotImplemented or len(parts) == 2:  # a built-in type that has no name
        return parts
    make, arguments, state, _, _, set_state = parts
    if "__slots__" in vars(cls) and not issubclass(cls, (enum.Enum, tuple)):  # the metaclasses of those set their own
        # The fourth is the body of the empty class. Without slots there, instances would get a dict in their place.
        arguments = (*arguments[:3], {**arguments[3], "__slots__": vars(cls)["__slots__"]}, *arguments[4:])
    token = digests.token(cls)
    _by_token[token] = cls
    digest = _digest(cls)
    has_name = cls.__module__ in MAIN and "." not in cls.__qualname__ and look_up(cls) is cls
    members = Members(state, set_state, digest, os.getpid(), script_globals if has_name else None)
    return _find_or_make, (token, cls.__bases__[0], id(cls), digest, make, arguments), members, None, None, _set_members


def _digest(cls: type) -> bytes | None:
    try:
        return digests.of(digests.members_of(cls))
    except Exception:  # if they can't travel at all, the real pickle says so
        return None


def _find_or_make(
    token: str, base: type, address: int, digest: bytes | None, make: Callable[..., type], arguments: tuple[object, ...]
) -> type:
    cls = _by_token.get(token) or _inherited(base, address, digest)
    if cls is None:
        cls = make(*arguments)
        _copies[cls] = None
    digests.token(cls, known_as=token)
    _by_token[token] = cls
    return cls


def _inherited(base: type, address: int, digest: bytes | None) -> type | None:
    """The sender's class, if both processes have it from before a fork: one at the same address, with equal members."""
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        if id(cls) == address and digest is not None and _digest(cls) == digest:
            return cls
    return None


def _set_members(cls: type, members: Members) -> None:
    if cls not in _copies:
        return
    last = _copies[cls]
    if last is None or (last.sender == members.sender and last.digest != members.digest):
        members.set_state(cls, members.state)
        _copies[cls] = _Arrival(members.sender, members.digest)
    if members.script_globals is not None:
        _give_name(cls, members.script_globals)


def _give_name(cls: type, script_globals: Namespace) -> None:
    """Put a class where pickle finds it. Its instances then go back by name, and plain pickle takes them too."""
    script_globals[cls.__name__] = cls
    if script_globals.get("__file__") == getattr(sys.modules["__main__"], "__file__", None):
        setattr(sys.modules["__main__"], cls.__name__, cls)
