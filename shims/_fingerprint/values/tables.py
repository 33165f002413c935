"""Many small objects under one node: a *table*. A node for each object would cost 600 bytes and 10 µs.

A table reads the data level by level. All the objects at one place in the data form a *column*. Built-in functions such
as `map` and `chain` split a column by type, hash its scalars, and gather what its containers hold into further columns,
so that almost no Python code runs for a single object. Take

    rows = [{"id": i, "tags": ["a", str(i)], "clean": clean} for i in range(2000)]

    column                        what is hashed                  further columns
    1. the 2,000 rows             their keys, once for all        2, 3 and 4
    2. each row's "id"            2,000 integers
    3. each row's "tags"          2,000 lengths                   5
    4. each row's "clean"         that these are holes
    5. the items of all "tags"    4,000 strings

A *hole* is an object that a table can't read, or shouldn't: a function, a class, an object with its own pickle methods,
a long container. The walk makes each hole a child of the table's node. So the graph of ``rows`` has one node for the
list, whose 2,000 children are all the one node of ``clean``. `layouts` says which types a table can read.

Objects other than scalars are numbered in the order in which they are read. A mutable object that is met again isn't
read again; the number of its first meeting is hashed instead. So it counts which rows are one object, and cycles end.
Such objects are *tracked*. Immutable objects are *untracked*, and so are all objects inside a shimmed one, where
sharing doesn't count. An untracked object may be read once for each of its holders.

Every choice here follows from types, lengths and which mutable objects are one, so equal data gets an equal digest.
Reference counts only save work: an object with a single holder can't be met twice, and needs no entry in
`Table.places`. An extra reference to the objects, such as one more list of them, therefore costs time and memory but
changes no digest.
"""

from __future__ import annotations

import marshal
import sys
from collections import deque
from itertools import chain, compress, count, islice
from operator import attrgetter, eq
from typing import Any, Iterator, NamedTuple

from xxhash import xxh3_128

from ..._loader.references import has_exact_counts
from ..graph import MARSHAL_VERSION, SCALARS, TABLE, Parts, Walker, is_mutable
from .layouts import CONTAINERS, Layout, Storage, entries, have_one_order, layout_of
from .scalars import MANY, are_all, batches, of_flat

SMALLEST = 1000  # objects other than scalars; less data keeps its nodes, so that `diff` can show all of it
ROOT_PLACE = -1  # the number of the container itself
_FEWEST_BRANCHES = 4  # objects other than scalars in the container itself, for a table to be tried
_WIDE = 16  # objects in a group, for each of their dict keys to be worth a column
# After so many levels of untracked objects, the next ones become holes, which are read once however many hold them.
_MOST_UNTRACKED_LEVELS = 3
# The user's code may use a string in one of its objects as a name, as in `os.environ[self.variable]`. So the strings on
# two levels go to `Facts.mention_all`: the fields of such an object, and the items of a field that is a list or tuple.
_NAME_LEVELS = 2
_LONGEST_PATH = 1000  # characters

# Each type in a column gets a code of one byte. These two are fixed, and types with a layout get the next ones.
_SCALAR_CODE = 0
_HOLE_CODE = 1
_CODES = 256
# `codes.translate(_ONLY[code])` has a 1 wherever `codes` has that code, and a 0 elsewhere.
_ONLY = [bytes(code) + b"\1" + bytes(_CODES - 1 - code) for code in range(_CODES)]
_NEGATED = _ONLY[0]


def _reference_counts(objects: list[Any]) -> Iterator[int]:
    return map(sys.getrefcount, objects)


# The count of an object that is held by its container and by one list of ours. 0 where counts can't be trusted.
_HELD_ONCE = 1 + next(_reference_counts([[]])) if has_exact_counts() else 0


class _Scalar:
    """Stands for the types of all the scalars in a column."""


class _Hole:
    """Stands for all the types in a column that have no layout."""


class _Column(NamedTuple):
    """All the objects at one place in the data."""

    values: list[Any]
    untracked_levels: int  # how many levels of untracked objects lie directly above
    name_levels: int  # for how many levels, this one included, a string may be a name that the user's code looks up


class _Link(NamedTuple):
    """One segment of the way to an object in a table."""

    holder: object
    segment: str


