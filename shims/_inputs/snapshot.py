"""What are the objects that a step reaches like at one moment? A later snapshot then shows which of them changed.

A snapshot is made from the graph of a fingerprint, and outlives that graph. It has a `SnapshotPart` for each node,
which keeps the object, its digest and its `Role`.

The digest shows *whether* an object changed. To show *what* changed, the part of an editable (see `editables`) also has
a shallow copy of its entries. Nothing is copied deeply: a list in a dict has a part and a copy of its own.

For example:

    SEEN = {"rows": []}
    WRAPPER = textwrap.TextWrapper()

    def f(row):
        SEEN["rows"].append(row)
        return WRAPPER.wrap(row)

A snapshot of ``f`` has these parts, among others:

    Path                        Object               Role       Entries
    f.<globals>.SEEN            the variable         EDITABLE   {"": the dict}
    f.<globals>.SEEN            the dict             EDITABLE   {"rows": the list}
    f.<globals>.SEEN['rows']    the list             EDITABLE   []
    f.<globals>.WRAPPER         the variable         EDITABLE   {"": the TextWrapper}
    f.<globals>.WRAPPER         the TextWrapper      OPAQUE

After a call of ``f``, the first three have other digests, but only the list has other entries. So `comparison` finds
one change, to the list.

A *table* is one node that stands for many small objects, such as a long list of dicts: see `values.tables` in
`_fingerprint`. The objects that have no node of their own there are its *members*. A *client* is a library's object
that holds something unreadable, such as a socket.

There are two ways to find an object again. Its *place* is its id, or the like, and matches the snapshots of one
process. Its *address* is a digest of its path, and finds the corresponding object in a later run that has the same key.
"""

from __future__ import annotations

import functools
from collections import deque
from enum import Enum
from types import MethodType
from typing import Any, Hashable, Iterable

from xxhash import xxh3_64_intdigest

from .._base import origins
from .._base.definitions import namespace_of
from .._base.printing import as_name
from .._declare.instances import slots
from .._fingerprint.graph import (
    FIELDS,
    ITEMS,
    KEYS,
    SAME,
    SCALARS,
    TABLE,
    UNORDERED,
    Node,
    Reference,
    item_segment,
    place_of,
    root_name,
)
from .._fingerprint.values.running import LRU_CACHE
from .._fingerprint.walk import Walk, is_inline
from .._registry import declared
from . import editables, streams
from .editables import Entries, Label
from .settings import Settings

# Some of the kinds that the fingerprint gives its nodes. Many objects share one piece of code, so code is never taken
# to be inside one of them.
CODE_KINDS = ("function", "class", "cached function", "installed class", "installed function", "installed module")
UNREADABLE = "unreadable"
_OUTPUT_STREAM = "output"

_WRAPPER_TYPES = (tuple, frozenset, MethodType, functools.partial, property, staticmethod, classmethod, Reference)
_ROOT_SEED = 0  # what the address of the root is computed from, in place of a parent's


class Role(Enum):
    """What it means if an object's digest changes while a step runs."""

    EDITABLE = "its entries are compared, and a cache hit sets those that changed"
    ARRAY = "a cache hit sets the whole array"
    OPAQUE = "a library's object, which can only be read, so that a change can't be replayed"
    IGNORED = "an lru_cache or a client, whose changes don't count"
    WRAPPER = "a tuple, a method or installed code, which only leads to other parts that are compared for themselves"
    INSIDE = "it is inside another object, which is compared as a whole"


