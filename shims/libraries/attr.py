"""attrs: the `__hash__` that it writes for a class holds a constant that is salted in each process."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import attr

import shims


@shims.identity(FunctionType)
def _generated_hash(function: FunctionType) -> Any:
    code = function.__code__
    is_generated = code.co_name == "__hash__" and code.co_filename.startswith("<attrs generated")
    return {"fields": code.co_names} if is_generated else NotImplemented


@shims.settings
def _settings() -> dict[str, Any]:
    return {"attrs.validators": "disabled"} if attr.validators.get_disabled() else {}
