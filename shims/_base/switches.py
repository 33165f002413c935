"""The SHIMS_* environment variables, as people type them. All are read here, and each time that they are needed."""

from __future__ import annotations

import os

from .errors import ShimsError, warn_gently

_ON = ("SHIMS_NOTES", "SHIMS_OBSERVE", "SHIMS_REUSE", "SHIMS_STEPS", "SHIMS_VERSIONS")  # by default
_FLAGS = ("SHIMS_AUTO", "SHIMS_DRY_RUN", "SHIMS_MUST_HIT", "SHIMS_STRICT", "SHIMS_VERIFY", "SHIMS_WHY", *_ON)
_OF_STEPS = ("SHIMS_DRY_RUN", "SHIMS_MUST_HIT", "SHIMS_VERIFY", "SHIMS_WHY")
_OTHERS = ("SHIMS_CACHE", "SHIMS_DISABLE", "SHIMS_EMBED", "SHIMS_IGNORE", "SHIMS_PATH")
WORDS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
AT_IMPORT = dict(os.environ)  # all variables, so that those which the program sets can be told from the rest
_UNITS = {"k": 1, "m": 2, "g": 3}


def text(name: str) -> str:
    """Without the quotes and line ends that an env file leaves on it."""
    value = os.environ.get(name, "").strip()
    return value[1:-1].strip() if value[:1] in ("'", '"') and value[1:].endswith(value[0]) else value


def is_on(name: str, *, default: bool = False) -> bool:
    value = text(name)
    if value and value.lower() not in WORDS:
        warn_gently(f"{name}={value!r} is neither on nor off, so it is {'on' if default else 'off'}. Set it to 1 or 0.")
    return WORDS.get(value.lower(), default)


def names(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def ignored(text: str) -> frozenset[str]:
    """The names in SHIMS_IGNORE, which hold for every function."""
    names = frozenset(text.replace(",", " ").split())
    for name in names:
        if not name.partition(".")[0].isidentifier() or "" in name.split(".") or "[" in name:
            raise ShimsError(
                f"cannot ignore {name!r}: it is no variable or field. Write names as in `args.output_dir,RUN_NAME`, "
                "with a dot before a key too."
            )
    return names


def folder(name: str) -> str:
    return os.path.expanduser(text(name))


def folders(name: str) -> list[str]:
    return [os.path.expanduser(entry.strip()) for entry in text(name).split(os.pathsep) if entry.strip()]


def size(name: str, *, when_on: int) -> int | None:
    """In bytes. None if it is off."""
    import re

    value = text(name).lower() or "0"
    if value in WORDS:
        return when_on if WORDS[value] else None
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg])(i?)b?", value)
    if found is None:
        raise ShimsError(f"{name} is {text(name)!r}. Set it to 0, to 1, or to a size limit such as 500MB.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]])


def check() -> None:
    """Warn now of a mistyped name or value, which might otherwise show after hours, or never."""
    for name in os.environ:
        if name in _FLAGS:
            is_on(name, default=name in _ON)
        elif name.upper().startswith("SHIMS_") and name not in _OTHERS:
            warn_gently(f"{name} is no switch of shims, and does nothing. They are: {', '.join(_FLAGS + _OTHERS)}.")
    for name in () if is_on("SHIMS_STEPS", default=True) else filter(is_on, _OF_STEPS):
        warn_gently(f"{name} does nothing with SHIMS_STEPS=0, as no step is watched. Unset one of them.")
