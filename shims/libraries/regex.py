"""regex: a pattern's pickle holds its compiled program, whose branches follow the hash seed."""

from __future__ import annotations

import re
from typing import Any

import regex

import shims

_FUZZY = re.compile(r"(?<!\\[pPN])\{[^}]*[deis]")  # as in `{e<=1}`


@shims.identity(type(regex.compile("")))
def _pattern(pattern: Any) -> Any:
    if pattern.named_lists and _FUZZY.search(repr(pattern.pattern)):
        return NotImplemented  # the first word that is near enough wins, and only the program has their order
    return {"pattern": pattern.pattern, "flags": pattern.flags, "named_lists": pattern.named_lists}
