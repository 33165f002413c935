"""What is known of each dataset of this process, by its fingerprint.

That is the operations that made it, so that `why` can name the one that changed it; and, where the fingerprint is only
a name that the user gave, the digest of its rows.
"""

from __future__ import annotations

import sys
from typing import Any

_KEPT = 10_000
_LONGEST = 50
_DIGEST = 16  # characters, in a fingerprint that is computed

_made: dict[str, tuple[str, str, bool]] = {}  # a fingerprint -> its parent, the operation, whether that had no seed
_rows: dict[str, set[str]] = {}  # several results may have one name


def note_rows(fingerprint: str, digest: str) -> None:
    _rows.setdefault(fingerprint, set()).add(digest)


def with_rows(fingerprint: str) -> str:
    """What the next operation on a dataset is keyed by."""
    is_joined = bool(_rows) and len(fingerprint) != _DIGEST  # as `concatenate_datasets` joins those of its parts
    names = [name for name in _rows if name == fingerprint or (is_joined and name in fingerprint)]
    return " ".join([fingerprint, *sorted(each for name in names for each in _rows[name])]) if names else fingerprint


def note(fingerprint: str, parent: str, name: str, is_unseeded: bool = False) -> None:
    if len(_made) >= _KEPT:
        _made.clear()
    if fingerprint != parent:
        _made[fingerprint] = str(parent), name, is_unseeded


def note_update(fingerprint: str, parent: str, transform: Any, arguments: dict[str, Any]) -> None:
    name = str(getattr(transform, "__name__", transform)).partition("@")[0].rpartition(".")[2].strip("_")
    note(fingerprint, parent, name, arguments.get("generator") is not None and _is_made_up(arguments["generator"]))


def _is_made_up(generator: Any) -> bool:
    """For an operation with no seed, datasets' decorator makes a generator, and hashes that in the place of None."""
    frame: Any = sys._getframe(1)
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("shims."):
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") != "datasets.fingerprint":  # the program itself has called
        return False
    given = (*frame.f_locals.get("args", ()), *frame.f_locals.get("kwargs", {}).values())
    return all(generator is not each for each in given)


def of(fingerprint: str) -> list[tuple[str, str, bool]]:
    """The oldest first, from the data that was loaded."""
    found: list[tuple[str, str, bool]] = []
    while fingerprint in _made and len(found) < _LONGEST:
        parent, name, is_unseeded = _made[fingerprint]
        found.append((name, fingerprint, is_unseeded))
        fingerprint = parent
    return [("the data that was loaded", fingerprint[-64:], False), *reversed(found)]
