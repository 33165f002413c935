"""Finds what a step did to the values that it reaches, by comparing snapshots, and sorts each change into a kind.

There are up to three snapshots: *before* the step, after its *first* call, and *after* its last call. Comparing
*before* with *after* shows what changed. *first* shows what only the first call did, which is the sign of a lazy load.

`changes` explains the kinds with an example, and decides what a cache hit does about each.
"""

from __future__ import annotations

from itertools import islice
from typing import Container, Hashable, NamedTuple

from .._base.definitions import ABSENT
from .._fingerprint.graph import SCALARS, is_mutable
from . import editables, fields, private, streams
from .editables import CONTAINERS, MAPPINGS, STATE, Edit, Label
from .settings import Settings
from .snapshot import CODE_KINDS, UNREADABLE, Role, Snapshot, SnapshotPart

_MAX_DIFFERENCES = 80  # the fields of one library's object that get a path


class ObjectChange(NamedTuple):
    """A change to one object, in a form that a cache hit could replay."""

    part: SnapshotPart  # from before the step: the object's own part, or that of the table which it is in
    obj: object
    edit: Edit | bytes  # for an open file, the bytes that were written to it

    @property
    def is_in_dict(self) -> bool:
        """Whether the changed entries are a dict's, as opposed to variables or fields."""
        return type(self.obj) in MAPPINGS

    def new_entries(self) -> dict[Label, object]:
        return self.edit.changed if isinstance(self.edit, Edit) else {}

    def path(self) -> str:
        """The path of the object; or of its field, if just one field was set."""
        labels = [label for label in islice(self.new_entries(), 2) if label != STATE]  # two show that it isn't one
        if len(labels) == 1 and self.part.obj is self.obj and type(self.obj) not in CONTAINERS:
            return self.part.path() + self.part.segment_to(labels[0])
        return self.part.path()


class Unreplayable(NamedTuple):
    """A change that a cache hit can't replay, so that the step has to run each time."""

    path: str
    why: str = ""


