"""The folder of a script's cached function, which is found again after the project has been copied.

joblib names that folder by the script's absolute path: ``fit`` in /work/one/main.py gets
``__main__-work-one-main/fit``. So a copy of the project, store and all, finds none of its results. We name the folder
by two digests instead::

    __main__-<the script's path from the store>-<the script's absolute path>/fit

The first is the same after the script and the store have moved together, and the second after the store has moved
alone. A script takes the folder in which either matches. Two scripts that share a store differ in both.

Other functions keep joblib's folder, whose name has a module's name or a notebook's cell, and no path of the project.
"""

from __future__ import annotations

import inspect
import os
import re
from typing import Any

from xxhash import xxh3_64_hexdigest

MemorizedFunc = Any  # an instance of `joblib.memory.MemorizedFunc`

_NAME = re.compile(r"__main__-(?P<relative>[0-9a-f]{16})-(?P<absolute>[0-9a-f]{16})")
_SCRIPT = "_shims_script"  # an attribute of the cached function, so that it travels to workers with `func_id`


def relocate(memorized: MemorizedFunc) -> None:
    """If a script defines the function, give the function a ``func_id`` that can outlast a move of the project."""
    function = memorized.func.__func__ if inspect.ismethod(memorized.func) else memorized.func
    if not inspect.isfunction(function) or function.__module__ != "__main__":
        return
    script = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
    if not isinstance(script, str) or not os.path.isfile(script):
        return
    # Links are resolved, as two projects may each have a link to one store.
    script = os.path.join(os.path.realpath(os.path.dirname(script)), os.path.basename(script))
    store = memorized.store_backend
    try:
        folder = _folder_of(script, os.path.realpath(store.location))
        # joblib's id ends with a segment for each part of the function's qualified name.
        segments = memorized.func_id.split(os.sep)[-len(function.__qualname__.split(".")) :]
        func_id = os.path.join(folder, *segments)
        store.store_cached_func_code([func_id])  # this only makes the folder
    except (OSError, ValueError):  # the store is read-only, or on another drive
        return
    memorized.func_id = func_id
    setattr(memorized, _SCRIPT, script)


def script_of(memorized: MemorizedFunc) -> str:
    """The path of the function's script if `relocate` has changed the function's folder, and otherwise ""."""
    return getattr(memorized, _SCRIPT, "")


def _folder_of(script: str, store: str) -> str:
    relative = xxh3_64_hexdigest(os.fsencode(os.path.relpath(script, store)))
    absolute = xxh3_64_hexdigest(os.fsencode(script))
    own_name = f"__main__-{relative}-{absolute}"
    if not os.path.isdir(os.path.join(store, own_name)):
        matches = list(filter(None, map(_NAME.fullmatch, sorted(os.listdir(store)))))
        for part, digest in (("absolute", absolute), ("relative", relative)):
            for match in matches:
                if match[part] == digest:
                    return match[0]
    return own_name
