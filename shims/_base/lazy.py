"""Public names that are imported when first used, so that `import shims.auto` stays quick."""

from __future__ import annotations

from . import forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def exporting(namespace: dict[str, Any], homes: dict[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's ``__getattr__`` and ``__dir__``. ``homes`` has the names that each module of shims gives."""
    home_of = {name: home for home, names in homes.items() for name in names.split()}

    def get(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        with forks.must_wait:
            value = namespace[name] = getattr(__import__(f"shims.{home_of[name]}", fromlist=[name]), name)
        return value

    return get, lambda: sorted({*namespace, *home_of})
