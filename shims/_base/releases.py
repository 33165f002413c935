"""Which release of a library is installed. This runs as the library is imported, so it only lists one folder."""

from __future__ import annotations

import os
import sys

from .catalog import Entry
from .definitions import namespace_of


def of_loaded(row: Entry) -> str:
    """Empty if the library doesn't say."""
    package = namespace_of(sys.modules.get(row.trigger.partition(".")[0]))
    folder = os.path.dirname(str(package.get("__file__") or ""))
    prefix = f"{row.distribution.lower().replace('-', '_')}-"
    try:
        names = os.listdir(os.path.dirname(folder) if "__path__" in package else folder)
    except OSError:  # it has no file, or lies in an archive
        names = []
    found = [name for name in names if name.endswith(".dist-info") and name.lower().startswith(prefix)]
    if len(found) == 1:
        return found[0][len(prefix) : -len(".dist-info")]
    version = package.get("__version__")  # it is editable, or installed under another name such as faiss-gpu
    return version if isinstance(version, str) else ""


def objection(row: Entry, version: str) -> str:
    """Why the shim stays off with this release, or else empty. A build from source may say 0.0.0, and is tried."""
    numbers = _numbers(version)
    if any(numbers) and numbers < _numbers(row.oldest):
        return f"it needs {row.distribution} {row.oldest} or later, and this is {version}"
    return ""


def _numbers(version: str) -> list[int]:
    """Up to the first letter, and padded: "2.1rc1" gives 2, 1, 0, 0."""
    end = len(version) - len(version.lstrip("0123456789."))
    return ([int(part) for part in version[:end].split(".") if part] + [0] * 4)[:4]
