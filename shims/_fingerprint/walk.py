"""The walk over an object graph. It is a loop, so depth is no limit."""

from __future__ import annotations

import marshal
from collections import Counter, deque
from functools import partial
from time import monotonic
from traceback import walk_tb
from types import FunctionType, MethodType, ModuleType
from typing import Any, Callable, Hashable, Iterable, TypeVar

from .._base import forks
from .._base.errors import ShimsError, cause_of, type_name
from .._registry import activation
from . import endless
from .code import variables
from .code.narrowing import CALLED
from .facts import Facts
from .graph import (
    BUFFER,
    FIELDS,
    FLAT,
    KEYS,
    SCALARS,
    TABLE,
    UNORDERED,
    DescribedLast,
    Narrowed,
    Node,
    Parts,
    Reference,
)
from .plans import Plan
from .values import objects
from .values.running import LRU_CACHE

T = TypeVar("T")
W = TypeVar("W", bound="Walk")

_TEXT = frozenset({str, bytes})
_ATOMS = SCALARS - _TEXT
_CODE = frozenset({FunctionType, MethodType, ModuleType, partial, property, staticmethod, classmethod})
_INLINE = 1024  # longer text gets a node, so that it is hashed once however often it is used
_NARROW_RUNS = 30  # if new uses still turn up after these, everything counts whole


def is_inline(value: Any) -> bool:
    return type(value) in _ATOMS or (type(value) in _TEXT and len(value) <= _INLINE)


