"""`check`: the whole contract of a shim, as one call for its test.

Most faults of a shim show only across processes: a key that holds an address, a pickle that needs what the first
process had imported. So `check` runs two fresh ones, which talk to it through files in a scratch folder:

    check            writes  job        the functions that make and use the objects
    _first_process   writes  seen       each object's fingerprint, result and pickles; the complaints so far
    _second_process  writes  complaints after loading those pickles, and making each object again
"""

from __future__ import annotations

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, NamedTuple, TypeVar

from ._base.errors import ShimsError, cause_of
from ._explain.diff import diff
from ._explain.explanation import Explanation, of_object
from ._fingerprint.missing_lines import MissingLines
from ._fingerprint.walk import Walk
from ._registry import declared

__all__ = ["check"]

T = TypeVar("T")

_PICKLERS = ("pickle", "dill", "cloudpickle")
_OUTPUT_SHOWN = 4000  # characters from the end of what a process that crashed has printed


def check(
    make: Callable[[], T],
    *,
    use: Callable[[T], object] | None = None,
    different: Callable[[], T] | Iterable[Callable[[], T]] = (),
) -> None:
    """Raise `AssertionError`, naming each cause, unless the objects that ``make()`` returns pickle and hash rightly.

    ``use(obj)`` uses an object and returns what it did, as data. Each of ``different`` makes an object that may behave
    in another way. All run in two fresh processes, with two hash seeds, each call in an empty folder of its own to
    write files into. Every object must:

    - have one fingerprint in both processes, after use, and after a round trip; and not that of any other;
    - go through pickle, dill and cloudpickle into the second process, and give the same result from ``use`` there;
    - when new, lose nothing in its own pickle that can be seen from outside.

    Each `shims.recorded` class that they use must have all its public methods and native attributes declared.
    A shim that isn't installed must be declared in a module that these functions import or are defined in.
    """
    makers = [make, different] if callable(different) else [make, *different]
    if not all(map(callable, [*makers, use or make])):
        raise ShimsError("check() takes functions that make objects, not the objects. Write `lambda: Tagger(...)`.")
    for name in _PICKLERS:
        try:
            importlib.import_module(name)
        except ImportError:
            raise ShimsError(f"check() needs {name}. Install it, or pickle-shims[testing].") from None

    with tempfile.TemporaryDirectory(prefix="shims-check-") as scratch:
        with open(os.path.join(scratch, "job"), "wb") as file:
            # Not dill, which would copy each module of the user's that these functions name.
            importlib.import_module("cloudpickle").dump((makers, use), file)
        _run_in_new_process(_first_process, scratch, number=1)
        _run_in_new_process(_second_process, scratch, number=2)
        complaints: list[str] = _read(scratch, "complaints")
    if complaints:
        raise AssertionError("\n".join(complaints))


def _run_in_new_process(function: Callable[[str], None], scratch: str, *, number: int) -> None:
    path = [os.path.abspath(entry) for entry in sys.path]
    name = function.__name__
    code = f"import sys; sys.path[:] = {path!r}; from shims.testing import {name}; {name}({scratch!r})"
    environment = {**os.environ, "PYTHONHASHSEED": str(number), "SHIMS_AUTO": "0"}
    child = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, cwd=scratch)
    if child.returncode:
        output = child.stderr.decode(errors="replace")[-_OUTPUT_SHOWN:]
        raise AssertionError(f"process {number} of the check ended with status {child.returncode}:\n{output}")


@dataclass
class _Seen:
    """What the first process found of one object."""

    name: str  # "make" or "different[0]"
    explanation: Explanation | None  # None if it can't be fingerprinted
    result: Explanation | None  # of what `use` returned
    pickles: dict[str, bytes] = field(default_factory=dict)  # by pickler


class _Copy(NamedTuple):
    original: _Seen
    pickler: str
    obj: object


class _Checker:
    """Makes and uses the objects in one of the two processes, with the shims on, and collects complaints."""

    def __init__(self, scratch: str, complaints: list[str]) -> None:
        importlib.import_module("shims.auto")
        self.complaints = complaints
        self.makers: list[Callable[[], object]]
        self._use: Callable[[object], object] | None
        self.makers, self._use = _read(scratch, "job")
        self._scratch = scratch

    def make(self, index: int) -> object:
        os.chdir(tempfile.mkdtemp(dir=self._scratch))
        return self.makers[index]()

    def use(self, obj: object) -> Explanation | None:
        """The result is compared by its fingerprint, so that a difference can be shown by its path."""
        if not self._use:
            return None
        explanation = of_object(self._use(obj))
        explanation.name = "result"
        return explanation

    def expect_same(self, before: Explanation | None, after: Explanation | None, complaint: str) -> None:
        if before and after and (differences := diff(before, after)):
            self._complain(f"{complaint}:", *repr(differences).split("\n"))

    def expect_same_key(self, before: Explanation | None, obj: object, complaint: str) -> None:
        """For an object that behaves as the earlier one did. The complaint names the lines that would mend its key."""
        if before is None or not (differences := diff(before, obj)):
            return
        with Walk(obj, keep_going=True) as walk:
            missing_lines = MissingLines(walk.nodes)
            lines = dict.fromkeys(missing_lines.for_difference(walk.nodes[0], each.where) for each in differences)
        self._complain(f"{complaint}:", *repr(differences).split("\n"), *filter(None, lines))

    def _complain(self, *lines: str) -> None:
        self.complaints.append("\n  ".join(lines))


