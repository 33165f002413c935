"""A step's key, and the search for the cached results that the step might use.

`lookup` checks the records of one key. This module says which keys to try: first the step's own, and then the one that
it would have if earlier hits had done their lazy loads (see `if_loaded`).

A result that the user has named, as with ``cache_file_name``, is different. Its key comes from the name alone, and the
key that the step would otherwise have is one more condition in its record. So a change to the step's code shows up as
a reason for a warning, and not as another key under which nothing is stored.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

from xxhash import xxh3_64_hexdigest

from .._base.switches import is_on
from . import conditions, if_loaded
from .conditions import Conditions
from .if_loaded import IfLoaded
from .lookup import Lookup
from .record import Record


class KeyParts(NamedTuple):
    """What a step's key is made of."""

    source: str  # the key of the step's input
    digest: str  # of the step's code and values, as far as they can be read
    fallback: str  # the cache's own hash of the step if some part can't be read; otherwise empty

    def key(self) -> str:
        is_observing = is_on("SHIMS_OBSERVE", default=True)
        return xxh3_64_hexdigest(ascii((self.source, self.digest, self.fallback, is_observing)).encode())

    def with_digest(self, digest: str) -> KeyParts:
        return KeyParts(self.source, digest, self.fallback)


class Candidate(NamedTuple):
    """A cached result whose inputs and outputs are unchanged. The step may still be unable to use it."""

    lookup: Lookup  # the one that found it
    records: list[Record]  # one for each shard, by rank
    if_loaded: IfLoaded | None  # set if the result is stored under the digest that lazy loads would have given


class Search:
    """The search for one step's cached results."""

    def __init__(
        self, folder: str, workers: int, key_parts: KeyParts, step_conditions: Conditions, given_name: str
    ) -> None:
        """``given_name`` is the name that the user gave to the result, or empty."""
        self.key_parts = key_parts
        self._folder = folder
        self._workers = workers
        self._conditions = step_conditions
        self._given_name = given_name
        self.lookup = self.lookup_in(folder, key_parts)  # under the step's own key

    def candidates(self, *, may_load: bool) -> Iterator[Candidate]:
        """Yield the candidates, the newest first. A second call yields only new ones for the step's own key.

        A step that may not load only wants the results that it replaces, so no other key is tried for it.
        """
        for records in self.lookup.results():
            yield Candidate(self.lookup, records, None)

        loaded = self._if_loaded() if may_load else None
        if loaded is not None:
            other_lookup = self.lookup_in(self._folder, self.key_parts.with_digest(loaded.digest))
            for records in other_lookup.results():
                yield Candidate(other_lookup, records, loaded)

    def keys_to_try(self) -> list[KeyParts]:
        """Return the keys under which `candidates` looks, in that order."""
        loaded = self._if_loaded()
        if loaded is None:
            return [self.key_parts]
        return [self.key_parts, self.key_parts.with_digest(loaded.digest)]

    def _if_loaded(self) -> IfLoaded | None:
        loaded = if_loaded.by_digest.get(self.key_parts.digest)
        if loaded is not None and self.lookup.holds(loaded.inputs):
            return loaded
        return None

    def start_over(self) -> None:
        """Forget what has been found, so that `candidates` checks every record again."""
        self.lookup = self.lookup_in(self._folder, self.key_parts)

    def conditions_for(self, key_parts: KeyParts) -> Conditions:
        """Return the conditions that a record is checked against, or that a new record may keep."""
        if not self._given_name:
            return self._conditions
        key = key_parts.key()
        return {**self._conditions, conditions.KEY: lambda: key}

    def lookup_in(self, folder: str, key_parts: KeyParts) -> Lookup:
        """Return a new look-up for this step, among the records of one key in one folder."""
        key = xxh3_64_hexdigest(ascii(self._given_name).encode()) if self._given_name else key_parts.key()
        return Lookup(folder, key, self._workers, self.conditions_for(key_parts))
