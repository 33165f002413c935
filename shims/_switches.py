"""Reading the environment variables that turn something on or off."""

from __future__ import annotations

import os

from ._errors import ShimsError

_WORDS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def is_on(name: str, *, default: bool = False) -> bool:
    text = os.environ.get(name, "").strip()
    if text and text.lower() not in _WORDS:
        raise ShimsError(f"{name}={text!r} is neither on nor off. Set it to 1 or 0.")
    return _WORDS.get(text.lower(), default)
