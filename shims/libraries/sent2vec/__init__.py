"""sent2vec (epfml's): a model forgets its file, exits the process on a bad one, and segfaults when used unloaded."""

from __future__ import annotations

import sent2vec

# PyPI's `sent2vec` is an unrelated package with the same import name, and needs nothing from us.
if hasattr(sent2vec, "Sent2vecModel"):
    from . import model  # noqa: F401