class Comparison:
    """The changes between the snapshots of one step. The constructor does all the work, and fills the attributes.

    The parts in the results belong to ``before``, and the new entries are read from the live objects. So the step must
    not have run again since ``after``.
    """

    def __init__(
        self,
        before: Snapshot,
        first: Snapshot | None,
        after: Snapshot,
        *,
        is_single_call: bool,
        uncompared: Container[Hashable],
    ) -> None:
        """The arguments are those of `changes.Changes`."""
        self.edits: list[ObjectChange] = []  # plain changes to the user's data
        self.loads: list[ObjectChange] = []  # lazy loads into the user's variables, fields and dicts
        self.library_loads: list[str] = []  # the paths of the fields that a library's object has loaded lazily
        self.unreplayable: list[Unreplayable] = []
        self.has_ignored_changes = False  # whether an lru_cache or a client changed

        self._before = before
        self._first = first
        self._after = after
        self._is_single_call = is_single_call

        for old in self._changed_parts():
            if old.place not in uncompared:
                self._compare(old, after.parts.get(old.place))
                self._add_table_members(old)
        for old in before.parts.values():
            if old.place not in uncompared:
                self._compare_position(old)

    def _changed_parts(self) -> list[SnapshotPart]:
        """The parts from before the step whose objects may have changed.

        Those are the ones that have another digest now. An object that the step no longer reaches has no new digest,
        and may have changed if its parent did.
        """
        changed: dict[SnapshotPart, None] = {}  # an ordered set
        for old in self._before.parts.values():
            new = self._after.parts.get(old.place)
            if new is None:
                if old.parent in changed:
                    changed[old] = None
            elif new.digest != old.digest:
                changed[old] = None
        return list(changed)

    def _compare(self, old: SnapshotPart, new: SnapshotPart | None) -> None:
        """Compare one object by its role. ``new`` is None if the step no longer reaches the object."""
        has_become_unreadable = new is not None and new.kind == UNREADABLE and old.kind != UNREADABLE
        if has_become_unreadable and old.role is not Role.INSIDE:
            self.unreplayable.append(Unreplayable(old.path()))
        elif old.role is Role.EDITABLE:
            self._compare_entries(old)
        elif old.role is Role.ARRAY and new is not None:
            self.edits.append(ObjectChange(old, old.obj, editables.as_a_whole(old.obj)))
        elif old.role is Role.OPAQUE and new is not None:
            self._compare_opaque(old, new)
        elif old.role is Role.IGNORED:
            self.has_ignored_changes = True

    def _add_table_members(self, table: SnapshotPart) -> None:
        """Take every member of a changed table for changed, and store it whole: there is no copy of it from before."""
        for member in table.table_members:
            if editables.is_array(member) or editables.is_editable(member):
                self.edits.append(ObjectChange(table, member, editables.as_a_whole(member)))
            elif is_mutable(member) and not issubclass(type(member), tuple):  # a tuple's items are members themselves
                self.unreplayable.append(Unreplayable(table.path(), f"it holds many a {type(member).__name__}"))
                return

    def _compare_position(self, old: SnapshotPart) -> None:
        """Check an output stream or an iterator, whose digest doesn't show how far it has got."""
        if old.mark is not None and streams.mark(old.obj) != old.mark:
            written = streams.written_since(old.obj, old.mark, private.LIMIT)
            if written is None:
                self.unreplayable.append(Unreplayable(old.path(), "what was written to it can't be written again"))
            else:
                self.edits.append(ObjectChange(old, old.obj, written))
        elif old.role is Role.IGNORED and old.holds_unreadable and hasattr(type(old.obj), "__next__"):
            self.unreplayable.append(Unreplayable(old.path(), "it is an iterator that can't be read"))

    # The user's data

    def _compare_entries(self, old: SnapshotPart) -> None:
        """Compare an editable with its copy from before. This may give a lazy load, an edit, both or neither."""
        now = editables.entries(old.obj)
        if editables.has_one_state(old.obj):
            if now != old.entries:
                self.edits.append(ObjectChange(old, old.obj, Edit(removed=[], changed=now)))
            return

        removed, changed = editables.difference(old.entries, now)
        # The fields that the key leaves out, as noise or by `shims.ignore`, aren't replayed either.
        removed = [label for label in removed or () if label not in old.left_out]
        for label in old.left_out:
            changed.pop(label, None)

        if type(now) is dict and not removed:
            loaded = self._lazy_loads_among(old, changed)
            if loaded:
                self.loads.append(ObjectChange(old, old.obj, Edit(removed=[], changed=loaded)))
                changed = {label: value for label, value in changed.items() if label not in loaded}
        if removed or changed:
            self.edits.append(ObjectChange(old, old.obj, Edit(removed, changed)))

    def _lazy_loads_among(self, old: SnapshotPart, changed: dict[Label, object]) -> dict[Label, object]:
        """The changed entries that were unset before the step, that the first call set, and that later calls left."""
        first = self._after_first_call(old.place)
        if first is None or first.entries is None:
            return {}
        is_dict = type(old.obj) in MAPPINGS
        if is_dict and self._is_single_call:  # only a second call could show that the dict doesn't grow with the rows
            return {}
        loaded = {}
        for label, value in changed.items():
            was = old.entries.get(label, ABSENT)
            was_unset = _is_unset(was) or (type(was) in CONTAINERS and not was)
            if was_unset and self._is_as_first_call_set_it(first, label, value):
                loaded[label] = value
            elif is_dict and was is ABSENT:  # the dict gains entries as the rows come, as a vocabulary does
                return {}
        return loaded

    def _is_as_first_call_set_it(self, first: SnapshotPart, label: Label, value: object) -> bool:
        """Whether an entry has the value that the first call gave it, and nothing inside that value changed since."""
        if not editables.is_same(first.entries.get(label, ABSENT), value):
            return False
        if type(first.obj) in MAPPINGS and type(value) not in SCALARS and id(value) not in self._after.parts:
            # The values of a large dict have no parts of their own, so the whole dict must have stayed the same.
            return self._is_unchanged_since_first_call(first.place)
        return self._is_unchanged_since_first_call(id(value))

    # A library's objects

    def _compare_opaque(self, old: SnapshotPart, new: SnapshotPart) -> None:
        """Compare a library's object, which may load its own fields lazily. Any other change can't be replayed."""
        differences = self._differences(old, new)
        paths = list(dict.fromkeys(difference.path() for difference in differences[:_MAX_DIFFERENCES]))
        were_all_unset = all(map(_was_unset, differences))
        # Without a second call, a lazy load looks just like a model that is being fitted.
        had_later_calls = self._first is not None and not self._is_single_call
        may_be_lazy = had_later_calls and were_all_unset and type(old.obj) is not Settings
        if may_be_lazy and self._is_unchanged_since_first_call(old.place):
            self.library_loads += paths
        else:
            self.unreplayable += [Unreplayable(path) for path in paths]

    # Looking inside objects

    def _after_first_call(self, place: Hashable) -> SnapshotPart | None:
        if self._first is None:
            return None
        return self._first.parts.get(place)

    def _is_unchanged_since_first_call(self, place: Hashable) -> bool:
        """Whether later calls left this object as the first call did. A scalar has no part, and can't change."""
        first = self._after_first_call(place)
        last = self._after.parts.get(place)
        if first is None or last is None or last.role is Role.IGNORED:
            return True
        return not self._differences(first, last)

    def _differences(self, old: SnapshotPart, new: SnapshotPart) -> list[fields.FieldChange]:
        return fields.differences(old, new, is_left_out=self._is_judged_by_itself)

    def _is_judged_by_itself(self, part: SnapshotPart) -> bool:
        """Whether a change inside this object is no change of the objects that hold it.

        That goes for code, for what is ignored, and for any object that has had its own role since before the step.
        """
        if part.kind in CODE_KINDS or part.role is Role.IGNORED:
            return True
        before = self._before.parts.get(part.place)
        return before is not None and before.role is not Role.INSIDE


def _was_unset(difference: fields.FieldChange) -> bool:
    if type(difference.was) is SnapshotPart:
        return difference.was.is_empty_container
    return _is_unset(difference.was)


def _is_unset(value: object) -> bool:
    return value is ABSENT or value is None or value is False
