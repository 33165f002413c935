"""Importing this module activates every shim, each when its library is imported."""

from ._activation import activate_all

activate_all()
