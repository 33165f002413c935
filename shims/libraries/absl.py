"""absl: flags refuse to be pickled, and are parsed long after the code that reads them was defined."""

from __future__ import annotations

from typing import Any

from absl.flags import Flag, FlagHolder, FlagValues

import shims
from shims import kit


@shims.identity(FlagValues)
def _flags(flags: Any) -> dict[str, Any]:
    # Not by getattr, which raises before they are parsed.
    return {name: flags[name] for name in flags}


@shims.identity(Flag)
def _flag(flag: Any) -> dict[str, Any]:
    definition = {f"<definition>.{name}": value for name, value in kit.attributes(flag).items()}
    return {**definition, "name": flag.name, "value": flag.value}


shims.noise(Flag, "how it got its value", "<definition>.*", unless=())


@shims.identity(FlagHolder)
def _holder(holder: Any) -> Any:
    return kit.SameAs(holder._flagvalues[holder.name])


@kit.reader(FlagValues)
def _read(flags: Any, name: str) -> Any:
    """``flags.name`` gives the value and ``flags["name"]`` the flag, which counts by its value."""
    if name not in flags:
        return KeyError
    value = flags[name].value
    has_fields = isinstance(value, dict) or hasattr(value, "__dict__")  # of which only those that are read count
    return value if has_fields else flags[name]
