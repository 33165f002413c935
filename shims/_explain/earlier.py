"""Finding the note of the same call in an earlier run. A call is not known by its line, which edits move.

The latest run that has the call is the one to compare with, so that the differences are what the user did since then.
In that run, a note is of the same call if it has the same function, and the same input, split or number. A function
that is no longer in its file, such as a lambda that has been edited, may have become this call's.
"""

from __future__ import annotations

import functools
import os
from types import CodeType
from typing import Iterator, List, NamedTuple

from .._fingerprint.bytecode.instructions import nested_codes
from .._fingerprint.bytecode.summaries import summarize
from .._fingerprint.code import source
from . import notes
from .notes import Note

Run = List[Note]

_MAX_OTHER_PLACES = 5
_MAX_NOTES_IN_MEMORY = 1000


class Match(NamedTuple):
    note: Note
    run: Run


class _Likeness(NamedTuple):
    """The signs that an earlier note is of the same call. They compare as tuples do, so the strongest is first."""

    is_same_step: bool  # with the same key and input
    signs: int  # how many of these are the same: the function, the input and the position
    same_split: bool
    same_function: bool


class Past:
    """The earlier runs of this program. The logs are read at the first miss."""

    def __init__(self, log: str) -> None:
        self.log = log
        self.this_run: Run = []

    def add(self, note: Note) -> None:
        self.this_run.append(note)
        del self.this_run[:-_MAX_NOTES_IN_MEMORY]

    def matches(self, note: Note) -> Iterator[Match]:
        """The call's note in each run that has one, the latest run first."""
        for run in self.runs(note):
            best = _best_in(run, note)
            if best is not None:
                yield Match(best, run)

    def lazy_loads(self) -> set[str]:
        """All that any step of this program is known to load lazily."""
        return _lazy_loads_in(self.log).union(*(note["lazy_loads"] for note in self.this_run))

    def runs(self, note: Note) -> Iterator[Run]:
        """The program's earlier runs, the latest first; and then those from before it was moved or copied."""
        if not note["script"]:  # only a notebook repeats a call within one run
            yield self.this_run
        yield from (run for run in _runs_in(self.log) if run[0]["run"] != note["run"])
        for log in _namesakes(self.log):
            runs = _runs_in(log)
            if runs and _is_same_program(runs[0], [*self.this_run, note]):
                yield from runs


_runs_in = functools.lru_cache(maxsize=None)(notes.runs)


@functools.lru_cache(maxsize=None)
def _lazy_loads_in(log: str) -> set[str]:
    return {digest for run in _runs_in(log) for note in run for digest in note["lazy_loads"]}


@functools.lru_cache(maxsize=None)
def _namesakes(log: str) -> list[str]:
    return notes.namesakes(log)[:_MAX_OTHER_PLACES]


def script_of(note: Note) -> str:
    """The absolute path of a note's script, or of its notebook's folder."""
    return os.path.join(note["folder"], note["script"] or "")


def _is_same_program(run: Run, this_run: Run) -> bool:
    """Whether a script of the same name in another folder is gone from there, or has some code or data of this one."""
    if not os.path.exists(script_of(run[0])):
        return True
    digests = {digest for note in run for digest in (note["key"], note["source"]) if digest}
    return any(note["key"] in digests or note["source"] in digests for note in this_run)


def _best_in(run: Run, note: Note) -> Note | None:
    best = None
    best_likeness = _Likeness(False, 0, False, False)
    for candidate in run:
        if not candidate["ran"] or candidate["columns"] != note["columns"]:
            continue
        same_function = candidate["call"] == note["call"] and candidate["code"] == note["code"]
        same_input = bool(note["source"]) and candidate["source"] == note["source"]
        same_split = bool(note["split"]) and candidate["split"] == note["split"]
        if (
            candidate["split"] and note["split"] and not same_split
        ):  # datasets may lose a split's name, but not change it
            continue
        if same_function:
            same_position = candidate["number"] == note["number"]
            if not (same_input or same_position or same_split or candidate["key"] == note["key"]):
                continue
        else:
            same_position = candidate["order"] == note["order"]
            if not (same_input or same_position) or not _may_have_become(candidate, run, note):
                continue
        is_same_step = candidate["key"] == note["key"] and candidate["source"] == note["source"]
        likeness = _Likeness(is_same_step, same_function + same_input + same_position, same_split, same_function)
        if likeness >= best_likeness:
            best = candidate
            best_likeness = likeness
    return best


def _may_have_become(candidate: Note, run: Run, note: Note) -> bool:
    """Whether the candidate's function is gone from the file in which this call's function is.

    A notebook has no file to tell by. There, a lambda with other code is another lambda.
    """
    if not note["script"] or candidate["call"].partition("(")[0] != note["call"].partition("(")[0]:
        return False
    if not note["file"] or os.path.basename(candidate["file"]) != os.path.basename(note["file"]):
        return False
    functions = _functions_in(os.path.join(note["folder"], note["file"]))
    if not functions:
        return False
    if not candidate["code"]:
        return candidate["call"].partition("(")[2][:-1] not in functions
    lines = {other["line"] for other in run if other["code"] == candidate["code"]}  # several lambdas may be equal
    return functions.count(candidate["code"]) < len(lines)


@functools.lru_cache(maxsize=None)
def _functions_in(path: str) -> list[str]:
    """The name of each function in a source file, or for a lambda its `digest_of_lambda`."""
    try:
        codes = [source.compile_file(path)]
    except (OSError, SyntaxError, ValueError):
        return []
    for code in codes:  # which grows
        codes += nested_codes(code)
    return [digest_of_lambda(code) or code.co_name for code in codes]


def digest_of_lambda(code: CodeType) -> str:
    """What a lambda goes by in place of a name. Empty for any other function."""
    return summarize(code).digest if code.co_name == "<lambda>" else ""
