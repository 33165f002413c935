"""Watching one computation of a step, in the driver or in a worker."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any, Callable, ContextManager, Iterable

from .._base.definitions import MAIN
from .._base.errors import ShimsError
from .._fingerprint.code.imports import Imported, Unloaded
from .._fingerprint.graph import place_of
from .._fingerprint.seal import seal
from .._fingerprint.walk import Walk
from . import draws, editables, held, hooks, snapshot, traces
from .changes import CLOCKS, Effects, Trace
from .editables import LOADED
from .record import Record
from .skipped import Layout, Skipped
from .traces import Left, StepWalk, Value
from .watch import Inputs, Watch

_TIMES = frozenset({"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"})

# A pool may give two shards to one worker. The second then finds caches warm, and reads nothing.
_last: dict[str, tuple[Watch, dict[str, Unloaded]]] = {}


class Start:
    """The objects that a step reaches, before it runs. From a sealed walk."""

    def __init__(self, walk: StepWalk) -> None:
        self.walk = walk
        self.snapshot = snapshot.take(walk)
        self.modules = unloaded_in(walk)

    def again(self) -> snapshot.Snapshot:
        with StepWalk(self.walk.obj, promises=False, like=self.walk) as walk:
            seal(walk)
            return snapshot.take(walk)


def unloaded_in(walk: Walk) -> dict[str, Unloaded]:
    return {node.obj.spec.name: node.obj for node in walk.nodes if type(node.obj) is Unloaded}


def describe_import(module: str, name: str, found: dict[str, Unloaded], **options: Any) -> str:
    """The digest of what an import would give. Adds the modules that it would run to ``found``."""
    with StepWalk(Imported(module, name), **options) as walk:
        found.update(unloaded_in(walk))
        try:
            return seal(walk).hex()
        except ShimsError:
            return os.urandom(16).hex()


def describe_source(module: str, name: str, *, found: dict[str, Unloaded]) -> str:
    """As `describe_import`, but the same whether or not the module is loaded."""
    return describe_import(module, name, found, promises=False, loaded=frozenset(MAIN))


class Outlook:
    """What a step's code tells of how to watch it. ``skipped`` has the cache's own paths."""

    def __init__(self, walk: Walk, skipped: list[str | Layout], *, observes: bool) -> None:
        self._observes = observes
        self._skipped = Skipped([*skipped, *held.by_content(walk)])
        self._held = held.paths(walk) if observes else []
        self._patterns = held.patterns(walk) if observes else []
        self._databases = sorted(walk.facts.databases)
        self._by_time = not _TIMES.isdisjoint(walk.facts.attributes | walk.facts.variables)
        self._every_import = "__import__" in walk.facts.variables

    def watch(self, describe: Callable[..., str], kind: str, given: Iterable[str] = ()) -> Watch:
        watch = Watch(self._skipped, describe, kind)
        with hooks.unwatched():
            watch.holds([*self._held, *(path for path in given if self._observes and os.path.isfile(path))])
            for pattern in self._patterns:
                watch.reads_all(pattern)
            for path in self._databases:
                watch.uses_database(path)
        return watch

    def watching(self, watch: Watch) -> ContextManager[None]:
        return hooks.watching(watch, every_import=self._every_import) if self._observes else contextlib.nullcontext()

    def inputs(self, watch: Watch, modules: dict[str, Unloaded]) -> list[Inputs]:
        covered = [str(module.spec.origin) for module in modules.values()]
        return [watch.inputs(covered=covered, by_time=self._by_time), *watch.adopted]


class Job:
    """What the driver knows of a step that has to compute. A worker gets a copy, without the driver's objects."""

    def __init__(self, key: str, walk: StepWalk, skipped: list[str | Layout], *, observes: bool) -> None:
        self.key = key
        self.name = os.urandom(8).hex()
        self.start: Start | None = Start(walk)
        self.calls = 2  # counted up to 2, while it is watched
        self.only_loaded = False
        self._driver = os.getpid()
        self._seeds = draws.seeds()
        self._outlook = Outlook(walk, skipped, observes=observes)
        self._first: tuple[snapshot.Snapshot, dict[Any, Value]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        sent = {name: value for name, value in vars(self).items() if name not in ("_hooked", "_modules", "_watch")}
        return {**sent, "start": None, "_first": None}

    @property
    def is_driver(self) -> bool:
        return os.getpid() == self._driver

    def begin(self, root: Any, *, alone: bool = False) -> None:
        """``root`` is what the step reaches here, or None not to follow that. ``alone`` forgets earlier shards."""
        if not self.is_driver and root is not None:
            with StepWalk(root, promises=False, loaded=frozenset(sys.modules)) as walk:
                seal(walk)
                self.start = Start(walk)
        if alone or self.name not in _last:
            found, loaded = dict(self.start.modules if self.start else {}), frozenset(sys.modules)
            describe = functools.partial(describe_import, found=found, promises=False, loaded=loaded)
            watch = self._outlook.watch(describe, "module")
            _last.clear()
            _last[self.name] = watch, found
        self._watch, self._modules = _last[self.name]
        self._draws, self._clocks = draws.states(), [clock() for clock in CLOCKS]
        self.calls, self._first, self._hooked = 0, None, contextlib.ExitStack()

    def watching(self) -> contextlib.ExitStack:
        self._hooked.enter_context(self._outlook.watching(self._watch))
        return self._hooked

    def close(self) -> None:
        """For a generator that is dropped halfway."""
        self._hooked.close()

    def called(self) -> None:
        """After each call, while `calls` is below 2. What the first one alone changes is a lazy load."""
        self.calls += 1
        if self.calls == 1 and self.start is not None:
            with hooks.unwatched():
                self._first = self.start.again(), {key: traces.value_at(*at) for key, at in self._places().items()}

    def end(self) -> Record:
        with hooks.unwatched():
            inputs = self._outlook.inputs(self._watch, self._modules)
            record = Record(inputs, draws.since(self._draws, self._seeds, with_ends=self.is_driver))
            if self.start is not None:
                self._add_effects(self.start, record)
            self.only_loaded = bool(record.traces or record.edits) and not record.is_stateful
            record.is_stateful |= any(drawn["start"] for drawn in record.draws.values())
            if self.is_driver:
                _last.pop(self.name, None)
            return record

    def _places(self) -> dict[Any, tuple[Any, str | None]]:
        """The editables and labels that are hashed by themselves: earlier steps' traces, and modules imported late."""
        cuts = self.start.walk.cuts if self.start else {}
        found = {(place, label): (cut.editable, label) for place in cuts for label, cut in cuts[place].items()}
        loaded = {
            (name, LOADED): (module, LOADED) for name, module in self._modules.items() if editables.entries(module)
        }
        return {**found, **loaded}

    def _add_effects(self, start: Start, record: Record) -> None:
        first, first_values = self._first if self._first and self.calls > 1 else (None, {})
        values, earlier = {}, []
        for (place, label), (editable, _) in self._places().items():
            now = values[place, label] = traces.value_at(editable, label)
            cut = start.walk.cuts.get(place, {}).get(label)
            if cut is None or cut.value.digest != now.digest:
                settled = first_values.get((place, label)) or (cut.value if cut else now)
                earlier.append(Trace(editable, label, now.own != settled.own))
        effects = Effects(start.snapshot, first, start.again(), self._clocks, earlier, start.walk.facts.strings)
        record.is_stateful = effects.is_stateful
        if not self.is_driver:  # a worker's copies end with it
            return
        record.edits = [[seen.address, text] for seen, text in effects.edits]
        for editable, label, matters in effects.traces:
            place = place_of(editable)
            digest = (values.get((place, label)) or traces.value_at(editable, label)).digest
            traces.left.setdefault(place, {})[label] = Left(digest, digest)
            if type(editable) is Unloaded or place in start.snapshot:
                address = place if type(editable) is Unloaded else start.snapshot[place].address
                record.traces.append([address, label, digest, matters])
