"""`shims.diff`: the deepest places where the fingerprints of two objects differ.

Both objects are outlined, and the two outlines are followed from their roots together. Where two parts have equal
digests, all below them is equal. Where they don't, their children are paired by segment, and the search goes on into
the pairs that differ. So a changed leaf is reported once, and its ancestors are not::

    >>> diff({"model": {"size": 1}, "tags": [1]}, {"model": {"size": 2}, "tags": [1, 2], "new": 0})
    dict['new']: added
    dict['model']['size']: value differs
    dict['tags']: length differs: 1 -> 2

The words of a difference come from two places. `_difference_as_a_whole` is asked first, for types and lengths.
`_compare_children` words all else. `misses` parses the paths, and looks for the words `VALUE_DIFFERS`.
"""

from __future__ import annotations

from collections import deque
from typing import Iterator, List, NamedTuple

from .._fingerprint.code.narrowing import UNREAD_WHY
from .explanation import Explanation, of_object
from .outline import ENVIRONMENT_PREFIX, SHARING_SEGMENT, Child, Children, Part, own_children
from .render import at_most, printable

VALUE_DIFFERS = "value differs"
_CODE_CHANGED = "code changed"
_TEXT_CHANGED = "its text changed, which counts for joblib even in a comment"

_MAX_SHOWN = 20
_MAX_PATH_LENGTH = 400
_KEPT_AT_EACH_END = 150  # characters of a longer path

_CODE = ".<code>"
_NAMES = ".<names>"  # those of a function's variables whose names count
_VARIABLES = (".<globals>.", ".<closure>.")
_MEMBER = ".<member>"  # the segment for any member of a set. A set of scalars lists no members.
# Fields that are their owner's very content, so a difference in one is reported at the owner, in these words.
_CONTENT_FIELDS = {
    ".<data>": "values differ",
    ".<json>": "vocabulary or steps differ",
    ".<content>": "file content differs",
    ".<shape>": "shape differs",
    _CODE: _CODE_CHANGED,
    ".<source>": _TEXT_CHANGED,
    ".<stale>": "edited since it was imported",
}


class Difference(NamedTuple):
    """One place where two fingerprints differ."""

    where: str  # a path, a package's name, a function with its file, or "$" and an environment variable
    what: str

    def __str__(self) -> str:
        return printable(f"{self.where}: {self.what}")


class Differences(List[Difference]):
    """A list that prints one difference a line, up to a screenful."""

    def __repr__(self) -> str:
        return "\n".join(at_most(list(map(str, self)), _MAX_SHOWN)) or "no differences"


def diff(a: object, b: object) -> Differences:
    """Where the fingerprints of two objects differ; empty if they don't. Either may be an `Explanation`."""
    old = _explained(a)
    new = _explained(b)
    comparison = _Comparison(old.parts, new.parts)
    differences = Differences(dict.fromkeys(comparison.differences(new.name)))
    if any(difference.what == _CODE_CHANGED for difference in differences):
        differences = Differences(each for each in differences if each not in comparison.effects_of_new_code)
    unreadable = [problem.path for problem in (*old.problems, *new.problems) if "fingerprint" in problem.fails_in]
    for path in dict.fromkeys(unreadable):
        differences.append(Difference(path, "can't be read, so may differ"))
    if not differences and old.fingerprint != new.fingerprint:
        differences.append(Difference(new.name, "differs"))
    return differences


def _explained(obj: object) -> Explanation:
    if type(obj) is Explanation:
        return obj
    return of_object(obj)


class _Comparison:
    """One search through two outlines, breadth first."""

    def __init__(self, old_parts: list[Part], new_parts: list[Part]) -> None:
        self._old_parts = old_parts
        self._new_parts = new_parts
        # The differences that an edit of some code explains, such as a field of a config that only the new code reads.
        self.effects_of_new_code: set[Difference] = set()
        self._queue: deque[tuple[Part, Part, str]] = deque()  # an old part, a new part, and the path to both
        self._queued: set[tuple[int, int]] = set()  # pairs of positions. Outlines have cycles and shared parts.

    def differences(self, root_name: str) -> Iterator[Difference]:
        """Each difference, nearest the root first. The same one may come more than once."""
        yield from _compare_environment_and_sharing(self._old_parts[0], self._new_parts[0], root_name)
        self._enqueue(0, 0, root_name)
        while self._queue:
            old, new, path = self._queue.popleft()
            if old.digest == new.digest:
                continue
            difference = _difference_as_a_whole(old, new, path)
            if difference is None:
                yield from self._compare_children(old, new, path)
            else:
                yield difference

    def _enqueue(self, old_position: int, new_position: int, path: str) -> None:
        if (old_position, new_position) not in self._queued:
            self._queued.add((old_position, new_position))
            self._queue.append((self._old_parts[old_position], self._new_parts[new_position], path))

    def _compare_children(self, old: Part, new: Part, path: str) -> Iterator[Difference]:
        """Report what differs directly in two parts whose digests differ, and queue the children to look into."""
        old_children = own_children(old)
        new_children = own_children(new)
        if any(segment.startswith(_MEMBER) for segment in old_children):
            # A set's members have no names to pair them by. Only if exactly one was replaced is there a pair.
            removed = _members_missing_from(self._old_parts, old_children, self._new_parts, new_children)
            added = _members_missing_from(self._new_parts, new_children, self._old_parts, old_children)
            if len(removed) != 1 or len(added) != 1:
                yield Difference(path, "members differ")
                return
            old_children = {_MEMBER: removed[0]}
            new_children = {_MEMBER: added[0]}

        code_changed = old_children.get(_CODE) != new_children.get(_CODE)
        if old.kind == new.kind == "function" and not code_changed:
            old_children = _with_new_names(old_children, new_children)
        any_child_differs = False
        for segment in {**old_children, **new_children}:
            old_child = old_children.get(segment)
            new_child = new_children.get(segment)
            if _digest_of(self._old_parts, old_child) == _digest_of(self._new_parts, new_child):
                continue
            any_child_differs = True
            in_content = _difference_in_content(new, path, segment)
            if in_content is not None:
                if in_content.what == _TEXT_CHANGED:
                    self.effects_of_new_code.add(in_content)
                yield in_content
            elif isinstance(old_child, int) and isinstance(new_child, int):
                self._enqueue(old_child, new_child, _shortened(path + segment))
            elif segment == _NAMES and not code_changed:
                yield Difference(new.note, "it uses another variable or builtin")
            elif not (code_changed and _follows_from_new_code(segment, old_child, new_child)):
                difference = Difference(path + segment, _what_happened(old_child, new_child))
                if (old_child is None and _is_unread(old, segment)) or (new_child is None and _is_unread(new, segment)):
                    self.effects_of_new_code.add(difference)
                yield difference

        if code_changed:
            return
        if old_children.keys() == new_children.keys() and list(old_children) != list(new_children):
            yield Difference(path, "order differs")
        elif not any_child_differs:  # the difference is in a flat container, or in entries that the outline omits
            yield Difference(path, "values differ")


