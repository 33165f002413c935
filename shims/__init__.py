"""Make third-party objects picklable and stably hashable. Start with ``import shims.auto``.

This module has the public functions, each of which is imported when it is first used. Beside it are:

    auto       Importing it turns every shim on.
    why        Importing it does the same, and has each step say why it hit or missed the cache.
    kit        More parts for those who write a shim.
    testing    Checks for the tests of a shim.
    __main__   The command line.
    _start     Imports `auto` as Python starts, if ``SHIMS_AUTO`` is on.

docs/architecture.md describes the subpackages.
"""

from __future__ import annotations

import sys

from ._base.errors import ShimsError, ShimsWarning
from ._base.lazy import exporting

TYPE_CHECKING = False  # importing typing would double the cost of `import shims.auto`
if TYPE_CHECKING:
    from ._base.rowwise import rowwise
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
    "rowwise",
    "settings",
    "stand_in",
    "uninstall",
    "unordered",
]

# The module that each public name is imported from. A new name goes here, in `__all__`, and in the imports above.
_HOMES = {
    "_base.rowwise": "rowwise",
    "_declare.keeping": "keeps",
    "_declare.openers": "opens",
    "_declare.recipes": "recipe refuse",
    "_declare.recorded": "recorded",
    "_declare.views": "identity noise settings unordered",
    "_explain.diff": "diff",
    "_explain.explanation": "explain",
    "_fingerprint": "fingerprint",
    "_fingerprint.ignore": "ignore",
    "_loader": "File",  # not from _files.file: importing the loader is what makes a File picklable
    "_registry.activation": "install uninstall",
    "_registry.stand_ins": "stand_in",
}

if not TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name
    __getattr__, __dir__ = exporting(globals(), _HOMES)

    class _Package(type(sys)):
        """The class of this module, which makes the module pickle as ``import shims``.

        dill pickles a module that lies outside site-packages by value. It would copy this package, with all that is
        declared in it, over the worker's own.
        """

        def __reduce__(self):
            return __import__, (__name__,)

    sys.modules[__name__].__class__ = _Package
