"""What the objects in a walked graph are like at one moment, so that a later snapshot shows which of them changed."""

from __future__ import annotations

import functools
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
    item_step,
    place_of,
    root_name,
)
from .._fingerprint.values.running import LRU_CACHE
from .._fingerprint.walk import Walk, is_inline
from . import editables, streams
from .settings import Settings

# Kinds of part that many objects share, and that so are never inside one.
CODE = ("function", "class", "cached function", "installed class", "installed function", "installed module")
_WRAPPERS = (tuple, frozenset, MethodType, functools.partial, property, staticmethod, classmethod, Reference)


class Role(Enum):
    EDITABLE = "it can be read and set entry by entry"
    ARRAY = "it can be set whole"
    OPAQUE = "it can only be read: a library's object"
    PASSING = "its changes don't count: an lru_cache, or a client"
    WRAPPER = "it only leads to other parts: a tuple, a method, installed code"
    INSIDE = "it is inside an object that is compared for it"


class Part:
    """One object in a snapshot."""

    __slots__ = (
        *("children", "digest", "entries", "is_client", "is_empty", "kind", "label", "left_out", "mark"),
        *("members", "obj", "parent", "place", "role", "step", "style"),
    )

    def __init__(self, node: Node, parent: Part | None) -> None:
        # The object is kept alive, so that its id stays its own. But a view would stop a bytearray from growing.
        self.obj = None if type(node.obj) is memoryview else node.obj
        self.place = object() if self.obj is not node.obj else place_of(node.obj)
        self.kind, self.style, self.digest = node.parts.kind, node.parts.style, node.digest
        self.left_out = [field for field, _ in node.parts.left_out]
        self.is_empty = any(type(node.obj) is each for each in editables.CONTAINERS) and not node.obj
        self.parent = parent
        self.label: Any = None  # under which its parent has it
        self.step: Any = None  # the same, as the key has it: the name of a variable doesn't count
        self.children: dict[Any, Any] | None = None  # a `Part` or a scalar for each label, if it has labels
        self.is_client = self.kind == "unreadable"  # or holds something that is, as a client holds a socket
        self.role = Role.INSIDE
        self.entries: Any = None  # of an editable
        self.members: list[Any] = []  # of a table: the objects in it that have no part of their own
        self.mark: streams.Mark | None = None  # of a file that is open for writing
        if node.parent is not None:
            holder = node.parent.parts
            self.label = holder.label(node.index)
            self.step = (
                node.digest if holder.style is UNORDERED else (holder.hashed_as or {}).get(self.label, self.label)
            )

    def path(self) -> str:
        """As `why` would spell it."""
        part, steps = self, []
        while part.parent is not None:
            steps.append(part.parent.step_to(part.label))
            part = part.parent
        return root_name(part.obj) + "".join(reversed(steps))

    def step_to(self, label: Any) -> str:
        if self.style is FIELDS:
            return f".{as_name(str(label))}" if label else ""
        return item_step(label) if self.style in (KEYS, ITEMS) else "[...]"


