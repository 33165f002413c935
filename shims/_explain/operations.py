"""Finding the operation in which a step's input dataset changed, by comparing its histories in two runs.

A *history* lists the operations that made a dataset, the latest last. The search starts at the last one, and goes
back through the results that the earlier run didn't have, as far as they lead.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

from . import sources

_CHANGED = "the input dataset changed"


class Operation(NamedTuple):
    """One of the operations that made a dataset. A note stores it as a list of these fields."""

    name: str  # such as "shuffle", "map(encode)" or "load_dataset"
    key: str  # stands for the operation's result; not a step's key
    is_unseeded: bool = False
    inputs: Sequence[str] = ()  # their keys
    input_rows: str = ""  # for a step, what its key has of its input
    sources: str = ""  # for a loading of local files, the digest under which `sources` keeps those
    other_sources: str = ""  # a digest of the files of the other splits


class Cause(NamedTuple):
    text: str  # a line for the user
    is_unseeded: bool = False


class _Found(NamedTuple):
    """What the search has found behind one operation."""

    causes: list[Cause]
    # A file that was only touched gives all later results new keys, so those no longer show which operation changed.
    touched: list[str]
    suspects: list[str]  # the operations since then


def causes(old: Sequence[Operation], new: Sequence[Operation]) -> list[Cause]:
    """Why a dataset is not the one that the step had last time. There is at least one cause."""
    found = _search(old, new)
    if found.causes:
        return list(dict.fromkeys(found.causes))
    if found.suspects:
        names = " or ".join(dict.fromkeys(found.suspects))
        return [Cause(f"{_CHANGED} in {names}, or just because {found.touched[0]}")]
    if found.touched:
        return [Cause(f"{_CHANGED} in how it is loaded, or just because {found.touched[0]}")]
    dropped = _dropped_after(new[-1].key, old, new) if new else None
    return [dropped or Cause(_CHANGED)]


def why_in_another_folder(old: Sequence[Operation], new: Sequence[Operation]) -> str:
    """The reason for a miss on the same rows, when the result lies beside another copy of them."""
    found = _search(old, new)
    since = f", since {found.touched[0]}" if found.touched else ""
    return f"the input has the same rows in a new folder{since}, and the result in the old one can't be used"


def _search(old: Sequence[Operation], new: Sequence[Operation]) -> _Found:
    return _Search(old, new).behind(new[-1]) if old and new else _Found([], [], [])


class _Search:
    def __init__(self, old: Sequence[Operation], new: Sequence[Operation]) -> None:
        self._old = old
        self._new = new
        self._old_results = {(operation.key, operation.sources) for operation in old}
        self._unvisited = {operation.key: operation for operation in new}

    def behind(self, operation: Operation) -> _Found:
        if self._unvisited.pop(operation.key, None) is None or (operation.key, operation.sources) in self._old_results:
            return _Found([], [], [])
        if not operation.inputs:
            return self._in_loading(operation)
        if operation.input_rows and any(each.input_rows == operation.input_rows for each in self._old):
            return _Found([self._on_same_input(operation)], [], [])

        found = _Found([], [], [])
        for key in operation.inputs:
            if key in self._unvisited:
                more = self.behind(self._unvisited[key])
                found = _Found(found.causes + more.causes, found.touched + more.touched, found.suspects + more.suspects)
        if operation.is_unseeded:
            found.causes.append(Cause(f"{_CHANGED} in {operation.name}, which has no seed: pass it seed=42", True))
        elif found.touched:
            found.suspects.append(operation.name)
        elif not found.causes:
            found.causes.append(self._on_same_input(operation))
        return found

    def _on_same_input(self, operation: Operation) -> Cause:
        """The cause for a new result from an input that the earlier run had too."""
        dropped = _dropped_after(operation.inputs[0], self._old, self._new) if len(operation.inputs) == 1 else None
        return dropped or Cause(f"{_CHANGED} in {operation.name}")

    def _in_loading(self, operation: Operation) -> _Found:
        old_loadings = [each for each in self._old if not each.inputs]
        new_loadings = [each for each in self._new if not each.inputs]
        if len(old_loadings) != len(new_loadings):
            return _Found([Cause(f"{_CHANGED} in which datasets are joined")], [], [])
        earlier = old_loadings[new_loadings.index(operation)]
        if not (earlier.sources and operation.sources):
            return _Found([Cause(f"{_CHANGED} in {operation.name}")], [], [])
        if earlier.sources == operation.sources and earlier.other_sources != operation.other_sources:
            return _Found([], ["a file of another split was saved again"], [])
        if earlier.sources == operation.sources:
            return _Found([Cause(f"{_CHANGED} in the arguments of {operation.name}")], [], [])
        changes = sources.changes(earlier.sources, operation.sources)
        if not changes.real and not changes.touched:
            return _Found([Cause(f"{_CHANGED} in {operation.name}")], [], [])
        return _Found([Cause(f"{_CHANGED}: {change}") for change in changes.real], changes.touched, [])


def _dropped_after(key: str, old: Sequence[Operation], new: Sequence[Operation]) -> Cause | None:
    """The operation that the old history applied to the result ``key``, if the new history has fewer of its name."""
    old_names = [operation.name for operation in old]
    new_names = [operation.name for operation in new]
    for operation in old:
        is_rarer = new_names.count(operation.name) < old_names.count(operation.name)
        if key in operation.inputs and len(new) < len(old) and is_rarer:
            return Cause(f"{_CHANGED} in {operation.name}, which is no longer called")
    return None