def _first_process(scratch: str) -> None:
    checker = _Checker(scratch, [])
    seen: list[_Seen] = []
    for index in range(len(checker.makers)):
        name = f"different[{index - 1}]" if index else "make"
        obj = checker.make(index)
        explanation = _check_new_object(checker, name, obj, seen)
        seen.append(_Seen(name, explanation, checker.use(obj)))
        checker.expect_same_key(explanation, obj, f"{name}: the fingerprint changes with use")
        _pickle(checker, obj, seen[-1])
    _write(scratch, "seen", (seen, checker.complaints + _mistakes_in_declarations()))


def _check_new_object(checker: _Checker, name: str, obj: object, earlier: list[_Seen]) -> Explanation | None:
    explanation = of_object(obj)
    for problem in explanation.problems:
        checker.complaints.append(f"{name}: can't fingerprint {problem.path} ({problem.type}): {problem.advice}")
    for problem in of_object(obj, try_copying=True).problems:
        if problem.fails_in == ["copy"]:
            checker.complaints.append(f"{name}: {problem.path} ({problem.type}): {problem.advice}")
    if explanation.problems:
        return None
    for other in earlier:
        if other.explanation and other.explanation.fingerprint == explanation.fingerprint:
            checker.complaints.append(f"{name}: has the same fingerprint as {other.name}, which is a false hit")
            break
    return explanation


def _pickle(checker: _Checker, obj: object, seen: _Seen) -> None:
    for pickler in _PICKLERS:
        try:
            seen.pickles[pickler] = importlib.import_module(pickler).dumps(obj)
        except Exception as error:
            checker.complaints.append(f"{seen.name}: {pickler} can't dump it: {cause_of(error)}")
    if len(seen.pickles) < len(_PICKLERS):  # a pickler's own error doesn't say where the part is
        for problem in of_object(obj, try_pickling=True).problems:
            if "fingerprint" not in problem.fails_in:  # those have had their complaint
                checker.complaints.append(f"{seen.name}: {problem.path} ({problem.type}): {problem.advice}")


def _second_process(scratch: str) -> None:
    seen: list[_Seen]
    seen, complaints = _read(scratch, "seen")
    copies = _load_all(seen, complaints)  # before anything activates shims, as in a worker that only has it installed
    checker = _Checker(scratch, complaints)
    while copies:
        _check_copy(checker, copies.pop(0))  # popped, so that a copy lets go of its files and locks when it is done
    for index, original in enumerate(seen):
        if original.explanation is not None:
            complaint = f"{original.name}: the fingerprint differs in another process and folder"
            checker.expect_same_key(original.explanation, checker.make(index), complaint)
    _write(scratch, "complaints", complaints)


def _load_all(seen: list[_Seen], complaints: list[str]) -> list[_Copy]:
    copies = []
    for original in seen:
        for pickler, data in original.pickles.items():
            try:
                copies.append(_Copy(original, pickler, importlib.import_module(pickler).loads(data)))
            except Exception as error:
                complaints.append(f"{original.name}: {pickler} can't load it in a new process: {cause_of(error)}")
    return copies


def _check_copy(checker: _Checker, copy: _Copy) -> None:
    name = f"{copy.original.name}: {copy.pickler}'s copy"
    if copy.original.explanation is not None:
        checker.expect_same(copy.original.explanation, of_object(copy.obj), f"{name} has another fingerprint")
    try:
        checker.expect_same(copy.original.result, checker.use(copy.obj), f"{name} behaves differently")
    except Exception as error:
        checker.complaints.append(f"{name} fails when used: {cause_of(error)}")


def _mistakes_in_declarations() -> list[str]:
    mistakes = []
    for declaration in declared.recorded.values():
        if declaration.is_in_use:
            mistakes += declaration.mistakes()
    return mistakes


def _write(scratch: str, name: str, value: object) -> None:
    with open(os.path.join(scratch, name), "wb") as file:
        pickle.dump(value, file)


def _read(scratch: str, name: str) -> Any:
    with open(os.path.join(scratch, name), "rb") as file:
        return pickle.load(file)
