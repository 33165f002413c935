"""Whether a path lies among installed packages: in a *site*, such as /env/lib/python3.11/site-packages.

Every part of shims asks here, so that all agree on which code and files are the user's own.
"""

from __future__ import annotations

import os

_SITE_NAMES = ("site-packages", "dist-packages")


def site_of(path: str) -> str | None:
    """Return the innermost site that is, or holds, a path; or None. Only the text of the path is looked at."""
    if "-packages" not in path:  # rules out most paths quickly
        return None
    segments = path.split(os.sep)
    for end in range(len(segments), 0, -1):
        if segments[end - 1] in _SITE_NAMES:
            return os.sep.join(segments[:end])
    return None


def is_in_site(path: str) -> bool:
    return site_of(path) is not None
