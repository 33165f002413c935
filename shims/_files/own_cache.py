"""shims' own folder, `SHIMS_CACHE`. What lies there may hold the user's secrets, so only its owner can read it."""

from __future__ import annotations

import os

from .._base import switches
from .small_files import write_with_folder


def cache_folder(name: str) -> str:
    """The absolute path of ``name`` inside shims' cache folder. Nothing is created."""
    root = switches.folder("SHIMS_CACHE")
    if not root:
        # Beside Hugging Face's and torch's, on every system. platformdirs takes longer to import than a shim does.
        caches = switches.folder("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache"))
        root = os.path.join(caches, "pickle-shims")
    return os.path.abspath(os.path.join(root, name))


def write_privately(path: str, content: bytes) -> None:
    """Write a file that only its owner can read. Other processes see the whole file or none of it."""
    write_with_folder(path, content, mode=0o600, folder_mode=0o700)


def is_my_file(status: os.stat_result) -> bool:
    """Whether this user owns a file. True on a system without user ids."""
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def private_opener(path: str, flags: int) -> int:
    """An ``opener`` for `open`, which creates the file so that only its owner can read and write it."""
    return os.open(path, flags, 0o600)
