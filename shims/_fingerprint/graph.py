"""The graph that a fingerprint is computed from, and that `explain`, `diff` and a step's snapshots read.

The walk (`walk.Walk`) gives each object that it meets one `Node`. A rule or a shim then *describes* the object: it
says, as `Parts`, what the object is made of. A part that is a small scalar stays inside its holder's node. Every other
part gets a node of its own, which is a child of the holder's. For ``{"size": 3, "tags": ["a", "b"]}`` there are two
nodes:

    node   parts.kind   parts.style   parts.content                      children  path()
    0      "dict"       KEYS          {"size": 3, "tags": ["a", "b"]}    [1]       dict
    1      "list"       ITEMS         ["a", "b"]                         []        dict['tags']

An object that is held twice has one node, so the graph can have cycles. `graph_hash` fills in the digests afterwards.

The walk imports the rules, so the rules can't import the walk. The protocols `Walker`, `Planned` and `Tabulated` stand
for the classes that this module can't name for that reason.
"""

from __future__ import annotations

from enum import Enum
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, Hashable, Iterator, Protocol, Sequence, TypeVar

from .._base.definitions import ABSENT, member
from .._base.printing import as_name
from .facts import Facts

if TYPE_CHECKING:
    from .bytecode.flow import Use

T = TypeVar("T")
Label = Any  # what a part is called within its holder: a field's name, a scalar dict key, or a position
Rule = Callable[["Walker", Any], "Parts"]  # describes one object of the types that it is registered for

SAME = "wrapper"  # the kind of a node that adds nothing to the key: it takes the digest of its only child
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
# All that is marshalled for a digest uses this version. It has no back-references, so equal strings give equal bytes
# whether or not they are one object.
MARSHAL_VERSION = 2

_PATH_END = 15  # segments that a long path shows at each end
_KEY_WIDTH = 60  # characters of a dict key that a path shows
_TUPLE_DEPTH = 10  # levels of nested tuples that are searched for something mutable


class Style(Enum):
    """How to read `Parts.content`. The values are only explanations."""

    FIELDS = "a dict from the names of fields to the parts"
    KEYS = "a dict from scalar keys to the parts"
    ITEMS = "a sequence of parts"
    UNORDERED = "a list of parts whose order doesn't count; each gets a node, even a scalar"
    FLAT = "a digest of one or many scalars, or a tuple of digests and counts; the node has no children"
    TABLE = "the holes of a container that is hashed in bulk: the objects in it that need a node; see `values.tables`"
    BUFFER = "a flat memoryview, or a generator of buffers; hashed after the walk, so that threads can share the work"


FIELDS, KEYS, ITEMS, UNORDERED, FLAT, TABLE, BUFFER = Style


class Parts:
    """What one object is made of, as a rule or a shim describes it.

    These attributes reach the digest, so changing what a rule puts in them changes users' keys:

    - ``kind`` is a short name such as "dict" or "function", which keeps equal content of different sorts apart.
    - ``content`` holds the parts, in the form that ``style`` names. Their labels and their order count.
    - ``hashed_as`` maps a label to the text that is hashed in its place. Paths still show the real label. This is how
      the name of a variable is kept out of a key.
    - ``table`` is set only if the style is TABLE, and has the digest of all but the holes.
    - ``shim`` is the module of the shim that answers for the object, by an identity, a recipe or declared noise. The
      name isn't hashed, but sharing counts differently below such an object; see `Node`.

    The others are for explanations and snapshots:

    - ``size`` is the number of entries if the style is FLAT or TABLE, and of bytes if it is BUFFER.
    - ``is_narrowed`` says that the content has only the fields which the user's code reads.
    - ``left_out`` has a (field, reason) pair for each field that doesn't count. The field "*" is the whole object.
    """

    __slots__ = ("_labels", "content", "hashed_as", "is_narrowed", "kind", "left_out", "shim", "size", "style", "table")
    table: Tabulated

    def __init__(self, kind: str, style: Style, content: Any, size: int = 0) -> None:
        self.kind = kind
        self.style = style
        self.content = content
        self.size = size
        self.shim: str | None = None
        self.is_narrowed = False
        self.hashed_as: dict[str, str] | None = None
        self.left_out: tuple[tuple[str, str], ...] = ()
        self._labels: list[Label] | None = None

    def leave_out(self, field: Label, why: str) -> None:
        """Remove a field from the content if it is there, and keep the reason for `explain`."""
        self.content.pop(field, None)
        self.left_out += ((str(field), why),)

    def label(self, index: int) -> Label:
        """Return the label of the part at a position in the content, such as a child's `Node.index`."""
        if self.style not in (FIELDS, KEYS):
            return index
        if not self._labels:
            self._labels = list(self.content)
        return self._labels[index]

    def segment(self, label: Label) -> str:
        """Return the segment of a path that leads to one part, such as ``.bias`` or ``['tags']``."""
        if self.style is FIELDS:
            return f".{as_name(label)}" if label else ""  # the label "" is for a node that only leads to another
        if self.style is TABLE:
            return self.table.path_to(self.content[label])
        if self.kind == "dict of objects":  # its content is key, value, key, value...
            position, is_value = divmod(label, 2)
            return f".values()[{position}]" if is_value else f".keys()[{position}]"
        if self.style is UNORDERED:
            return ".<member>"
        return item_segment(label)


