"""The node of an installed package. Installed code isn't read: it counts by its package's name and version.

Each installed function, class and module has the `Package` of its origin as a part, and a package has its dependencies
as parts. So an upgrade changes the key of all that reaches the package.
"""

from __future__ import annotations

import sys
from functools import lru_cache

from .._base.definitions import namespace_of
from .._base.origins import PYTHON, SHIMS, Origin, release
from .._base.switches import is_on
from . import dependencies
from .graph import FIELDS, Parts, Reference, Walker


class Package(Reference):
    """An installed package as a part. Get one from `installed` or `loaded`, so that each origin has a single node."""

    __slots__ = ("origin",)

    def __init__(self, origin: Origin) -> None:
        self.origin = origin

    def describe(self, walk: Walker) -> Parts:
        origin = self.origin
        if origin not in (PYTHON, SHIMS):
            walk.facts.uses_libraries = True
        parts = Parts("package", FIELDS, {"package": origin.package, "version": origin.version, "files": origin.files})
        if is_on("SHIMS_VERSIONS", default=True):
            for dependency in dependencies.of(origin):
                parts.content[f"<needs>.{dependency.package}"] = installed(dependency)
        else:
            parts.leave_out("version", "SHIMS_VERSIONS=0")
        return parts


@lru_cache(maxsize=None)
def installed(origin: Origin) -> Package:
    """Return the package as it is on disk."""
    return Package(origin)


def loaded(origin: Origin) -> Package:
    """Return the package of code that is already imported.

    After an upgrade under a running process, the metadata on disk no longer describes that code. So the module's
    ``__version__`` counts too, if it differs.
    """
    running = namespace_of(sys.modules.get(origin.package)).get("__version__")
    if origin.version and isinstance(running, str) and release(running) != origin.version:
        origin = origin._replace(version=f"{origin.version} (running {release(running)})")
    return installed(origin)
