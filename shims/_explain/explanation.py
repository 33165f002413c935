"""`shims.explain`, and the `Explanation` that it returns: an object's outline, with the problems that were found in it.

An explanation can be saved as JSON, by the user or in the notes for `why`. `SavedExplanation` gives that format.
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

from .._base.errors import ShimsError, cause_of, type_name
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.missing_lines import MissingLines
from .._fingerprint.walk import Walk, advice
from . import losses, pickling, render
from .outline import MAX_PARTS, Children, Part, Problem, outline

FORMAT = 1
_MAX_PARTS_IN_NOTES = MAX_PARTS // 5


class SavedPart(TypedDict):
    """A `Part` as JSON."""

    type: str
    kind: str
    digest: str
    size: int
    count: int
    shim: str | None
    note: str
    children: Children
    left_out: dict[str, str]


class SavedProblem(TypedDict):
    """A `Problem` as JSON."""

    path: str
    type: str
    fails_in: list[str]
    advice: str


class SavedExplanation(TypedDict):
    """An `Explanation` as JSON. This is a stored format: every later release must read it."""

    format: int
    name: str
    fingerprint: str | None
    parts: list[SavedPart]
    problems: list[SavedProblem]


@dataclass(repr=False)
class Explanation:
    """What a fingerprint covers. Print it, or read it as data; it holds digests and paths, and no values."""

    name: str
    fingerprint: str | None  # None if some part can't be read
    parts: list[Part]  # the object itself first
    problems: list[Problem] = field(default_factory=list)

    def __repr__(self) -> str:
        return render.explanation(self.name, self.fingerprint, self.parts, self.problems)

    def to_dict(self) -> dict[str, Any]:
        """The explanation as JSON data."""
        parts = [vars(part).copy() for part in self.parts]
        problems = [asdict(problem) for problem in self.problems]
        return {"format": FORMAT, **vars(self), "parts": parts, "problems": problems}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the explanation as JSON, for `shims.diff(shims.explain.load(path), obj)` in a later process."""
        with open(os.path.expanduser(path), "w", encoding="ascii") as file:
            json.dump(self.to_dict(), file)


def from_dict(data: SavedExplanation) -> Explanation:
    """The inverse of `Explanation.to_dict`. Data of another shape raises `KeyError` or `TypeError`."""
    if data["format"] > FORMAT:
        raise ShimsError(f"it is in format {data['format']}, and this shims reads up to {FORMAT}. Upgrade pickle-shims")
    parts = [Part(**part) for part in data["parts"]]
    problems = [Problem(**problem) for problem in data["problems"]]
    return Explanation(data["name"], data["fingerprint"], parts, problems)


def of_walk(walk: Walk, digest: bytes, *, for_notes: bool = False) -> Explanation:
    """The explanation of a walk whose graph was hashed to ``digest``. It lists no problems.

    One for the notes is smaller, and shows no dict key that may be the user's data.
    """
    limit = _MAX_PARTS_IN_NOTES if for_notes else MAX_PARTS
    parts = outline(walk, hide_keys=for_notes, limit=limit)
    fingerprint = None if walk.failures else digest.hex()
    return Explanation(walk.nodes[0].path(), fingerprint, parts)


def of_object(obj: object, *, try_pickling: bool = False, try_copying: bool = False) -> Explanation:
    """The explanation of an object. Its problems are the parts that can't be fingerprinted.

    ``try_pickling`` adds the parts that won't pickle, and ``try_copying`` those whose own pickle loses something.
    """
    with Walk(obj, keep_going=True) as walk:
        explanation = of_walk(walk, hash_graph(walk))
        problems = [
            Problem(node.path(), type_name(type(node.obj)), ["fingerprint"], advice(error))
            for node, error in walk.failures
        ]
        if try_pickling:
            problems += pickling.problems(walk)
        if problems:
            missing_lines = MissingLines(walk.nodes)
            for problem in problems:
                problem.advice = missing_lines.added_to(problem.advice, problem.path)
        if try_copying:
            problems += losses.problems(walk)
    explanation.problems = _merged_by_path(problems)
    return explanation


def _merged_by_path(problems: list[Problem]) -> list[Problem]:
    """One problem for each path, which lists every way in which the part fails and has the first advice."""
    by_path: dict[str, Problem] = {}
    for problem in problems:
        if problem.path in by_path:
            by_path[problem.path].fails_in += problem.fails_in
        else:
            by_path[problem.path] = problem
    return list(by_path.values())


class _Explain:
    """``explain(obj)``: what its fingerprint covers and leaves out, and what won't hash, pickle or copy whole."""

    def __call__(self, obj: object) -> Explanation:
        return of_object(obj, try_pickling=True, try_copying=True)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Explanation:
        """Read an explanation that was saved with its ``save(path)``."""
        try:
            with open(os.path.expanduser(path), "rb") as file:
                return from_dict(json.load(file))
        except (OSError, ValueError, KeyError, TypeError, ShimsError) as error:
            raise ShimsError(
                f"cannot read an explanation from {path}: {cause_of(error)}.\nWrite one with explain(obj).save(path)."
            ) from None


explain = _Explain()