def item_segment(key: object) -> str:
    """Return the segment of a path for an index or a dict key, such as ``[3]``. A long key is cut short."""
    if type(key) not in SCALARS:
        return "[...]"
    text = as_name(repr(key))
    if len(text) > _KEY_WIDTH:
        text = text[: _KEY_WIDTH - len("...")] + "..."
    return f"[{text}]"


class Node:
    """One object in the graph. A node is usable only inside the ``with`` block of its walk.

    Set when the walk first meets the object:

    - ``obj`` is the object. Holding it also keeps a temporary object alive, so that no other takes its id.
    - ``parent`` is the first holder through which the walk reached the object, and None for the root.
    - ``index`` is the object's position in the content of that parent, and ``depth`` is the number of its ancestors.
    - ``is_shared`` turns true when the walk meets the object a second time.
    - ``uses`` has all the ways in which the user's code uses the object, or is None if it may be used in any way. A
      *use* is, say, "takes the field ``size``, and returns that"; see `bytecode.flow`.

    Set when the object is described:

    - ``parts`` is the description.
    - ``children`` has the node of each part that isn't a small scalar, in the order of the content, with any repeats.
    - ``head`` is the rest as bytes: the kind, the labels and the small scalars, with a gap for each child.

    Set by `graph_hash`:

    - ``digest`` is the hash of the head and of the children's digests. It is empty until then.
    - ``low_link`` is working state of the search for cycles.

    Whether a node is "inside a shimmed object" can be asked in three ways. Each follows ``parent`` only, and so answers
    for the first way by which the walk reached the object:

    - ``node.parts.shim is not None``: a shim answers for this very object.
    - ``node.in_shim``: a shim answers for some ancestor, however far up.
    - ``node.is_held_by_shim(walk)``: as ``in_shim``, but the search upwards gives up at any function, and at any
      instance of a class of the user's, even a shimmed one.

    For a model of a shimmed library that has a hook, which is a function that holds a list:

        node                   parts.shim   in_shim   is_held_by_shim
        the model              set          False     False
        its dict of hooks      None         True      True
        the hook               None         True      True
        the hook's list        None         True      False
    """

    __slots__ = (
        "children",
        "depth",
        "digest",
        "head",
        "in_shim",
        "index",
        "is_shared",
        "low_link",
        "obj",
        "parent",
        "parts",
        "uses",
    )
    parts: Parts
    children: list[Node]
    head: bytes

    def __init__(self, obj: Any, parent: Node | None, index: int) -> None:
        self.obj = obj
        self.parent = parent
        self.index = index
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.in_shim: bool = parent is not None and (parent.in_shim or parent.parts.shim is not None)
        self.is_shared = False
        self.uses: frozenset[Use] | None = None
        self.digest = b""
        self.low_link = 0

    def ancestors(self) -> Iterator[Node]:
        """Yield the parent, the parent's parent, and so on up to the root."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def is_held_by_shim(self, walk: Walker) -> bool:
        """Whether a library's shimmed object holds this one, with no function or object of the user's between them."""
        for ancestor in self.ancestors():
            if ancestor.parts.kind == "function" or walk.plan(type(ancestor.obj)).is_users:
                return False
            if ancestor.parts.shim is not None:
                return True
        return False

    def is_inside(self, classes: Sequence[type]) -> bool:
        """Whether the walk reached this object through an instance of one of the classes."""
        return any(issubclass(type(ancestor.obj), tuple(classes)) for ancestor in self.ancestors())

    def path(self) -> str:
        """Spell the way from the root to this object, for a message: ``encode.<globals>.config['size']``."""
        links = []  # (a holder's parts, the position in them), from this node upwards
        node = self
        while node.parent is not None:
            links.append((node.parent.parts, node.index))
            node = node.parent
        is_cut = len(links) > 2 * _PATH_END
        if is_cut:
            del links[_PATH_END:-_PATH_END]
        segments = [parts.segment(parts.label(index)) for parts, index in links]
        if is_cut:
            segments.insert(_PATH_END, ".<...>")
        return root_name(node.obj) + "".join(reversed(segments))


class Tabulated(Protocol):
    """What others may read of a table. `values.tables.Table` implements and explains each member."""

    root: Any
    size: int
    digest: bytes
    places: dict[int, int]

    def all_places(self) -> dict[int, int]: ...

    def path_to(self, hole: object) -> str: ...

    def strings(self) -> Iterator[str]: ...


class Planned(Protocol):
    """What a rule may know of how a type is described. `plans.Plan` implements and explains each member."""

    ignored: frozenset[str]
    is_plain: bool
    is_users: bool
    inherits_stdlib_pickle: bool
    reader: Callable[[Any, Any], Any] | None
    rule: Rule

    @property
    def views(self) -> Sequence[tuple[Callable[[Any], Any], bool]]: ...

    def whole(self, walk: Walker, obj: object) -> Parts: ...

    def columns(self, walk: Walker) -> Callable[[list[Any]], Any] | None: ...


class Walker(Protocol):
    """What a rule may ask of the walk that calls it. `walk.Walk` implements and explains each member."""

    facts: Facts
    is_watched: bool
    nodes: list[Node]
    current: Node

    @property
    def uses(self) -> frozenset[Use] | None: ...

    def again(self) -> None: ...

    def decide(self, ask: Callable[[], T]) -> T: ...

    def decide_once(self, ask: Callable[..., bool], *details: Hashable) -> bool: ...

    def may_be_table(self) -> bool: ...

    def once(self, key: Hashable, make: Callable[[], T]) -> T: ...

    def plan(self, cls: type) -> Planned: ...


class Narrowed:
    """A part, together with the only ways in which the user's code uses it.

    A rule puts this wrapper in its content in the part's place. The walk unwraps it and sets `Node.uses`.
    """

    __slots__ = ("obj", "uses")

    def __init__(self, obj: Any, uses: frozenset[Use]) -> None:
        self.obj = obj
        self.uses = uses


class Reference:
    """The base class for things that need a node but aren't objects of the user's: a global, a package, a source file.

    A rule puts a reference in its content like any other part. The walk then asks the reference to describe itself.
    """

    __slots__ = ()

    def place(self) -> Hashable:
        """Return a value that is equal for the reference to the same thing in another walk."""
        return id(self)

    def describe(self, walk: Walker) -> Parts:
        raise NotImplementedError


def place_of(obj: Any) -> Hashable:
    """Return the value by which the nodes of two walks are matched: an object's id, or a reference's place."""
    if issubclass(type(obj), Reference):
        reference: Reference = obj
        return reference.place()
    return id(obj)


class DescribedLast(Reference):
    """A reference whose parts depend on all that the user's code names, so that the walk leaves it until the end."""

    __slots__ = ()


