"""What a pickle holds of a `File`, and finding the same content again, perhaps on another host.

A pickle holds the path, the manifest, whether the file is live, and `Hints`. Loading, in a worker or any other
process, tries these places in order, and takes the first whose checksums are right. A name alone never decides.

1. The path, then the path where the file was first loaded.
2. The same place inside the same package, wherever this process would import that package from.
3. Each entry of ``SHIMS_PATH``. For ``/data/v2/model.bin``, that is ``model.bin``, ``v2/model.bin`` and
   ``data/v2/model.bin`` under the entry, and then the entry itself.
4. The bytes in the pickle, if they were embedded.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from typing import Iterator, Tuple, TypedDict

from .._base import import_hook, switches
from .._base.definitions import namespace_of
from .._base.errors import ShimsError, warn_once
from .._base.sites import site_of
from . import embedding
from .file import File, Manifest, join, manifest_of

_MEGABYTE = 10**6
_DEFAULT_EMBED_LIMIT = 100 * _MEGABYTE  # unless SHIMS_EMBED gives a size


class Hints(TypedDict, total=False):
    """Other ways to a file than its path. Part of the stored format; a reader skips the hints that it doesn't know."""

    origin: str  # the path where the file was first loaded, if this copy was found at another
    package: str  # the file's place from the top-level package down, such as "unidic_lite/dicdir/sys.dic"
    bytes: embedding.Contents


# The arguments of `find`: path, manifest, live and hints. Part of the stored format.
StoredFile = Tuple[str, Manifest, bool, Hints]


def stored(file: File, *, embed: bool) -> StoredFile:
    """What a pickle holds of the file. With ``embed``, that includes its bytes if the user asked for that."""
    if embed and (file._was_embedded or "SHIMS_EMBED" in os.environ):
        return file.path, manifest_of(file), file._live, _hints(file, embed=True)
    if file._stored is None:  # a pool pickles the same file for every task
        file._stored = file.path, manifest_of(file), file._live, _hints(file, embed=False)
    return file._stored


def _hints(file: File, *, embed: bool) -> Hints:
    hints: Hints = {}
    if file._first_path != file.path:
        hints["origin"] = file._first_path
    place_in_site = _place_in_site(file.path)
    place = place_in_site or _place_in_package(file.path)
    if place:
        hints["package"] = place
    if embed and _should_embed(file, is_installed=bool(place_in_site)):
        hints["bytes"] = embedding.read(file)
    return hints


def _should_embed(file: File, *, is_installed: bool) -> bool:
    """Whether the file's bytes go into the pickle. Warns if only the file's size keeps them out."""
    if file._was_embedded:  # a process that passes the object on, such as a scheduler, must pass the bytes on too
        return True
    if is_installed:  # other hosts install packages for themselves
        return False
    limit = switches.size("SHIMS_EMBED", when_on=_DEFAULT_EMBED_LIMIT)
    if limit is None:
        return False
    total = sum(size for _, _, size in manifest_of(file))
    if total > limit:
        warn_once(
            f"{file.path} is not embedded: it has {total:,} bytes, and the limit is {limit:,}.\n"
            f"Set SHIMS_EMBED={total // _MEGABYTE + 1}MB, or copy it to the other hosts and set SHIMS_PATH there."
        )
        return False
    return True


def _place_in_site(path: str) -> str:
    """The part of the path below site-packages, with slashes. Empty if the path lies elsewhere."""
    site = site_of(path)
    if site is None:
        return ""
    return path[len(site) + 1 :].replace(os.sep, "/")


def _place_in_package(path: str) -> str:
    """As `_place_in_site`, for a package imported from elsewhere: an editable install, or a folder on PYTHONPATH."""
    segments = path.split(os.sep)
    for index, name in enumerate(segments):
        if name in sys.modules and os.sep.join(segments[: index + 1]) in _folders_of(name):
            return "/".join(segments[index:])
    return ""


def _folders_of(package: str) -> list[str]:
    """The folders where a top-level package lies. The package is not imported for this."""
    with contextlib.suppress(Exception):  # anyone can add a finder, or put any object into sys.modules
        module = sys.modules.get(package)
        if module is not None:
            return [os.path.abspath(folder) for folder in namespace_of(module)["__path__"]]
        spec = import_hook.find_spec(package, None)
        if spec and spec.submodule_search_locations:
            return list(spec.submodule_search_locations)
    return []


def find(path: str, manifest: Manifest, live: bool, hints: Hints) -> File:
    """A `File` on this host with the content that a pickle describes. Raises `ShimsError` if there is none."""
    first_path = hints.get("origin", path)
    verified = functools.partial(_verified, manifest=manifest, live=live)
    file = None
    for candidate in _candidates(path, first_path, hints):
        file = verified(candidate)
        if file is not None:
            break
    if file is None and "bytes" in hints:
        name = _segments(first_path)[-1]
        file = embedding.unpack(name, manifest, hints["bytes"], verified)
    if file is None:
        raise ShimsError(_not_found_message(path, first_path, hints))
    file._first_path = first_path
    file._was_embedded = "bytes" in hints
    return file


def _verified(candidate: str, manifest: Manifest, live: bool) -> File | None:
    """A `File` for the path ``candidate``, if what lies there has exactly the content of the manifest."""
    try:
        # Sizes first, so that a wrong folder of any size costs one stat.
        for name, _, size in manifest:
            if os.stat(join(candidate, name)).st_size != size:
                return None
        file = File(candidate, live=live)
        return file if manifest_of(file) == manifest else None
    except (OSError, ValueError, ShimsError):
        return None


def _candidates(path: str, first_path: str, hints: Hints) -> Iterator[str]:
    """The paths where the file may be: places 1 to 3 of this module's docstring. `_existing_namesake` uses them too."""
    yield path
    yield first_path
    if "package" in hints:
        package, _, inside_package = hints["package"].partition("/")
        for folder in _folders_of(package):
            yield join(folder, inside_package)
        for folder in sys.path:
            if isinstance(folder, str):
                yield join(folder, hints["package"])
    segments = _segments(first_path)
    for folder in switches.folders("SHIMS_PATH"):
        for count in range(1, len(segments) + 1):
            yield os.path.join(folder, *segments[-count:])
        yield folder


def _segments(path: str) -> list[str]:
    """The names in an absolute path, which may come from another operating system."""
    if path.startswith("/"):
        names = path.split("/")
    else:
        _drive, *names = re.split(r"[\\/]", path)
    return [name for name in names if name]


def _not_found_message(path: str, first_path: str, hints: Hints) -> str:
    if not os.path.exists(path):
        problem = "is missing"
    elif os.access(path, os.R_OK):
        problem = "changed since it was loaded"
    else:
        problem = "can't be read"
    namesake = _existing_namesake(path, first_path, hints)
    if namesake is not None:
        problem += f", and {namesake} has other content"
    package = hints.get("package", "").partition("/")[0]
    if package and _place_in_site(path.replace("\\", os.sep)):
        fix = f"Install the same version of {package} here, or set SHIMS_PATH to a copy."
    else:
        fix = "Put it back, set SHIMS_PATH here to a folder with a copy, or pickle it with SHIMS_EMBED=1."
    return f"{path} {problem}.\n{fix}"


def _existing_namesake(path: str, first_path: str, hints: Hints) -> str | None:
    """The first candidate other than ``path`` that exists and has the file's name. The user may take it for a copy."""
    last_segment = _segments(first_path)[-1:]
    for candidate in _candidates(path, first_path, hints):
        if candidate != path and _segments(candidate)[-1:] == last_segment and os.path.exists(candidate):
            return candidate
    return None
