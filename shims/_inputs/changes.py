"""What a step did to the values that it reaches, found by comparing snapshots. Each change is one of three things.

- An *edit* of the user's own data, which a hit puts back.
- A *lazy load*: a variable or field was None, False or missing, the first call set it, and later calls left it. A hit
  leaves that unset, and the code loads it when it needs it.
- An *obstacle*: anything else. The step then runs each time.
"""

from __future__ import annotations

import functools
from itertools import islice
from typing import Any, Container, Hashable, NamedTuple

from .._base import origins
from .._base.definitions import ABSENT
from .._fingerprint.graph import SCALARS, is_mutable
from .._registry import declared
from . import editables, fields, private, streams
from .editables import CONTAINERS, MAPPINGS, STATE, Edit
from .settings import Settings
from .snapshot import CODE, Part, Role, Snapshot

_NAMED = 8  # changes, in one message
_SMALL = 16 << 20  # bytes. To load more than this lazily is no slower than to put it back.
_DATA = ("builtins", "collections", "datetime", "decimal", "numpy", "pathlib")  # packages whose types only hold data


class Obstacle(NamedTuple):
    path: str
    why: str = ""


class _Edited(NamedTuple):
    part: Part  # its own, or that of the table that it is in
    obj: Any
    edit: Edit | bytes  # for an open file, what was written to it

    def changed(self) -> dict[Any, Any]:
        return self.edit.changed if isinstance(self.edit, Edit) else {}

    def path(self) -> str:
        """With the field's name, if it changes just one."""
        labels = [label for label in islice(self.changed(), 2) if label != STATE]
        is_field = len(labels) == 1 and self.part.obj is self.obj and type(self.obj) not in CONTAINERS
        return self.part.path() + (self.part.step_to(labels[0]) if is_field else "")


