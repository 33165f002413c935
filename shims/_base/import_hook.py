"""The import hook: a finder at the front of `sys.meta_path`, through which shims learns of imports. It has two jobs.

**Running a callback when a module has been imported.** This is how a shim comes on with its library, without shims ever
importing a library that the program doesn't use. After ``when_imported("toy", callback)``, ``import toy`` goes so:

1. Python asks `_Finder` for "toy". That gets the spec from the other finders, and swaps its loader for a `_Loader`.
2. Python has the `_Loader` run the module. That puts the real loader back, and lets it run toy's code.
3. The `_Loader` calls ``callback()``. In this thread `is_imported("toy")` is now true. Other threads that import toy
   are still waiting, so none of them sees toy without its shim.
4. ``import toy`` returns, and toy bears no trace of the hook.

**Observing how the user's own modules arrive**, after `observe_arrivals`. The fingerprint may let a statement in a
module's source stand for a global that it can't read. That is only right if the file is still the one that was
imported, and if nothing has assigned to the global since. Neither can be told afterwards, so the hook keeps an
`Arrival`. With ``LIMIT = 5`` in the user's config.py:

    import config
    arrival(config.__spec__).is_as_imported("LIMIT", config.LIMIT)  # True
    config.LIMIT = 6
    arrival(config.__spec__).is_as_imported("LIMIT", config.LIMIT)  # False

For any other import the finder returns None, and Python goes on to its usual finders.
"""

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
    from typing import Any, Callable, Sequence, Tuple

    from .definitions import Namespace

    _ModuleInThread = Tuple[str, int]  # a module's name and a thread's id
else:
    # Neither importlib.machinery nor types is always loaded when Python starts.
    ModuleSpec = type(sys.__spec__)
    ModuleType = type(sys)

STARTED = time.time_ns()  # a file's last change is compared with this, if its module has no `Arrival`
_STDLIB = os.path.dirname(os.__file__)
_WHERE = "its import hook"  # as in the guard's warning, "shims failed in its import hook"

# Both dicts are by the module's name.
_waiting: dict[str, list[Callable[[], object]]] = {}
_arrivals: dict[str, Arrival] = {}
_running_callbacks: set[_ModuleInThread] = set()  # modules that have run, but whose import has not yet returned


# Callbacks


def is_imported(name: str) -> bool:
    """Whether a module is loaded and has run to its end. A module is in `sys.modules` from before its first line."""
    module = sys.modules.get(name)
    if module is None:
        return False
    spec = namespace_of(module).get("__spec__")
    if getattr(spec, "_initializing", False):  # the import system's own mark, which is still set during the callbacks
        return (name, get_ident()) in _running_callbacks
    return True


def when_imported(name: str, callback: Callable[[], object]) -> None:
    """Call ``callback`` once: at the end of a module's import, or now if the module is already imported."""
    if is_imported(name):
        callback()
        return
    _waiting.setdefault(name, []).append(callback)
    resume()
    spec = namespace_of(sys.modules.get(name)).get("__spec__")
    if type(spec) is ModuleSpec:  # the module is half imported, so it is too late for a `_Loader`
        spec.__class__ = _HalfImportedSpec


def awaited() -> list[str]:
    """Return the names of the modules that callbacks are waiting for."""
    return list(_waiting)


def resume() -> None:
    """Put the hook in place, unless it is there. `uninstall` removes the hook, but leaves the callbacks waiting."""
    ledger.add_hook(sys.meta_path, "sys.meta_path", _Finder)


def catch_up() -> None:
    """Run the callbacks of modules that got past the hook.

    Such a module was half imported when the hook was set, or was found by a finder that stands before ours.
    """
    for name in sorted(filter(sys.modules.__contains__, list(_waiting))):
        if is_imported(name):
            _run_callbacks(name)


def _run_callbacks(name: str) -> None:
    for callback in _waiting.pop(name, ()):
        callback()


class _Loader:
    """Takes the place of an awaited module's loader, in order to run the callbacks after the module's own code."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        # `self._loader` would come back here for ever in a copy whose attributes are not yet set.
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        # For other threads the module is still being imported, so they wait until its shim is in place.
        module_in_thread = (self._spec.name, get_ident())
        _running_callbacks.add(module_in_thread)
        try:
            with Guard(_WHERE):
                if self._spec.name in sys.modules:
                    _run_callbacks(self._spec.name)
        finally:
            _running_callbacks.discard(module_in_thread)


class _HalfImportedSpec(ModuleSpec):
    """The class of an awaited module's spec for the rest of its import, to run the callbacks when that ends.

    ``import lxml.html`` imports lxml.etree, whose shim only then begins to wait for lxml.html.
    """

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            self.__class__ = ModuleSpec  # type: ignore[assignment]
            with Guard(_WHERE):
                if self.name in sys.modules:
                    _run_callbacks(self.name)


# Arrivals


def observe_arrivals() -> None:
    """From now on, keep an `Arrival` for each module of the user's that is imported from a .py file."""
    _Finder.observes_arrivals = True
    resume()


