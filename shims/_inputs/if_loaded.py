"""Finding the results of later steps, after a cache hit has left a lazy model unloaded.

A hit doesn't repeat a lazy load, so the step's values afterwards differ from those after a real run::

    model = None
    def label(row):
        global model
        model = model or load("model.bin")
        ...
    train.map(label)    # A
    test.map(label)     # B

On the first run, A loads the model, so B's key has the digest of the loaded model. On the second run, A hits and
`model` stays None. B now has another digest, and would miss.

So the hit of A writes here: "the digest with None would be the digest with the model, had A run". The second digest
comes from A's record. B then also looks under that digest, provided that "model.bin" is still as A read it.

This only tells a look-up where else to look. A result is never stored under a digest that the values didn't have.
"""

from __future__ import annotations

from typing import NamedTuple

from .record import Inputs


class IfLoaded(NamedTuple):
    """What a digest would be now if a skipped step had run, and had done its lazy loads."""

    digest: str
    inputs: list[Inputs]  # What that step read. While these are unchanged, the code would load the same.


# By the digest that the values have now. The digests of modules that a skipped step would have imported are here too.
by_digest: dict[str, IfLoaded] = {}
