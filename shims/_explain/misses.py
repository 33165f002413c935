"""Finding out why a step missed the cache, by comparing it with the same call in an earlier run.

The note of the earlier call leads to the outline of its key, and `diff` compares that with the new key's.
`operations` compares the histories of the two inputs. If neither has changed, the reason is what the look-up has
against the record that the earlier call used.

Some misses are *needless*: the user changed nothing, yet the key moves, because the function reads a start time, say.
Such a step will never hit, so the user is warned without having asked.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_hexdigest

from .._base import origins
from .._base.definitions import namespace_of
from .._base.errors import warn_once
from .._inputs import advice
from .._inputs.outcome import Miss
from . import notes, operations
from .diff import VALUE_DIFFERS, Difference, diff
from .earlier import Past
from .explanation import Explanation
from .notes import Note
from .operations import Cause, Operation

_MAX_CAUSES = 10
_MEMO = ".<cache>"  # the segment for what an `lru_cache` remembers
_MAX_SOURCE_BYTES = 1 << 22  # a larger file is a native extension
_MISSES_BEFORE_WARNING = 2  # in a row and for one cause, not counting the first run


class _Changes(NamedTuple):
    """What differs between a step and the same call in an earlier run."""

    differences: list[Difference]  # in the function and its arguments
    in_plain_globals: list[Difference]  # those of the differences that `_in_plain_globals` picks
    in_input: list[Cause]


def reasons_for(note: Note, earlier: Note | None, miss: Miss, past: Past) -> list[str]:
    """Why the step of this note missed, as lines for the user.

    This also adds to ``note`` what the next run needs to recognize a needless miss: "edition", "causes" and "again".
    """
    note["edition"] = _digest_of_program()
    if earlier is None:
        return list(miss.reasons) or ["there is no record of an earlier run of this call"]
    changes = _changes_since(earlier, note)
    if miss.reasons and changes.differences and all(".<arguments>." in each.where for each in changes.differences):
        return list(miss.reasons)  # a memoized function has a result for these arguments too, and that is outdated
    _warn_if_needless(note, earlier, changes)
    # What an earlier step fills when it computes, and leaves empty when it hits, differs without any edit.
    lazy_loads = past.lazy_loads() if changes.differences else set()
    filled_by_use = [each for each in changes.differences if _is_filled_by_use(each, lazy_loads)]
    edits = [each for each in changes.differences if each not in filled_by_use]
    reasons = [*(cause.text for cause in changes.in_input), *map(str, edits)]
    if reasons:
        return reasons
    if filled_by_use:
        places = dict.fromkeys(each.where.partition(_MEMO)[0] for each in filled_by_use)
        return list(miss.reasons) or [
            f"{place}: earlier calls load it, and have left it in another state" for place in places
        ]
    if earlier["key"] != note["key"]:
        return list(miss.reasons) or ["its code or values changed, and the notes of the last run are gone"]

    against_last_result = [reason for name in earlier["records"] for reason in miss.reasons_by_record.get(name, ())]
    if against_last_result or miss.reasons:
        return list(dict.fromkeys(against_last_result or miss.reasons))
    if earlier["seconds"] < 0 and not earlier["records"]:
        return ["nothing changed, but it didn't finish last time"]
    if not earlier["records"]:
        return ["nothing changed, but it stored no result last time, as when a function returns nothing"]
    if earlier["place"] != note["place"]:
        return [operations.why_in_another_folder(_history_of(earlier), _history_of(note))]
    return ["nothing changed, but its result was deleted"]


def digest_of_variable(path: str) -> str:
    """A digest of the last name in a path, which is the same whichever function reaches that variable or field."""
    return xxh3_64_hexdigest(ascii(path.rpartition(".")[2]).encode())


def _is_filled_by_use(difference: Difference, lazy_loads: set[str]) -> bool:
    return _MEMO in difference.where or digest_of_variable(difference.where) in lazy_loads


def _changes_since(earlier: Note, note: Note) -> _Changes:
    differences: list[Difference] = []
    in_plain_globals: list[Difference] = []
    if earlier["key"] != note["key"]:
        old = notes.outline(earlier["key"])
        new = notes.outline(note["key"])
        if old is not None and new is not None:
            differences = list(diff(old, new))
            in_plain_globals = _in_plain_globals(differences, new)
    in_input = []
    if earlier["source"] != note["source"]:
        in_input = operations.causes(_history_of(earlier), _history_of(note))
    return _Changes(differences, in_plain_globals, in_input)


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


def _warn_if_needless(note: Note, earlier: Note, changes: _Changes) -> None:
    """Warn of a miss that the user did nothing to cause: at once for a plain global, otherwise when it recurs."""
    causes = _suspect_causes(changes)
    note["causes"] = causes[:_MAX_CAUSES]
    is_same_program = (
        bool(note["script"]) and earlier["script"] == note["script"] and earlier.get("edition") == note["edition"]
    )
    if not is_same_program or not causes:
        return
    recurring = [cause for cause in causes if cause in earlier.get("causes", ())]
    note["again"] = 1
    if recurring:
        note["again"] += earlier.get("again", 0)

    if changes.in_plain_globals and not changes.in_input:  # a start time, say, which will differ next time too
        what_happened = "missed the cache"
        cause = str(changes.in_plain_globals[0])
    elif note["again"] >= _MISSES_BEFORE_WARNING:
        what_happened = f"has missed the cache {note['again']} runs in a row"
        cause = f"Each time, {recurring[0]}"
    else:
        return
    message = f"{note['title']} {what_happened}, though neither the code nor the command line changed. {cause}."
    if not changes.in_input:  # for an operation without a seed, the cause already has the fix
        message += f"\nMake that the same in every run or, if it changes no rows, {_how_to_ignore(changes)}."
    warn_once(message, about=f"the misses of {note['call']}")


def _suspect_causes(changes: _Changes) -> list[str]:
    """The reasons for a miss that may be a value which moves by itself.

    New data, a new version of a package and another environment are good reasons, and are not among these.
    """
    if changes.in_input:
        return [cause.text for cause in changes.in_input if cause.is_unseeded]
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
    paths = {namespace_of(module).get("__file__") for module in list(sys.modules.values())}
    for path in sorted(path for path in paths if isinstance(path, str) and not origins.is_installed_or_pythons(path)):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size <= _MAX_SOURCE_BYTES:
                digest.update(file.read())
    return digest.hexdigest()
