"""Importing this module activates every shim, each when its library is imported.

It imports no library itself. Put ``import shims.auto`` above the code that makes the objects to be pickled, since many
shims have to see an object being made. `shims.uninstall()` takes it back.
"""

from ._base.switches import is_on
from ._registry.activation import activate_all

activate_all()

if is_on("SHIMS_WHY"):
    from . import why  # noqa: F401
