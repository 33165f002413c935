"""What is known of each dataset of this process, by its ``_fingerprint``. Two things are remembered.

The first is the operation that made the dataset. If a step misses because its input has changed, `why` follows these
operations back, and names the one that differs from the last run.

The second is for a dataset whose ``_fingerprint`` is only a name that the user gave, as with
``map(f, new_fingerprint="v1")``. Such a name can stay the same while the rows change. So we remember a digest of the
rows, and `with_rows` puts that digest into the key of each later operation.

A ``_fingerprint`` is *opaque* if it stands for more than the rows show, such as the files that a step wrote. A later
step must then count it, even where rows count by their `content`. It says so itself, by ending in "-opaque", and so
still does after ``save_to_disk`` or a pickle. Each operation passes the ending on.
"""

from __future__ import annotations

import os
import re
import sys
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .library_types import Arguments

FINGERPRINT_LENGTH = 16  # the hex digits in a `_fingerprint` that is computed, by datasets or by us

_OPAQUE = "-opaque"
_MAX_REMEMBERED_DATASETS = 10_000
_MAX_OPERATIONS = 50  # how far back `operations_behind` goes
_MAX_UNKNOWN_LENGTH = 64  # how many characters it keeps from the end of a `_fingerprint` whose origin is unknown
_UNKNOWN_ORIGIN = "data that was made in memory, or in a call with its own fingerprint"
_COMPUTED = re.compile(f"[0-9a-f]{{{FINGERPRINT_LENGTH}}}(?:{_OPAQUE})?")


class Sources(NamedTuple):
    """The local files that a dataset was loaded from."""

    digest: str
    files: list[tuple[str, int, int]]  # the absolute path, size and mtime of each
    of_other_splits: str  # a digest of the other splits' files, which also count in the `_fingerprint`


class PastOperation(NamedTuple):
    """An operation that has made a dataset."""

    name: str  # such as "shuffle" or "map(encode)"
    fingerprint: str  # of the result
    input_fingerprint: str  # empty if it has no input
    is_unseeded: bool = False  # whether the operation is random and was given no seed
    sources: Sources | None = None
    input_key: str = ""  # of a step. It stays the same if only the input's `_fingerprint` changes; see `content`.


_operations: dict[str, PastOperation] = {}  # by the `_fingerprint` of the result
_row_digests: dict[str, set[str]] = {}  # by the name that the user gave; several results may have one name


def random_fingerprint() -> str:
    """A ``_fingerprint`` that no cached result has. It is opaque, so that later steps miss whatever the rows are."""
    return os.urandom(FINGERPRINT_LENGTH // 2).hex() + _OPAQUE


def is_opaque(text: str) -> bool:
    """Whether a ``_fingerprint``, or any of those that were joined into ``text``, is opaque."""
    return _OPAQUE in text


def make_opaque(fingerprint: str) -> str:
    """The opaque form of a ``_fingerprint``, which has the same operations behind it."""
    if is_opaque(fingerprint):
        return fingerprint
    opaque = fingerprint + _OPAQUE
    operation = _operations.get(fingerprint)
    if operation is not None:
        _operations[opaque] = operation._replace(fingerprint=opaque)
    return opaque


# The rows behind a name


def remember_rows(fingerprint: str, digest: str) -> None:
    """Remember the digest of the rows of a dataset whose ``_fingerprint`` doesn't follow its rows.

    The digest takes the name's place in later keys, so it must cover the name too if that still matters.
    """
    _row_digests.setdefault(fingerprint, set()).add(digest)


def with_rows(fingerprint: str) -> str:
    """What the next operation on a dataset is keyed by: its ``_fingerprint``, or the digest remembered for that.

    After ``remember_rows("v1", "9c")``, ``with_rows("v1")`` is ``"9c"``, and ``with_rows("v1v2")`` is ``"v1v2 9c"``.
    """
    if not _row_digests:
        return fingerprint
    if len(_row_digests.get(fingerprint, ())) == 1:
        return min(_row_digests[fingerprint])
    # `concatenate_datasets` joins the `_fingerprint`s of its parts into one string, so a name may lie inside.
    # A name that lies inside by chance costs a miss at worst.
    names = [name for name in _row_digests if name in fingerprint]
    if not names:
        return fingerprint
    digests: list[str] = []
    for name in names:
        digests += _row_digests[name]
    return " ".join([fingerprint, *sorted(digests)])


# The operations behind a dataset


def remember(operation: PastOperation) -> None:
    if len(_operations) >= _MAX_REMEMBERED_DATASETS:
        _operations.clear()
    if operation.fingerprint != operation.input_fingerprint:
        _operations[operation.fingerprint] = operation


def remember_step(fingerprint: str, input_fingerprint: str, name: str, input_key: str = "") -> None:
    remember(PastOperation(name, fingerprint, input_fingerprint, input_key=input_key))


def remember_update(fingerprint: str, input_fingerprint: str, transform: object, arguments: Arguments) -> None:
    """Remember an operation of datasets' own, from what was passed to ``update_fingerprint``.

    ``transform`` is a function, or a string such as ``"datasets.arrow_dataset.Dataset.filter@2.0.1"``.
    """
    full_name = str(getattr(transform, "__name__", transform))
    without_version = full_name.partition("@")[0]
    name = without_version.rpartition(".")[2].strip("_")
    generator = arguments.get("generator")
    is_unseeded = generator is not None and _was_made_by_datasets(generator)
    remember(PastOperation(name, fingerprint, str(input_fingerprint), is_unseeded))


def _was_made_by_datasets(generator: object) -> bool:
    """Whether a random generator among an operation's arguments is not one that the user has passed.

    For a random operation with no seed, datasets' decorator ``fingerprint_transform`` makes a generator, and hashes
    that in the place of None. Only the decorator's own frame still has the arguments as the user gave them.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("shims."):
        frame = frame.f_back
    if frame is None or frame.f_globals.get("__name__") != "datasets.fingerprint":
        return False  # the program itself has called `update_fingerprint`
    users_arguments = (*frame.f_locals.get("args", ()), *frame.f_locals.get("kwargs", {}).values())
    return all(generator is not argument for argument in users_arguments)


def operations_behind(fingerprint: str) -> list[tuple[PastOperation, list[str]]]:
    """The operations that made a dataset, each with the ``_fingerprint``s of its inputs. The latest is last."""
    found: dict[str, tuple[PastOperation, list[str]]] = {}
    waiting = [fingerprint]
    for fingerprint in waiting:  # which grows
        if fingerprint not in found and len(found) < _MAX_OPERATIONS:
            operation = _operations.get(fingerprint) or PastOperation(_UNKNOWN_ORIGIN, fingerprint, "")
            found[fingerprint] = operation, _split(operation.input_fingerprint)
            waiting += reversed(found[fingerprint][1])
    return list(reversed(found.values()))


def _split(joined: str) -> list[str]:
    """The ``_fingerprint``s of an operation's inputs. ``concatenate_datasets`` joins those into one string."""
    if joined in _operations:
        return [joined]
    parts = _COMPUTED.findall(joined)
    if "".join(parts) == joined:
        return parts[:_MAX_OPERATIONS]
    return [joined[-_MAX_UNKNOWN_LENGTH:]]