class Walk:
    """The graph of one object, for the length of a ``with`` block.

    What counts can depend on code that is met later: a dropped field that some helper names, say. So each such
    decision is recorded, and if one is outdated by the end, the walk runs again.
    """

    is_watched = False  # whether a step's record covers the files and modules that the code turns out to read

    def __init__(self, obj: Any, *, keep_going: bool = False, whole: bool = False) -> None:
        """A function or method is taken to be called, unless it is to count ``whole``."""
        activation.declare_loaded()
        self.obj = obj
        self._root_uses = CALLED if type(obj) in (FunctionType, MethodType, partial, LRU_CACHE) and not whole else None
        self._uses: dict[int, tuple[Any, frozenset[Any] | None]] = {}  # those found late, for the next run
        self._is_outdated = False
        self.facts = Facts()
        self.nodes: list[Node] = []  # the root first
        self.failures: list[tuple[Node, Exception]] = []
        self._keep_going = keep_going
        self._plans: dict[type, Plan] = {}
        self._made: dict[Hashable, Any] = {}
        self._decisions: list[tuple[Callable[[], Any], Any]] = []

    def __enter__(self: W) -> W:
        forks.must_wait.__enter__()
        try:
            for run in range(2 * _NARROW_RUNS):
                self._may_narrow = run < _NARROW_RUNS
                self._run()
                if not self._is_outdated and all(ask() == answer for ask, answer in self._decisions):
                    return self
            raise failure(self.nodes[0], ShimsError("it is different each time it is read. Give it a shims.identity."))
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        """Let go of everything now: left to the garbage collector, a view of a bytearray would stop it growing."""
        self._clear()
        self._made, self._uses, self.facts.ignored = {}, {}, {}
        forks.must_wait.__exit__()

    def _clear(self) -> None:
        for node in self.nodes:
            node.obj = node.parts = node.kids = node.uses = None  # type: ignore[assignment]
        self.nodes, self.failures, self._decisions = [], [], []

    def decide(self, ask: Callable[[], T]) -> T:
        """``ask()``, which depends on the facts, and is asked again when they are complete."""
        answer = ask()
        self._decisions.append((ask, answer))
        return answer

    def again(self) -> None:
        self._is_outdated = True

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """One ``make()`` for each key, for the length of this fingerprint."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]  # type: ignore[no-any-return]

    def plan(self, cls: type) -> Plan:
        # By id: a metaclass may make classes unhashable, or equal to each other.
        key: Any = id(cls)
        plan = self._plans.get(key)
        if plan is None:
            plan = self._plans[key] = Plan(cls)
        return plan

    def is_inside(self, classes: Iterable[type]) -> bool:
        """Whether the object that is being described was reached through an instance of one of these."""
        return any(issubclass(type(node.obj), tuple(classes)) for node in self._current.ancestors())

    def is_inside_shim(self) -> bool:
        return self._current.in_shim

    def is_held_by_shim(self) -> bool:
        """Whether that is so with no function or object of the user's in between."""
        for node in self._current.ancestors():
            if node.parts.kind == "function" or self.plan(type(node.obj)).is_users:
                return False
            if node.parts.shim is not None:
                return True
        return False

    def may_be_table(self) -> bool:
        return True

    def describe(self, plan: Plan, obj: Any) -> Parts:
        return plan.describe(self, obj)

    @property
    def uses(self) -> frozenset[Any] | None:
        """All the uses of the object that is being described; None if there may be others."""
        uses = self._current.uses
        return None if uses is None or self.decide(self.facts.sees_frames) else uses

    def first_failure(self) -> ShimsError | None:
        """Of a walk that kept going. A fault of our own comes before all others."""
        ours = [(node, error) for node, error in self.failures if fault_behind(error)]
        return failure(*(ours or self.failures)[0]) if self.failures else None

    def _run(self) -> None:
        root = Node(self.obj, None, 0)
        self._clear()
        self.nodes, self._is_outdated = [root], False
        root.uses = self._root_uses and self._with_known(self.obj, self._root_uses)
        seen, self._guard = {id(self.obj): root}, endless.Guard()
        # Code first: it decides what counts of the data, which is slow to read. Otherwise breadth first, so that errors
        # give a short path.
        code = deque([root])
        data: deque[Node] = deque()
        late: deque[Node] = deque()
        while code or ((data or late) and not self._is_outdated):
            node = (code or data or late).popleft()
            parts = node.parts = self._describe(node)
            style, content = parts.style, parts.content
            kids = node.kids = []
            if style is BUFFER or style is FLAT:
                node.head = marshal.dumps((parts.kind, content if style is FLAT else None), 2)
                continue
            if style is TABLE:
                node.head = marshal.dumps((parts.kind, parts.table.digest, len(content)), 2)
                self._add_holes(node, seen, code, data)
                continue
            labelled = style is FIELDS or style is KEYS
            values = list(content.values() if labelled else content)
            for index, value in enumerate(values):
                kind, uses = type(value), None
                if (kind in _ATOMS or (kind in _TEXT and len(value) <= _INLINE)) and style is not UNORDERED:
                    continue
                if kind is Narrowed:
                    value, uses, kind = value.obj, value.uses if self._may_narrow else None, type(value.obj)
                kid = seen.get(id(value))
                if kid is None:
                    kid = seen[id(value)] = Node(value, node, index)
                    self.nodes.append(kid)
                    if uses is not None:
                        kid.uses = self._with_known(value, uses)
                    if kid.uses is not None or kind in _CODE or issubclass(kind, (type, Reference)):
                        (late if issubclass(kind, DescribedLast) else code).append(kid)
                    else:
                        data.append(kid)
                else:
                    kid.shared = True
                    if kid.uses is not None and not (uses is not None and uses <= kid.uses):
                        self._widen(kid, uses)
                kids.append(kid)
                values[index] = ...
            labels = list(content) if labelled else None
            if labels and parts.hashed_as:
                labels = list(map(parts.hashed_as.get, labels, labels))
            # Version 2 of marshal has no back-references, so equal strings give equal bytes.
            node.head = marshal.dumps((parts.kind, labels, values), 2)

    def _add_holes(self, node: Node, seen: dict[int, Node], code: deque[Node], data: deque[Node]) -> None:
        """As the loop above, but a million may be one and the same."""
        holes = node.parts.content
        ids = list(map(id, holes))
        for index, (key, times) in zip(_first_places(ids), Counter(ids).items()):
            kid = seen.get(key)
            if kid is None:
                kid = seen[key] = Node(holes[index], node, index)
                self.nodes.append(kid)
                kid.shared = times > 1
                (code if type(kid.obj) in _CODE or issubclass(type(kid.obj), type) else data).append(kid)
            else:
                kid.shared = True
                if kid.uses is not None:
                    self._widen(kid, None)
        node.kids = list(map(seen.__getitem__, ids))

    def _with_known(self, obj: Any, uses: frozenset[Any]) -> frozenset[Any] | None:
        known = self._uses.get(id(obj), (obj, uses))[1]
        return None if known is None else known | uses

    def _widen(self, node: Node, uses: frozenset[Any] | None) -> None:
        node.uses = None if uses is None or node.uses is None else node.uses | uses
        if hasattr(node, "parts"):  # described already
            self._uses[id(node.obj)], self._is_outdated = (node.obj, node.uses), True

    def _describe(self, node: Node) -> Parts:
        plan, self._current = self.plan(type(node.obj)), node
        try:
            if monotonic() > self._guard.due:
                self._guard.check(self, node)
            return self.describe(plan, node.obj)
        except endless.Endless as error:
            raise failure(node, error) from None
        except Exception as error:
            # A shim's refusal or failure gets no exception: the object is known to matter.
            parts = None if plan.views or isinstance(error, ShimsError) else variables.of_unreadable(self, node)
            if parts is not None:
                return parts
            if not self._keep_going:
                raise failure(node, error) from error
            self.failures.append((node, error))
            return Parts("unreadable", FIELDS, {"__class__": type(node.obj)})


def _first_places(ids: list[int]) -> list[int]:
    return sorted(dict(zip(reversed(ids), reversed(range(len(ids))))).values())


def failure(node: Node, error: Exception, verb: str = "fingerprint") -> ShimsError:
    found = ShimsError(f"cannot {verb} {node.path()} ({type_name(type(node.obj))}): {advice(error)}")
    found.__cause__ = error
    return found


def fault_behind(error: BaseException) -> BaseException | None:
    """The exception of our own code that a failure comes from. None if the object is the cause.

    A shim refuses an object with a `ShimsError`, a built-in rule with a `TypeError` as pickle does, and the object's
    own pickle in any way.
    """
    while isinstance(error, ShimsError) and error.__cause__ is not None:
        error = error.__cause__
    codes = [frame.f_code for frame, _ in walk_tb(error.__traceback__)]
    is_objects = isinstance(error, (ShimsError, TypeError, endless.Endless)) or objects.own_pickle.__code__ in codes
    return None if is_objects else error


def advice(error: Exception) -> str:
    if isinstance(error, ShimsError):
        return str(error)
    return (
        f"{cause_of(error)}\nCreate it inside the function, leave it out with shims.ignore if it doesn't change "
        "the result, or describe its type with shims.recipe."
    )
