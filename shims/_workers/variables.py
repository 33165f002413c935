"""Sending the script's globals with a function, and what the worker does with them.

The rule is that **a worker gets the driver's value, and gets it again when the driver changes it. In between, the
global is the worker's own.** So this works in a notebook, whose workers start with no globals at all:

    model = None
    def load():
        global model
        model = Model()
    pool = Pool(initializer=load)               # the worker gets `model = None`, and assigns to it
    pool.map(lambda text: model(text), texts)   # the same `None` comes again, and is ignored

A worker that is forked, or runs the script, has globals before any arrive. Those that it has changed since are kept.
A global that can't be pickled stays behind. If the worker has none of that name, it gets one that raises when used.
"""

from __future__ import annotations

import operator
import os
from typing import Iterable, NamedTuple, Tuple

from .._loader.functions import Result
from .._loader.workers import Unbuilt, is_worker
from . import digests, names, paths, starting
from .names import Namespace

Upstream = Tuple[int, ...]  # the process ids of a sender and of its parent, whose globals that sender mustn't replace

_VALUES = (type(None), bool, int, float, str, bytes, tuple)  # two of these may be one object by chance


class Variable(NamedTuple):
    name: str
    value: object
    address: int  # of the value, in the sender
    digest: bytes | None  # None if the value stays behind, and ``value`` is the placeholder


class _Arrival(NamedTuple):
    address: int
    digest: bytes | None


_arrivals: dict[tuple[int, str], _Arrival] = {}  # the last one, by the sender's process id and the name


class Parcel:
    """The globals that go with one pickle."""

    def __init__(self, *, by_dill: bool) -> None:
        self._by_dill = by_dill
        self._upstream = (os.getpid(), *starting.parent_ids())
        self._variables: dict[str, Variable] = {}
        self.namespace = Result(_namespace, self._upstream)  # loads as the script's globals

    def sending(self, wanted: Iterable[str]) -> Result:
        """An object whose loading sets these globals, and gives the dict of all."""
        values = names.main_globals().copy()
        variables = [self._variable(name, values[name]) for name in wanted if name in values]
        return Result(_receive, self.namespace, self._upstream, variables)

    @staticmethod
    def as_global(named: Namespace, sending: Result, default: object) -> object:
        """In ``def get(key=MISSING): return key is MISSING``, the default must be the worker's global, and no copy."""
        for name, value in named.items():
            if value is default and type(value) not in _VALUES:
                return Result(operator.getitem, sending, name)
        return default

    def _variable(self, name: str, value: object) -> Variable:
        if name not in self._variables:
            try:
                variable = Variable(name, value, id(value), digests.of(value, by_dill=self._by_dill))
            except Exception as error:
                reason = paths.describe(error, value, digests.Pickler, root_name=name)
                variable = Variable(name, Result(_placeholder, reason), id(value), None)
            self._variables[name] = variable
        return self._variables[name]


def _placeholder(reason: str) -> Unbuilt:
    return Unbuilt(reason, (_placeholder, (reason,)))


def _is_downstream(upstream: Upstream) -> bool:
    return os.getpid() not in upstream and (is_worker() or starting.is_being_spawned())


def _namespace(upstream: Upstream) -> Namespace:
    if os.getpid() in upstream or _is_downstream(upstream):
        return names.main_globals()
    return {"__name__": "__main__"}  # this is another program, such as a remote manager, with globals of its own


def _receive(namespace: Namespace, upstream: Upstream, variables: list[Variable]) -> Namespace:
    may_replace = _is_downstream(upstream)
    for variable in variables:
        key = (upstream[0], variable.name)
        if variable.name not in namespace or (may_replace and _is_news(variable, _arrivals.get(key))):
            namespace[variable.name] = variable.value
        _arrivals[key] = _Arrival(variable.address, variable.digest)
    return namespace


def _is_news(variable: Variable, last: _Arrival | None) -> bool:
    """Whether a variable is to replace the worker's global of that name."""
    if last is None:
        return variable.digest is not None and not starting.has_changed(variable.name)
    if variable.digest is None:  # a lock can be pickled for a process that is starting, but never again
        return variable.address != last.address
    return variable.digest != last.digest
