"""Telling the user, for each step of datasets or joblib, whether it hit and, if not, what changed since it last ran.

A hasher makes a `Report` for each step. It calls `Report.on_key` once the step has a key, and then either `on_hit`, or
`on_miss` and `on_computed`. The report is a few lines::

    shims: map(scale): miss
      scale.<fn_kwargs>.factor: value differs
      last time it took 12 min

The lines go into the notes, from where `python -m shims why` prints them after the fact (`last_run`). They are printed
at once if the program has imported `shims.why`. ``SHIMS_DRY_RUN`` and ``SHIMS_MUST_HIT`` stop the program at a miss.
"""

from __future__ import annotations

import collections
import functools
import itertools
import os
import sys
import time
from types import CodeType, FunctionType, MethodType
from typing import Callable, NamedTuple, Sequence

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError
from .._base.printing import say
from .._base.switches import is_on
from .._fingerprint.walk import Walk
from .._inputs import listeners, questions
from .._inputs.outcome import Miss, Stored
from .._loader import workers
from . import misses, notes, times
from .earlier import Past, digest_of_lambda
from .explanation import of_walk
from .notes import Ending, Note
from .operations import Operation
from .render import at_most, printable

DRY_RUN_STATUS = 3  # the exit status of a dry run that met a miss

_PREFIX = "shims: "
_MAX_REASONS = 10
# How many calls of one function are noted in a run. The lower limit is for those that a program makes by the thousand:
# calls without an input dataset, and steps inside other steps.
_MAX_NOTED_STEPS = 200
_MAX_NOTED_CALLS = 20
_PAUSE_SECONDS = 0.5  # in a notebook, the limits apply anew after a pause between two calls

_counts: collections.Counter[str] = collections.Counter()  # of the calls so far, by function and by kind
_indexes = itertools.count()
_time_of_last_call = 0.0


class Input(NamedTuple):
    """A step's input dataset."""

    key: str = ""  # which can stay the same while the history changes
    split: str = ""
    columns: Sequence[str] = ()
    folder: str = ""  # in which the step's result lies
    history: Callable[[], Sequence[Operation]] = list


