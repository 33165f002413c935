"""What shims raises and warns, and how messages name things."""

from __future__ import annotations

import os
import sys

from .sites import is_in_site


class ShimsError(Exception):
    """An object can't be pickled, rebuilt or fingerprinted. The message gives the cause and the fix."""

    # Not an OSError, even for a missing file: datasets' workers print no traceback for those.
    __module__ = "shims"

    def __str__(self) -> str:
        return _safe(super().__str__())


class Unrecorded(ShimsError):
    """An object that can't tell how it was made is older than its shim. Takes what to call it, if not "it"."""

    def __str__(self) -> str:
        return (
            f"{self.args[0] if self.args else 'it'} was created before shims was active, so how it was made is "
            "unknown.\nMove `import shims.auto` above the line that creates it, and above any subclass of it."
        )


class ShimsWarning(UserWarning):
    """shims stepped aside, or saw something that may give a stale result."""

    __module__ = "shims"


_warned: set[str] = set()


def warn_once(message: str, *, about: str = "") -> None:
    """Once for each message, or for all that are ``about`` the same."""
    import warnings

    if (about or message) not in _warned:
        _warned.add(about or message)
        warnings.warn(_safe(message), ShimsWarning, stacklevel=_users_level())


def _users_level() -> int:
    """How far up the stack the user's own line is, as `warnings` counts it."""
    frame, level = sys._getframe(1), 1
    ours = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__)
    while frame.f_back is not None:
        path = frame.f_code.co_filename
        if not (path.startswith((*(folder + os.sep for folder in ours), "<frozen")) or is_in_site(path)):
            break
        frame, level = frame.f_back, level + ("importlib._bootstrap" not in path)  # which it passes over
    return level


def warn_gently(message: str, *, about: str = "") -> None:
    """As `warn_once`, where not even ``-W error`` may break the program: in an import, or after a fault of ours."""
    import contextlib

    with contextlib.suppress(Warning):
        warn_once(message, about=about)


def _safe(message: str) -> str:
    from .printing import escaped

    return "\n".join(map(escaped, message.split("\n")))


def type_name(cls: type) -> str:
    """The name a user knows a class by: ``fugashi.Tagger``, also for its stand-in."""
    cls = vars(cls).get("__shims_original__", cls)
    package = str(cls.__module__).partition(".")[0]
    return cls.__name__ if package in ("builtins", "__main__", "__mp_main__") else f"{package}.{cls.__name__}"


def cause_of(error: BaseException) -> str:
    """An exception as a sentence of ours. A foreign one keeps its type, and may have a broken ``__str__``."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return text if isinstance(error, ShimsError) else f"{type(error).__name__}: {text[:500]}".rstrip(": ")