class Snapshot:
    """Of a sealed walk. Parents come before their children."""

    def __init__(self, walk: Walk, *, is_start: bool) -> None:
        """Only the snapshot from before a step needs the members of tables and the marks of open files."""
        made: dict[Node | None, Part] = {}
        for node in walk.nodes:
            made[node] = Part(node, made.get(node.parent))
        for node in reversed(walk.nodes):
            part = made[node]
            part.children = _children(node, made)
            if part.is_client and part.parent is not None and part.kind not in CODE:
                part.parent.is_client = True
        self.parts: dict[Hashable, Part] = {part.place: part for part in made.values()}
        for part in made.values():
            part.role = _role(part)
            if part.role is Role.EDITABLE:
                part.entries = editables.entries(part.obj)
            if is_start and part.style is TABLE and _shows_its_parts(part):
                part.members = self._members(part.obj)
            if is_start and part.kind == "output":
                part.mark = streams.mark(part.obj)

    def __del__(self) -> None:
        """Parts refer to each other, and so would keep the step's objects alive until the garbage collector runs."""
        for part in getattr(self, "parts", {}).values():
            part.parent = part.children = None

    def addresses(self) -> dict[Hashable, Any]:
        """Each object by the steps that lead to it, which are the same in any process that has the same key.

        Equal members of one set can't be told apart, and so have no address.
        """
        numbers: dict[Part | None, int] = {None: 0}
        found: dict[Hashable, Any] = {}
        twice = set()
        for part in self.parts.values():
            number = numbers[part] = xxh3_64_intdigest(ascii(part.step).encode(), numbers.get(part.parent, 0))
            if number in found or numbers.get(part.parent) in twice:
                twice.add(number)
            found[number] = part.obj
            found.update(((number, index), each) for index, each in enumerate(part.members))
        return {at: obj for at, obj in found.items() if (at[0] if type(at) is tuple else at) not in twice}

    def rewind(self) -> None:
        """Put every editable back as it was. Arrays and the members of tables stay as they are."""
        for part in self.parts.values():
            if part.role is Role.EDITABLE:
                editables.apply(part.obj, editables.difference(editables.entries(part.obj), part.entries))

    def _members(self, table: Any) -> list[Any]:
        found: dict[int, Any] = {}
        level = [table]
        while level:
            held = {id(value): value for holder in level for value in _held(holder) if type(value) not in SCALARS}
            new = {key: value for key, value in held.items() if key not in found and key not in self.parts}
            found.update(new)
            level = list(new.values())
        return list(found.values())


def _held(holder: Any) -> Iterable[Any]:
    if type(holder) is dict:
        return list(holder.values())  # at once, as another thread may be adding to it
    if issubclass(type(holder), (list, tuple)):
        return holder  # type: ignore[no-any-return]
    return {**namespace_of(holder), **slots(holder)}.values() if editables.has_only_fields(type(holder)) else ()


def _children(node: Node, made: dict[Node | None, Part]) -> dict[Any, Any] | None:
    style, content = node.parts.style, node.parts.content
    if style not in (FIELDS, KEYS, ITEMS):
        return None
    kids = iter(node.kids)
    labelled = enumerate(content) if style is ITEMS else content.items()
    return {label: value if is_inline(value) else made[next(kids)] for label, value in labelled}


def _role(part: Part) -> Role:
    parent, obj = part.parent, part.obj
    if parent is not None and part.kind not in CODE and not _shows_its_parts(parent):
        return Role.INSIDE
    if type(obj) is LRU_CACHE:
        return Role.PASSING
    if type(obj) is Settings:
        return Role.OPAQUE
    if part.kind.startswith("installed") or part.kind.endswith("module") or part.kind == SAME:
        return Role.WRAPPER
    if (editables.is_editable(obj) or _is_users_subclass(part)) and _is_as_it_seems(part):
        return Role.EDITABLE
    if obj is None or issubclass(type(obj), _WRAPPERS):
        return Role.WRAPPER
    if editables.is_array(obj):
        return Role.ARRAY
    return Role.PASSING if part.is_client else Role.OPAQUE


def _shows_its_parts(part: Part) -> bool:
    return part.role is Role.WRAPPER or (part.role is Role.EDITABLE and not editables.has_one_state(part.obj))


def _is_users_subclass(part: Part) -> bool:
    """Whether its class is the user's, on a library's such as `HTMLParser`, and its pickle has only its fields."""
    if part.kind != "object" or origins.of_module(type(part.obj).__module__) is not None:
        return False
    return {"__class__", *editables.entries(part.obj)}.issuperset(part.children or ())


def _is_as_it_seems(part: Part) -> bool:
    """False for an object whose `__getstate__` or identity gives copies of its fields, which would hide a change."""
    if part.kind == "unreadable":
        return False
    if not editables.is_instance(part.obj):
        return True
    fields = editables.entries(part.obj)
    held = {name: child for name, child in (part.children or {}).items() if type(child) is Part}
    return all(child.kind in CODE or fields.get(name) is child.obj for name, child in held.items())