class SnapshotPart:
    """One object in a snapshot. Its `kind`, `style` and `digest` are those of the object's node in the graph."""

    __slots__ = (
        "children",
        "digest",
        "entries",
        "hashed_label",
        "holds_unreadable",
        "is_empty_container",
        "kind",
        "label",
        "left_out",
        "mark",
        "obj",
        "parent",
        "place",
        "role",
        "style",
        "table_members",
    )

    def __init__(self, node: Node, parent: SnapshotPart | None) -> None:
        self.obj: Any  # kept alive, so that no other object takes its id
        self.place: Hashable
        if type(node.obj) is memoryview:  # to keep a memoryview would stop its bytearray from growing
            self.obj = None
            self.place = object()
        else:
            self.obj = node.obj
            self.place = place_of(node.obj)
        self.kind = node.parts.kind
        self.style = node.parts.style
        self.digest = node.digest
        self.left_out = [field for field, _ in node.parts.left_out]  # the fields that the digest doesn't cover
        self.is_empty_container = editables.is_one_of(type(node.obj), editables.CONTAINERS) and not node.obj

        self.parent = parent
        self.label: Label = None  # under which the parent has this object
        self.hashed_label: object = None  # the label as the key has it: the name of a variable, for one, doesn't count
        if node.parent is not None:
            holder = node.parent.parts
            self.label = self.hashed_label = holder.label(node.index)
            if holder.style is UNORDERED:  # a member of a set has no index that another process would share
                self.hashed_label = node.digest
            elif holder.hashed_as:
                self.hashed_label = holder.hashed_as.get(self.label, self.label)

        # `Snapshot` fills in the rest, when all the parts exist.
        self.children: dict[Label, object] | None = None  # as `_children` gives them
        self.holds_unreadable = self.kind == UNREADABLE  # or has such a part inside, as a client has a socket
        self.role = Role.INSIDE
        self.entries: Entries = None  # of an editable
        self.table_members: list[object] = []  # of a table: the objects in it that have no part of their own
        self.mark: streams.Mark | None = None  # of a file that is open for writing

    def path(self) -> str:
        """The way from the root to this object, as `why` would spell it."""
        segments = []
        part = self
        while part.parent is not None:
            segments.append(part.parent.segment_to(part.label))
            part = part.parent
        return root_name(part.obj) + "".join(reversed(segments))

    def segment_to(self, label: Label) -> str:
        """How a path spells the way from this object to one of its children, such as ".name" or "[0]"."""
        if self.style is FIELDS:
            return f".{as_name(str(label))}" if label else ""
        if self.style in (KEYS, ITEMS):
            return item_segment(label)
        return "[...]"


class Snapshot:
    """The parts of all the objects in a graph. Keep the snapshot for as long as you use its parts: see `__del__`."""

    def __init__(self, walk: Walk, *, is_start: bool) -> None:
        """The graph of ``walk`` must have been hashed, so that its nodes have digests.

        ``is_start`` is for the snapshot from before a step. Only that one needs the members of tables and the marks of
        open files.
        """
        part_of = _linked_parts(walk.nodes)
        # By place. Parents come before their children.
        self.parts: dict[Hashable, SnapshotPart] = {part.place: part for part in part_of.values()}
        for part in part_of.values():
            part.role = _role(part)
            if part.role is Role.EDITABLE:
                part.entries = editables.entries(part.obj)
            if is_start and part.style is TABLE and _children_have_own_roles(part):
                part.table_members = self._members_of_table(part.obj)
            if is_start and part.kind == _OUTPUT_STREAM:
                part.mark = streams.mark(part.obj)

    def __del__(self) -> None:
        """Parts refer to each other, and so would keep the step's objects alive until the garbage collector runs."""
        for part in getattr(self, "parts", {}).values():  # `__init__` may have failed
            part.parent = None
            part.children = None

    def addresses(self) -> dict[Hashable, Any]:
        """Each object by its address, which is the same in any process where the step has the same key.

        An address is a number that is computed from the labels on the object's path. For a member of a table, it is the
        pair of the table's number and an index. Equal members of one set can't be told apart, so neither they nor the
        objects inside them have an address. Addresses are pickled into SHIMS_CACHE, and so are a stored format.
        """
        number_of: dict[SnapshotPart | None, int] = {}
        used: set[int] = set()
        ambiguous: set[int] = set()
        for part in self.parts.values():
            parent_number = number_of.get(part.parent, _ROOT_SEED)
            number = xxh3_64_intdigest(ascii(part.hashed_label).encode(), parent_number)
            if number in used or parent_number in ambiguous:
                ambiguous.add(number)
            used.add(number)
            number_of[part] = number

        objects: dict[Hashable, Any] = {}
        for part in self.parts.values():
            number = number_of[part]
            if number not in ambiguous:
                objects[number] = part.obj
                for index, table_member in enumerate(part.table_members):
                    objects[number, index] = table_member
        return objects

    def rewind(self) -> None:
        """Put every editable back as it was at this snapshot. Arrays and the members of tables stay as they are."""
        for part in self.parts.values():
            if part.role is Role.EDITABLE:
                undo = editables.difference(editables.entries(part.obj), part.entries)
                editables.apply(part.obj, undo)

    def _members_of_table(self, table: object) -> list[object]:
        """The objects in a table, at any depth, that are no scalars and have no part.

        The order is breadth first. It must not change, since a member's index is in its address.
        """
        members: dict[int, object] = {}
        holders = deque([table])
        while holders:
            for value in _values_in(holders.popleft()):
                if type(value) in SCALARS:
                    continue
                place = id(value)
                if place not in members and place not in self.parts:
                    members[place] = value
                    holders.append(value)
        return list(members.values())


