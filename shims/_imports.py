"""A post-import hook: run a callback once a module has been imported, without importing it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Sequence

_waiting: dict[str, list[Callable[[], None]]] = {}


def is_imported(name: str) -> bool:
    """Whether the module is loaded and has run to its end."""
    module = sys.modules.get(name)
    # Not getattr: that would wake a lazy module.
    spec = object.__getattribute__(module, "__dict__").get("__spec__") if module is not None else None
    return module is not None and not getattr(spec, "_initializing", False)


def when_imported(name: str, callback: Callable[[], None]) -> None:
    if is_imported(name):
        callback()
        return
    _waiting.setdefault(name, []).append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def catch_up() -> None:
    """Run the callbacks of modules that got past the hook: half imported when it was set, or by an earlier finder."""
    for name in list(_waiting):
        if name in sys.modules and is_imported(name):
            _run(name)


def _run(name: str) -> None:
    for callback in _waiting.pop(name, ()):
        callback()


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Ask every finder but ours."""
    for finder in sys.meta_path:
        if finder is not _Finder and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path)
            if spec is not None:
                return spec
    return None


class _Finder:
    searching: set[str] = set()  # other hooks also ask every finder, and would call back here for ever

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in _waiting or name in cls.searching:
            return None
        cls.searching.add(name)
        try:
            spec = find_spec(name, path)
        finally:
            cls.searching.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands for the real loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        if self._spec.name in sys.modules:
            self._spec._initializing = False  # type: ignore[attr-defined]  # so callbacks see it as imported
            _run(self._spec.name)
