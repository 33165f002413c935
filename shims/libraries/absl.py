"""absl: flags refuse to be pickled, and are parsed long after the code that reads them was defined."""

from __future__ import annotations

from typing import Any

from absl.flags import FlagHolder, FlagValues

import shims
from shims import kit


@shims.identity(FlagValues)
def _flags(flags: Any) -> dict[str, Any]:
    # Not by getattr, which raises before they are parsed.
    return {name: flags[name].value for name in flags}


@shims.identity(FlagHolder)
def _holder(holder: Any) -> dict[str, Any]:
    return {"name": holder.name, "value": holder._flagvalues[holder.name].value}


@kit.reader(FlagValues)
def _read(flags: Any, name: str) -> Any:
    return flags[name].value if name in flags else KeyError
