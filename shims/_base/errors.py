"""The errors and warnings that shims gives the user, and helpers for writing their messages.

A `ShimsError` is always deliberate. Any other exception from our code is a bug, which `guard` handles.
"""

from __future__ import annotations

import os
import sys

from .definitions import MAIN
from .sites import is_in_site

_MAX_CAUSE_LENGTH = 500  # characters quoted from another library's exception


class ShimsError(Exception):
    """An object can't be pickled, rebuilt or fingerprinted. The message gives the cause and the fix."""

    # This is not an OSError, even for a missing file, because datasets' workers print no traceback for an OSError.

    __module__ = "shims"  # so that tracebacks and pickles use the public name

    def __str__(self) -> str:
        return _printable(super().__str__())


class Unrecorded(ShimsError):
    """An object was made before its shim was active, and can't tell by itself how it was made.

    The one optional argument is what the message calls the object. The default is "it".
    """

    def __str__(self) -> str:
        subject = self.args[0] if self.args else "it"
        return (
            f"{subject} was created before shims was active, so how it was made is unknown.\n"
            "Move `import shims.auto` above the line that creates it, and above any subclass of it."
        )


class ShimsWarning(UserWarning):
    """shims stepped aside, or saw something that may give a stale result."""

    __module__ = "shims"


_warned_topics: set[str] = set()


def warn_once(message: str, *, about: str = "") -> None:
    """Give a `ShimsWarning` that points at the user's own line, unless this process has given the same one.

    Messages with the same ``about`` count as one, even if their texts differ.
    """
    import warnings

    topic = about or message
    if topic not in _warned_topics:
        _warned_topics.add(topic)
        warnings.warn(_printable(message), ShimsWarning, stacklevel=_stacklevel_of_user())


def warn_gently(message: str, *, about: str = "") -> None:
    """Warn as `warn_once` does, but never raise, even under ``-W error``.

    This is for places where shims must not break the program: in an import, or after a fault of ours.
    """
    import contextlib

    with contextlib.suppress(Warning):
        warn_once(message, about=about)


def _stacklevel_of_user() -> int:
    """Return the ``stacklevel`` with which our caller's warning points at the nearest line of the user's code."""
    shims_folder = os.path.dirname(os.path.dirname(__file__))
    stdlib_folder = os.path.dirname(os.__file__)
    not_the_users = (shims_folder + os.sep, stdlib_folder + os.sep, "<frozen")

    frame = sys._getframe(1)
    level = 1
    while frame.f_back is not None:
        path = frame.f_code.co_filename
        if not path.startswith(not_the_users) and not is_in_site(path):
            break
        if "importlib._bootstrap" not in path:  # `warnings` doesn't count the frames of the import system
            level += 1
        frame = frame.f_back
    return level


def _printable(message: str) -> str:
    """Escape all control characters but the line breaks, since a message may quote the user's names and paths."""
    from .printing import escaped

    return "\n".join(map(escaped, message.split("\n")))


def type_name(cls: type) -> str:
    """Return the name that a user knows a class by, such as ``fugashi.Tagger``. A stand-in has its original's name."""
    original: type = vars(cls).get("__shims_original__", cls)
    package = str(original.__module__).partition(".")[0]
    if package == "builtins" or package in MAIN:
        return original.__name__
    return f"{package}.{original.__name__}"


def cause_of(error: BaseException) -> str:
    """Return an exception as text for a message of ours. Any but a `ShimsError` is cut short, and follows its type."""
    try:
        text = str(error)
    except Exception:  # its `__str__` is broken
        text = ""
    if isinstance(error, ShimsError):
        return text
    return f"{type(error).__name__}: {text[:_MAX_CAUSE_LENGTH]}".rstrip(": ")