class Report:
    """The report on one step. ``call`` names the step, as in "map(encode)"."""

    def __init__(self, call: str, function: object, its_input: Input | None = None) -> None:
        self._call = call
        self._input = its_input or Input()
        self._script: str | None = getattr(sys.modules["__main__"], "__file__", None)  # None in a notebook
        self._code: CodeType | None = _code_of(function)
        self._lambda_digest = digest_of_lambda(self._code) if self._code else ""
        self._key = ""
        self._note: Note | None = None

        if not self._script:
            _forget_counts_after_pause()
        kind = call.partition("(")[0]
        _counts[call + self._lambda_digest] += 1
        _counts[kind] += 1
        count = _counts[call + self._lambda_digest]
        # A notebook runs a cell again in the same process, so there the counts don't tell calls apart.
        self._number, self._order = (count, _counts[kind]) if self._script else (0, 0)

        limit = _MAX_NOTED_STEPS if its_input and not listeners.active else _MAX_NOTED_CALLS
        self._is_dry_run = is_on("SHIMS_DRY_RUN")
        self._prints = self._is_dry_run or "shims.why" in sys.modules
        self._is_noted = count <= limit and (self._prints or _wants_notes())

    def on_key(self, walk: Walk, digest: bytes) -> None:
        """Take the step's key, and save the outline of the walk that gave it, for a later run to compare with."""
        self._key = digest.hex()
        if self._is_noted and not notes.has(self._key):
            notes.save(self._key, of_walk(walk, digest, for_notes=True).to_dict())

    def on_hit(self, stored: Stored, kept_line: str = "") -> None:
        if not self._is_noted:
            return
        with listeners.unwatched():
            note = self._new_note()
            note.update(_ending(note, stored))  # type: ignore[typeddict-item]
            self._keep(note, self._lines("hit", [kept_line]))
        if self._prints:
            print("\n".join(note["said"]), file=sys.stderr, flush=True)

    def on_miss(self, miss: Miss) -> None:
        """Note and print why the step computes. This stops the program if the user asked for that."""
        if miss.kept.is_all:
            self.on_hit(Stored([], -1.0), miss.kept.line)
            return
        is_forbidden = is_on("SHIMS_MUST_HIT")
        is_stopped = is_forbidden or self._is_dry_run
        if self._is_noted:
            with listeners.unwatched():
                lines = self._note_miss(miss, is_stopped=is_stopped)
        elif is_stopped or self._prints:
            reasons = at_most(list(miss.reasons), _MAX_REASONS) or ["no result is stored for this call"]
            lines = self._lines("miss", [*reasons, miss.kept.line])

        if is_forbidden:
            report = "\n".join(lines)[len(_PREFIX) :]
            raise ShimsError(f"{report}\nSHIMS_MUST_HIT forbids computing it. Run once without.")
        if self._prints:
            print("\n".join(lines), file=sys.stderr, flush=True)
        elif miss.kept.is_news:
            say(f"{self._title()}: {miss.kept.line}")
        if self._is_dry_run:
            print("\n".join([f"{_PREFIX}the dry run stops here", *self._later_steps()]), file=sys.stderr, flush=True)
            raise SystemExit(DRY_RUN_STATUS)

    def on_computed(self, stored: Stored) -> None:
        if self._note is not None:
            ending = _ending(self._note, stored)
            self._note.update(ending)  # type: ignore[typeddict-item]
            with listeners.unwatched():
                notes.append(self._past().log, ending)

    def _note_miss(self, miss: Miss, *, is_stopped: bool) -> list[str]:
        note = self._new_note()
        matches = self._past().matches(note)
        last = next(matches, None)
        earlier = last.note if last else None
        reasons = list(miss.reasons) if miss.is_unconditional else misses.reasons_for(note, earlier, miss, self._past())
        last_time = times.last_time(note, itertools.chain([last] if last else [], matches))
        note["ran"] = not is_stopped  # the next run isn't compared with a stopped step
        self._keep(note, self._lines("miss", [*at_most(reasons, _MAX_REASONS), miss.kept.line, last_time]))
        return note["said"]

    def _later_steps(self) -> list[str]:
        if self._note is None or not self._script:
            return []
        with listeners.unwatched():
            lines = times.later_steps(self._note, self._past(), limits=(_MAX_NOTED_CALLS, _MAX_NOTED_STEPS))
        return [printable(line) for line in lines]

    def _new_note(self) -> Note:
        its_input = self._input
        return {
            "run": _this_run(),
            "index": next(_indexes),
            "records": [],
            "seconds": -1.0,
            "lazy_loads": [],
            "call": self._call,
            "code": self._lambda_digest,
            "file": self._code.co_filename if self._code else "",
            "line": self._code.co_firstlineno if self._code else 0,
            "number": self._number,
            "order": self._order,
            "is_inner": bool(listeners.active),
            "key": self._key,
            "folder": _working_folder(),
            "script": self._script,
            "source": _digest(its_input.key),
            "split": its_input.split,
            "columns": "" if self._script else _digest(its_input.columns),
            "place": _digest(its_input.folder),
            "history": its_input.history(),
            "title": self._title(),
            "said": [],
            "ran": True,
        }

    def _keep(self, note: Note, lines: list[str]) -> None:
        note["said"] = lines
        self._note = note
        past = self._past()
        past.add(note)
        notes.append(past.log, note)

    def _title(self) -> str:
        title = self._call
        if self._code and self._lambda_digest:
            place = f"{os.path.basename(self._code.co_filename)}:{self._code.co_firstlineno}"
            title = title.replace("<lambda>", f"<lambda> at {place}")
        return f"{title} on {self._input.split}" if self._input.split else title

    def _lines(self, outcome: str, details: list[str]) -> list[str]:
        lines = [f"{_PREFIX}{self._title()}: {outcome}", *(f"  {detail}" for detail in details if detail)]
        return [printable(line) for line in lines]

    def _past(self) -> Past:
        return _past_of(self._script, os.environ.get("RANK"))


def _code_of(function: object) -> CodeType | None:
    if type(function) is MethodType:
        function = function.__func__
    return function.__code__ if type(function) is FunctionType else None


def _forget_counts_after_pause() -> None:
    global _time_of_last_call
    now = time.monotonic()
    if now - _time_of_last_call > _PAUSE_SECONDS:
        _counts.clear()
    _time_of_last_call = now


def _wants_notes() -> bool:
    return is_on("SHIMS_NOTES", default=True) and not workers.is_worker()


def _digest(value: object) -> str:
    return xxh3_64_hexdigest(ascii(value).encode()) if value else ""


def _ending(note: Note, stored: Stored) -> Ending:
    names = [os.path.basename(path) for path in stored.record_paths if path]
    lazy_loads = [misses.digest_of_variable(path) for path in stored.lazy_loads]
    return Ending(run=note["run"], index=note["index"], records=names, seconds=stored.seconds, lazy_loads=lazy_loads)


# These are cached, so a program that changes its folder midway keeps its log.
@functools.lru_cache(maxsize=None)
def _this_run() -> str:
    return f"{time.time():.6f}"


@functools.lru_cache(maxsize=None)
def _working_folder() -> str:
    return questions.working_folder()


@functools.lru_cache(maxsize=None)
def _past_of(script: str | None, rank: str | None) -> Past:
    return Past(notes.log_name(os.path.abspath(script) if script else _working_folder(), rank))
