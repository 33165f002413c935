"""Public names that are imported when first used, so that `import shims.auto` stays quick.

`shims` and `shims.kit` offer names from all over the package. Importing all their modules would load most of shims, and
much of the standard library, in every process. Each gets a module-level ``__getattr__`` from here instead.
"""

from __future__ import annotations

from . import forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from .definitions import Namespace


def exporting(namespace: Namespace, homes: dict[str, str]) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return the ``__getattr__`` and ``__dir__`` for the module whose globals are ``namespace``.

    ``homes`` maps a module of shims to the names that come from it, with spaces between them:

        __getattr__, __dir__ = exporting(globals(), {"_declare.recipes": "recipe refuse"})
    """
    home_of = {}
    for home, names in homes.items():
        for name in names.split():
            home_of[name] = home

    def get(name: str) -> object:
        if name not in home_of:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        with forks.must_wait:
            module = __import__(f"shims.{home_of[name]}", fromlist=[name])
            value = getattr(module, name)
            namespace[name] = value  # from now on Python finds it without calling this function
        return value

    def list_names() -> list[str]:
        return sorted({*namespace, *home_of})

    return get, list_names
