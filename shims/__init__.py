"""Make third-party objects picklable and stably hashable. Start with ``import shims.auto``."""

from __future__ import annotations

import sys

from . import _forks
from ._errors import ShimsError, ShimsWarning

TYPE_CHECKING = False  # importing typing would double the cost of `import shims.auto`
if TYPE_CHECKING:
    from ._activation import install
    from ._explain.diff import diff
    from ._explain.explanation import explain
    from ._files import File
    from ._fingerprint import fingerprint
    from ._ignore import ignore
    from ._recipes import recipe
    from ._registry import identity, noise
    from ._stand_in import stand_in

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
    "noise",
    "recipe",
    "stand_in",
]

_HOMES = {
    "File": "_files",
    "diff": "_explain.diff",
    "explain": "_explain.explanation",
    "fingerprint": "_fingerprint",
    "identity": "_registry",
    "ignore": "_ignore",
    "install": "_activation",
    "noise": "_registry",
    "recipe": "_recipes",
    "stand_in": "_stand_in",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'shims' has no attribute {name!r}")
        with _forks.must_wait:
            value = globals()[name] = getattr(__import__(f"shims.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

    class _Package(type(sys)):
        def __reduce__(self):
            # Outside site-packages, dill would copy this package, with its registries, over the worker's own.
            return __import__, (__name__,)

    sys.modules[__name__].__class__ = _Package
