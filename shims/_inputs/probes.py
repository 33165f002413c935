"""The inputs that aren't files. Each is a question, whose answer is stored as a digest and asked again on a look-up."""

from __future__ import annotations

import glob
import os
import sys
from hashlib import blake2b
from pathlib import Path
from typing import Any, Callable, Iterable


def listing(folder: str, without: Iterable[str] = ()) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)).difference(without))
    except (OSError, ValueError):
        return []


def matches(pattern: str, without: Iterable[str], folder: str, how: str) -> list[str]:
    if how == "pathlib":
        return sorted({str(path) for path in Path(folder).glob(pattern)}.difference(without))
    hidden: dict[str, Any] = {"include_hidden": True} if sys.version_info >= (3, 11) else {}  # the event doesn't say
    found = glob.glob(os.path.join(glob.escape(folder), pattern), recursive=how == "recursive", **hidden)
    return sorted(set(found).difference(without))


def variable(name: str) -> str | None:
    return os.environ.get(name)


def working_folder() -> str:
    return os.getcwd()


# The first argument names what is asked about. A list of names takes those that the step wrote as its second.
QUESTIONS: dict[str, Callable[..., Any]] = {
    "folder": listing,
    "pattern": matches,
    "environment variable": variable,
    "working folder": working_folder,
}


def conceal(answer: Any) -> str:
    # xxh3 can be run backwards on short input, and variables hold API keys.
    return blake2b(ascii(answer).encode(), digest_size=16).hexdigest()
