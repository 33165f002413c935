"""For each step of any cache: whether it hit and, if not, what changed since it last ran."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import sys
import time
from typing import Any, NamedTuple, Sequence

from xxhash import xxh3_64, xxh3_64_hexdigest

from .._base import origins
from .._base.definitions import namespace_of
from .._base.errors import ShimsError, warn_once
from .._base.switches import is_on
from .._fingerprint.bytecode.summaries import summarize
from .._fingerprint.walk import Walk
from .._inputs import advice, listeners, questions
from .._loader import workers
from . import notes
from .diff import Difference, diff
from .explanation import Explanation, of_walk
from .render import at_most, printable

DRY_RUN_STATUS = 3
_REASONS = 10
_NOTED = 20  # calls of one function in a run
_AGAIN = 2  # misses in a row for one cause, after the first run

_RUN = f"{time.time():.6f}"
_calls: collections.Counter[str] = collections.Counter()


class Origin(NamedTuple):
    """One of the operations that made a step's input."""

    name: str
    key: str  # of its result
    is_unseeded: bool = False


class Report:
    """``call`` names the step, as in "map(encode) on train". ``shape`` tells calls apart in a notebook."""

    def __init__(self, call: str, function: Any, history: Sequence[Origin] = (), shape: Sequence[str] = ()) -> None:
        self._script = getattr(sys.modules["__main__"], "__file__", None)
        self._call = call if self._script else f"{call} {xxh3_64_hexdigest(ascii(shape).encode())}"
        self._shown, self._code, self._history, self._key = call, "", history, ""
        if getattr(function, "__name__", None) == "<lambda>" and (code := getattr(function, "__code__", None)):
            self._code = xxh3_64_hexdigest(ascii(summarize(code).digest).encode())
            place = f"<lambda> at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
            self._shown = call.replace("<lambda>", place)
        _calls[call] += 1
        self._number = _calls[call] if self._script else 0  # a notebook runs a cell again in the same process
        self._is_dry = is_on("SHIMS_DRY_RUN")
        self._is_loud = self._is_dry or "shims.why" in sys.modules
        is_wanted = self._is_loud or (is_on("SHIMS_NOTES", default=True) and not workers.is_worker())
        self._is_noted = is_wanted and (self._number <= _NOTED or bool(history))

    def keyed(self, walk: Walk, digest: bytes) -> None:
        self._key = digest.hex()
        if self._is_noted and not notes.has_outline(self._key):
            notes.save_outline(self._key, of_walk(walk, digest, for_notes=True))

    def decided(self, hit: bool, reasons: list[str]) -> None:
        """``reasons`` are those that the cache knows by itself. Ends the program on a miss, if the user asked so."""
        note: dict[str, Any] = {"call": self._call, "number": self._number, "code": self._code, "key": self._key}
        note.update(run=_RUN, folder=_folder(), script=self._script, history=self._history)
        with listeners.unwatched():
            if not hit and not reasons:
                reasons = self._changes(note) if self._is_noted else ["no result is stored for this call"]
            lines = [f"shims: {self._shown}: {'hit' if hit else 'miss'}"]
            lines = list(map(printable, lines + [f"  {reason}" for reason in at_most(reasons, _REASONS)]))
            is_refused = not hit and is_on("SHIMS_MUST_HIT")
            if self._is_noted:  # a step that is stopped here is not one to compare the next with
                notes.append(self._log(), {**note, "said": lines, "ran": hit or not (is_refused or self._is_dry)})
        if is_refused:
            raise ShimsError("\n".join([*lines, "SHIMS_MUST_HIT forbids computing it. Run once without."])[7:])
        if self._is_loud and (self._is_noted or not hit):
            print("\n".join(lines), file=sys.stderr, flush=True)
        if self._is_dry and not hit:
            print("shims: the dry run stops here", file=sys.stderr, flush=True)
            raise SystemExit(DRY_RUN_STATUS)

    def _log(self) -> str:
        return _log_of(self._script, os.environ.get("RANK"))

    def _changes(self, note: dict[str, Any]) -> list[str]:
        last = self._last()
        note["edition"] = _edition()
        if last is None:
            return ["there is no record of an earlier run of this call"]
        old, new = (notes.outline(key) if last["key"] != self._key else None for key in (last["key"], self._key))
        differences = list(diff(old, new)) if old and new else []
        origin = _first_change([Origin(*each) for each in last["history"]], self._history)
        self._warn_if_needless(note, last, differences, origin, _of_globals(differences, new))
        reasons = [*([_about(origin)] if origin else []), *map(str, differences)]
        if not reasons and last["key"] != self._key:
            return ["its code or values changed, and the notes of the last run are gone"]
        return reasons or ["nothing changed, but no result is stored: it was deleted, or the last run left none"]

    def _last(self) -> dict[str, Any] | None:
        """This call in an earlier run. Not by its line, which edits move."""
        found, best = None, (False, False, False)
        own = list(self._history[-1][:2]) if self._history else None
        for note in notes.read(self._log(), self._call):
            with contextlib.suppress(KeyError, TypeError):
                is_earlier = note["ran"] and note["call"] == self._call and (note["run"] != _RUN or not self._script)
                has_input = bool(note["history"]) and note["history"][-1][:2] == own
                likeness = bool(self._code) and note["code"] == self._code, has_input, note["number"] == self._number
                if is_earlier and any(likeness) and likeness >= best:
                    found, best = note, likeness
        return found

    def _warn_if_needless(
        self,
        note: dict[str, Any],
        last: dict[str, Any],
        differences: list[Difference],
        origin: Origin | None,
        values: list[Difference],
    ) -> None:
        """New data, a new version and another environment are reasons enough. A value that moves by itself is not.

        ``values`` are those of the differences that are in a plain global, which is warned of at once.
        """
        causes = [str(each) for each in differences if "." in each.where or "[" in each.where]
        causes = [cause for cause in causes if ".<imports>." not in cause]  # the edition lacks those modules
        if origin is not None:
            causes = [_about(origin)] if origin.is_unseeded else []
        note["causes"] = causes[:_REASONS]
        if not (self._script and last.get("edition") == note["edition"] and causes):
            return
        again = [cause for cause in causes if cause in last.get("causes", ())]
        note["again"] = 1 + (last.get("again", 0) if again else 0)
        if values and origin is None:  # a start time, say, which will differ in the next run too
            happened, cause = "missed the cache", str(values[0])
        elif note["again"] >= _AGAIN:
            happened, cause = f"has missed the cache {note['again']} runs in a row", f"Each time, {again[0]}"
        else:
            return
        line = advice.ignore_line([each.where for each in values or differences] or [""]) or "name it in shims.ignore"
        fix = "" if origin else f"\nMake that the same in every run or, if it changes no rows, {line}."
        warn_once(
            f"{self._shown} {happened}, though neither the code nor the command line changed. {cause}.{fix}",
            about=f"the misses of {self._call}",
        )


