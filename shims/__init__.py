"""Make third-party objects picklable and stably hashable. Start with ``import shims.auto``."""

from __future__ import annotations

import sys

from ._base import forks
from ._base.errors import ShimsError, ShimsWarning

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
    from ._registry.activation import install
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
    "unordered",
]

_HOMES = {
    "File": "_loader",  # which makes it pickle
    "diff": "_explain.diff",
    "explain": "_explain.explanation",
    "fingerprint": "_fingerprint",
    "identity": "_declare.views",
    "ignore": "_fingerprint.ignore",
    "install": "_registry.activation",
    "keeps": "_declare.keeping",
    "noise": "_declare.views",
    "opens": "_declare.openers",
    "recipe": "_declare.recipes",
    "recorded": "_declare.recorded",
    "refuse": "_declare.recipes",
    "settings": "_declare.views",
    "stand_in": "_registry.stand_ins",
    "unordered": "_declare.views",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'shims' has no attribute {name!r}")
        with forks.must_wait:
            value = globals()[name] = getattr(__import__(f"shims.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    class _Package(type(sys)):
        def __reduce__(self):
            # Outside site-packages, dill would copy this package, with its registries, over the worker's own.
            return __import__, (__name__,)

    sys.modules[__name__].__class__ = _Package
