"""Finding a pickled `File` again. Wherever it is found, the checksum decides."""

from __future__ import annotations

import os
from typing import Any, Tuple

from ._errors import ShimsError
from ._files import File

Manifest = Tuple[Tuple[str, str, int], ...]  # (name inside the folder or "", checksum, size) for each file


def hints(file: File) -> dict[str, Any]:
    """What else a pickle carries to find the file by. A reader skips keys that it doesn't know."""
    return {}


def find(path: str, manifest: Manifest, live: bool, hints: dict[str, Any]) -> File:
    if not os.path.exists(path):
        raise ShimsError(f"{path} is missing.\nPut it back, or load the object anew and pickle that.")
    file = File(path, live=live)
    if file._manifest() != manifest:
        raise ShimsError(f"{path} changed since it was loaded.\nPut it back, or load the object anew and pickle that.")
    return file
