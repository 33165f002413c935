"""Which calls an object's call log keeps (see `recorded`): all that still matter, and no more.

    tagger = Tagger("ja")       starts      __init__
    tagger.add("a")             adds        __init__, add
    tagger.set_mode(1)          sets        __init__, add, set_mode(1)
    tagger.set_mode(2)          sets        __init__, add, set_mode(2)
    tagger.add("b")             adds        __init__, add, set_mode(2), add
    tagger.set_mode(3)          sets        __init__, add, set_mode(2), add, set_mode(3)
    tagger.open("model")        starts      __init__, open

``set_mode(2)`` stays, because the second `add` may have depended on it.
"""

from __future__ import annotations

from typing import Callable, List

from .calls import Call, Effect

CallLog = List[Call]


def with_call(log: CallLog, call: Call, effect: Effect, is_setter: Callable[[Call], bool]) -> CallLog:
    """The log after one more call. Only "adds" changes it in place, so that `Recorded.rewinds` can go back to it."""
    if effect == "adds" and log:  # an empty log is the tuple that a stand-in's objects share
        log.append(call)  # a new list for each of a million words would take for ever
        return log
    if effect == "starts":
        if log and is_constructor(log[0]):
            return [log[0], call]
        return [call]

    first_setter = len(log)  # of those that were called since anything was last added
    while first_setter > 0 and is_setter(log[first_setter - 1]):
        first_setter -= 1
    still_in_force = [earlier for earlier in log[first_setter:] if not _overrides(call, earlier)]
    return [*log[:first_setter], *still_in_force, call]


def _overrides(later: Call, earlier: Call) -> bool:
    """``set(size=2)`` overrides ``set(size=1)``, but not ``set(size=1, mode=1)``."""
    return later.name == earlier.name and earlier.arguments.keys() <= later.arguments.keys()


def is_constructor(call: Call) -> bool:
    return call.name == "__init__" or is_factory(call.name)


def is_factory(name: str) -> bool:
    """A function that makes objects is declared as "module:function", and a method by its bare name."""
    return ":" in name
