"""Walking what a step reaches: for its key, for snapshots, and for what its code tells of how to watch it."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable, ContextManager, Iterable

from .._base import switches
from .._base.errors import ShimsError
from .._fingerprint.bytecode.summaries import summarize
from .._fingerprint.code import source
from .._fingerprint.code.imports import Imported, Unloaded
from .._fingerprint.facts import RANK_VARIABLES
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk
from . import held, hooks
from .questions import conceal
from .record import Inputs
from .skipped import Layout, Skipped
from .snapshot import Snapshot
from .watch import Watch

# The conditions: what counts only for a step that turns out to need it. These are their names in `why`.
ARGUMENTS = "its arguments, which count whole as it draws from an unseeded generator"
ENVIRONMENT = "the environment variables that the script sets, which the programs that it starts inherit"

_TIMES = frozenset({"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"})


class StepWalk(Walk):
    is_watched = True

    def __init__(self, obj: Any) -> None:
        super().__init__(obj, keep_going=True)


class Moment:
    """The objects that a step reaches, at one moment."""

    def __init__(self, walk: Walk, digest: str, *, is_start: bool) -> None:
        """``walk`` is sealed, and ``digest`` is what that gave."""
        self.root, self.digest = walk.obj, digest
        self.snapshot = Snapshot(walk, is_start=is_start)
        self.unloaded = unloaded_in(walk)

    @classmethod
    def of(cls, root: Any, *, is_start: bool = False) -> Moment | None:
        """None if it can't be read."""
        try:
            with StepWalk(root) as walk:
                return cls(walk, hash_graph(walk).hex(), is_start=is_start)
        except Exception:  # this is also called between two rows, where nothing of ours may fail
            return None


def digest_of(root: Any, ignored: dict[int, Any] | None = None) -> str:
    """A random one if it can't be read. ``ignored`` is as in `Facts`."""
    walk = StepWalk(root)
    walk.facts.ignored = dict(ignored or {})
    try:
        with walk:
            return hash_graph(walk).hex()
    except ShimsError:
        return os.urandom(16).hex()


def unloaded_in(walk: Walk) -> dict[str, str]:
    """The file of each of the user's modules that the code would import."""
    return {node.obj.spec.name: str(node.obj.spec.origin) for node in walk.nodes if type(node.obj) is Unloaded}


def describe_import(module: str, name: str, unloaded: dict[str, str] | None = None) -> str:
    """The digest of what an import would give. Adds the modules that it would run to ``unloaded``."""
    try:
        with StepWalk(Imported(module, name)) as walk:
            if unloaded is not None:
                unloaded.update(unloaded_in(walk))
            return hash_graph(walk).hex()
    except ShimsError:
        return os.urandom(16).hex()


def conditions(walk: Walk) -> dict[str, Callable[[], str]]:
    """How to take the digest of each condition. Each is taken at most once, and must be before the step runs."""
    arguments = [node.obj for node in walk.nodes if node.parts.is_narrowed and _is_argument(node)]
    whole = functools.partial(digest_of, arguments, walk.facts.ignored)
    return {ARGUMENTS: functools.lru_cache(whole), ENVIRONMENT: functools.lru_cache(_set_by_script)}


def _is_argument(node: Any) -> bool:
    """Whether the step is given it in `fn_kwargs` or by a partial, perhaps only to tell two samples apart."""
    holder = node.parent
    if holder is None or holder.parts.kind not in ("named", "partial"):
        return False
    return holder.parts.label(node.index) not in ("", "func") and holder.depth <= 1


def _set_by_script() -> str:
    """Only those that the script names, as libraries set some that differ in every run."""
    script = source.running_script()
    changed = {name: value for name, value in os.environ.items() if switches.AT_IMPORT.get(name) != value}
    named = summarize(script).strings if script else ()
    return conceal(sorted(item for item in changed.items() if item[0] in named and item[0] not in RANK_VARIABLES))


class Outlook:
    """What a step's code tells of how to watch it. It is sent to workers."""

    def __init__(self, walk: Walk, own_paths: list[str | Layout], given: Iterable[str] = ()) -> None:
        """``own_paths`` are the cache's own files. ``given`` are arguments that may be paths."""
        self.observes = switches.is_on("SHIMS_OBSERVE", default=True)
        self.by_time = not _TIMES.isdisjoint(walk.facts.attributes | walk.facts.variables)
        self.skipped = Skipped([*own_paths, *held.by_content(walk)])
        self._held = [*held.paths(walk), *given] if self.observes else []
        self._patterns = held.patterns(walk) if self.observes else []
        self._databases = sorted(walk.facts.databases)
        self._every_import = "__import__" in walk.facts.variables
        self._asks_entries = "stat" in walk.facts.attributes

    def watch(self, unloaded: dict[str, str]) -> Watch:
        describe = functools.partial(describe_import, unloaded=unloaded)
        watch = Watch(self.skipped, describe, asks_entries=self._asks_entries)
        watch.holds(self._held)
        for pattern in self._patterns:
            watch.opens_matches(pattern)
        for path in self._databases:
            watch.uses_database(path)
        return watch

    def watching(self, watch: Watch) -> ContextManager[None]:
        return hooks.watching(watch, every_import=self._every_import) if self.observes else contextlib.nullcontext()

    def inputs(self, watch: Watch | None, unloaded: dict[str, str]) -> list[Inputs]:
        """The files of ``unloaded`` modules count as code already."""
        return watch.inputs(covered=unloaded.values(), by_time=self.by_time) if watch else []
