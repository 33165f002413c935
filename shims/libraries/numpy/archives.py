"""What `numpy.load` returns for an .npz holds an open archive, and a weak reference to itself."""

from __future__ import annotations

import io
import os
from typing import Any

import numpy as np

import shims
from shims import kit

_REBUILT = ("zip", "fid", "f", "_files")


@shims.recipe(np.lib.npyio.NpzFile)
def _reduce(archive: Any) -> Any:
    stream = archive.zip and archive.zip.fp
    if stream is None or stream.closed:
        raise shims.ShimsError("it is closed. Load it where it is used, or keep its arrays with dict().")
    if type(stream) is io.BytesIO:
        return _archive, (type(archive), stream.getvalue()), kit.state(archive, _REBUILT)
    path = getattr(stream, "name", None)
    is_there = isinstance(path, str) and os.path.isfile(path) and type(stream) is io.BufferedReader
    if not (is_there and os.path.samestat(os.fstat(stream.fileno()), os.stat(str(path)))):
        raise shims.ShimsError("its file was replaced, or it has none. Load it again, or keep its arrays with dict().")
    return _archive, (type(archive), shims.File(str(path))), kit.state(archive, _REBUILT)


def _archive(cls: type, source: shims.File | bytes) -> Any:
    stream = io.BytesIO(source) if isinstance(source, bytes) else open(os.fspath(source), "rb")  # noqa: SIM115
    return kit.construct(cls, np.lib.npyio.NpzFile, stream, own_fid=True)