def stop_observing_arrivals() -> None:
    _Finder.observes_arrivals = False


def arrival(spec: ModuleSpec | None) -> Arrival | None:
    """Return the `Arrival` of the import that made this spec, or None if the hook didn't observe that import."""
    latest = _arrivals.get(getattr(spec, "name", ""))
    if latest is not None and latest.spec is spec:
        return latest
    return None


class Arrival:
    """A module of the user's as it was imported: the time of its file's last change, and what its globals were."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.changed = file_times.changed_at(os.stat(str(spec.origin)))
        self._ids_of_globals: dict[str, int] = {}  # not the values, which this would keep alive

    def remember_globals(self, namespace: Namespace) -> None:
        self._ids_of_globals = {name: id(value) for name, value in namespace.copy().items()}

    def is_as_imported(self, name: str, value: object) -> bool:
        """Whether ``value`` is the very object that the module's import left in the global ``name``."""
        return self._ids_of_globals.get(name) == id(value)


class _ArrivingSpec(ModuleSpec):
    """The class that the spec of a user's module has for the length of its import.

    The import system sets ``spec._initializing`` to True before it runs a module, and to False afterwards. Observing
    those two assignments does the work of a `_Loader`, without adding a frame of ours to the user's tracebacks.
    """

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name != "_initializing":
            return
        with Guard(_WHERE, on_fault=lambda: _arrivals.pop(self.name, None)):
            if value and os.path.exists(str(self.origin)):
                _arrivals[self.name] = Arrival(self)
            else:
                _finish_arrival(self)


def _finish_arrival(spec: ModuleSpec) -> None:
    """Give a spec its own class back, and remember the globals of its module."""
    spec.__class__ = ModuleSpec
    begun = arrival(spec)
    module = sys.modules.get(spec.name)
    if begun is not None and type(module) is ModuleType:  # a module may have failed, or put another object in its place
        begun.remember_globals(vars(module))


# The finder


def find_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Return the spec that Python would find for a module without our hook. Nothing is imported."""
    for finder in sys.meta_path:
        if finder is not _Finder and hasattr(finder, "find_spec"):
            spec = finder.find_spec(name, path)
            if spec is not None:
                return spec
    return None


class _Finder:
    """The hook. The class itself goes in `sys.meta_path`, as Python's own finders do."""

    observes_arrivals = False
    # The searches in progress. Other packages' hooks also ask every finder, so they and we would ask each other for
    # ever.
    searching: set[_ModuleInThread] = set()

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        """Python calls this for each new import, with the parent package's ``path``. Only a reload has a ``target``."""
        with Guard(_WHERE):
            if cls._is_wanted(name, path, target):
                module_in_thread = (name, get_ident())
                cls.searching.add(module_in_thread)
                try:
                    return _hooked_spec(name, path)
                finally:
                    cls.searching.discard(module_in_thread)
        return None

    @classmethod
    def _is_wanted(cls, name: str, path: Sequence[str] | None, target: object) -> bool:
        """Whether an import may be one that either job cares about, as far as can be told without searching for it."""
        is_in_installed_package = type(path) is list and all(map(_is_installed, path))
        may_be_arrival = cls.observes_arrivals and target is None and not is_in_installed_package
        if not may_be_arrival and name not in _waiting:
            return False
        return (name, get_ident()) not in cls.searching


def _hooked_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """Return the spec that the other finders give, changed so that we are notified when its module has run."""
    try:
        spec = find_spec(name, path)
    except Exception:  # this is another finder's error, which Python will meet again when it asks that finder
        return None
    if spec is None:
        return None
    if name in _waiting and hasattr(spec.loader, "exec_module"):
        spec.loader = _Loader(spec)  # type: ignore[assignment]
    elif type(spec) is ModuleSpec and str(spec.origin).endswith(".py") and not _is_installed(spec.origin):
        spec.__class__ = _ArrivingSpec
    return spec


def _is_installed(path: object) -> bool:
    """Whether a path lies in site-packages or in the standard library."""
    return type(path) is str and (is_in_site(path) or path.startswith(_STDLIB))
