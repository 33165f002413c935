"""datasets: ``map``, ``filter`` and ``from_generator`` become steps, and ``Hasher`` uses fingerprints.

Each ``Dataset`` has a ``_fingerprint``, a short string that stands for its rows. By itself, ``map`` hashes that string
with dill's pickle of the function and the options. The hash becomes the result's ``_fingerprint``, and names the file
``cache-<hash>.arrow`` beside the input. If that file exists, ``map`` loads it. So ``map`` gives stale rows after a
change to an imported function, which pickles as its name, or to a file that the function reads. And it computes again
whenever an object's pickle differs between runs.

We still let datasets compute and load every result, but we choose the file's name, and so decide whether datasets finds
a file. `_inputs.step` makes that decision from our key and from the records in the folder. The result's
``_fingerprint`` is then a digest of its rows, so later steps still hit after a change that left the rows as they were.

In this package, the word "fingerprint" means ours, but a variable called ``fingerprint`` holds datasets'
``_fingerprint`` string. A variable called ``shard`` holds the `Record` of one shard, and not its rows.

In reading order, first the steps:

- `wrappers`: the wrappers around ``Dataset.map``, ``filter`` and ``from_generator``, which choose the class of step.
- `base`: what all those classes share.
- `content`: the key of a step's input, which for local data is a digest of its rows. `loaded` knows which is local.
- `borrowing`: finding a result in another folder of the cache.
- `roots`: a function and its arguments, gathered into the one object that is fingerprinted.
- `transforms`: ``map`` and ``filter``.
- `quick`: not storing the quick filters that another step makes for each row.
- `resumable`: going on after a break, and `rowwise`: computing only new rows. Both use the package `pieces`.
- `shards`: watching one shard of a ``map``, which may run in a worker. `calls` wraps the user's function there.
- `results`: naming, reusing and replacing the Arrow files of a result.
- `rows`: the digest of a result's rows, and comparing rows.
- `samples`: computing a few rows again to check a cached result.
- `named`: a ``map`` or ``filter`` whose result the user has named.
- `generator`: ``from_generator``.
- `context`: what a step tells the wrappers that datasets calls during that step.

Then the parts that also work with ``SHIMS_STEPS=0``:

- `hasher`: the keys that datasets makes by itself, in ``update_fingerprint`` and ``Hasher``.
- `history`: which operations made each dataset of this process.
- `paths`: accepting a `shims.File` where datasets takes a path.
- `library_types`: names for the untyped objects of datasets and pyarrow.

Importing this package must not import `_inputs`, which is slow to load and must stay out under ``SHIMS_STEPS=0``. So
`wrappers` imports the classes of steps only when a step is first called.
"""

from __future__ import annotations

import sys

from ..._base import import_hook, switches
from ..._declare import entropy  # noqa: F401  # this module must see `random` before the script seeds it
from . import hasher, loaded, paths, shards, wrappers


def install() -> None:
    arrow_dataset = sys.modules["datasets.arrow_dataset"]
    import_hook.observe_arrivals()
    hasher.install()
    paths.install()
    if switches.is_on("SHIMS_STEPS", default=True):
        from ..._usage import runs

        runs.install()
        shards.install(arrow_dataset.Dataset)
        wrappers.install(arrow_dataset.Dataset)
        loaded.install(arrow_dataset.Dataset)