class Named(Reference):
    """A root for several objects that make one key together, such as a function and its arguments.

    ``name`` starts each path. ``narrow`` returns replacements for some of the ``fields``, as `Narrowed` parts.
    """

    __slots__ = ("fields", "name", "narrow")

    def __init__(self, name: str, fields: dict[str, Any], narrow: Callable[[Walker], dict[str, Any]]) -> None:
        self.name = name
        self.fields = fields
        self.narrow = narrow

    def describe(self, walk: Walker) -> Parts:
        walk.facts.mention(self.fields.values())
        return Parts("named", FIELDS, {**self.fields, **self.narrow(walk)})


def root_name(obj: object) -> str:
    """Return the start of a path: the name of a function, class or module, or else the name of the object's type."""
    if type(obj) is Named:
        return obj.name
    if issubclass(type(obj), type) or type(obj).__name__ in ("function", "method", "module"):
        return str(getattr(obj, "__name__", "obj"))
    return str(type(obj).__name__)


def is_mutable(obj: Any, depth: int = _TUPLE_DEPTH) -> bool:
    """Whether an object is data that can change, so that it matters whether two equal ones are the same object.

    A type is taken to be immutable if it hashes by value and has no item assignment. A tuple is mutable if one of its
    items is. Classes, functions and modules aren't data.
    """
    cls = type(obj)
    if issubclass(cls, tuple):
        return depth > 0 and any(is_mutable(item, depth - 1) for item in obj)
    if issubclass(cls, (type, FunctionType, ModuleType, Reference, type(None))):
        return False
    hash_method = member(cls, "__hash__")  # getattr would show in a mock's list of calls
    return hash_method is None or hash_method is object.__hash__ or member(cls, "__setitem__") is not ABSENT
