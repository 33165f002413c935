"""Setting up the watches of a step, from what the walk found in the step's code.

A watch is notified of what Python code opens, but it can't see everything. The code gives hints for the rest: a path
in a string may be opened by native code, and a call of `getmtime` means that a file's time matters as well as its
content. `WatchSetup` collects such hints once, in the driver, and is sent to the workers with the job.
"""

from __future__ import annotations

import contextlib
import functools
from typing import ContextManager, Iterable

from .._base import switches
from .._fingerprint.walk import Walk
from . import held, hooks
from .picked import NOTHING, Picked
from .record import Inputs
from .skipped import Layout, Skipped
from .walks import UnloadedModules, describe_import
from .watch import Mark, Watch

# Code that has one of these names may read the times of files.
_FILE_TIME_NAMES = frozenset({"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"})


class WatchSetup:
    """Makes the watches of one step, turns them on, and reads their results. It refers to none of the step's values."""

    def __init__(
        self, walk: Walk, own_paths: list[str | Layout], argument_paths: Iterable[str] = (), picked: Picked = NOTHING
    ) -> None:
        """``own_paths`` are the cache's own files. ``argument_paths`` are arguments of the step that may be paths."""
        facts = walk.facts
        self._is_enabled = switches.is_on("SHIMS_OBSERVE", default=True)
        self._reads_file_times = not _FILE_TIME_NAMES.isdisjoint(facts.attributes | facts.variables)
        self.skipped = Skipped([*own_paths, *held.by_content(walk)])
        self._possible_paths: list[str] = []
        self._glob_patterns: list[str] = []
        if self._is_enabled:
            self._possible_paths = [*held.paths(walk, picked), *argument_paths]
            self._glob_patterns = held.patterns(walk)
        self._databases = sorted(facts.databases)
        self._calls_dunder_import = "__import__" in facts.variables
        self._calls_stat = "stat" in facts.attributes

    def new_watch(self, unloaded: UnloadedModules) -> Watch:
        """Return a watch that already knows the files which the code names.

        The watch adds to ``unloaded`` the modules that the step imports by name as it runs.
        """
        describe = functools.partial(describe_import, unloaded=unloaded)
        watch = Watch(self.skipped, describe, asks_entries=self._calls_stat)
        watch.may_open(self._possible_paths)
        for pattern in self._glob_patterns:
            watch.opens_matches(pattern)
        for path in self._databases:
            watch.uses_database(path)
        return watch

    def watching(self, watch: Watch) -> ContextManager[None]:
        """Return a context in which ``watch`` is notified of what the process does, unless SHIMS_OBSERVE is off."""
        if not self._is_enabled:
            return contextlib.nullcontext()
        return hooks.watching(watch, every_import=self._calls_dunder_import)

    def inputs_of(self, watch: Watch | None, unloaded: UnloadedModules, until: Mark | None = None) -> list[Inputs]:
        """Return what ``watch`` saw being read, without the files of ``unloaded`` modules, which count as code."""
        if watch is None:
            return []
        return watch.inputs(covered=unloaded.values(), by_time=self._reads_file_times, until=until)