def _digest_of(parts: list[Part], child: Child | None) -> str | None:
    return parts[child].digest if isinstance(child, int) else child


def _with_new_names(old: Children, new: Children) -> Children:
    """A function's old children, with each variable under its new name, for code that is otherwise the same.

    A variable that has been renamed keeps its place in the key, and so among the children.
    """
    if len(old) != len(new) or _NAMES not in new or old.get(_NAMES) != new[_NAMES]:
        return old
    return {
        new_segment if old_segment.startswith(_VARIABLES) and new_segment.startswith(_VARIABLES) else old_segment: child
        for (old_segment, child), new_segment in zip(old.items(), new)
    }


def _members_missing_from(
    parts: list[Part], members: Children, other_parts: list[Part], other_members: Children
) -> list[Child]:
    """The members of one set that the other set lacks. Each set comes with its outline."""
    other_digests = {_digest_of(other_parts, member) for member in other_members.values()}
    return [member for member in members.values() if _digest_of(parts, member) not in other_digests]


def _difference_in_content(owner: Part, path: str, segment: str) -> Difference | None:
    """How to report that the owner's child at ``segment`` differs, if that child is one of `_CONTENT_FIELDS`."""
    for field, what in _CONTENT_FIELDS.items():
        if not segment.endswith(field):
            continue
        if owner.kind == "file":
            what = f"{what} ({owner.note})"
        if segment == _CODE and owner.note:  # a function goes by its name and file, wherever it was reached
            return Difference(owner.note, what)
        return Difference(path + segment[: -len(field)], what)
    return None


def _follows_from_new_code(segment: str, old_child: Child | None, new_child: Child | None) -> bool:
    """Whether a difference in a function is to be expected once its code has changed, as a new global is."""
    return old_child is None or new_child is None or segment in (".__doc__", ".__name__", _NAMES, ".<keywords>")


def _is_unread(owner: Part, segment: str) -> bool:
    """Whether the owner has this field, which is left out of its fingerprint as no code reads it."""
    return owner.left_out.get(segment.strip(".[']")) == UNREAD_WHY


def _what_happened(old_child: Child | None, new_child: Child | None) -> str:
    if old_child is None:
        return "added"
    if new_child is None:
        return "removed"
    return VALUE_DIFFERS


def _shortened(path: str) -> str:
    if len(path) <= _MAX_PATH_LENGTH:
        return path
    return f"{path[:_KEPT_AT_EACH_END]}...{path[-_KEPT_AT_EACH_END:]}"


def _difference_as_a_whole(old: Part, new: Part, path: str) -> Difference | None:
    """A difference between two parts that makes it pointless to compare their children, if there is one."""
    if old.kind == new.kind == "package":
        return _difference_in_package(old, new, path)
    if old.type != new.type:
        return Difference(path, f"type differs: {old.type} -> {new.type}")
    if old.note != new.note and ("installed" in old.kind or "installed" in new.kind):  # another function or class
        return Difference(path, f"{old.note or old.kind} -> {new.note or new.kind}")
    if old.count and new.count and old.count != new.count:
        # Where both list their children by name, the names that were added or removed say more than the lengths.
        has_named_children = old.kind not in ("list", "tuple") and old.children and new.children
        if not has_named_children:
            return Difference(path, f"length differs: {old.count:,} -> {new.count:,}")
    return None


def _difference_in_package(old: Part, new: Part, path: str) -> Difference | None:
    """None if the package itself is the same. The difference is then in a child: a package that this one needs."""
    old_name, _, old_version = old.note.partition(" ")
    new_name, _, new_version = new.note.partition(" ")
    if old_name != new_name:
        return Difference(path, f"{old.note} -> {new.note}")
    if old_version != new_version:
        return Difference(old_name, f"{old_version} -> {new_version}")
    if old.children.get(".files") != new.children.get(".files"):
        return Difference(old_name, "its installed files changed")
    return None


def _compare_environment_and_sharing(old_root: Part, new_root: Part, root_name: str) -> Iterator[Difference]:
    for segment in sorted({*old_root.children, *new_root.children}):
        if not segment.startswith(ENVIRONMENT_PREFIX):
            continue
        if old_root.children.get(segment) == new_root.children.get(segment):
            continue
        if segment != SHARING_SEGMENT:
            yield Difference(segment, "environment variable differs")
        elif old_root.digest == new_root.digest:  # sharing is reported only where all values are equal
            yield Difference(root_name, "equal parts are one object in one, and separate in the other")
