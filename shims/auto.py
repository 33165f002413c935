"""Importing this module activates every shim, each when its library is imported."""

from ._activation import activate_all
from ._switches import is_on

activate_all()

if is_on("SHIMS_WHY"):
    from . import why  # noqa: F401
