"""The walk: turning an object, and all that it holds, into the graph of `graph.Node`s.

The walk takes a node from its agenda, has the plan of the object's type describe it, and puts the parts that it hasn't
met on the agenda. That is a loop and not a recursion, so data may be of any depth.

One pass isn't always enough, because what counts of an object depends on the user's code, and the walk may meet the
object before the code. Say that a shim drops ``tokenizer.name_or_path`` as noise, and the walk later reaches a helper
that reads that field. So a rule asks each such question through `Walk.decide`. At the end of a pass the walk asks all
the questions again, and if an answer has changed, it makes another pass with the `Facts` that it has gathered.
"""

from __future__ import annotations

import marshal
from collections import Counter, deque
from functools import partial
from time import monotonic
from traceback import walk_tb
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, Hashable, NamedTuple, TypeVar

from .._base import forks
from .._base.errors import ShimsError, cause_of, type_name
from .._declare import per_fingerprint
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
    MARSHAL_VERSION,
    SCALARS,
    TABLE,
    UNORDERED,
    DescribedLast,
    Narrowed,
    Node,
    Parts,
    Reference,
)
from .missing_lines import MissingLines
from .plans import Plan, plan_of
from .values import objects
from .values.running import LRU_CACHE

if TYPE_CHECKING:
    from .bytecode.flow import Use

T = TypeVar("T")
W = TypeVar("W", bound="Walk")

_TEXT = frozenset({str, bytes})
_ALWAYS_INLINE = SCALARS - _TEXT
_LONGEST_INLINE = 1024  # longer text gets a node, so that it is hashed once however often it is used
_GAP = ...  # stands for a child in a node's head; no scalar is marshalled like it
_CODE = frozenset({FunctionType, MethodType, ModuleType, partial, property, staticmethod, classmethod})
_CALLABLES = (FunctionType, MethodType, partial, LRU_CACHE)
_NARROWING_PASSES = 30  # if new uses still turn up after so many passes, everything counts whole
_MOST_PASSES = 2 * _NARROWING_PASSES


def is_inline(value: Any) -> bool:
    """Whether a part is a small scalar, which is hashed within its holder's node and gets no node of its own."""
    return type(value) in _ALWAYS_INLINE or (type(value) in _TEXT and len(value) <= _LONGEST_INLINE)


class Unreadable(NamedTuple):
    """An object that couldn't be described, with the exception that was raised."""

    node: Node
    error: Exception


class _LateUses(NamedTuple):
    """The uses of an object, some of which turned up only after it was described. The next pass starts with them."""

    obj: object  # kept alive, so that its id stays its own
    uses: frozenset[Use] | None


class _Agenda:
    """The nodes of one pass, and three queues of those that are still to be described.

    Code goes first, because it decides what counts of the data, which is slow to read. Each queue is first in, first
    out, so that an object is reached by a short path, which is the one that an error shows.
    """

    __slots__ = ("code", "data", "last", "node_by_id")

    def __init__(self, root: Node) -> None:
        self.node_by_id = {id(root.obj): root}
        self.code = deque([root])  # also narrowed objects, which lead to their methods
        self.data: deque[Node] = deque()
        self.last: deque[Node] = deque()  # each is a `DescribedLast`