def _values_in(holder: Any) -> Iterable[object]:
    """The values in a table, or in one of its members."""
    if type(holder) is dict:
        return list(holder.values())  # copied at once, as another thread may be adding to the dict
    if issubclass(type(holder), (list, tuple)):
        items: Iterable[object] = holder
        return items
    if editables.has_only_fields(type(holder)):
        return {**namespace_of(holder), **slots(holder)}.values()
    return ()


def _linked_parts(nodes: list[Node]) -> dict[Node | None, SnapshotPart]:
    """Make a part for each node, in the same order, and link it to its parent and its children."""
    part_of: dict[Node | None, SnapshotPart] = {}
    for node in nodes:
        part_of[node] = SnapshotPart(node, part_of.get(node.parent))
    for node in reversed(nodes):  # children first, so that `holds_unreadable` spreads all the way up
        part = part_of[node]
        part.children = _children(node, part_of)
        if part.holds_unreadable and part.parent is not None and part.kind not in CODE_KINDS:
            part.parent.holds_unreadable = True
    return part_of


def _children(node: Node, part_of: dict[Node | None, SnapshotPart]) -> dict[Label, object] | None:
    """A `SnapshotPart` or a scalar for each of a node's labels. None if it has no labels, as a set or an array."""
    labelled: Iterable[tuple[Label, object]]
    if node.parts.style is ITEMS:
        labelled = enumerate(node.parts.content)
    elif node.parts.style in (FIELDS, KEYS):
        labelled = node.parts.content.items()
    else:
        return None
    child_nodes = iter(node.children)  # one for each value that isn't inline, in the same order
    return {label: value if is_inline(value) else part_of[next(child_nodes)] for label, value in labelled}


def _role(part: SnapshotPart) -> Role:
    """Choose a part's role. Its parent must have one already."""
    obj = part.obj
    if part.parent is not None and part.kind not in CODE_KINDS and not _children_have_own_roles(part.parent):
        return Role.EDITABLE if _is_generator_in_attribute(part, part.parent) else Role.INSIDE
    if type(obj) is LRU_CACHE:
        return Role.IGNORED
    if type(obj) is Settings:
        return Role.OPAQUE
    if part.kind.startswith("installed") or part.kind.endswith("module") or part.kind == SAME:
        return Role.WRAPPER
    if (editables.is_editable(obj) or _is_plain_subclass_of_library_class(part)) and _digest_covers_real_fields(part):
        return Role.EDITABLE
    if obj is None or issubclass(type(obj), _WRAPPER_TYPES):  # None is what the part of a memoryview has
        return Role.WRAPPER
    if editables.is_array(obj):
        return Role.ARRAY
    if part.holds_unreadable:
        return Role.IGNORED
    return Role.OPAQUE


def _is_generator_in_attribute(part: SnapshotPart, parent: SnapshotPart) -> bool:
    """Whether a library's object holds this random generator, whose state a hit can set without touching the rest."""
    if declared.generator_kind(type(part.obj)) is None:
        return False
    return namespace_of(parent.obj).get(part.label) is part.obj


def _children_have_own_roles(part: SnapshotPart) -> bool:
    """Whether the objects that a part holds are compared one by one. Otherwise they are `Role.INSIDE` the part."""
    if part.role is Role.EDITABLE:
        return not editables.has_one_state(part.obj)
    return part.role is Role.WRAPPER


def _is_plain_subclass_of_library_class(part: SnapshotPart) -> bool:
    """Whether the object's class is the user's, and its pickle has nothing but its fields.

    Such an object can be set field by field even though its base class is a library's, such as `HTMLParser`.
    """
    if part.kind != "object" or origins.of_module(type(part.obj).__module__) is not None:
        return False
    field_names = {"__class__", *editables.entries(part.obj)}
    return field_names.issuperset(part.children or ())


def _digest_covers_real_fields(part: SnapshotPart) -> bool:
    """Whether the children of a part are the very objects that are in its fields.

    A `__getstate__` or an identity may give copies instead. A change inside the real field would then go unnoticed, as
    the field has no part, and the object's own entries stay the same.
    """
    if part.kind == UNREADABLE:
        return False
    if not editables.is_instance(part.obj):
        return True
    fields = editables.entries(part.obj)
    for name, child in (part.children or {}).items():
        if type(child) is SnapshotPart and child.kind not in CODE_KINDS and fields.get(name) is not child.obj:
            return False
    return True
