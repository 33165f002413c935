"""Importing this module activates every shim, and has each step say why it hit or missed the cache."""

from ._registry import activation

activation.activate_all()
