"""A *mark* says that one user's script uses a result. It lies beside the result, so that all who share it can see it.

The file is named ``shims-<result's name>-<user>-<digest of the use>.use``, and has the fields of `Use` as JSON. A
later use only sets the file's time. While a step computes, the mark has the name of the job, and so claims whatever a
kill leaves behind; lines after the JSON then name datasets' temporary files.

A *user* is a user id with a SHIMS_CACHE, since only that folder knows what the user's scripts still need.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import json
import os
import re
import time
from typing import Callable, NamedTuple

from xxhash import xxh3_64_hexdigest

from .._files import small_files
from .._files.own_cache import cache_folder
from . import runs

FORMAT = 1
NAME = re.compile(r"shims-(?P<result>[0-9a-f]+)-(?P<user>[0-9a-f]{16})-[0-9a-f]{16}\.use")
_LIMIT = 1 << 20  # bytes that are read of one mark

# The kinds of result, which differ in their files.
TRANSFORM = "transform"  # of a `map` or `filter`
GENERATOR = "generator"
ROWWISE = "rowwise"  # the pieces of a rowwise step, whose name is their key
JOBLIB = "joblib"
NAMED = "named"  # any result that the user has named


class Use(NamedTuple):
    """What a mark says. The names of the fields are a stored format."""

    kind: str
    step: str  # such as "map(encode) on train"
    key: str  # the first that was used, as a result may have several
    needs: tuple[str, ...] = ()  # the names of the results that this one is of no use without
    inside: tuple[str, ...] = ()  # the keys of the steps that were computing when they used this result
    script: str = ""  # `leave` fills this in


@functools.lru_cache(maxsize=None)
def user() -> str:
    user_id = os.geteuid() if hasattr(os, "geteuid") else 0
    return xxh3_64_hexdigest(os.fsencode(f"{user_id} {os.path.realpath(cache_folder(''))}"))


def leave(folder: str, result: str, use: Use) -> str:
    """Note that the script uses the result of this name now, and return the mark's path."""
    script = runs.script()
    digest = xxh3_64_hexdigest(ascii((use.kind, use.step, use.needs, use.inside, script)).encode())
    name = f"shims-{result}-{user()}-{digest}.use"
    path = folder + os.sep + name
    with contextlib.suppress(OSError):
        try:
            _touch(path)
        except FileNotFoundError:
            content = json.dumps({**use._asdict(), "script": script, "format": FORMAT}).encode()
            small_files.write(path, content, small_files.CREATE)
            _touch(path)
    return path


def _touch(path: str) -> None:
    now = time.time_ns()  # by the clock that timed the run's start, which a file server's may not agree with
    os.utime(path, ns=(now, now))


def add_temporary_file(path: str, name: str) -> None:
    """Have a job's mark claim a file in its folder."""
    with contextlib.suppress(OSError):
        small_files.write(path, b"\n" + os.fsencode(name), os.O_APPEND)
        _touch(path)


def pass_on(path: str, job: str, result: str) -> bool:
    """Turn a job's mark into that of its result. Return False if the job has none, as its folder wasn't there yet."""
    folder, name = os.path.split(path)
    with contextlib.suppress(OSError):
        _touch(path)
        os.replace(path, os.path.join(folder, name.replace(job, result, 1)))
        return True
    return False


def remove(folder: str, is_gone: Callable[[str], bool]) -> None:
    """Remove everyone's marks on the results whose names ``is_gone`` accepts."""
    for path in glob.glob(os.path.join(glob.escape(folder), "shims-*.use")):
        match = NAME.fullmatch(os.path.basename(path))
        if match and is_gone(match["result"]):
            with contextlib.suppress(OSError):
                os.unlink(path)


def read(path: str) -> tuple[Use, list[str]] | None:
    """Return what a mark says, and the temporary files that it claims. None if it is damaged or of another format."""
    try:
        with open(path, "rb") as file:
            first_line, *names = file.read(_LIMIT).split(b"\n")
        fields = json.loads(first_line)
        texts = [fields[name] for name in ("kind", "step", "key", "script")]
        needs, inside = tuple(fields["needs"]), tuple(fields["inside"])
        if fields["format"] != FORMAT or not all(type(text) is str for text in (*texts, *needs, *inside)):
            return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    kind, step, key, script = texts
    return Use(kind, step, key, needs, inside, script), [os.fsdecode(name) for name in names]
