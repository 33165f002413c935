"""Importing this module activates every shim, and has each step of datasets say why it hit or missed the cache."""

import importlib

from . import _activation, _imports

_activation.activate_all()
_imports.when_imported("datasets", lambda: importlib.import_module("shims.hashers.datasets.why").install())
