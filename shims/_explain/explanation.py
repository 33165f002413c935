"""`explain`, and the `Explanation` that it returns."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Any

from .._base.errors import ShimsError, cause_of, type_name
from .._fingerprint.graph_hash import hash_graph
from .._fingerprint.walk import Walk, advice
from . import losses, pickling, render
from .outline import MAX_PARTS, Part, Problem, outline

FORMAT = 1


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
        """As JSON data."""
        parts, problems = [vars(part).copy() for part in self.parts], list(map(asdict, self.problems))
        return {"format": FORMAT, **vars(self), "parts": parts, "problems": problems}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, for `shims.diff(shims.explain.load(path), obj)` in a later process."""
        with open(os.path.expanduser(path), "w", encoding="ascii") as file:
            json.dump(self.to_dict(), file)


def from_dict(data: dict[str, Any]) -> Explanation:
    if data["format"] > FORMAT:
        raise ShimsError(f"it is in format {data['format']}, and this shims reads up to {FORMAT}. Upgrade pickle-shims")
    parts, problems = [Part(**part) for part in data["parts"]], [Problem(**problem) for problem in data["problems"]]
    return Explanation(data["name"], data["fingerprint"], parts, problems)


def of_walk(walk: Walk, digest: bytes, *, for_notes: bool = False) -> Explanation:
    """For a walk that has been sealed. Notes are smaller, and show no key of a dict that may be data."""
    parts = outline(walk, for_notes, MAX_PARTS // 5 if for_notes else MAX_PARTS)
    return Explanation(walk.nodes[0].path(), None if walk.failures else digest.hex(), parts)


def of_object(obj: object, *, try_pickling: bool = False, try_copying: bool = False) -> Explanation:
    with Walk(obj, keep_going=True) as walk:
        explanation = of_walk(walk, hash_graph(walk))
        found = [("fingerprint", node.path(), node.obj, advice(error)) for node, error in walk.failures]
        found += pickling.failures(walk) if try_pickling else ()
        found += losses.losses(walk) if try_copying else ()
    problems: dict[str, Problem] = {}
    for stage, path, culprit, reason in found:
        problems.setdefault(path, Problem(path, type_name(type(culprit)), [], reason)).fails_in.append(stage)
    explanation.problems = list(problems.values())
    return explanation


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
