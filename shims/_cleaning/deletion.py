"""Deleting what `choice` has chosen, so that neither a kill nor a job that starts meanwhile comes to harm.

In each folder the records go first, so that no step finds the rows any more. A step leaves its mark before it makes
sure of its records. So if the marks are still as they were, no step is loading the rows, and those can go. The marks go
last: after a kill, they still claim whatever is left.
"""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from .._inputs import record
from .._usage import marks
from .choice import Choice
from .inventory import Entry, Files


class Outcome(NamedTuple):
    deleted: list[Entry]
    files: Files  # that are gone
    errors: list[OSError]


def carry_out(choice: Choice) -> Outcome:
    outcome = Outcome([], {}, [])
    known_marks = {mark.path: mark.time for entry in (*choice.kept, *choice.deleted) for mark in entry.marks}
    by_folder: dict[str, list[Entry]] = {}
    for entry in choice.deleted:
        by_folder.setdefault(entry.folder, []).append(entry)
    # The deepest folder comes first, since later steps put their results inside the folder of a generator's.
    for folder in sorted(by_folder, reverse=True):
        _delete_in(folder, by_folder[folder], choice.files, known_marks, outcome)
    for mark in choice.withdrawn:
        with contextlib.suppress(OSError):
            if os.lstat(mark.path).st_mtime_ns == mark.time:
                os.unlink(mark.path)
    return outcome


def _delete_in(folder: str, entries: list[Entry], chosen: Files, known_marks: dict[str, int], outcome: Outcome) -> None:
    set_aside = {entry: _set_records_aside(entry, outcome) for entry in entries}
    claimed = _newly_claimed(folder, known_marks)
    for entry, moved in set_aside.items():
        if moved.keys() != entry.records.keys() or entry.name in claimed or not claimed.isdisjoint(entry.keys):
            for path, aside in moved.items():
                with contextlib.suppress(OSError):
                    os.replace(aside, path)
            continue
        errors_before = len(outcome.errors)
        for path in {**entry.data, **entry.others}.keys() & chosen.keys():
            _delete(path, chosen[path], outcome)
        for path, aside in moved.items():
            record.remove(aside)
            outcome.files[path] = entry.records[path]
        if len(outcome.errors) == errors_before:
            for mark in entry.marks:
                record.remove(mark.path)
            _remove_empty_folders(entry)
            outcome.deleted.append(entry)


def _set_records_aside(entry: Entry, outcome: Outcome) -> dict[str, str]:
    """Give the records the names of unfinished ones, and return the new path of each by the old."""
    moved = {}
    for path in entry.records:
        try:
            os.replace(path, f"{path}.0")
            moved[path] = f"{path}.0"
        except FileNotFoundError:  # a job has just replaced the result
            pass
        except OSError as error:
            outcome.errors.append(error)
    return moved


def _newly_claimed(folder: str, known_marks: dict[str, int]) -> set[str]:
    """The names and keys in the marks that have been left or used since the survey."""
    claimed = set()
    for name in record.names_in(folder):
        match = marks.NAME.fullmatch(name)
        path = folder + os.sep + name
        with contextlib.suppress(OSError):
            if match and os.lstat(path).st_mtime_ns != known_marks.get(path):
                read = marks.read(path)
                claimed |= {match["result"], read[0].key, *read[0].needs} if read else {match["result"]}
    return claimed


def _delete(path: str, surveyed: os.stat_result, outcome: Outcome) -> None:
    """Delete a file, unless a job has since put another in its place."""
    try:
        status = os.lstat(path)
        if os.path.samestat(status, surveyed) and status.st_mtime_ns == surveyed.st_mtime_ns:
            os.unlink(path)
            outcome.files[path] = surveyed
    except FileNotFoundError:
        pass
    except OSError as error:
        outcome.errors.append(error)


def _remove_empty_folders(entry: Entry) -> None:
    """joblib and `from_generator` make a folder for each result."""
    folders = {entry.folder} if entry.kind == marks.JOBLIB else set()
    for path in entry.data:
        while (path := os.path.dirname(path)).startswith(entry.folder + os.sep):
            folders.add(path)
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
