"""The whole contract of a shim, as one call for its test."""

from __future__ import annotations

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Any, Callable, Iterable, TypeVar

from ._base.errors import ShimsError, cause_of
from ._explain.diff import diff
from ._explain.explanation import Explanation, of_object
from ._registry import declared

__all__ = ["check"]

T = TypeVar("T")

_PICKLERS = ("pickle", "dill", "cloudpickle")
_CHILD = "import sys; sys.path[:] = {path!r}; from shims.testing import {step}; {step}({scratch!r})"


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

    Each `shims.recorded` class that they use must have all its public methods declared.
    A shim that isn't installed must be declared in a module that these functions import or are defined in.
    """
    makers = [make, *([different] if callable(different) else different)]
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
        for seed, step in enumerate(("_first", "_second"), 1):
            code = _CHILD.format(path=[os.path.abspath(entry) for entry in sys.path], step=step, scratch=scratch)
            environment = {**os.environ, "PYTHONHASHSEED": str(seed), "SHIMS_AUTO": "0"}
            child = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, cwd=scratch)
            if child.returncode:
                output = child.stderr.decode(errors="replace")[-4000:]
                raise AssertionError(f"process {seed} of the check ended with status {child.returncode}:\n{output}")
        faults = _read(scratch, "faults")
    if faults:
        raise AssertionError("\n".join(faults))


@dataclass
class _Seen:
    """What the first process found of one object."""

    name: str
    explanation: Explanation
    result: Explanation | None
    pickles: dict[str, bytes]


class _Checker:
    def __init__(self, scratch: str, faults: list[str]) -> None:
        importlib.import_module("shims.auto")
        self.scratch = scratch
        self.faults = faults
        self.makers, self.use = _read(scratch, "job")

    def make(self, index: int) -> Any:
        os.chdir(tempfile.mkdtemp(dir=self.scratch))
        return self.makers[index]()

    def result(self, obj: Any) -> Explanation | None:
        return _explain(self.use(obj), "result") if self.use else None

    def expect_same(self, before: Explanation | None, after: Explanation | None, fault: str) -> None:
        if before and after and (differences := diff(before, after)):
            self.faults.append("\n  ".join([f"{fault}:", *repr(differences).split("\n")]))


def _first(scratch: str) -> None:
    checker = _Checker(scratch, [])
    seen: list[_Seen] = []
    for index in range(len(checker.makers)):
        name, obj = f"different[{index - 1}]" if index else "make", checker.make(index)
        explanation = _explain(obj)
        if explanation.problems:
            checker.faults += [
                f"{name}: can't fingerprint {p.path} ({p.type}): {p.advice}" for p in explanation.problems
            ]
            explanation = Explanation(name, None, [])
        losses = [p for p in of_object(obj, try_copying=True).problems if p.fails_in == ["copy"]]
        checker.faults += [f"{name}: {p.path} ({p.type}): {p.advice}" for p in losses]
        twins = [other.name for other in seen if other.explanation.fingerprint == explanation.fingerprint]
        if twins and explanation.fingerprint:
            checker.faults.append(f"{name}: has the same fingerprint as {twins[0]}, which is a false hit")
        result = checker.result(obj)
        if explanation.fingerprint:
            checker.expect_same(explanation, _explain(obj), f"{name}: the fingerprint changes with use")
        seen.append(_Seen(name, explanation, result, {}))
        for pickler in _PICKLERS:
            try:
                seen[-1].pickles[pickler] = importlib.import_module(pickler).dumps(obj)
            except Exception as error:
                checker.faults.append(f"{name}: {pickler} can't dump it: {cause_of(error)}")
    _write(scratch, "seen", (seen, checker.faults + _undeclared()))


def _second(scratch: str) -> None:
    seen, faults = _read(scratch, "seen")
    copies = []
    for each in seen:  # before anything activates shims, as in a worker that only has it installed
        for pickler, data in each.pickles.items():
            try:
                copies.append((each, pickler, importlib.import_module(pickler).loads(data)))
            except Exception as error:
                faults.append(f"{each.name}: {pickler} can't load it in a new process: {cause_of(error)}")
    checker = _Checker(scratch, faults)
    while copies:
        each, pickler, copy = copies.pop(0)
        if each.explanation.fingerprint:
            checker.expect_same(
                each.explanation, _explain(copy), f"{each.name}: {pickler}'s copy has another fingerprint"
            )
        try:
            checker.expect_same(each.result, checker.result(copy), f"{each.name}: {pickler}'s copy behaves differently")
        except Exception as error:
            faults.append(f"{each.name}: {pickler}'s copy fails when used: {cause_of(error)}")
    for index, each in enumerate(seen):
        if each.explanation.fingerprint:
            fault = f"{each.name}: the fingerprint differs in another process and folder"
            checker.expect_same(each.explanation, _explain(checker.make(index)), fault)
    _write(scratch, "faults", faults)


def _undeclared() -> list[str]:
    return [
        f"{each.shim} doesn't know {', '.join(names)}. Declare each with starts, adds, sets, reads, fields or refuses."
        for each in declared.recorded.values()
        if each.is_in_use and (names := each.undeclared())
    ]


def _explain(obj: Any, name: str | None = None) -> Explanation:
    explanation = of_object(obj)
    explanation.name = name or explanation.name
    return explanation


def _write(scratch: str, name: str, value: Any) -> None:
    with open(os.path.join(scratch, name), "wb") as file:
        pickle.dump(value, file)


def _read(scratch: str, name: str) -> Any:
    with open(os.path.join(scratch, name), "rb") as file:
        return pickle.load(file)
