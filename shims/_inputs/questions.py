"""The inputs that aren't files' contents, such as a folder's listing or an environment variable.

Each is a question. A record has a digest of the answer, and a look-up asks again.
"""

from __future__ import annotations

import glob
import json
import os
import sys
from hashlib import blake2b
from pathlib import Path
from typing import Any, Callable, Iterable

FOLDER, PATTERN, LINK = "folder", "pattern", "link"
VARIABLE, WORKING_FOLDER, MODULE = "environment variable", "working folder", "module"
FLAT, RECURSIVE = "flat", "recursive"  # how `glob.glob` searches. For pathlib, "how" is its options as JSON.


def listing(folder: str, without: Iterable[str] = ()) -> dict[str, str]:
    """Each name, with what `scandir` tells of it for free."""
    try:
        with os.scandir(folder) as entries:
            found = {entry.name: _kind_of(entry) for entry in entries}
    except (OSError, ValueError):
        return {}
    return leave_out(found, without)


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link to a folder" if os.path.isdir(entry) else "link"
    return "folder" if entry.is_dir() else "file"


def matches(pattern: str, without: Iterable[str], folder: str, how: str) -> dict[str, str]:
    if how in (FLAT, RECURSIVE):
        # The audit event doesn't tell whether hidden files were asked for, so they always count.
        hidden: dict[str, Any] = {"include_hidden": True} if sys.version_info >= (3, 11) else {}
        found = glob.glob(os.path.join(glob.escape(folder), pattern), recursive=how == RECURSIVE, **hidden)
    else:
        found = [str(path) for path in Path(folder).glob(pattern, **json.loads(how))]
    return leave_out(dict.fromkeys(found, ""), without)


def leave_out(found: dict[str, str], names: Iterable[str]) -> dict[str, str]:
    return {name: found[name] for name in sorted(found.keys() - names)}


def target_of(path: str) -> str | None:
    """None for all but a symbolic link."""
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None


def working_folder() -> str:
    """For one that has been deleted, a path under which there is likewise nothing."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.path.join(os.devnull, "deleted")


# The first argument names what is asked about. A folder and a pattern take the step's own files as their second.
# `start.describe_import` answers for a module.
ASK: dict[str, Callable[..., Any]] = {
    FOLDER: listing,
    PATTERN: matches,
    LINK: target_of,
    VARIABLE: lambda name: os.environ.get(name),
    WORKING_FOLDER: working_folder,
}


def conceal(answer: Any) -> str:
    # xxh3 can be run backwards on short input, and variables hold API keys.
    return blake2b(ascii(answer).encode(), digest_size=16).hexdigest()
