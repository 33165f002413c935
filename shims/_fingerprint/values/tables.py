"""Many small objects under one node: a *table*. A node for each would cost 600 bytes and 10 µs.

All the objects at one place in the data, such as each row's "tags", form a *column*. C code sorts a column by type,
hashes its scalars, and gathers what its containers hold into further columns. What a table can't take, such as a
function, is a *hole*, and becomes a kid of its node.

Every choice here follows from types, lengths and which mutable objects are one, so equal data takes the same way.
Reference counts only tell which objects can't be held twice, and so need no entry in `Table.places`.
"""

from __future__ import annotations

import copyreg
import marshal
import sys
from collections import deque
from itertools import chain, compress, count, islice
from operator import attrgetter, eq
from types import FunctionType, SimpleNamespace
from typing import Any, Callable, Iterable, Iterator, NamedTuple

from xxhash import xxh3_128

from ..._base.definitions import ABSENT, member, namespace_of
from ..._base.printing import as_name
from ..._declare.instances import slots
from ..._loader.references import has_exact_counts
from ..graph import SCALARS, TABLE, Parts, Walker, is_mutable, item_step
from .scalars import MANY, are_all, of_flat

SMALLEST = 1000  # objects other than scalars; less data keeps its nodes, and `diff` can show all of it
_BRANCHES = 4  # such objects in the container itself
_WIDE = 16  # objects in a column, for it to be worth its own
_NESTED = 3  # how deep objects are followed whose sharing doesn't count, and that are so read once for each holder
_SCALAR, _HOLE = 0, 1
_MASKS = [bytes(code) + b"\1" + bytes(255 - code) for code in range(256)]
_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_PLAIN = (list, tuple, dict, set, frozenset)


def _counts(objects: list[Any]) -> Iterator[int]:
    return map(sys.getrefcount, objects)


_HELD_ONCE = 1 + next(_counts([[]])) if has_exact_counts() else 0  # by its container, and by our list


class _Column(NamedTuple):
    values: list[Any]
    nested: int = 0  # as in `_NESTED`
    names: int = 0  # for how many more levels its strings are at the hand of the user's code


def describe(walk: Walker, container: Any) -> Parts | None:
    """None if it is too small."""
    values = container.values() if type(container) is dict else container
    if len(container) < _BRANCHES or not walk.may_be_table():
        return None
    if len(container) <= MANY and sum(map(SCALARS.__contains__, map(type, values))) > len(container) - _BRANCHES:
        return None
    table = Table(walk, container, counts_sharing=not walk.current.in_shim)
    if table.size < SMALLEST:
        return None
    parts = Parts(type(container).__name__, TABLE, table.holes, len(container))
    parts.table = table
    return parts


