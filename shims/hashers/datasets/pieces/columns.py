"""Which columns a rowwise function reads or sets. A change in any other column leaves its kept rows valid.

datasets gives a ``map`` function a `LazyDict`, which converts a column only when it is asked for. We give the function
a subclass that notes the names. A ``filter`` function gets a real dict, which native code can read unseen, so there
the function's code has to show that it only takes constant keys.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from datasets.formatting import formatting  # an older datasets, which keeps no pieces, has no LazyDict there

from ...._fingerprint.code import reads, scopes
from ...._fingerprint.walk import Walk


def named_in_code(walk: Walk, function: object) -> list[str] | None:
    """The keys that a function takes from the dict that is its first argument. None if it may see more than those."""
    row: dict[str, object] = {}
    try:
        uses = reads.known(scopes.uses_of_argument(walk, row, function, 0))
        return [key for key in reads.of_mapping(walk, row, uses, is_config=False) if type(key) is str]
    except reads.CountsWhole:
        return None


class Columns:
    """The columns that the calls of one shard have used so far."""

    def __init__(self, known: list[str] | None, *, is_filter: bool) -> None:
        """``known`` has those that the function reads of an argument which can't be watched. None stands for all."""
        self._known = known
        self._is_filter = is_filter
        self._names: set[object] = set()
        self._are_all_used = False
        self._subclasses: dict[type, type] = {}

    def names(self) -> list[str] | None:
        """None stands for all, in their order."""
        if self._are_all_used:
            return None
        return sorted(name for name in list(self._names) if isinstance(name, str))

    def watched(self, row: object) -> object:
        """Return what the function is to get in place of its first argument."""
        if not isinstance(row, formatting.LazyDict):
            self._are_all_used |= self._known is None
            self._names.update(self._known or ())
            return row
        cls = type(row)
        if cls not in self._subclasses:
            self._subclasses[cls] = self._watching_subclass(cls)
        return _view(row, self._subclasses[cls])

    def returned(self, row: object, result: object) -> None:
        """Note the columns that a call has set, in its result or in its first argument."""
        if self._is_filter:
            return
        for mapping in (row, result):
            if isinstance(mapping, formatting.LazyDict):
                self._names.update(mapping.data.keys() - mapping.keys_to_format)
        if not isinstance(result, Mapping):  # a table is the whole result, and nothing is passed on
            self._are_all_used = True
        elif not isinstance(result, formatting.LazyDict):
            self._names.update(result)

    def _watching_subclass(self, base: Any) -> type:
        def using_one(method: str) -> Callable[..., object]:
            def use(row: object, name: object, *value: object) -> object:
                self._names.add(name)
                return getattr(_view(row, base), method)(name, *value)

            return use

        def using_all(method: str) -> Callable[..., object]:
            def use(row: object, *args: object) -> object:
                self._are_all_used = True
                return getattr(_view(row, base), method)(*args)

            return use

        def table(row: object) -> object:
            self._are_all_used = True
            return vars(row)["pa_table"]

        # All other methods go through these.
        members: dict[str, object] = {"pa_table": property(table)}
        for method in ("__getitem__", "__setitem__", "__delitem__", "__contains__", "format"):
            members[method] = using_one(method)
        for method in ("__iter__", "__len__", "__repr__"):
            members[method] = using_all(method)
        members["__reduce_ex__"] = lambda row, protocol: (_itself, (using_all("copy")(row),))
        return type(base.__name__, (base,), members)


def _view(row: object, cls: Any) -> Any:
    """An object of another class that has the very fields of ``row``."""
    view = cls.__new__(cls)
    view.__dict__ = row.__dict__
    return view


def _itself(row: object) -> object:
    return row
