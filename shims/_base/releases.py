"""Whether the installed release of a library is new enough for its shim.

This check runs while the library is being imported, and has to be quick. So it lists one folder and reads the version
from a name such as ``annoy-1.17.3.dist-info``, in place of using importlib.metadata.
"""

from __future__ import annotations

import os
import sys

from .catalog import Entry, package_of
from .definitions import namespace_of

_NUMBERS_COMPARED = 4  # of a version's leading numbers


def of_loaded(entry: Entry) -> str:
    """Return the version of an entry's library, which must be imported. This is empty if the library doesn't say."""
    name = package_of(entry.trigger)
    package = namespace_of(sys.modules.get(name))
    folder = os.path.dirname(str(package.get("__file__") or ""))
    if "__path__" in package:  # the file is a package's __init__.py, so the .dist-info is further up
        for _ in name.split("."):
            folder = os.path.dirname(folder)
    versions = _versions_in(folder, entry.distribution)
    if len(versions) == 1:
        return versions[0]
    # The library is an editable install, or is installed under another name, such as faiss-gpu.
    version = package.get("__version__")
    return version if isinstance(version, str) else ""


def _versions_in(folder: str, distribution: str) -> list[str]:
    """Return the version in the name of each .dist-info that a distribution has in a folder."""
    try:
        names = os.listdir(folder)
    except OSError:  # the library has no file, or lies in an archive
        return []
    prefix = f"{distribution.lower().replace('-', '_')}-"
    suffix = ".dist-info"
    matches = [name for name in names if name.endswith(suffix) and name.lower().startswith(prefix)]
    return [name[len(prefix) : -len(suffix)] for name in matches]


def objection(entry: Entry, version: str) -> str:
    """Return why an entry's shim stays off with this version of its library, or "" if the version will do."""
    numbers = _leading_numbers(version)
    if not any(numbers):  # the version is unknown, or is the 0.0.0 of a build from source, so the shim is tried
        return ""
    if numbers < _leading_numbers(entry.oldest):
        return f"it needs {entry.distribution} {entry.oldest} or later, and this is {version}"
    return ""


def _leading_numbers(version: str) -> list[int]:
    """Return a version's numbers up to its first letter, padded with zeros: "2.1rc1" gives [2, 1, 0, 0]."""
    rest = version.lstrip("0123456789.")
    numeric_start = version[: len(version) - len(rest)]
    numbers = [int(part) for part in numeric_start.split(".") if part]
    padded = numbers + [0] * _NUMBERS_COMPARED
    return padded[:_NUMBERS_COMPARED]