def _of_globals(differences: list[Difference], new: Explanation | None) -> list[Difference]:
    """Those in a global that is a number or a text, or is made from such, as a date or a path is."""
    parts = new.parts if new else []
    steps = tuple(
        step
        for part in parts
        for step, child in part.children.items()
        if step.startswith(".<globals>.") and isinstance(child, int) and parts[child].kind == "global"
    )
    found = [Difference(each.where.partition(".<arguments>")[0], each.what) for each in differences]
    return [each for each in found if each.what == "value differs" and each.where.endswith(steps)]


def _first_change(old: Sequence[Origin], new: Sequence[Origin]) -> Origin | None:
    """The earliest operation since the two histories last had the same result."""
    known = {each.key for each in old}
    start = max((index + 1 for index, each in enumerate(new) if each.key in known), default=0)
    if start == len(new):  # it is the same, or an operation was taken away
        return Origin(f"{old[-1].name}, which is no longer called", "") if old and new and old[-1] != new[-1] else None
    return new[start]


def _about(origin: Origin) -> str:
    if origin.is_unseeded:
        return f"the input dataset changed in {origin.name}, which has no seed: pass it seed=42"
    return f"the input dataset changed in {origin.name}"


@functools.lru_cache(maxsize=None)
def _folder() -> str:
    return questions.working_folder()


@functools.lru_cache(maxsize=None)
def _log_of(script: str | None, rank: str | None) -> str:
    return notes.log_of((os.path.abspath(script) if script else _folder(), rank))


@functools.lru_cache(maxsize=None)
def _edition() -> str:
    """A digest of the command line and the user's source files."""
    digest = xxh3_64(ascii(sys.argv).encode())
    for name, module in sorted(sys.modules.copy().items()):
        path = namespace_of(module).get("__file__")
        if isinstance(path, str) and origins.of_module(name) is None:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                digest.update(file.read())
    return digest.hexdigest()


def last_run() -> int:
    """Print what the newest run in this folder, or else anywhere, would have said."""
    runs = []
    for log in notes.logs():
        found = [note for note in notes.read(log) if {"run", "folder", "script", "said"} <= note.keys()]
        runs += [[note for note in found if note["run"] == found[-1]["run"]]] if found else []
    if not runs:
        print("No run has left notes. Run a script with `import shims.auto`, or give one here.", file=sys.stderr)
        return 1
    run = next((run for run in runs if run[0]["folder"] == os.getcwd()), runs[0])
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(float(run[0]["run"])))
    print(printable(f"{run[0]['script'] or 'A notebook'}, run in {run[0]['folder']} at {when}:"))
    print("\n".join(printable(line) for note in run for line in note["said"]))
    return 0
