"""What the driver tells the process that computes a shard, about pieces. It is pickled to each worker."""

from __future__ import annotations

from typing import NamedTuple

from ...._base.errors import ShimsError
from ...._inputs.piece_names import Marker, Name
from ...._inputs.search import KeyParts
from ..library_types import Features


class Start(NamedTuple):
    """The piece from which a shard goes on."""

    name: Name
    was_loaded: bool  # whether the piece's run began with lazy loads done that this run hasn't done
    is_loaded: bool  # the reverse


class Rowwise(NamedTuple):
    """What only a rowwise step has."""

    function_name: str
    columns: list[str] | None  # that the function reads of a row which can't be watched; None stands for all
    known_as_loaded: frozenset[str]  # as `checkpoints.take` takes it

    def refusal(self, cause: str, fix: str) -> ShimsError:
        return ShimsError(f"{self.function_name} can't be rowwise: {cause}.\n{fix}Or let the step be a plain one.")


class Keeping(NamedTuple):
    step_name: str
    key_parts: KeyParts  # of the pieces
    marker: Marker  # its folder is that of the pieces
    is_filter: bool
    is_batched: bool  # as the user sees it: datasets runs every `filter` in batches
    workers: int
    cache: str  # the root of the cache in whose index the folder is to be entered, or empty
    starts: dict[tuple[int, int], Start]  # by the first position of the shard, and the one after its last
    rowwise: Rowwise | None = None

    # These are set if datasets is given only the rows that no piece has.
    gaps: list[tuple[int, int]] | None = None  # where those rows lie in the step's input, unless it is rowwise
    kept_features: Features | None = None