class Walk:
    """The graph of one object. Entering the ``with`` block builds the graph, and leaving it empties the nodes.

    - ``nodes`` lists the nodes in the order in which they were met, so the root is first and a parent precedes its
      child.
    - ``facts`` has what the user's code names.
    - ``failures`` lists the objects that couldn't be described, if the walk is to keep going.
    - ``is_watched`` is true in the subclass for a step. A step's record covers the files and modules that the code
      turns out to read, so the key needn't.

    A subclass may also override `describe` and `may_be_table`.
    """

    is_watched = False
    current: Node  # the node that is being described

    def __init__(self, obj: Any, *, keep_going: bool = False, whole: bool = False) -> None:
        """Prepare to walk ``obj``.

        With ``keep_going``, an object that can't be described counts by its class and is added to ``failures``, instead
        of raising `ShimsError`. If ``obj`` is a function, it counts only by what a call does, unless ``whole`` is set.
        """
        activation.declare_loaded()
        self.obj = obj
        self.facts = Facts()
        self.nodes: list[Node] = []
        self.failures: list[Unreadable] = []
        self._keep_going = keep_going
        self._is_root_called = type(obj) in _CALLABLES and not whole
        # These last from one pass to the next, like the facts.
        self._plan_by_id: dict[int, Plan] = {}
        self._made_once: dict[Hashable, Any] = {}
        self._late_uses_by_id: dict[int, _LateUses] = {}
        # These belong to one pass.
        self._may_narrow = True
        self._is_outdated = False
        self._decisions: list[tuple[Callable[[], object], object]] = []  # (question, answer)
        self._answers: dict[Hashable, bool] = {}  # of `decide_once`

    def __enter__(self: W) -> W:
        forks.must_wait.__enter__()
        token = per_fingerprint.results.set({})
        try:
            for passes_made in range(_MOST_PASSES):
                self._may_narrow = passes_made < _NARROWING_PASSES
                self._make_pass()
                if not self._is_outdated and all(ask() == answer for ask, answer in self._decisions):
                    return self
            raise failure(self.nodes[0], ShimsError("it is different each time it is read. Give it a shims.identity."))
        except BaseException:
            self.__exit__()
            raise
        finally:
            per_fingerprint.results.reset(token)

    def __exit__(self, *error: object) -> None:
        """Let go of the user's objects at once.

        Nodes refer to each other, so only the garbage collector would free them. Until it did, a node's memoryview of a
        bytearray would stop that bytearray from growing.
        """
        self._discard_pass()
        self._made_once = {}
        self._late_uses_by_id = {}
        self.facts.ignored = {}
        forks.must_wait.__exit__()

    def first_failure(self) -> ShimsError | None:
        """Return the error to report for a walk that kept going, if any. A fault of our own comes before all others."""
        if not self.failures:
            return None
        faults = [unreadable for unreadable in self.failures if fault_behind(unreadable.error)]
        first = (faults or self.failures)[0]
        return failure(first.node, first.error)

    # What rules ask of the walk; see `graph.Walker`.

    @property
    def uses(self) -> frozenset[Use] | None:
        """All the uses of the object that is being described, or None if it may be used in any way."""
        uses = self.current.uses
        if uses is None or self.decide(self.facts.sees_frames):
            return None
        return uses

    def decide(self, ask: Callable[[], T]) -> T:
        """Return ``ask()``, a question about the facts. If the answer has changed by the end, the walk runs again."""
        answer = ask()
        self._decisions.append((ask, answer))
        return answer

    def decide_once(self, ask: Callable[..., bool], *details: Hashable) -> bool:
        """Decide ``ask(facts, *details)`` once in each pass. This is for a question that many objects raise."""
        answer = self._answers.get((ask, details))
        if answer is None:
            answer = self._answers[ask, details] = self.decide(partial(ask, self.facts, *details))
        return answer

    def again(self) -> None:
        """Ask for another pass, because something that is already described may have to be described differently."""
        self._is_outdated = True

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return ``make()``, which is called only once for each ``key`` in all the passes of this walk."""
        if key not in self._made_once:
            self._made_once[key] = make()
        made: T = self._made_once[key]
        return made

    def plan(self, cls: type) -> Plan:
        """Return the plan by which instances of a class are described."""
        # Plans are kept by id, because a metaclass may make classes unhashable, or equal to each other.
        plan = self._plan_by_id.get(id(cls))
        if plan is None:
            plan = self._plan_by_id[id(cls)] = plan_of(cls)
        return plan

    def may_be_table(self) -> bool:
        """Whether the container that is being described may become a table, if it is large enough."""
        return True

    def describe(self, plan: Plan, obj: object) -> Parts:
        """Return the parts of one object, given the plan of its type."""
        return plan.describe(self, obj)

    # One pass.

    def _make_pass(self) -> None:
        """Build the graph from the root. A pass that is known to be outdated still reads the code, but no more data."""
        self._discard_pass()
        self._is_outdated = False
        self._watchdog = endless.Watchdog()
        root = Node(self.obj, None, 0)
        if self._is_root_called:
            root.uses = self._with_late_uses(self.obj, CALLED)
        self.nodes = [root]
        agenda = _Agenda(root)
        code, data, last = agenda.code, agenda.data, agenda.last
        while code or ((data or last) and not self._is_outdated):
            node = (code or data or last).popleft()
            parts = node.parts = self._parts_of(node)
            node.children = []
            if parts.style is BUFFER:
                node.head = marshal.dumps((parts.kind, None), MARSHAL_VERSION)
            elif parts.style is FLAT:
                node.head = marshal.dumps((parts.kind, parts.content), MARSHAL_VERSION)
            elif parts.style is TABLE:
                node.head = marshal.dumps((parts.kind, parts.table.digest, len(parts.content)), MARSHAL_VERSION)
                self._add_holes(node, agenda)
            elif parts.style is FIELDS or parts.style is KEYS:
                values = self._add_children(node, list(parts.content.values()), agenda)
                labels = list(parts.content)
                if parts.hashed_as:
                    labels = [parts.hashed_as.get(label, label) for label in labels]
                node.head = marshal.dumps((parts.kind, labels, values), MARSHAL_VERSION)
            else:
                values = self._add_children(node, list(parts.content), agenda)
                node.head = marshal.dumps((parts.kind, None, values), MARSHAL_VERSION)

    def _discard_pass(self) -> None:
        for node in self.nodes:
            node.obj = node.parts = node.children = node.uses = None  # type: ignore[assignment]
        self.nodes = []
        self.failures = []
        self._decisions = []
        self._answers = {}

    def _parts_of(self, node: Node) -> Parts:
        """Describe a node's object. If that fails, return a substitute, or raise an error that has the node's path."""
        plan = self.plan(type(node.obj))
        self.current = node
        try:
            if monotonic() > self._watchdog.due:
                self._watchdog.check(self, node)
            return self.describe(plan, node.obj)
        except endless.Endless as error:
            raise failure(node, error) from None
        except Exception as error:
            # What a shim refuses or fails on is known to matter, so the code that made it is no substitute for it.
            if not plan.views and not isinstance(error, ShimsError):
                substitute = variables.of_unreadable(self, node)
                if substitute is not None:
                    return substitute
            if not self._keep_going:
                raise failure(node, error) from error
            self.failures.append(Unreadable(node, error))
            return Parts("unreadable", FIELDS, {"__class__": type(node.obj)})

    def _add_children(self, node: Node, values: list[Any], agenda: _Agenda) -> list[Any]:
        """Make a child of each of a node's values that isn't inline. Return the list, with a gap in each such place.

        The loop runs for each part of each object, so it calls as few functions as it can, and spells `is_inline` out.
        """
        may_inline = node.parts.style is not UNORDERED  # the head has an order, and a set's members don't
        for index, value in enumerate(values):
            cls = type(value)
            if (cls in _ALWAYS_INLINE or (cls in _TEXT and len(value) <= _LONGEST_INLINE)) and may_inline:
                continue
            uses = None
            if cls is Narrowed:
                if self._may_narrow:
                    uses = value.uses
                value = value.obj
                cls = type(value)
            child = agenda.node_by_id.get(id(value))
            if child is None:
                child = agenda.node_by_id[id(value)] = Node(value, node, index)
                self.nodes.append(child)
                if uses is not None:
                    child.uses = self._with_late_uses(value, uses)
                if child.uses is None and cls not in _CODE and not issubclass(cls, (type, Reference)):
                    agenda.data.append(child)
                elif issubclass(cls, DescribedLast):
                    agenda.last.append(child)
                else:
                    agenda.code.append(child)
            else:
                child.is_shared = True
                if child.uses is not None:
                    self._add_uses(child, uses)
            node.children.append(child)
            values[index] = _GAP
        return values

    def _add_holes(self, node: Node, agenda: _Agenda) -> None:
        """Make a child of each hole of a table. A million holes may be one object, so this loops over distinct ids."""
        holes = node.parts.content
        hole_ids = list(map(id, holes))
        for index, (hole_id, times_held) in zip(_first_occurrences(hole_ids), Counter(hole_ids).items()):
            child = agenda.node_by_id.get(hole_id)
            if child is None:
                child = agenda.node_by_id[hole_id] = Node(holes[index], node, index)
                self.nodes.append(child)
                child.is_shared = times_held > 1
                if type(child.obj) in _CODE or issubclass(type(child.obj), type):
                    agenda.code.append(child)
                else:
                    agenda.data.append(child)
            else:
                child.is_shared = True
                self._add_uses(child, None)
        node.children = list(map(agenda.node_by_id.__getitem__, hole_ids))

    def _add_uses(self, node: Node, uses: frozenset[Use] | None) -> None:
        """Add the uses that one more holder makes of an object. None is any use, and makes the object count whole."""
        if node.uses is None:
            return
        if uses is None:
            node.uses = None
        elif uses <= node.uses:
            return
        else:
            node.uses = node.uses | uses
        is_described = hasattr(node, "parts")
        if is_described:
            self._late_uses_by_id[id(node.obj)] = _LateUses(node.obj, node.uses)
            self._is_outdated = True

    def _with_late_uses(self, obj: object, uses: frozenset[Use]) -> frozenset[Use] | None:
        """Return the uses of a newly met object, together with those that earlier passes found too late."""
        late = self._late_uses_by_id.get(id(obj))
        if late is None:
            return uses
        return None if late.uses is None else late.uses | uses


def _first_occurrences(ids: list[int]) -> list[int]:
    """Return the index at which each distinct id first occurs: ``[7, 7, 9, 7]`` gives ``[0, 2]``."""
    # Going backwards, the last index that is stored for an id is its first.
    first_index_by_id = dict(zip(reversed(ids), reversed(range(len(ids)))))
    return sorted(first_index_by_id.values())


def failure(node: Node, error: Exception) -> ShimsError:
    """Return the user's error for an object that can't be read, with its path, its type, the cause and the fix."""
    text = MissingLines(node.ancestors()).added_to(advice(error), node.path())
    refusal = ShimsError(f"cannot fingerprint {node.path()} ({type_name(type(node.obj))}): {text}")
    refusal.__cause__ = error
    return refusal


def advice(error: Exception) -> str:
    """Return the cause of a failure and how to fix it. A `ShimsError` already says both."""
    if isinstance(error, ShimsError):
        return str(error)
    return (
        f"{cause_of(error)}\nCreate it inside the function, leave it out with shims.ignore if it doesn't change "
        "the result, or describe its type with shims.recipe."
    )


def fault_behind(error: BaseException) -> BaseException | None:
    """Return the exception behind a failure if it is a fault in our own code, and None if the object is the cause.

    A shim refuses an object with a `ShimsError`, and a built-in rule with a `TypeError`, as pickle does. The object's
    own pickle methods may raise anything, so they are recognized by the traceback.
    """
    while isinstance(error, ShimsError) and error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, (ShimsError, TypeError)):
        return None
    if any(frame.f_code == objects.own_pickle.__code__ for frame, _ in walk_tb(error.__traceback__)):
        return None
    return error
