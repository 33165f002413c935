"""Which fields of an object differ between two snapshots?

`comparison` asks this of a library's object whose digest has changed. It needs what each such field was before, to tell
a lazy load from another change, and the field's name, for the warning.

A warning's name goes only as deep as the user could spell it in `shims.ignore`, which is by attributes. So if
``parser.options["width"]`` went from None to 80, the `FieldChange` has the path "parser.options", and ``was`` is None.
"""

from __future__ import annotations

from typing import Callable, NamedTuple

from .._base.definitions import ABSENT, namespace_of
from .editables import Label
from .settings import Settings
from .snapshot import SnapshotPart


class FieldChange(NamedTuple):
    """One value that differs, named by the last attribute on the way to it."""

    owner: SnapshotPart  # the object that has that attribute
    attribute: Label  # None if the way has no attribute, so that the owner is named as a whole
    was: object  # the value as it was: a `SnapshotPart`, a scalar, or ABSENT
    is_name_final: bool = False  # whether the way has taken a segment that is no attribute, such as a dict key

    def path(self) -> str:
        if self.attribute is None:
            return self.owner.path()
        return self.owner.path() + self.owner.segment_to(self.attribute)

    def one_level_down(self, holder: SnapshotPart, label: Label, was: object) -> FieldChange:
        """The difference one level deeper: in the child that ``holder`` had under ``label``."""
        is_attribute = type(holder.obj) is Settings or (type(label) is str and label in namespace_of(holder.obj))
        if is_attribute and not self.is_name_final:
            return FieldChange(holder, label, was)
        return self._replace(was=was, is_name_final=True)


def differences(
    old_root: SnapshotPart, new_root: SnapshotPart, is_left_out: Callable[[SnapshotPart], bool]
) -> list[FieldChange]:
    """The deepest values that differ between two parts.

    ``is_left_out`` is asked of each object that is under the same label on both sides. If it says yes, what changed
    inside that object isn't listed.
    """
    result = []
    visited = {old_root}
    pending = [(old_root, new_root, FieldChange(old_root, None, old_root))]
    while pending:
        old, new, so_far = pending.pop()
        if old.digest == new.digest:
            continue
        if not (old.children and new.children and old.kind == new.kind):  # the two can't be compared label by label
            result.append(so_far)
            continue
        for label in {**old.children, **new.children}:
            if label in old.left_out or label in new.left_out:  # noise, or not read by the code of one snapshot
                continue
            was = old.children.get(label, ABSENT)
            now = new.children.get(label, ABSENT)
            if type(was) is SnapshotPart and type(now) is SnapshotPart:
                if was in visited or (was.place == now.place and is_left_out(was)):
                    continue
                visited.add(was)
                pending.append((was, now, so_far.one_level_down(old, label, was)))
            elif ascii(was) != ascii(now):  # unlike a plain `!=`, this tells 1 from True, and takes NaN for NaN
                result.append(so_far.one_level_down(old, label, was))
    return result
