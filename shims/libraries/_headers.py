"""Marking the credentials among an HTTP client's headers and parameters."""

from __future__ import annotations

from typing import Any

from shims import kit


def marked(name: str, value: Any) -> Any:
    """The value of a header or a parameter. Services name their keys as they like, so any of these may hold one."""
    known = kit.mark_secrets({name: value})[name]
    return kit.secret(value, counts=True) if known is value else known
