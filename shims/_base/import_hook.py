"""The import hook. It runs a callback once a module has been imported, and notes how the user's own modules arrive."""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident

from . import file_times, ledger
from .definitions import namespace_of
from .guard import Guard
from .sites import is_in_site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Sequence

STARTED = time.time_ns()
_STDLIB = os.path.dirname(os.__file__)

_waiting: dict[str, list[Callable[[], object]]] = {}
_finishing: set[tuple[str, int]] = set()  # modules that have run, each with the thread that runs its callbacks
_arrivals: dict[str, Arrival] = {}


def is_imported(name: str) -> bool:
    """Whether the module is loaded and has run to its end."""
    module = sys.modules.get(name)
    spec = namespace_of(module).get("__spec__")
    return module is not None and (not getattr(spec, "_initializing", False) or (name, get_ident()) in _finishing)


def when_imported(name: str, callback: Callable[[], object]) -> None:
    if is_imported(name):
        callback()
        return
    _waiting.setdefault(name, []).append(callback)
    resume()


def awaited() -> list[str]:
    return list(_waiting)


def note_arrivals() -> None:
    _Finder.notes_arrivals = True
    resume()


def stop_noting_arrivals() -> None:
    _Finder.notes_arrivals = False


def arrival(spec: ModuleSpec | None) -> Arrival | None:
    found = _arrivals.get(getattr(spec, "name", ""))
    return found if found is not None and found.spec is spec else None


def resume() -> None:
    """Set the hook. After `uninstall`, declarations may still be waiting for their modules."""
    ledger.add_hook(sys.meta_path, "sys.meta_path", _Finder)


def catch_up() -> None:
    """Run the callbacks of modules that got past the hook: half imported when it was set, or by an earlier finder."""
    for name in sorted(sys.modules.keys() & _waiting.keys()):
        if is_imported(name):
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
    searching: set[tuple[str, int]] = set()  # other hooks also ask every finder, and would call back here for ever
    notes_arrivals = False

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        with Guard("its import hook"):
            if cls._is_wanted(name, path, target):
                cls.searching.add((name, get_ident()))
                try:
                    return _watched(name, path)
                finally:
                    cls.searching.discard((name, get_ident()))
        return None

    @classmethod
    def _is_wanted(cls, name: str, path: Sequence[str] | None, target: object) -> bool:
        is_in_installed_package = type(path) is list and all(map(_is_installed, path))
        may_be_users = cls.notes_arrivals and target is None and not is_in_installed_package
        return (may_be_users or name in _waiting) and (name, get_ident()) not in cls.searching


def _watched(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    try:
        spec = find_spec(name, path)
    except Exception:  # another finder's, which Python will meet again when it asks that one
        return None
    if spec is not None and name in _waiting and hasattr(spec.loader, "exec_module"):
        spec.loader = _Loader(spec)  # type: ignore[assignment]
    elif spec and type(spec) is _Spec and str(spec.origin).endswith(".py") and not _is_installed(spec.origin):
        spec.__class__ = _Arriving
    return spec


def _is_installed(path: object) -> bool:
    return type(path) is str and (is_in_site(path) or path.startswith(_STDLIB))


class Arrival:
    """A module's globals as its import left them. That can't be told later from what a script has assigned."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.changed = file_times.changed_at(os.stat(str(spec.origin)))
        self.ids: dict[str, int] = {}

    def take(self, namespace: dict[str, Any]) -> None:
        self.ids = {name: id(value) for name, value in namespace.copy().items()}

    def still_holds(self, name: str, value: object) -> bool:
        return self.ids.get(name) == id(value)


_Spec: Any = type(sys.__spec__)  # importlib.machinery isn't always loaded


class _Arriving(_Spec):  # type: ignore[misc]
    """Hears the import system mark a module's start and end. Unlike a loader, it adds no frame to tracebacks."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing":
            with Guard("its import hook", lambda: _arrivals.pop(self.name, None)):
                self._note(has_begun=bool(value))

    def _note(self, *, has_begun: bool) -> None:
        if has_begun and os.path.exists(self.origin):
            _arrivals[self.name] = Arrival(self)
            return
        self.__class__ = _Spec
        noted = arrival(self)
        if noted is not None and type(sys.modules.get(self.name)) is type(sys):
            noted.take(vars(sys.modules[self.name]))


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
        # For other threads it is still being imported, so they wait until its shim is in place.
        mark = self._spec.name, get_ident()
        _finishing.add(mark)
        try:
            with Guard("its import hook"):
                if self._spec.name in sys.modules:
                    _run(self._spec.name)
        finally:
            _finishing.discard(mark)
