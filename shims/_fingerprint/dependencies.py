"""The packages that an installed package calls in turn.

If `acme.clean` calls `fixer.fix`, an upgrade of fixer changes the rows, though acme's version stays. So a package that
no shim describes also counts the packages that it declares as required, and those that its top module imports. Both are
read from files, so that the answer doesn't depend on what has been imported so far. This goes one level deep.
"""

from __future__ import annotations

import re
import sys
from functools import lru_cache

from .._base import import_hook, origins
from .._base.catalog import package_of, triggers
from .._base.definitions import namespace_of
from .._base.origins import Origin

# The name in a line of metadata such as "Requires-Dist: fixer>=1.0", unless only an extra requires it.
_REQUIREMENT = re.compile(r"(?m)^Requires-Dist: *([\w.-]+)(?!.*\bextra\b)(?![\w.-])")
# An absolute import that isn't indented. The groups are "a" in `from a.b import c`, and all that follows `import`.
_IMPORT = re.compile(r"(?m)^(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))")
# "a" and "d" in "a.b as c, d".
_TOP_LEVEL_NAME = re.compile(r"(?:^|,) *(\w+)")


@lru_cache(maxsize=None)
def of(origin: Origin) -> list[Origin]:
    """Return the dependencies of a package that count, sorted by name."""
    is_shimmed = any(package_of(trigger) == origin.package for trigger in triggers())
    if is_shimmed or not origin.metadata:
        return []
    by_name = {dependency.package: dependency for dependency in _required(origin) + _imported(origin)}
    by_name.pop(origin.package, None)
    # Without its metadata, a dependency has no dependencies of its own.
    return [by_name[name]._replace(metadata="") for name in sorted(by_name)]


def _required(origin: Origin) -> list[Origin]:
    """Return the installed packages that a package's metadata requires."""
    from importlib import metadata

    required = []
    for name in _REQUIREMENT.findall(origins.read_text(origin.metadata)):
        for spelling in (name, name.replace(".", "_")):  # before Python 3.10, a dot doesn't match an underscore
            try:
                version = metadata.version(spelling)
            except metadata.PackageNotFoundError:  # required only on another system
                continue
            required.append(Origin(name, origins.release(version or "")))
            break
    return required


def _imported(origin: Origin) -> list[Origin]:
    """Return the installed packages that the source of a package's top module imports."""
    source_path = _file_of(origin.package)
    if not source_path.endswith(".py"):
        return []
    modules = set()
    for after_from, after_import in _IMPORT.findall(origins.read_text(source_path)):
        modules.update(_TOP_LEVEL_NAME.findall(after_from or after_import))
    imported = []
    for module in sorted(modules):
        path = _file_of(module)
        if not path:
            continue
        dependency = origins.of_path(path)
        if dependency is not None and dependency is not origins.PYTHON:
            imported.append(dependency)
    return imported


def _file_of(module: str) -> str:
    """Return the path of a top-level module without importing it, or "" if the module is built in or isn't there."""
    if module in sys.modules:
        spec = namespace_of(sys.modules[module]).get("__spec__")
    else:
        spec = import_hook.find_spec(module, None)
    if spec is None or not spec.has_location:
        return ""
    return str(spec.origin)
