"""regex: a pattern's pickle holds its compiled program, whose branches follow the hash seed."""

from __future__ import annotations

from typing import Any

import regex

import shims


@shims.identity(type(regex.compile("")))
def _pattern(pattern: Any) -> dict[str, Any]:
    return {"pattern": pattern.pattern, "flags": pattern.flags, "named_lists": pattern.named_lists}
