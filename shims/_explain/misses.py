"""Finding out why a step missed the cache, by comparing it with the same call in an earlier run.

The earlier call is found in the script's log. Its note leads to the outline of its key, and `diff` compares that with
the outline of the new key. The two notes also list the operations that made the input dataset, and the first of those
that changed is named.

Some misses are *needless*: the user changed nothing, yet the key moves, because the function reads a start time, say.
Such a step will never hit, so the user is warned without having asked.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import NamedTuple, Sequence

from xxhash import xxh3_64

from .._base import origins
from .._base.definitions import namespace_of
from .._base.errors import warn_once
from .._inputs import advice
from . import notes
from .diff import VALUE_DIFFERS, Difference, diff
from .explanation import Explanation
from .notes import Note, Operation

_MAX_CAUSES = 10
_MISSES_BEFORE_WARNING = 2  # in a row and for one cause, not counting the first run


class _Changes(NamedTuple):
    """What differs between a step and the same call in an earlier run."""

    differences: list[Difference]  # in the function and its arguments
    in_plain_globals: list[Difference]  # those of the differences that `_in_plain_globals` picks
    operation: Operation | None  # the first operation that changed the input dataset


class _Likeness(NamedTuple):
    """The signs that an earlier note is for the same call. They compare as tuples do, so the strongest is first."""

    same_lambda: bool = False
    same_input: bool = False
    same_number: bool = False


def reasons_for(note: Note, log: str, title: str) -> list[str]:
    """Why the step of this note missed, as lines for the user. ``title`` names the step in a warning.

    This also adds to ``note`` what the next run needs to recognize a needless miss: "edition", "causes" and "again".
    """
    earlier = _earlier_note(note, log)
    note["edition"] = _digest_of_program()
    if earlier is None:
        return ["there is no record of an earlier run of this call"]
    changes = _changes_since(earlier, note)
    _warn_if_needless(note, earlier, changes, title)
    reasons = [str(difference) for difference in changes.differences]
    if changes.operation is not None:
        reasons.insert(0, _about_input(changes.operation))
    if reasons:
        return reasons
    if earlier["key"] != note["key"]:
        return ["its code or values changed, and the notes of the last run are gone"]
    return ["nothing changed, but no result is stored: it was deleted, or the last run left none"]


def _earlier_note(note: Note, log: str) -> Note | None:
    """The latest of the notes that are most like this call. A call is not known by its line, which edits move."""
    best = None
    best_likeness = _Likeness()
    for candidate in notes.read(log, containing=note["call"]):
        with contextlib.suppress(KeyError, TypeError):  # a damaged note
            if not candidate["ran"] or candidate["call"] != note["call"]:
                continue
            if candidate["run"] == note["run"] and note["script"]:  # only a notebook repeats a call within one run
                continue
            likeness = _Likeness(
                same_lambda=bool(note["code"]) and candidate["code"] == note["code"],
                same_input=_has_same_input(candidate, note),
                same_number=candidate["number"] == note["number"],
            )
            if any(likeness) and likeness >= best_likeness:
                best = candidate
                best_likeness = likeness
    return best


def _has_same_input(earlier: Note, note: Note) -> bool:
    """Whether the last operation before both steps had the same name and the same result."""
    if not earlier["history"]:
        return False
    earlier_name_and_key = earlier["history"][-1][:2]  # an `Operation`, which JSON has turned into a list
    return bool(note["history"]) and earlier_name_and_key == list(note["history"][-1][:2])


def _changes_since(earlier: Note, note: Note) -> _Changes:
    differences: list[Difference] = []
    in_plain_globals: list[Difference] = []
    if earlier["key"] != note["key"]:
        old = notes.outline(earlier["key"])
        new = notes.outline(note["key"])
        if old is not None and new is not None:
            differences = list(diff(old, new))
            in_plain_globals = _in_plain_globals(differences, new)
    operation = None
    if earlier.get("source") != note["source"]:
        operation = _first_changed_operation(_history_of(earlier), _history_of(note))
    return _Changes(differences, in_plain_globals, operation)


def _history_of(note: Note) -> list[Operation]:
    return [Operation(*fields) for fields in note["history"]]


def _in_plain_globals(differences: list[Difference], new: Explanation) -> list[Difference]:
    """The differences in a global that is a number or a text, or is made from such, as a date or a path is.

    Each is given at the global itself: ``f.<globals>.START`` for ``f.<globals>.START.<arguments>[0]``.
    """
    global_segments = set()
    for part in new.parts:
        for segment, child in part.children.items():
            if segment.startswith(".<globals>.") and isinstance(child, int) and new.parts[child].kind == "global":
                global_segments.add(segment)
    endings = tuple(global_segments)
    in_globals = []
    for difference in differences:
        owner = difference.where.partition(".<arguments>")[0]
        if difference.what == VALUE_DIFFERS and owner.endswith(endings):
            in_globals.append(Difference(owner, difference.what))
    return in_globals


def _first_changed_operation(old: Sequence[Operation], new: Sequence[Operation]) -> Operation | None:
    """The operation of the new history that follows the last result which both histories have."""
    old_results = {operation.key for operation in old}
    first_changed = 0
    for index, operation in enumerate(new):
        if operation.key in old_results:
            first_changed = index + 1
    if first_changed < len(new):
        return new[first_changed]
    # Nothing follows. So the input is the same, or an operation was taken away from the end.
    if old and new and old[-1] != new[-1]:
        return Operation(f"{old[-1].name}, which is no longer called", key="")
    return None


def _about_input(operation: Operation) -> str:
    if operation.is_unseeded:
        return f"the input dataset changed in {operation.name}, which has no seed: pass it seed=42"
    return f"the input dataset changed in {operation.name}"


def _warn_if_needless(note: Note, earlier: Note, changes: _Changes, title: str) -> None:
    """Warn of a miss that the user did nothing to cause: at once for a plain global, otherwise when it recurs."""
    causes = _suspect_causes(changes)
    note["causes"] = causes[:_MAX_CAUSES]
    is_same_program = bool(note["script"]) and earlier.get("edition") == note["edition"]
    if not is_same_program or not causes:
        return
    recurring = [cause for cause in causes if cause in earlier.get("causes", ())]
    note["again"] = 1
    if recurring:
        note["again"] += earlier.get("again", 0)

    if changes.in_plain_globals and changes.operation is None:  # a start time, say, which will differ next time too
        what_happened = "missed the cache"
        cause = str(changes.in_plain_globals[0])
    elif note["again"] >= _MISSES_BEFORE_WARNING:
        what_happened = f"has missed the cache {note['again']} runs in a row"
        cause = f"Each time, {recurring[0]}"
    else:
        return
    message = f"{title} {what_happened}, though neither the code nor the command line changed. {cause}."
    if changes.operation is None:  # for an operation without a seed, the cause already has the fix
        message += f"\nMake that the same in every run or, if it changes no rows, {_how_to_ignore(changes)}."
    warn_once(message, about=f"the misses of {note['call']}")


def _suspect_causes(changes: _Changes) -> list[str]:
    """The reasons for a miss that may be a value which moves by itself.

    New data, a new version of a package and another environment are good reasons, and are not among these.
    """
    if changes.operation is not None:
        if changes.operation.is_unseeded:
            return [_about_input(changes.operation)]
        return []
    causes = []
    for difference in changes.differences:
        is_path = "." in difference.where or "[" in difference.where  # and not a package's or a variable's name
        # A module that the function imports may not be loaded, so `_digest_of_program` can miss an edit to it.
        if is_path and ".<imports>." not in str(difference):
            causes.append(str(difference))
    return causes


def _how_to_ignore(changes: _Changes) -> str:
    differences = changes.in_plain_globals or changes.differences
    paths = [difference.where for difference in differences]
    return advice.ignore_line(paths or [""]) or "name it in shims.ignore"


@functools.lru_cache(maxsize=None)
def _digest_of_program() -> str:
    """A digest of the command line and of the source files of the user's modules that are loaded."""
    digest = xxh3_64(ascii(sys.argv).encode())
    for name, module in sorted(sys.modules.copy().items()):
        path = namespace_of(module).get("__file__")
        if isinstance(path, str) and origins.of_module(name) is None:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                digest.update(file.read())
    return digest.hexdigest()
