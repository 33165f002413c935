"""The inputs of a step that aren't the contents of files, such as a folder's listing or an environment variable.

Each such input is a *question* with an *answer*. For `os.listdir("data")`, the question is "what is in the folder
data?". A record stores the question and a digest of the answer. A later look-up asks again, and compares the digests.

A new kind of question needs its constant and an entry in `ASK`, both here; a method of `Watch` that keeps the first
answer; a handler in `events`; and a wrapper in `hooks`, unless Python raises an audit event for the call. Records from
before then lack the question, and so go on hitting whatever its answer is.
"""

from __future__ import annotations

import glob
import json
import os
import sys
from hashlib import blake2b
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Mapping, NamedTuple

# The kinds of question, each with its arguments. Records store these words, and `why` prints them.
FOLDER = "folder"  # (path): which names are in this folder?
PATTERN = "pattern"  # (pattern, folder, how): which paths match this glob pattern?
LINK = "link"  # (path): where does this symbolic link point?
VARIABLE = "environment variable"  # (name)
WORKING_FOLDER = "working folder"  # ()
MODULE = "module"  # (module, name): what would this import give? The name is empty for the whole module.

# The ``how`` of a pattern that was given to `glob.glob`. For `Path.glob`, ``how`` is the call's options as JSON.
FLAT = "flat"
RECURSIVE = "recursive"

Names = Dict[str, str]  # the answer for a folder, each name with its kind; or for a pattern, each path with ""
Answer = Any  # `Names` for a folder or a pattern, and otherwise a text or None


class Question(NamedTuple):
    """A question as a watch keeps it while the step runs. `as_stored` gives the form that a record has."""

    kind: str
    arguments: tuple[str, ...]

    @property
    def subject(self) -> str:
        """What is asked about: a path, a pattern or a name. The question for the working folder has no subject."""
        return self.arguments[0]

    def names_now(self) -> Names:
        """Ask a question about a folder or a pattern again."""
        subject, *options = self.arguments
        names: Names = ASK[self.kind](subject, (), *options)
        return names

    def as_stored(self, answer: Answer, made_by_step: list[str]) -> list[Any]:
        """The question as a record has it: [kind, the arguments for `ASK`, the digest of the answer].

        For a folder or a pattern, the names in ``made_by_step`` are left out of the answer, now and at each look-up.
        Otherwise a step that writes into a folder which it lists would change its own input.
        """
        if self.kind not in (FOLDER, PATTERN):
            return [self.kind, list(self.arguments), conceal(answer)]
        subject, *options = self.arguments
        return [self.kind, [subject, made_by_step, *options], conceal(_leave_out(answer, made_by_step))]


def listing(folder: str, without: Iterable[str] = ()) -> Names:
    """Each name in the folder, with the kind that `scandir` tells for free. A folder that can't be listed is empty."""
    try:
        with os.scandir(folder) as entries:
            names = {entry.name: _kind_of(entry) for entry in entries}
    except (OSError, ValueError):
        return {}
    return _leave_out(names, without)


def _kind_of(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return "link to a folder" if os.path.isdir(entry) else "link"
    if entry.is_dir():
        return "folder"
    return "file"


def matches(pattern: str, without: Iterable[str], folder: str, how: str) -> Names:
    """The paths that match a glob pattern, searched from ``folder`` in the way that the step searched."""
    if how in (FLAT, RECURSIVE):
        options: dict[str, Any] = {"recursive": how == RECURSIVE}
        if sys.version_info >= (3, 11):
            # The audit event doesn't tell whether hidden files were asked for, so they always count.
            options["include_hidden"] = True
        paths = glob.glob(os.path.join(glob.escape(folder), pattern), **options)
    else:
        paths = [str(path) for path in Path(folder).glob(pattern, **json.loads(how))]
    return _leave_out(dict.fromkeys(paths, ""), without)


def _leave_out(names: Names, unwanted: Iterable[str]) -> Names:
    """The remaining names, sorted so that the digest doesn't depend on the file system's order."""
    return {name: names[name] for name in sorted(names.keys() - unwanted)}


def target_of(path: str) -> str | None:
    """Where a symbolic link points. None if the path is no symbolic link."""
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None


def _variable(name: str) -> str | None:
    return os.environ.get(name)


class _Environment(NamedTuple):
    raw: dict[Any, Any]
    variables: dict[str, str]


_last_environment = _Environment({}, {})


def environment() -> Mapping[str, str]:
    """A copy of `os.environ`, which is the same object for as long as no variable changes.

    To copy `os.environ` decodes each name and value, and takes a hundred times as long as to compare their bytes.
    """
    global _last_environment
    raw = getattr(os.environ, "_data", os.environ)  # a program may have put a plain dict there
    last = _last_environment
    if last.raw != raw:
        last = _last_environment = _Environment(dict(raw), dict(os.environ))
    return last.variables


def working_folder() -> str:
    """As `os.getcwd`. If the folder has been deleted, the result is a path under which there is likewise nothing."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.path.join(os.devnull, "deleted")


# How a look-up asks each kind of question again, with the arguments from `Question.as_stored`.
# `MODULE` is missing, because its answer takes a fingerprint: `walks.describe_import` gives that one.
ASK: dict[str, Callable[..., Answer]] = {
    FOLDER: listing,
    PATTERN: matches,
    LINK: target_of,
    VARIABLE: _variable,
    WORKING_FOLDER: working_folder,
}


def conceal(answer: object) -> str:
    """A digest of a value that may be secret, for a record that others can read."""
    # Not xxh3, which can be run backwards on short input: environment variables hold API keys.
    return blake2b(ascii(answer).encode(), digest_size=16).hexdigest()
