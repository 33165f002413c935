"""Make third-party objects picklable and stably hashable. Start with ``import shims.auto``."""

from __future__ import annotations

import sys

from ._base.errors import ShimsError, ShimsWarning
from ._base.lazy import exporting

TYPE_CHECKING = False  # importing typing would double the cost of `import shims.auto`
if TYPE_CHECKING:
    from ._declare.keeping import keeps
    from ._declare.openers import opens
    from ._declare.recipes import recipe, refuse
    from ._declare.recorded import recorded
    from ._declare.views import identity, noise, settings, unordered
    from ._explain.diff import diff
    from ._explain.explanation import explain
    from ._files.file import File
    from ._fingerprint import fingerprint
    from ._fingerprint.ignore import ignore
    from ._registry.activation import install, uninstall
    from ._registry.stand_ins import stand_in

__all__ = [
    "File",
    "ShimsError",
    "ShimsWarning",
    "diff",
    "explain",
    "fingerprint",
    "identity",
    "ignore",
    "install",
    "keeps",
    "noise",
    "opens",
    "recipe",
    "recorded",
    "refuse",
    "settings",
    "stand_in",
    "uninstall",
    "unordered",
]

_HOMES = {
    "_declare.keeping": "keeps",
    "_declare.openers": "opens",
    "_declare.recipes": "recipe refuse",
    "_declare.recorded": "recorded",
    "_declare.views": "identity noise settings unordered",
    "_explain.diff": "diff",
    "_explain.explanation": "explain",
    "_fingerprint": "fingerprint",
    "_fingerprint.ignore": "ignore",
    "_loader": "File",  # which makes it pickle
    "_registry.activation": "install uninstall",
    "_registry.stand_ins": "stand_in",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = exporting(globals(), _HOMES)

    class _Package(type(sys)):
        def __reduce__(self):
            # Outside site-packages, dill would copy this package, with its registries, over the worker's own.
            return __import__, (__name__,)

    sys.modules[__name__].__class__ = _Package