def describe(walk: Walker, container: Any) -> Parts | None:
    """Describe a list, tuple or dict as a table. Return None if it holds too little to be one."""
    if len(container) < _FEWEST_BRANCHES or not walk.may_be_table():
        return None
    if len(container) <= MANY:
        values = container.values() if type(container) is dict else container
        scalars = sum(map(SCALARS.__contains__, map(type, values)))
        if len(container) - scalars < _FEWEST_BRANCHES:
            return None
    table = Table(walk, container, counts_sharing=not walk.current.in_shim)
    if table.size < SMALLEST:
        return None
    parts = Parts(type(container).__name__, TABLE, table.holes, len(container))
    parts.table = table
    return parts


class Table:
    """One container, read column by column. Making the table reads all of it.

    - ``root`` is the container.
    - ``digest`` covers all that the container holds, except what is inside the holes.
    - ``holes`` lists the holes in the order in which they were met, with any repeats.
    - ``size`` is the number of objects other than scalars that were met.
    - ``places`` maps the id of each mutable object that may have a second holder to the object's number.
      `shared_objects` uses it to find objects that are also outside the table.

    ``counts_sharing`` says whether it counts which equal objects are one. With ``places_all``, even an object with a
    single holder is entered in ``places``.
    """

    def __init__(self, walk: Walker, root: Any, *, counts_sharing: bool, places_all: bool = False) -> None:
        self.root = root
        self.holes: list[object] = []
        self.size = 0
        self.places: dict[int, int] = {id(root): ROOT_PLACE}
        self._walk = walk
        self._counts_sharing = counts_sharing
        self._places_all = places_all
        self._hash = xxh3_128()
        self._columns_to_read: deque[_Column] = deque()
        self._layouts: dict[type, Layout | None] = {}
        self._link_by_id: dict[int, _Link] = {}  # filled when a path is first asked for

        if type(root) is dict:
            self._read_dicts([root], untracked_levels=0, name_levels=0)
        else:
            self._read_sequences([root], untracked_levels=0, name_levels=0)
        while self._columns_to_read:
            self._read_column(self._columns_to_read.popleft())
        self.digest = self._hash.digest()

        # A hole's node shows whether the hole is shared.
        if len(self.places) > 1:
            for hole in self.holes:
                self.places.pop(id(hole), None)
        self.places[id(root)] = ROOT_PLACE

    def all_places(self) -> dict[int, int]:
        """Return ``places`` with the objects that have a single holder too. This reads the whole table again."""
        return Table(self._walk, self.root, counts_sharing=self._counts_sharing, places_all=True).places

    # Splitting a column into groups of one type.

    def _read_column(self, column: _Column) -> None:
        for cls, group in self._split_by_type(column.values):
            if cls is _Scalar:
                self._hash_values(of_flat(group, are_scalars=True))
                if column.name_levels:
                    self._walk.facts.mention_all(group)
                continue
            self.size += len(group)
            if cls is _Hole:
                self.holes += group
            else:
                self._read_group(cls, group, column)

    def _split_by_type(self, values: list[Any]) -> list[tuple[type, list[Any]]]:
        """Return a (type, values) pair for each group in a column, and hash how the groups are interleaved.

        ``[1, [], "a", len]`` has the codes 0, 2, 0, 1. Its groups are ``[1, "a"]``, the hole ``[len]``, and ``[[]]``.
        """
        types = list(map(type, values))
        try:
            is_uniform = types.count(types[0]) == len(types)
            code_by_type = dict.fromkeys(types[:1] if is_uniform else types, _HOLE_CODE)
        except TypeError:  # a metaclass made one of the types unhashable
            return [(_Hole, values)]
        type_by_code: list[type] = [_Scalar, _Hole]
        for cls in code_by_type:
            if cls in SCALARS:
                code_by_type[cls] = _SCALAR_CODE
            elif len(type_by_code) < _CODES and self._has_layout(cls, values[types.index(cls)]):
                code_by_type[cls] = len(type_by_code)
                type_by_code.append(cls)

        used_codes = sorted(set(code_by_type.values()))
        self._hash_values(len(values), used_codes)
        if len(used_codes) == 1:
            return [(type_by_code[used_codes[0]], values)]
        codes = bytes(map(code_by_type.__getitem__, types))
        self._hash.update(codes)
        groups = [(type_by_code[code], list(compress(values, codes.translate(_ONLY[code])))) for code in used_codes]
        values.clear()  # so that each value is in only one list of ours, as `_HELD_ONCE` assumes
        return groups

    def _has_layout(self, cls: type, example: object) -> bool:
        if cls not in self._layouts:
            self._layouts[cls] = layout_of(self._walk, cls, example)
        return self._layouts[cls] is not None

    # Choosing which objects of a group to read.

    def _read_group(self, cls: type, group: list[Any], column: _Column) -> None:
        """Read the objects of one type in a column, except those that were met before or that are to be holes."""
        is_tracked = self._counts_sharing and not issubclass(cls, tuple) and is_mutable(group[0])
        if not is_tracked:
            if column.untracked_levels >= _MOST_UNTRACKED_LEVELS:
                self._make_all_holes(group)
                group = []
            group = self._without_long_containers(cls, group)
        if self._counts_sharing and group and cls is not frozenset:
            group = self._without_repeats(group, is_tracked)
        if is_tracked and len(group) < _WIDE:
            group = self._without_long_containers(cls, group)

        self._hash_values(cls.__name__ if cls in CONTAINERS else None, len(group))
        if not group:
            return
        untracked_levels = 0 if is_tracked else column.untracked_levels + 1
        if not self._read_parts(cls, group, untracked_levels, column.name_levels):
            self._make_all_holes(group)

    def _without_long_containers(self, cls: type, group: list[Any]) -> list[Any]:
        """Make a hole of each long container, so that it is read once however many hold it. Return the others."""
        if cls not in CONTAINERS or max(map(len, group), default=0) <= MANY:
            return group
        are_long = bytes(map(MANY.__lt__, map(len, group)))
        self._hash_values("holes", are_long)
        self.holes += compress(group, are_long)
        return list(compress(group, are_long.translate(_NEGATED)))

    def _make_all_holes(self, group: list[Any]) -> None:
        self._hash_values("holes", b"\1" * len(group))
        self.holes += group

    def _without_repeats(self, group: list[Any], is_tracked: bool) -> list[Any]:
        """Return the objects that are met for the first time. If any repeat, hash where each was first met.

        For the group ``[a, b, a]``, numbered from 10, this hashes ``[10, 11, 10]`` and returns ``[a, b]``. An untracked
        object, such as a tuple, is a repeat only if it holds something mutable.
        """
        start = self.size - len(group)
        single_holder = 0 if self._places_all else _HELD_ONCE  # an object with a higher count may be held twice
        first_may_repeat = next(_reference_counts(group)) > single_holder
        if not first_may_repeat and max(_reference_counts(group)) <= single_holder:
            return group
        if not is_tracked and _are_tuples_of_scalars(group):
            return group

        if is_tracked and first_may_repeat:  # then most of them tend to, and it is quicker to enter all
            first_numbers = list(map(self.places.setdefault, map(id, group), count(start)))
        else:
            first_numbers = list(range(start, self.size))
            may_repeat = map(single_holder.__lt__, _reference_counts(group))
            for index in list(compress(count(), may_repeat)):
                if is_tracked or _holds_mutable(group[index]):
                    first_numbers[index] = self.places.setdefault(id(group[index]), start + index)

        are_new = bytes(map(eq, first_numbers, count(start)))
        if 0 not in are_new:
            return group
        self._hash_values("repeats", of_flat(first_numbers, are_scalars=True))
        return list(compress(group, are_new))

    # Turning the parts of a group into further columns.

    def _read_parts(self, cls: type, group: list[Any], untracked_levels: int, name_levels: int) -> bool:
        """Read what the objects of a group hold. Return False, having read nothing, if they must be holes after all."""
        layout = self._layouts[cls]
        assert layout is not None
        if layout.storage is Storage.SEQUENCE:
            self._read_sequences(group, untracked_levels, max(name_levels - 1, 0))
        elif layout.storage is Storage.DICT:
            self._read_dicts(group, untracked_levels, name_levels=0)
        elif layout.storage is Storage.SET:
            if not have_one_order(group):
                return False
            self._read_sequences(list(map(sorted, group)), untracked_levels, name_levels=0)
        else:
            if not self._read_instances(cls, layout, group, untracked_levels):
                return False
            self.holes.append(cls)  # the class counts too, once for the group
        return True

    def _read_instances(self, cls: type, layout: Layout, group: list[Any], untracked_levels: int) -> bool:
        """Do as `_read_parts`, for a type that isn't a built-in container."""
        name_levels = _NAME_LEVELS if self._walk.plan(cls).is_users else 0
        if layout.to_buffers is not None:
            buffers = layout.to_buffers(group)
            if buffers is NotImplemented:
                return False
            deque(map(self._hash.update, buffers), maxlen=0)  # a loop that runs in C
        elif layout.storage is Storage.NAMED_TUPLE:
            self._read_sequences(list(map(tuple, group)), untracked_levels, name_levels=0)
        elif layout.storage is Storage.ATTRIBUTES:
            self._read_dicts(list(map(vars, group)), untracked_levels, name_levels)
        else:
            try:
                columns = [list(map(attrgetter(name), group)) for name in layout.slot_names]
            except AttributeError:  # a slot is empty
                return False
            for values in columns:
                self._add_column(values, untracked_levels, name_levels)
        return True

    def _read_sequences(self, sequences: list[Any], untracked_levels: int, name_levels: int) -> None:
        """Hash the lengths of the sequences, and make one column of all their items."""
        self._hash_lengths(list(map(len, sequences)))
        self._add_column(list(chain.from_iterable(sequences)), untracked_levels, name_levels)

    def _read_dicts(self, dicts: list[Any], untracked_levels: int, name_levels: int) -> None:
        """Make a column for each dict key if many dicts have the same ones; or else one of keys and one of values."""
        lengths: list[int] = []
        keys: list[Any] = []
        values: list[Any] = []
        for batch in batches(dicts):  # a batch stays in the processor's cache for all three lines
            lengths += map(len, batch)
            keys += chain.from_iterable(batch)
            values += chain.from_iterable(map(dict.values, batch))
        width = lengths[0]
        have_one_length = len(dicts) >= _WIDE and width <= MANY and lengths.count(width) == len(lengths)
        if have_one_length and are_all(str, keys) and keys == keys[:width] * len(dicts):
            self._hash_values("records", keys[:width])
            for index in range(width):
                self._add_column(values[index::width], untracked_levels, name_levels)
        else:
            self._hash_lengths(lengths)
            self._add_column(keys, untracked_levels, name_levels=0)
            self._add_column(values, untracked_levels, name_levels)

    def _add_column(self, values: list[Any], untracked_levels: int, name_levels: int) -> None:
        if values:
            self._columns_to_read.append(_Column(values, untracked_levels, name_levels))

    def _hash_values(self, *values: Any) -> None:
        self._hash.update(marshal.dumps(values, MARSHAL_VERSION))

    def _hash_lengths(self, lengths: list[int]) -> None:
        try:
            self._hash_values(bytes(lengths))
        except ValueError:  # a length doesn't fit into a byte
            self._hash_values(None, of_flat(lengths, are_scalars=True))

    # Looking at the objects one by one. This is slow, and only for messages and for the first few strings.

    def strings(self) -> Iterator[str]:
        """Yield the strings in the table, those nearest to the root first."""
        return (value for _, _, value in self._all_entries() if type(value) is str)

    def path_to(self, hole: object) -> str:
        """Return the path from the container to a hole, such as ``[0]['clean']``."""
        if not self._link_by_id:
            for holder, segment, value in self._all_entries():
                if type(value) not in SCALARS:
                    self._link_by_id.setdefault(id(value), _Link(holder, segment))
        path = ""
        obj = hole
        while obj is not self.root and id(obj) in self._link_by_id and len(path) < _LONGEST_PATH:
            obj, segment = self._link_by_id[id(obj)]
            path = segment + path
        if obj is not self.root:  # the path is too long, or nothing holds the hole as a value, as with a class
            return f".<...>{path}"
        return path

    def _all_entries(self) -> Iterator[tuple[object, str, Any]]:
        """Yield (holder, segment, value) for all that the table holds, breadth first, without going into the holes."""
        holders = deque([self.root])
        seen_ids = {id(self.root), *map(id, self.holes)}
        while holders:
            holder = holders.popleft()
            for segment, value in entries(holder):
                yield holder, segment, value
                if type(value) not in SCALARS and id(value) not in seen_ids:
                    seen_ids.add(id(value))
                    holders.append(value)


def _are_tuples_of_scalars(group: list[Any]) -> bool:
    return type(group[0]) is tuple and SCALARS.issuperset(map(type, chain.from_iterable(group)))


def _holds_mutable(obj: object, levels: int = _MOST_UNTRACKED_LEVELS) -> bool:
    """Whether an object holds a mutable one, within as many levels and entries as a table would read."""
    if levels == 0:
        return False
    for _, value in islice(entries(obj), MANY + 1):
        if type(value) in SCALARS:
            continue
        if not issubclass(type(value), tuple) and is_mutable(value):
            return True
        if _holds_mutable(value, levels - 1):
            return True
    return False
