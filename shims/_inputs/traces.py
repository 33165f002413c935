"""The traces that this process's steps have left, and the walk that puts their digests in place of the values.

A step that computed left its values there. A step that hit left only a *promise*: the digest that a value would have
had. Both give a later step the same key, so it hits on the second run.
"""

from __future__ import annotations

import os
from importlib.machinery import ModuleSpec
from typing import Any, Hashable, NamedTuple

from .._base.errors import ShimsError
from .._fingerprint.code.imports import Unloaded
from .._fingerprint.graph import FIELDS, KEYS, Parts, place_of
from .._fingerprint.plans import Plan
from .._fingerprint.seal import seal
from .._fingerprint.values.running import LRU_CACHE
from .._fingerprint.walk import Walk
from . import editables, snapshot
from .changes import WHOLE
from .editables import LOADED


class Value(NamedTuple):
    """What is at a place now, hashed by itself."""

    digest: str
    own: int | None  # None if its changes don't matter
    asked: set[tuple[str, bool]]


class Left(NamedTuple):
    digest: str
    actual: str  # the digest of what is really there; if that has changed, the trace is void
    editable: Any = None  # for a promise, so that its id stays its own
    skipped: Any = None  # for a promise that matters, the step that would make it true

    @property
    def is_promise(self) -> bool:
        return self.digest != self.actual


left: dict[Hashable, dict[str | None, Left]] = {}  # by place, then by label


def value_at(editable: Any, label: str | None) -> Value:
    obj = editable if label is WHOLE else editables.entries(editable).get(label)
    try:
        with Walk(obj, keep_going=True, whole=True) as walk:
            digest = seal(walk).hex()
            own, clients = snapshot.own_digests(walk)
            root = walk.nodes[0]
            is_passing = type(obj) is LRU_CACHE or (root in clients and label != LOADED)
            return Value(digest, None if is_passing else own[root], walk.facts.asked)
    except ShimsError:
        return Value(os.urandom(16).hex(), None, set())


class Cut(NamedTuple):
    """A trace, as one walk took it."""

    editable: Any
    left: Left
    value: Value


class StepWalk(Walk):
    """With ``like``, it takes the traces and the modules as an earlier walk did, so that the two graphs compare."""

    is_watched = True

    def __init__(self, obj: Any, *, promises: bool, like: StepWalk | None = None, loaded: Any = None) -> None:
        super().__init__(obj, keep_going=True)
        self.cuts: dict[Hashable, dict[str | None, Cut]] = like.cuts if like else {}
        self.loaded: frozenset[str] | None = like.loaded if like else loaded
        self.kept_apart = {*left, *self.cuts}
        self._promises = promises
        self._is_fixed = like is not None
        self._values: dict[tuple[Hashable, str | None], Value] = {}

    def describe(self, plan: Plan, obj: Any) -> Parts:
        cuts = self._cuts_at(obj) if left or self.cuts else None
        if cuts and WHOLE in cuts:
            return Parts("trace", FIELDS, {"": cuts[WHOLE].left.digest})
        parts = plan.describe(self, obj)
        if cuts and parts.style in (FIELDS, KEYS):
            for label in sorted(cuts):  # type: ignore[type-var]
                if parts.is_narrowed and label not in parts.content:
                    cuts.pop(label) if not self._is_fixed else None
                    continue
                if parts.style is FIELDS:  # a promised one may not be there yet, so all go last
                    parts.content.pop(label, None)
                parts.content[label] = f"<trace {cuts[label].left.digest}>"
        return parts

    def is_loaded(self, module: str) -> bool:
        """A module that a step imported goes on counting by its source, with a trace for what it has become."""
        if self.loaded is not None and module not in self.loaded:
            return False
        return super().is_loaded(module) and not self._cuts_of(module, unloaded(module) if module in left else None)

    def _cuts_at(self, obj: Any) -> dict[str | None, Cut]:
        return self._cuts_of(place_of(obj), obj)

    def _cuts_of(self, place: Hashable, editable: Any) -> dict[str | None, Cut]:
        if self._is_fixed or place not in left:
            return self.cuts.get(place, {})
        found = self.cuts[place] = {}
        for label, trace in list(left[place].items()):
            if trace.is_promise and not self._promises:
                continue
            if (place, label) not in self._values:
                self._values[place, label] = _value_or_none(editable, label)
            value = self._values[place, label]
            if value is None or value.digest != trace.actual:
                del left[place][label]
            elif not self.decide(lambda value=value: self._names_noise_in(value)):  # type: ignore[misc]
                found[label] = Cut(editable, trace, value)
        return found

    def _names_noise_in(self, value: Value) -> bool:
        """Then the step reads a field that the trace's digest leaves out."""
        ask = {False: self.facts.names, True: self.facts.accesses}
        return any(ask[is_access](name, own=False) for name, is_access in list(value.asked))


def _value_or_none(editable: Any, label: str | None) -> Any:
    try:
        return value_at(editable, label)
    except (TypeError, AttributeError):  # another kind of object has come to have that id
        return None


def unloaded(module: str) -> Unloaded:
    return Unloaded(ModuleSpec(module, None))