class Table:
    def __init__(self, walk: Walker, root: Any, *, counts_sharing: bool, places_all: bool = False) -> None:
        self.root = root
        self.holes: list[Any] = []
        self.size = 0
        self.places: dict[int, int] = {id(root): -1}  # for the id of a mutable object that may be held twice
        self._walk, self._counts_sharing, self._places_all = walk, counts_sharing, places_all
        self._hash = xxh3_128()
        self._todo: deque[_Column] = deque()
        self._readers: dict[type, Callable[[list[Any], _Column], object] | None] = {}
        self._steps: dict[int, tuple[Any, str]] = {}
        (self._dicts if type(root) is dict else self._sequences)([root], _Column([]))
        while self._todo:
            self._column(self._todo.popleft())
        self.digest = self._hash.digest()
        for hole in self.holes if len(self.places) > 1 else ():  # their nodes stand for them
            self.places.pop(id(hole), None)
        self.places[id(root)] = -1

    def all_places(self) -> dict[int, int]:
        return Table(self._walk, self.root, counts_sharing=self._counts_sharing, places_all=True).places

    def _note(self, *facts: Any) -> None:
        self._hash.update(marshal.dumps(facts, 2))

    def _note_lengths(self, lengths: list[int]) -> None:
        try:
            self._note(bytes(lengths))
        except ValueError:
            self._note(None, of_flat(lengths, are_scalars=True))

    def _column(self, column: _Column) -> None:
        for cls, group in self._groups(column.values):
            if cls is None:
                self._note(of_flat(group, are_scalars=True))
                self._walk.facts.mention_all(group) if column.names else None
                continue
            self.size += len(group)
            if cls is object:
                self.holes += group
            else:
                self._take(cls, group, column)

    def _groups(self, values: list[Any]) -> list[tuple[Any, list[Any]]]:
        """The values by type: None for scalars, `object` for holes. Each is then in one list of ours."""
        types = list(map(type, values))
        try:
            is_uniform = types.count(types[0]) == len(types)
            codes = dict.fromkeys(types[:1] if is_uniform else types, _HOLE)
        except TypeError:  # a metaclass made one unhashable
            return [(object, values)]
        kinds: list[Any] = [None, object]
        for cls in codes:
            if cls in SCALARS:
                codes[cls] = _SCALAR
            elif len(kinds) < len(_MASKS) and self._reader(cls, values[types.index(cls)]):
                codes[cls] = len(kinds)
                kinds.append(cls)
        used = sorted(set(codes.values()))
        self._note(len(values), used)
        if len(used) == 1:
            return [(kinds[used[0]], values)]
        order = bytes(map(codes.__getitem__, types))
        self._hash.update(order)
        groups = [(kinds[code], list(compress(values, order.translate(_MASKS[code])))) for code in used]
        values.clear()
        return groups

    def _take(self, cls: type, group: list[Any], column: _Column) -> None:
        """Of objects of one type, read those that are met for the first time."""
        is_tracked = self._counts_sharing and not issubclass(cls, tuple) and is_mutable(group[0])
        if not is_tracked:
            group = self._without_long(cls, group if column.nested < _NESTED else self._without(group))
        if self._counts_sharing and group and cls is not frozenset:
            group = self._without_repeats(group, is_tracked)
        if is_tracked and len(group) < _WIDE:
            group = self._without_long(cls, group)
        self._note(cls.__name__ if cls in _PLAIN else None, len(group))
        read = self._readers[cls]
        if read and group and read(group, column._replace(nested=0 if is_tracked else column.nested + 1)) is False:
            self._without(group)

    def _without_long(self, cls: type, group: list[Any]) -> list[Any]:
        """A long container gets a node of its own, and so is read once."""
        if cls in _PLAIN and max(map(len, group), default=0) > MANY:
            return self._without(group, bytes(map(MANY.__lt__, map(len, group))))
        return group

    def _without(self, group: list[Any], are_holes: bytes | None = None) -> list[Any]:
        """The rest. With no choice given, all become holes."""
        are_holes = b"\1" * len(group) if are_holes is None else are_holes
        self._note("holes", are_holes)
        self.holes += compress(group, are_holes)
        return list(compress(group, are_holes.translate(_MASKS[0])))

    def _without_repeats(self, group: list[Any], is_tracked: bool) -> list[Any]:
        """Notes where each repeat was first met. An object that can't change counts as one only if it holds such."""
        start = self.size - len(group)
        most = 0 if self._places_all else _HELD_ONCE
        if (next(_counts(group)) <= most and max(_counts(group)) <= most) or (not is_tracked and _are_flat(group)):
            return group
        if is_tracked and next(_counts(group)) > most:  # then most of them tend to be
            first = list(map(self.places.setdefault, map(id, group), count(start)))
        else:
            first = list(range(start, self.size))
            for index in list(compress(count(), map(most.__lt__, _counts(group)))):
                if is_tracked or _holds_mutable(group[index]):
                    first[index] = self.places.setdefault(id(group[index]), start + index)
        are_new = bytes(map(eq, first, count(start)))
        if 0 not in are_new:
            return group
        self._note("repeats", of_flat(first, are_scalars=True))
        return list(compress(group, are_new))

    def _add(self, values: list[Any], above: _Column, names: int = 0) -> None:
        if values:
            self._todo.append(_Column(values, above.nested, names))

    def _sequences(self, group: list[Any], column: _Column) -> None:
        lengths = list(map(len, group))
        self._note_lengths(lengths)
        self._add(list(chain.from_iterable(group)), column, max(column.names - 1, 0))

    def _dicts(self, group: list[Any], column: _Column, names: int = 0) -> None:
        lengths, keys = list(map(len, group)), list(chain.from_iterable(group))
        values, width = list(chain.from_iterable(map(dict.values, group))), lengths[0]
        is_alike = len(group) >= _WIDE and width <= MANY and lengths.count(width) == len(lengths)
        if is_alike and are_all(str, keys) and keys == keys[:width] * len(group):
            self._note("records", keys[:width])
            for index in range(width):
                self._add(values[index::width], column, names)
        else:
            self._note_lengths(lengths)
            self._add(keys, column)
            self._add(values, column, names)

    def _sets(self, group: list[Any], column: _Column) -> bool:
        if not have_one_order(group):
            return False
        self._sequences(list(map(sorted, group)), column._replace(names=0))
        return True

    def _reader(self, cls: type, example: Any) -> Callable[[list[Any], _Column], object] | None:
        if cls not in self._readers:
            plain = self._dicts if cls is dict else self._sequences if cls in (list, tuple) else self._sets
            is_plain = any(cls is each for each in _PLAIN)
            reader: Any = plain if is_plain else self._of_instances(cls, example)
            self._readers[cls] = None if is_plain and self._walk.plan(cls).views else reader
        return self._readers[cls]

    def _of_instances(self, cls: Any, example: Any) -> Callable[[list[Any], _Column], object] | None:
        plan = self._walk.plan(cls)
        by_shim = plan.columns(self._walk) if _is_itself(cls) else None
        slotted = _fields_of(cls, example) if plan.is_plain and not plan.ignored else None
        if by_shim is None and slotted is None:
            return None

        def read(group: list[Any], column: _Column) -> bool:
            names = 2 * plan.is_users
            if by_shim is not None:
                pieces = by_shim(group)
                if pieces is NotImplemented:
                    return False
                deque(map(self._hash.update, pieces), 0)
            elif issubclass(cls, tuple):
                self._sequences(list(map(tuple, group)), column._replace(names=0))
            elif not slotted:
                self._dicts(list(map(vars, group)), column, names)
            else:
                try:
                    fields = [list(map(attrgetter(slot), group)) for slot in slotted]
                except AttributeError:
                    return False
                for values in fields:
                    self._add(values, column, names)
            self.holes.append(cls)
            return True

        return read

    def strings(self) -> Iterator[str]:
        """Those that it holds, the nearest first."""
        return (value for _, _, value in self._entries() if type(value) is str)

    def path_to(self, hole: Any) -> str:
        if not self._steps:
            for holder, step, value in self._entries():
                if type(value) not in SCALARS:
                    self._steps.setdefault(id(value), (holder, step))
        path = ""
        while hole is not self.root and id(hole) in self._steps and len(path) < 1000:
            hole, step = self._steps[id(hole)]
            path = step + path
        return path if hole is self.root else f".<...>{path}"

    def _entries(self) -> Iterator[tuple[Any, str, Any]]:
        """Each holder, step and value. This is slow, and only for messages and the first few."""
        todo, seen = deque([self.root]), {id(self.root), *map(id, self.holes)}
        while todo:
            holder = todo.popleft()
            for step, value in _steps(holder):
                yield holder, step, value
                if type(value) not in SCALARS and id(value) not in seen:
                    seen.add(id(value))
                    todo.append(value)


