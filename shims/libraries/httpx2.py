"""httpx2: a fork of httpx, with the same locks, open connections and SSL context."""

from __future__ import annotations

from . import _httpx

_httpx.declare("httpx2")


def install() -> None:
    _httpx.install("httpx2")
