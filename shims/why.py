"""Importing this module activates every shim, and has each step say why it hit or missed the cache."""

# There is nothing here to turn the explanations on: `_explain.why` checks whether this module is in `sys.modules`.

from ._registry import activation

activation.activate_all()
