"""What one process knows of the shard that it is computing. A step without workers has a single shard.

Besides the watch on files, a shard follows two things that the step's key can't foresee: draws from the global
generators, and *late modules*. Those are the user's modules that the step imports as it runs, as with an ``import``
statement inside the function.
"""

from __future__ import annotations

import contextlib
import sys
from types import ModuleType
from typing import Container, Hashable, Mapping

from .._base import origins
from .._base.definitions import MAIN
from . import draws, walks
from .changes import Changes
from .questions import conceal
from .record import Record
from .walks import StepValues, UnloadedModules
from .watch import Watch


class Shard:
    """The state of one shard's computation. It is made just before the first call of the step's function."""

    def __init__(self, watch: Watch, unloaded: UnloadedModules, generators: draws.States) -> None:
        self.watch = watch
        self.unloaded = unloaded  # the watch adds to this as the step imports modules by name
        self.hooks = contextlib.ExitStack()  # closing this stops the watch
        self.after_first_call: StepValues | None = None
        self.kept: Record | None = None  # of the rows that the shard has taken over from a broken run
        self.end_states: draws.States = {}  # of the seeded generators that the shard moved; set by `add_draws`
        self._start_states = generators
        self._late_modules_after_first_call: StepValues | None = None

    def read_values_after_first_call(self, root: object) -> None:
        """Take the snapshots that tell a lazy load, which only the first call does, from other changes."""
        self.after_first_call = StepValues.read(root, is_start=True)  # `checkpoints` starts from this one
        modules = self._late_modules()
        self._late_modules_after_first_call = StepValues.read(modules, is_start=True) if modules else None

    def add_draws(self, record: Record, seeds: Mapping[str, str]) -> None:
        """Fill in what ``record`` says of the global generators. ``seeds`` are the driver's, from before the step."""
        moved = draws.moved_since(self._start_states)
        self.end_states = {name: state for name, state in moved.items() if draws.seed_of(name) != draws.UNSEEDED}
        record.draws = {name: seeds.get(name, draws.UNSEEDED) for name in moved}
        record.is_stateful = bool(self.end_states) or any(record.draws.values())
        # A generator with no start state is from a library that the step imported, and may not have been drawn from.
        record.is_random = any(name in self._start_states and name not in self.end_states for name in moved)

    def imported(self) -> dict[str, str]:
        """Return the value for `Record.imported`: the digests of the user's modules before and after their import."""
        answers = {}
        for (module, name), answer_before in self.watch.imported().items():
            if origins.of_module(module) is not None:
                continue
            answer_after = walks.describe_import(module, name)
            if answer_after != answer_before:
                answers[conceal(answer_before)] = conceal(answer_after)
        return answers

    def change_in_late_modules(self, compared_already: Container[Hashable]) -> str | None:
        """Return the path of a value in a late module that changed after the first call, if there is one.

        ``compared_already`` has the places of the objects that the step could reach before it ran.
        """
        then = self._late_modules_after_first_call
        if then is None:
            return None
        now = StepValues.read(then.root)
        if now is None:
            return None
        changes = Changes(then.snapshot, None, now.snapshot, uncompared=compared_already)
        paths = changes.edited() + [change.path for change in changes.unreplayable]
        if not paths:
            return None
        # The root of the walk is our list of modules, so the path starts with "list[0].", which is no use to the user.
        _, _, path_in_module = paths[0].partition("]")
        return path_in_module.lstrip(".")

    def _late_modules(self) -> list[ModuleType]:
        """Return the late modules that are loaded by now."""
        names = set(self.unloaded)
        names.update(module for module, _ in self.watch.imported())
        names.difference_update(MAIN)
        return [sys.modules[name] for name in sorted(names) if name in sys.modules and origins.of_module(name) is None]