def have_one_order(sets: list[Any]) -> bool:
    """Whether they hold only strings or only integers, and so can be sorted."""
    return set(map(type, chain.from_iterable(sets))) in ({str}, {int}, set())


def _are_flat(group: list[Any]) -> bool:
    return type(group[0]) is tuple and SCALARS.issuperset(map(type, chain.from_iterable(group)))


def _holds_mutable(obj: Any, depth: int = _NESTED) -> bool:
    held = (value for _, value in islice(_steps(obj), MANY + 1) if type(value) not in SCALARS)
    return depth > 0 and any(
        (not issubclass(type(value), tuple) and is_mutable(value)) or _holds_mutable(value, depth - 1) for value in held
    )


def _steps(holder: Any) -> Iterable[tuple[str, Any]]:
    if type(holder) is dict:
        return ((item_step(key), value) for key, value in holder.items())
    if issubclass(type(holder), (list, tuple)):
        return ((f"[{index}]", value) for index, value in enumerate(holder))
    if issubclass(type(holder), (type, FunctionType)):
        return ()
    return ((f".{as_name(name)}", value) for name, value in {**namespace_of(holder), **slots(holder)}.items())


def _is_itself(cls: type) -> bool:
    """A metaclass may make one class equal to another."""
    return member(type(cls), "__eq__") is member(type, "__eq__")


def _fields_of(cls: Any, example: Any) -> list[str] | None:
    """Its slots, or [] if its state is its `__dict__` or it is a named tuple. None if its pickle has anything else."""
    if cls is SimpleNamespace:
        return []
    own = [name for name in _HOOKS if member(cls, name) is not member(object, name)]
    if cls in copyreg.dispatch_table or not _is_itself(cls) or member(cls, "__getattr__") is not ABSENT:
        return None
    if issubclass(cls, tuple):
        is_named = getattr(member(cls, "__getnewargs__"), "__module__", "") == "collections"
        return [] if is_named and own == ["__getnewargs__"] and not cls.__dictoffset__ else None
    names: list[str] = copyreg._slotnames(cls)  # type: ignore[attr-defined]
    if own or bool(names) == bool(cls.__dictoffset__) or issubclass(cls, (list, dict)):
        return None
    try:
        example.__reduce_ex__(4)  # raises if there is native state too
    except Exception:
        return None
    return names
