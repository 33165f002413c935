"""shims' own folder, `SHIMS_CACHE`. What lies there may hold the user's secrets, so only its owner can read it."""

from __future__ import annotations

import contextlib
import os

from .._base import switches


def cache_folder(name: str) -> str:
    """The absolute path of ``name`` inside shims' cache folder. Nothing is created."""
    # Beside Hugging Face's and torch's, on every system. platformdirs takes longer to import than a shim does.
    caches = switches.folder("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache"))
    root = switches.folder("SHIMS_CACHE") or os.path.join(caches, "pickle-shims")
    return os.path.abspath(os.path.join(root, name))


def write_privately(path: str, content: bytes) -> None:
    """Write a file that only its owner can read. Other processes see the whole file or none of it."""
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with open(partial, "xb", opener=private_opener) as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def private_opener(path: str, flags: int) -> int:
    """An ``opener`` for `open`, which creates the file so that only its owner can read and write it."""
    return os.open(path, flags, 0o600)
