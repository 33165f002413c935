"""Importing this module activates every shim, each when its library is imported."""

from ._base.switches import is_on
from ._registry.activation import activate_all

activate_all()

if is_on("SHIMS_WHY"):
    from . import why  # noqa: F401
