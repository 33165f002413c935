"""Telling the user, for each step of datasets or joblib, whether it hit and, if not, what changed since it last ran.

A hasher makes a `Report` for each step. It calls `Report.on_key` once the step has a key, and `Report.on_decision` once
the cache has been asked. The report is a few lines::

    shims: map(scale): miss
      scale.<fn_kwargs>.factor: value differs

The lines go into the notes, from where `python -m shims why` prints them after the fact (`last_run`). They are printed
at once if the program has imported `shims.why`. ``SHIMS_DRY_RUN`` and ``SHIMS_MUST_HIT`` stop the program at a miss.
"""

from __future__ import annotations

import collections
import functools
import os
import sys
import time
from types import CodeType
from typing import Sequence

from xxhash import xxh3_64_hexdigest

from .._base.errors import ShimsError
from .._base.printing import say
from .._base.switches import is_on
from .._fingerprint.bytecode.summaries import summarize
from .._fingerprint.walk import Walk
from .._inputs import listeners, questions
from .._inputs.checkpoints import NOTHING_KEPT, Kept
from .._loader import workers
from . import misses, notes
from .explanation import of_walk
from .notes import Note, Operation
from .render import at_most, printable

DRY_RUN_STATUS = 3  # the exit status of a dry run that met a miss

_PREFIX = "shims: "
_MAX_REASONS = 10
_MAX_NOTED_CALLS = 20  # of one name in a run. A step with a history, as a `map` or `filter` has, is always noted.

_THIS_RUN = f"{time.time():.6f}"
_call_counts: collections.Counter[str] = collections.Counter()


class Report:
    """The report on one step.

    ``call`` names the step, as in "map(encode) on train". A later run finds this step's note by that text, so the text
    must not depend on the data. What is only for the user to read belongs in ``_title``.

    ``history`` has the operations that made the step's input. ``columns`` has the input's column names, which tell
    calls apart in a notebook. ``source`` is the input's key, which can stay the same while the history changes.
    """

    def __init__(
        self,
        call: str,
        function: object,
        history: Sequence[Operation] = (),
        columns: Sequence[str] = (),
        source: str = "",
    ) -> None:
        self._script: str | None = getattr(sys.modules["__main__"], "__file__", None)  # None in a notebook
        self._history = history
        self._source = xxh3_64_hexdigest(ascii(source).encode())
        self._key = ""

        self._title = call  # what the user is shown
        self._lambda_digest = ""
        code = _code_of_lambda(function)
        if code:
            self._lambda_digest = xxh3_64_hexdigest(ascii(summarize(code).digest).encode())
            place = f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
            self._title = call.replace("<lambda>", f"<lambda> at {place}")

        _call_counts[call] += 1
        if self._script:
            self._call = call
            self._number = _call_counts[call]
        else:  # a notebook runs a cell again in the same process, so counting the calls would tell nothing
            self._call = f"{call} {xxh3_64_hexdigest(ascii(columns).encode())}"
            self._number = 0

        self._is_dry_run = is_on("SHIMS_DRY_RUN")
        self._prints = self._is_dry_run or "shims.why" in sys.modules
        wants_notes = self._prints or (is_on("SHIMS_NOTES", default=True) and not workers.is_worker())
        self._is_noted = wants_notes and (self._number <= _MAX_NOTED_CALLS or bool(history))

    def on_key(self, walk: Walk, digest: bytes) -> None:
        """Take the step's key, and save the outline of the walk that gave it, for a later run to compare with."""
        self._key = digest.hex()
        if self._is_noted and not notes.has_outline(self._key):
            notes.save_outline(self._key, of_walk(walk, digest, for_notes=True))

    def on_decision(self, hit: bool, reasons: list[str], kept: Kept = NOTHING_KEPT) -> None:
        """Note and print the outcome. At a miss, this stops the program if the user asked for that.

        ``reasons`` are those that the cache knows by itself, such as a changed input file. If a miss comes with none,
        they are looked for in the notes. ``kept`` adds a line on the rows that earlier runs have kept.
        """
        note = self._new_note()
        with listeners.unwatched():
            if not hit and not reasons:
                reasons = self._reasons_from_notes(note)
            lines = self._lines(hit, reasons, kept.line)
            is_forbidden = not hit and is_on("SHIMS_MUST_HIT")
            ends_dry_run = not hit and self._is_dry_run
            if self._is_noted:
                note["said"] = lines
                note["ran"] = not (is_forbidden or ends_dry_run)  # the next run isn't compared with a stopped step
                notes.append(self._log(), note)
        if is_forbidden:
            report = "\n".join(lines)[len(_PREFIX) :]
            raise ShimsError(f"{report}\nSHIMS_MUST_HIT forbids computing it. Run once without.")
        if self._prints and (self._is_noted or not hit):
            print("\n".join(lines), file=sys.stderr, flush=True)
        elif kept.is_news:
            say(f"{self._title}: {kept.line}")
        if ends_dry_run:
            print(f"{_PREFIX}the dry run stops here", file=sys.stderr, flush=True)
            raise SystemExit(DRY_RUN_STATUS)

    def _new_note(self) -> Note:
        return {
            "call": self._call,
            "number": self._number,
            "code": self._lambda_digest,
            "key": self._key,
            "run": _THIS_RUN,
            "folder": _working_folder(),
            "script": self._script,
            "history": self._history,
            "source": self._source,
        }

    def _reasons_from_notes(self, note: Note) -> list[str]:
        if not self._is_noted:
            return ["no result is stored for this call"]
        return misses.reasons_for(note, self._log(), self._title)

    def _lines(self, hit: bool, reasons: list[str], last_line: str) -> list[str]:
        outcome = "hit" if hit else "miss"
        lines = [f"{_PREFIX}{self._title}: {outcome}"]
        lines += [f"  {reason}" for reason in (*at_most(reasons, _MAX_REASONS), last_line) if reason]
        return [printable(line) for line in lines]

    def _log(self) -> str:
        return _log_name(self._script, os.environ.get("RANK"))


def _code_of_lambda(function: object) -> CodeType | None:
    if getattr(function, "__name__", None) == "<lambda>":
        return getattr(function, "__code__", None)
    return None


# These two are cached, so a program that changes its folder midway keeps its log.
@functools.lru_cache(maxsize=None)
def _working_folder() -> str:
    return questions.working_folder()


@functools.lru_cache(maxsize=None)
def _log_name(script: str | None, rank: str | None) -> str:
    place = os.path.abspath(script) if script else _working_folder()
    return notes.log_name(place, rank)


def last_run() -> int:
    """Print the reports of the newest run in this folder, or else of the newest anywhere. Return an exit status."""
    run = _newest_run()
    if not run:
        print("No run has left notes. Run a script with `import shims.auto`, or give one here.", file=sys.stderr)
        return 1
    first = run[0]
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(float(first["run"])))
    print(printable(f"{first['script'] or 'A notebook'}, run in {first['folder']} at {when}:"))
    print("\n".join(printable(line) for note in run for line in note["said"]))
    return 0


def _newest_run() -> list[Note]:
    """The notes of the run that `last_run` prints. Empty if there is none."""
    newest_anywhere: list[Note] = []
    for log in notes.logs():
        run = _last_run_in(log)
        if run and run[0]["folder"] == os.getcwd():
            return run
        if not newest_anywhere:
            newest_anywhere = run
    return newest_anywhere


def _last_run_in(log: str) -> list[Note]:
    usable = [note for note in notes.read(log) if {"run", "folder", "script", "said"} <= note.keys()]
    return [note for note in usable if note["run"] == usable[-1]["run"]]
