"""Importing this module activates every shim, each when its library is imported."""

import os

from ._activation import activate_all

activate_all()

if os.environ.get("SHIMS_WHY") == "1":
    from . import why  # noqa: F401
