"""httpx: a client holds locks, open connections and an SSL context. `_httpx` has the work, which its fork shares."""

from __future__ import annotations

from typing import Any

import httpx

from . import _httpx

_httpx.declare("httpx")


def install() -> None:
    _httpx.install("httpx")


def sample() -> Any:
    return httpx.Client(base_url="http://127.0.0.1:9")
