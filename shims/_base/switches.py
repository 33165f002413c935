"""The *switches*: the ``SHIMS_*`` environment variables, which docs/api.md describes.

All are read through this module, which accepts them as people type them: ``1``, ``True``, ``"yes"``. A switch is read
each time that it is needed, so a program may set one after importing shims.

Add a new switch to the table in docs/api.md, and to one of the first three tuples below, or `check` will warn that
there is no such switch. The tuples set no default. For a switch that is on by default, pass ``default=True`` to each
call of `is_on`.
"""

from __future__ import annotations

import os

from .errors import ShimsError, warn_gently

_OFF_BY_DEFAULT = (
    "SHIMS_AUTO",
    "SHIMS_DRY_RUN",
    "SHIMS_KEEP_ROWS",
    "SHIMS_MUST_HIT",
    "SHIMS_STRICT",
    "SHIMS_VERIFY",
    "SHIMS_WHY",
)
_ON_BY_DEFAULT = ("SHIMS_NOTES", "SHIMS_OBSERVE", "SHIMS_REUSE", "SHIMS_STEPS", "SHIMS_VERSIONS")
_WITH_A_VALUE = ("SHIMS_CACHE", "SHIMS_DISABLE", "SHIMS_EMBED", "SHIMS_IGNORE", "SHIMS_PATH", "SHIMS_ROWWISE")
_ON_OR_OFF = _OFF_BY_DEFAULT + _ON_BY_DEFAULT
_ALL = _ON_OR_OFF + _WITH_A_VALUE
# These are useless with SHIMS_STEPS=0.
_NEEDING_STEPS = ("SHIMS_DRY_RUN", "SHIMS_KEEP_ROWS", "SHIMS_MUST_HIT", "SHIMS_VERIFY", "SHIMS_WHY")

# The ways to write on and off.
WORDS = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
# The whole environment as shims found it, so that the variables which the program sets can be told from the rest.
AT_IMPORT = dict(os.environ)


def text(name: str) -> str:
    """Return a switch's value without the quotes and line ends that an env file leaves on it. Unset gives ""."""
    value = os.environ.get(name, "").strip()
    is_quoted = len(value) >= 2 and value[0] in "'\"" and value[-1] == value[0]
    if is_quoted:
        return value[1:-1].strip()
    return value


def is_on(name: str, *, default: bool = False) -> bool:
    """Whether a switch is on. A value that means neither on nor off gives a warning, and the default."""
    value = text(name)
    if not value:
        return default
    if value.lower() not in WORDS:
        state = "on" if default else "off"
        warn_gently(f"{name}={value!r} is neither on nor off, so it is {state}. Set it to 1 or 0.")
        return default
    return WORDS[value.lower()]


def names(name: str) -> list[str]:
    """Return the items of a switch that is a list, with commas or spaces between them."""
    return _split_list(text(name))


def ignored(text: str) -> frozenset[str]:
    """Parse the value of SHIMS_IGNORE or ``--ignore``: the variables and fields to leave out of every key."""
    dotted_names = frozenset(_split_list(text))
    for name in dotted_names:
        segments = name.split(".")
        if not segments[0].isidentifier() or "" in segments or "[" in name:
            raise ShimsError(
                f"cannot ignore {name!r}: it is no variable or field. Write names as in `args.output_dir,RUN_NAME`, "
                "with a dot before a key too."
            )
    return dotted_names


def _split_list(value: str) -> list[str]:
    return value.replace(",", " ").split()


def folder(name: str) -> str:
    """Return a switch that is a path, with ``~`` expanded."""
    return os.path.expanduser(text(name))


def folders(name: str) -> list[str]:
    """Return the paths in a switch that lists them as PATH does, with ``~`` expanded."""
    paths = [path.strip() for path in text(name).split(os.pathsep)]
    return [os.path.expanduser(path) for path in paths if path]


def size(name: str, *, when_on: int) -> int | None:
    """Return the bytes in a switch that is a size, such as 500MB or 1.5GiB. On gives ``when_on``, and off None."""
    from .amounts import parse_size

    value = text(name).lower() or "0"
    if value in WORDS:
        return when_on if WORDS[value] else None
    limit = parse_size(value)
    if limit is None:
        raise ShimsError(f"{name} is {text(name)!r}. Set it to 0, to 1, or to a size limit such as 500MB.")
    return limit


def check() -> None:
    """Warn now of a mistyped name or value, which might otherwise show after hours, or never."""
    for name in os.environ:
        if name in _ON_OR_OFF:
            is_on(name, default=name in _ON_BY_DEFAULT)  # for its warning
        elif name.upper().startswith("SHIMS_") and name not in _WITH_A_VALUE:
            warn_gently(f"{name} is no switch of shims, and does nothing. They are: {', '.join(_ALL)}.")

    if not is_on("SHIMS_STEPS", default=True):
        for name in _NEEDING_STEPS:
            if is_on(name):
                warn_gently(f"{name} does nothing with SHIMS_STEPS=0, as no step is watched. Unset one of them.")
