"""The packages that an installed package calls in turn.

If `acme.clean` calls `fixer.fix`, an upgrade of fixer changes the rows, though acme's version stays. So a package that
no shim describes also counts the packages that it declares as required, and those that its top module imports. Both are
read from files, so that the answer doesn't depend on what has been imported so far. This goes one level deep.
"""

from __future__ import annotations

import contextlib
import re
import sys
from functools import lru_cache

from .._base import import_hook, origins
from .._base.catalog import triggers
from .._base.definitions import namespace_of
from .._base.origins import Origin

_REQUIRED = re.compile(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*\bextra\b)(?![\w.-])")
_IMPORTED = re.compile(r"(?m)^(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))")


@lru_cache(maxsize=None)
def of(origin: Origin) -> list[Origin]:
    is_shimmed = any(trigger.partition(".")[0] == origin.package for trigger in triggers())
    if is_shimmed or not origin.metadata:
        return []
    found = {each.package: each for each in (*_required(origin), *_imported(origin))}
    found.pop(origin.package, None)
    # Without its metadata, a dependency has no dependencies of its own.
    return [found[name]._replace(metadata="") for name in sorted(found)]


def _required(origin: Origin) -> list[Origin]:
    from importlib import metadata

    found = []
    for name in _REQUIRED.findall(origins.read_text(origin.metadata)):
        for spelling in (name, name.replace(".", "_")):  # before Python 3.10, a dot doesn't match an underscore
            with contextlib.suppress(metadata.PackageNotFoundError):  # required only on another system
                found.append(Origin(name, origins.release(metadata.version(spelling) or "")))
                break
    return found


def _imported(origin: Origin) -> list[Origin]:
    source = _file_of(origin.package)
    if not source.endswith(".py"):
        return []
    names = set()
    for single, listed in _IMPORTED.findall(origins.read_text(source)):
        names.update(re.findall(r"(?:^|,) *(\w+)", single or listed))
    found = [origins.of_path(path) for path in map(_file_of, sorted(names)) if path]
    return [each for each in found if each is not None and each is not origins.PYTHON]


def _file_of(module: str) -> str:
    """Without importing it. Empty for a module that is built in, or isn't there."""
    if module in sys.modules:
        spec = namespace_of(sys.modules[module]).get("__spec__")
    else:
        spec = import_hook.find_spec(module, None)
    if spec is None or not spec.has_location:
        return ""
    return str(spec.origin)