class Changes:
    """From the snapshots before a step, after its first call, and after its last. Without a first, nothing is lazy."""

    def __init__(
        self,
        before: Snapshot,
        first: Snapshot | None,
        after: Snapshot,
        *,
        is_single_call: bool = False,
        skipped: Container[Hashable] = (),
    ) -> None:
        """``skipped`` has the places of the parts that aren't compared."""
        self.obstacles: list[Obstacle] = []
        self.unset: list[str] = []  # the paths of the lazy loads that a hit leaves unset
        self.has_passing = False  # whether an lru_cache or a client changed, which a hit leaves as it is too
        self._before, self._first, self._after = before, first, after
        self._is_single_call = is_single_call
        self._edits: list[_Edited] = []
        self._loads: list[_Edited] = []
        self._put_back: list[_Edited] = []  # those of the loads that are plain data
        for old in self._changed_parts():
            if old.place not in skipped:
                self._compare(old, after.parts.get(old.place))
        for old in before.parts.values():
            if old.place not in skipped:
                self._compare_position(old)

    def edited(self) -> list[str]:
        """The paths of the first few edits."""
        return [each.path() for each in self._edits[:_NAMED]]

    def only_loads(self) -> bool:
        """Whether the step would give the same rows again, now that what it loaded is there. Ask after `settle`.

        A flag alone may mark the first row. So may a dict's entry; and a variable, if there was no second call.
        """
        may_be_running = any(self._is_single_call or type(each.obj) in MAPPINGS for each in self._put_back)
        values = [value for each in self._loads for value in each.changed().values()]
        is_flag_alone = bool(values) and all(value is True for value in values)
        return not (self._edits or self.obstacles or may_be_running or is_flag_alone)

    def moves_a_generator(self) -> bool:
        return any(declared.generator_kind(type(each.obj)) for each in self._edits)

    def settle(self, *, reaches_out: bool) -> bytes:
        """Decide which loads stay unset, and return the pickle of what a hit puts back; empty if that is nothing.

        A load of plain data is put back after all, since it may as well be a statistic of the first rows. Not if it
        may have come from a server, as a token that expires does.
        """
        dicts = [each for each in self._loads if type(each.obj) in MAPPINGS]
        variables = [each for each in self._loads if type(each.obj) not in MAPPINGS]
        self._put_back = [each for each in dicts if self._are_data([each], are_entries=True)]
        # All variables or none: with `table` put back, `if table is None:` would never load the model beside it.
        if len(self._put_back) == len(dicts) and not reaches_out and self._are_data(variables, are_entries=False):
            self._put_back += variables
        put_back = set(map(id, self._put_back))
        self.unset += [each.path() for each in self._loads if id(each) not in put_back]
        edits = self._put_back + self._edits
        return self._dump(edits) if edits and not self.obstacles else b""

    def _dump(self, edits: list[_Edited]) -> bytes:
        try:
            if any(id(each.obj) not in self._addresses for each in edits):
                raise private.Refused("it is one of several equal members of a set")
            return private.dump([(each.obj, each.edit) for each in edits], self._addresses)
        except private.Refused as refusal:
            culprits = [each for each in edits[:100] if not self._can_dump(each)] or edits
            self.obstacles += [Obstacle(each.path(), str(refusal)) for each in culprits[:_NAMED]]
            return b""

    def _can_dump(self, edited: _Edited) -> bool:
        try:
            return bool(private.dump(edited.edit, self._addresses, limit=_SMALL))
        except private.Refused:
            return False

    @functools.cached_property
    def _addresses(self) -> dict[int, Hashable]:
        return {id(obj): address for address, obj in self._before.addresses().items() if obj is not None}

    def _are_data(self, loads: list[_Edited], *, are_entries: bool) -> bool:
        """In a dict, the user's own objects are data too. In a variable, such an object is taken for a model."""

        def allows(cls: type) -> bool:
            is_users = origins.of_module(cls.__module__) is None
            return are_entries if is_users else cls.__module__.partition(".")[0] in _DATA

        # A flag may announce a set-up that is out of sight. A dict's new entry, as in `seen[text] = True`, is no flag.
        for each in loads:
            labels = [label for label, value in each.changed().items() if value is True]
            if any(not are_entries or label in each.part.entries for label in labels):
                return False
        try:
            if loads:
                private.dump([each.changed() for each in loads], self._addresses, limit=_SMALL, allows=allows)
        except private.Refused:
            return False
        return True

    # Comparing

    def _changed_parts(self) -> list[Part]:
        """Those with another digest now. One that the step has dropped may have changed if its holder did."""
        changed: dict[Part | None, None] = {}
        for old in self._before.parts.values():
            new = self._after.parts.get(old.place)
            if (new is None and old.parent in changed) or (new is not None and new.digest != old.digest):
                changed[old] = None
        return [part for part in changed if part is not None]

    def _compare(self, old: Part, new: Part | None) -> None:
        if new is not None and new.kind == "unreadable" and old.kind != "unreadable" and old.role is not Role.INSIDE:
            self.obstacles.append(Obstacle(old.path()))
        elif old.role is Role.EDITABLE:
            self._compare_entries(old)
        elif old.role is Role.ARRAY and new is not None:
            self._edits.append(_Edited(old, old.obj, editables.as_a_whole(old.obj)))
        elif old.role is Role.OPAQUE and new is not None:
            self._compare_opaque(old, new)
        elif old.role is Role.PASSING:
            self.has_passing = True
        for member in old.members:  # there is no copy of them from before, so each is stored whole
            if editables.is_array(member) or editables.is_editable(member):
                self._edits.append(_Edited(old, member, editables.as_a_whole(member)))
            elif is_mutable(member) and not issubclass(type(member), tuple):
                self.obstacles.append(Obstacle(old.path(), f"it holds many a {type(member).__name__}"))
                break

    def _compare_position(self, old: Part) -> None:
        """Of a stream or an iterator, whose digest doesn't show how far it has got."""
        if old.mark is not None and streams.mark(old.obj) != old.mark:
            written = streams.written_since(old.obj, old.mark, private.LIMIT)
            if written is None:
                self.obstacles.append(Obstacle(old.path(), "what was written to it can't be written again"))
            else:
                self._edits.append(_Edited(old, old.obj, written))
        elif old.role is Role.PASSING and old.is_client and hasattr(type(old.obj), "__next__"):
            self.obstacles.append(Obstacle(old.path(), "it is an iterator that can't be read"))

    def _compare_entries(self, old: Part) -> None:
        now = editables.entries(old.obj)
        if editables.has_one_state(old.obj):
            if now != old.entries:
                self._edits.append(_Edited(old, old.obj, Edit([], now)))
            return
        removed, changed = editables.difference(old.entries, now)
        removed = [label for label in removed or () if label not in old.left_out]
        for label in old.left_out:  # by shims.ignore, or as noise
            changed.pop(label, None)
        loaded = self._loaded(old, changed) if type(now) is dict and not removed else {}
        if loaded:
            self._loads.append(_Edited(old, old.obj, Edit([], loaded)))
            changed = {label: value for label, value in changed.items() if label not in loaded}
        if removed or changed:
            self._edits.append(_Edited(old, old.obj, Edit(removed, changed)))

    def _loaded(self, old: Part, changed: dict[Any, Any]) -> dict[Any, Any]:
        """Those of the changed entries that are lazy loads."""
        then = self._first.parts.get(old.place) if self._first else None
        is_dict = type(old.obj) in MAPPINGS
        if then is None or then.entries is None or (is_dict and self._is_single_call):
            return {}
        loaded = {}
        for label, value in changed.items():
            was = old.entries.get(label, ABSENT)
            was_unset = _is_unset(was) or (type(was) in CONTAINERS and not was)
            # What a large dict holds has no parts of its own, so there the dict stands for it.
            has_no_part = is_dict and type(value) not in SCALARS and id(value) not in self._after.parts
            place = old.place if has_no_part else id(value)
            if was_unset and editables.is_same(then.entries.get(label, ABSENT), value) and self._stayed(place):
                loaded[label] = value
            elif is_dict and was is ABSENT:  # it gains entries as the rows come, as a vocabulary does
                return {}
        return loaded

    def _stayed(self, place: Hashable) -> bool:
        """Whether later calls left this object as the first call did. A scalar has no part, and can't change."""
        then = self._first.parts.get(place) if self._first else None
        now = self._after.parts.get(place)
        return then is None or now is None or now.role is Role.PASSING or not self._differences(then, now)

    def _differences(self, old: Part, new: Part) -> list[fields.Difference]:
        return fields.differences(old, new, self._is_compared_apart)

    def _is_compared_apart(self, part: Part) -> bool:
        known = self._before.parts.get(part.place)
        return part.kind in CODE or part.role is Role.PASSING or (known is not None and known.role is not Role.INSIDE)

    def _compare_opaque(self, old: Part, new: Part) -> None:
        """A library's object may load its own fields lazily. Without a second call, that looks like being fitted."""
        differences = self._differences(old, new)
        were_unset = all(each.was.is_empty if type(each.was) is Part else _is_unset(each.was) for each in differences)
        may_be_lazy = self._first is not None and not self._is_single_call and type(old.obj) is not Settings
        paths = list(dict.fromkeys(each.path() for each in differences[: 10 * _NAMED]))
        if may_be_lazy and were_unset and self._stayed(old.place):
            self.unset += paths
        else:
            self.obstacles += [Obstacle(path) for path in paths]


def _is_unset(value: Any) -> bool:
    return value is ABSENT or value is None or value is False


def fit(edits: list[tuple[Any, Edit | bytes]]) -> bool:
    """``edits`` are as `private.load` gives them."""
    return all(editables.fits(obj, edit) for obj, edit in edits if isinstance(edit, Edit))


def put_back(edits: list[tuple[Any, Edit | bytes]]) -> None:
    """What was written to a stream comes last, as that can't be undone."""
    for obj, edit in edits:
        if isinstance(edit, Edit):
            editables.apply(obj, edit)
    for obj, edit in edits:
        if not isinstance(edit, Edit):
            streams.write_again(obj, edit)


def inverse(edits: list[tuple[Any, Edit | bytes]]) -> list[tuple[Any, Edit | bytes]]:
    """The edits that would undo these. Taken before they are made."""
    edited = [obj for obj, edit in edits if isinstance(edit, Edit)]
    return [(obj, editables.as_a_whole(obj.copy() if editables.is_array(obj) else obj)) for obj in edited]
