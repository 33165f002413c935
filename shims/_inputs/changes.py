"""What a step did to the objects that it reaches, and how a hit makes up for that.

A change to plain data is an *edit*: the record holds it, and a hit makes it again. Any other change leaves a *trace*:
the record holds a digest, under which later steps are looked up. A trace *matters* unless it is a lazy load, a clock
reading, an `lru_cache` or a client's inner workings. Before a later step computes with what such a trace stands for,
the skipped step has to run.
"""

from __future__ import annotations

import os
import time
from itertools import islice
from typing import Any, Hashable, Iterable, NamedTuple

from .._base.definitions import ABSENT
from .._base.printing import tokens_in
from .._fingerprint.code.imports import Unloaded
from .._fingerprint.graph import SCALARS, place_of
from .._fingerprint.values.running import LRU_CACHE
from .._registry.declared import generator_kind
from . import editables, plain
from .editables import CONTAINERS, Edit
from .settings import Settings
from .snapshot import Seen, Snapshot

WHOLE = None  # in place of an entry's label
CLOCKS = (time.time, time.monotonic, time.perf_counter)
_BY_ENTRY = 64  # an editable with more changes than this is taken as a whole
_SMALL = 64 << 10


class Trace(NamedTuple):
    editable: Any
    label: str | None
    matters: bool


class Effects:
    """From the snapshots before a step, after its first call (None if that was the only one) and after its last."""

    def __init__(
        self,
        before: Snapshot,
        first: Snapshot | None,
        after: Snapshot,
        started: list[float],
        known: list[Trace],
        held: Iterable[str],
    ) -> None:
        """``held`` is the text that the code has at hand. What may be a credential in it stays out of the record."""
        self._secrets = set(tokens_in(" ".join([*held, *os.environ.values()])))
        self.edits: list[tuple[Seen, str]] = []
        self._first, self._after, self._known = first, after, known
        self._times = [(start - 1, clock() + 1) for start, clock in zip(started, CLOCKS)]
        self.traces = [trace._replace(matters=trace.matters and not self._holds_time(trace)) for trace in known]
        self._edits: dict[Hashable, Edit] = {}
        self._loads: list[tuple[Hashable, str | None, dict[Any, Any]]] = []  # the place, the label, what was loaded
        for place, new in after.items():
            old = before.get(place)
            if old is not None and old.digest != new.digest and type(new.obj) is not Unloaded:
                is_opaque = new.entries is None or ((old.is_table or new.is_table) and not _are_scalars(old.entries))
                self._compare_opaque(place, old, new) if is_opaque else self._compare(place, old, new)
        # With one call, a number or a string may as well be a running value.
        values = (value for _, _, loaded in self._loads for value in loaded.values())
        is_doubtful = first is None and any(type(value) in SCALARS - {bool} for value in values)
        self.is_stateful = bool(self._edits) or is_doubtful or any(trace.matters for trace in self.traces)
        self._settle(before)
        self.traces = [each._replace(label=WHOLE) if tokens_in(each.label or "") else each for each in self.traces]

    def _compare_opaque(self, place: Hashable, old: Seen, new: Seen) -> None:
        if old.own != new.own:
            is_passing = type(new.obj) is LRU_CACHE or (new.is_client and not hasattr(type(new.obj), "__next__"))
            is_lazy = self._first is not None and self._stayed(place) and type(new.obj) is not Settings
            self.traces.append(Trace(new.obj, WHOLE, not (is_passing or is_lazy)))

    def _compare(self, place: Hashable, old: Seen, new: Seen) -> None:
        removed, changed = editables.difference(old.entries, new.entries)
        for trace in self._known:
            changed.pop(trace.label, None) if place_of(trace.editable) == place else None
        if not (removed or changed):
            return
        is_container = type(new.obj) in CONTAINERS
        if is_container and not old.entries and self._stayed(place) and (self._first or not _is_plain(changed)):
            self._loads.append((place, WHOLE, changed))
            return
        is_by_entry = not is_whole(new.obj) or (type(new.obj) is dict and len(new.entries) <= _BY_ENTRY)
        for label, value in list(changed.items()) if is_by_entry and not removed else ():
            was = old.entries.get(label, ABSENT)
            was_unset = was is None or was is False or (was is ABSENT and not is_container)
            was_unset = was_unset or (type(was) in CONTAINERS and not was)
            if type(label) is not str:
                continue
            if self._is_time(value):
                self.traces.append(Trace(new.obj, label, False))
                del changed[label]
            elif (was_unset or not _is_plain(value)) and self._entry_stayed(place, label, value):
                self._loads.append((place, label, {label: changed.pop(label)}))
        if removed or changed:
            self._edits[place] = removed, changed
            old_keys = old.entries.keys() & {*removed, *changed} if type(old.entries) is dict else ()
            self._secrets.update(islice(tokens_in(" ".join(key for key in old_keys if type(key) is str)), _BY_ENTRY))

    def _holds_time(self, trace: Trace) -> bool:
        return trace.label is not WHOLE and self._is_time(editables.entries(trace.editable).get(trace.label))

    def _is_time(self, value: Any) -> bool:
        """Put back in a later run, a clock's reading could make a rate limit wait for days."""
        return type(value) is float and any(start <= value <= end for start, end in self._times)

    def _stayed(self, place: Hashable) -> bool:
        then, now = (self._first or self._after).get(place), self._after.get(place)
        return now is None or (then is not None and (then.own == now.own or now.is_client))

    def _entry_stayed(self, place: Hashable, label: str, value: Any) -> bool:
        then = (self._first or self._after).get(place)
        return (
            then is not None and editables.is_same(then.entries.get(label, ABSENT), value) and self._stayed(id(value))
        )

    def _settle(self, before: Snapshot) -> None:
        """All of a kind or none, since a flag must not be set without the model that it announces."""
        loaded = [each for _, _, each in self._loads]
        # Numbers may come from the first rows, and are worth having. Text may be a credential.
        if not self.traces and len(plain.dump(loaded) or "") in range(1, _SMALL) and not _has_text(loaded):
            for place, _, each in self._loads:
                self._edits.setdefault(place, ([], {}))[1].update(each)
        else:
            self.traces += [Trace(before[place].obj, label, False) for place, label, _ in self._loads]
        texts = {place: plain.dump(edit, self._secrets) for place, edit in self._edits.items()}
        is_small = sum(map(len, filter(None, texts.values()))) <= 2 * plain.LIMIT
        if all(texts.values()) and is_small and not any(trace.matters for trace in self.traces):
            self.edits = [(before[place], str(text)) for place, text in texts.items()]
            return
        for place, (removed, changed) in self._edits.items():
            editable = before[place].obj
            labels = [WHOLE] if is_whole(editable) else [*removed, *changed]
            self.traces += [Trace(editable, label, True) for label in labels]


def is_whole(editable: Any) -> bool:
    """Whether its entries have no parts of their own in the graph to stand for."""
    return type(editable) in CONTAINERS or bool(generator_kind(type(editable)))


def _are_scalars(entries: Any) -> bool:
    return SCALARS.issuperset(map(type, entries.values() if type(entries) is dict else entries))


def _is_plain(value: Any) -> bool:
    return type(value) in SCALARS or plain.dump(value) is not None


def _has_text(value: Any) -> bool:
    inside = value.values() if isinstance(value, dict) else value if hasattr(value, "__iter__") else ()
    return isinstance(value, (str, bytes)) or any(map(_has_text, inside))
