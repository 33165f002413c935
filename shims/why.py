"""Importing this module activates every shim, and has each step of datasets say why it hit or missed the cache."""

import importlib

from ._base import import_hook
from ._registry import activation

activation.activate_all()
import_hook.when_imported("datasets", lambda: importlib.import_module("shims.hashers.datasets.why").install())
