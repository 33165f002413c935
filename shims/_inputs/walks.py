"""Reading the code and values that a step reaches.

The fingerprint's walk does the reading. One walk gives the step's key. To find out what a step changes, a job compares
its values at three moments: before the first call of its function, after that call, and after the last call.
`StepValues` is what is kept of the walk at each such moment.

The *root* of a walk is the object from which all that the step uses can be reached: its function, with the arguments
and options.
"""

from __future__ import annotations

import os
from typing import Any, Dict

from .._base.errors import ShimsError
from .._fingerprint.code.imports import Imported, Unloaded
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk
from .snapshot import Snapshot

# The user's modules that the code would import, but that are not loaded yet: the source file for each module's name.
UnloadedModules = Dict[str, str]


class StepWalk(Walk):
    """A walk for a step. It goes on past a part that can't be read, and leaves to the record what a watch can see."""

    is_watched = True

    def __init__(self, obj: object) -> None:
        super().__init__(obj, keep_going=True)


class StepValues:
    """The values that a step reaches, at one moment: their digest, and a snapshot to compare with a later one."""

    def __init__(self, walk: Walk, digest: str, *, is_start: bool) -> None:
        """``digest`` is what `hash_graph` gave for ``walk``. ``is_start`` is true before the step has run."""
        self.root: object = walk.obj
        self.digest = digest
        self.snapshot = Snapshot(walk, is_start=is_start)
        self.unloaded = _unloaded_modules(walk)

    @classmethod
    def read(cls, root: object, *, is_start: bool = False) -> StepValues | None:
        """Walk ``root`` now. Returns None if the values can't be read."""
        try:
            with StepWalk(root) as walk:
                return cls(walk, hash_graph(walk).hex(), is_start=is_start)
        except Exception:  # This is also called between two rows, where nothing of ours may fail.
            return None


def digest_of(root: object, ignored: dict[int, Any] | None = None) -> str:
    """Return the digest of ``root`` now, or a digest that matches nothing if ``root`` can't be read.

    ``ignored`` has the fields to leave out, in the form of `Facts.ignored`.
    """
    walk = StepWalk(root)
    walk.facts.ignored = dict(ignored or {})
    try:
        with walk:
            return hash_graph(walk).hex()
    except ShimsError:
        return unmatchable_digest()


def describe_import(module: str, name: str, unloaded: UnloadedModules | None = None) -> str:
    """Return the digest of what ``from module import name`` would give, without importing anything.

    An empty ``name`` stands for the whole module. The modules that the import would run are added to ``unloaded``.
    """
    try:
        with StepWalk(Imported(module, name)) as walk:
            if unloaded is not None:
                unloaded.update(_unloaded_modules(walk))
            return hash_graph(walk).hex()
    except ShimsError:
        return unmatchable_digest()


def unmatchable_digest() -> str:
    """Return a random digest. It equals no other, so whatever depends on it is a cache miss."""
    return os.urandom(16).hex()


def _unloaded_modules(walk: Walk) -> UnloadedModules:
    return {node.obj.spec.name: str(node.obj.spec.origin) for node in walk.nodes if type(node.obj) is Unloaded}
