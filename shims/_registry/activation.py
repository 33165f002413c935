"""Turning shims on and off.

Importing a shim's module only *declares* it, which is all that a fingerprint needs. *Activating* it also changes the
library: recipes reach pickle, stand-ins take over their names, and the module's ``install()`` runs. That is all or
nothing: if any part fails, then or later, the ledger takes the rest back.
"""

from __future__ import annotations

import _thread
import sys

from .._base import forks, guard, import_hook, ledger, releases, switches
from .._base.catalog import Entry, entries, entry_of, triggers
from .._base.errors import ShimsError, cause_of, warn_gently
from . import declared

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

# All of these are by the shim's module.
requested: set[str] = set()
failed: dict[str, str] = {}
_activated: set[str] = set()  # from the start of that
_applied: set[str] = set()  # from when its changes are being made
_changes: dict[str, list[Callable[[], object]]] = {}  # what its declarations do to the library at each activation
_locks: dict[str, _thread.RLock] = {}
_too_old: dict[str, str] = {}  # why its library is, or else empty

_declared: set[str] = set()  # by trigger


def install(*names: str) -> None:
    """Activate the named shims only, such as ``install("fugashi", "datasets")``.

    This imports their libraries, and raises `ShimsError` where ``import shims.auto`` would warn.
    """
    _check_switches()
    known = sorted({row.name for row in entries()})
    unknown = [name for name in names if not isinstance(name, str) or name.lower() not in known]
    if unknown or not names:
        problem = f"there is no shim named {unknown[0]!r}" if unknown else "install() was given no name"
        raise ShimsError(f"{problem}. Choose from {', '.join(known)}; or `import shims.auto` for all of them.")
    for row in entries():
        if row.name in map(str.lower, names) and not is_disabled(row):
            try:
                import_library(row)
            except ImportError as error:
                raise ShimsError(
                    f"cannot activate the {row.name} shim: {cause_of(error)}. Install {row.distribution} first."
                ) from error
            activate(row)
            if _is_too_old(row) or row.module in failed:
                raise ShimsError(_misfit(row))


def uninstall() -> None:
    """Take back every change that shims has made to this process. ``import shims.auto`` then works anew.

    Objects that were made meanwhile go on working, but what the shims had noted of them is forgotten.
    """
    if any(change.shim == ledger.STEP for change in ledger.changes):
        raise ShimsError("cannot uninstall shims while a step is running. Call it when that has returned.")
    for state in (requested, _activated, _applied):
        state.clear()
    ledger.take_back()
    declared.clear_tracked()
    import_hook.stop_noting_arrivals()
    for name in ("auto", "why"):
        sys.modules.pop(f"shims.{name}", None)
        vars(sys.modules["shims"]).pop(name, None)


def activate_all() -> None:
    with guard.Guard("import shims.auto", uninstall):
        _check_switches()
        if any(row.kind == "cache" and not is_disabled(row) for row in entries()):
            import_hook.note_arrivals()
        disabled = _disabled()
        for row in entries():
            if row.module not in requested and not (disabled and is_disabled(row)):
                _request(row)


def _request(row: Entry) -> None:
    requested.add(row.module)
    # A pickle may import the shim before its library; `activate` then waits for the shim's end.
    import_hook.when_imported(row.module, lambda: None)
    if row.kind != "reader":  # these change nothing, so they can wait for the first fingerprint
        import_hook.when_imported(row.trigger, lambda: _activate_if_requested(row))


def _activate_if_requested(row: Entry) -> None:
    if row.module in requested:  # it isn't after `uninstall`
        activate(row)


def import_library(row: Entry) -> None:
    """With its shim on from the end of that import, which tells the shim that the library has not been used."""
    if row.trigger not in sys.modules and row.module not in requested and not is_disabled(row):
        import_hook.when_imported(row.trigger, lambda: activate(row))
    __import__(row.trigger)


def declare_loaded() -> None:
    """Declare the shim of every library that is loaded."""
    import_hook.catch_up()
    loaded = sys.modules.keys() & triggers()
    if loaded <= _declared:  # a cache calls this for each key that it makes
        return
    loaded = set(filter(import_hook.is_imported, loaded - _declared))
    wanted = [row for row in entries() if row.trigger in loaded and row.kind != "cache"]
    for row in wanted:
        if not is_disabled(row) and not _is_too_old(row):
            _declare(row)
    _declared.update(loaded.difference(row.trigger for row in wanted if is_disabled(row)))


def is_disabled(row: Entry) -> bool:
    return not _disabled().isdisjoint(_names_of(row))


def _disabled() -> set[str]:
    return {name.lower() for name in switches.names("SHIMS_DISABLE") if switches.WORDS.get(name.lower(), True)}


def _names_of(row: Entry) -> list[str]:
    return [row.name, row.trigger.lower(), row.distribution.lower(), "all", *switches.WORDS]


def _check_switches() -> None:
    switches.check()
    for name in _disabled():
        if all(name not in _names_of(row) for row in entries()):
            warn_gently(f"SHIMS_DISABLE names {name!r}, which is no shim. `python -m shims list` shows their names.")


def _is_too_old(row: Entry) -> bool:
    """For a library that is loaded."""
    if row.module not in _too_old:
        _too_old[row.module] = releases.objection(row, releases.of_loaded(row)) if row.oldest else ""
    return bool(_too_old[row.module])


# What a shim asks for


def on_activation(module: str, change: Callable[[], object]) -> None:
    """Make a change that ``module`` asks for: at once, unless it is a shim that is only declared."""
    row = entry_of(module)
    if row is None or row.module == ledger.acting():
        change()
        return
    _changes.setdefault(row.module, []).append(change)
    if row.module in _applied:
        _on_behalf_of(row, change)


def when_imported(module: str, name: str, callback: Callable[[], object]) -> None:
    """Have a function of ``module`` called once ``name`` is imported. If it fails, its shim steps aside."""
    row = entry_of(module) or entry_of(ledger.acting())
    if row is None:  # the program's own, whose mistakes are raised
        import_hook.when_imported(name, callback)
    elif row.module != ledger.acting():  # a declaration
        import_hook.when_imported(name, lambda: _or_step_aside(row, callback))
    else:  # a part of this activation, which must not outlast it
        pending = ledger.enter("pending", "", lambda: None)
        import_hook.when_imported(name, lambda: _unless_taken_back(pending, row, callback))


def with_class(module: str, cls: type | str, action: Callable[[type], object]) -> None:
    """For a declaration in ``module``. A class that is given as "module:Class" waits for that import."""
    if isinstance(cls, type):
        action(cls)
        declared.changed()
        return
    if not isinstance(cls, str) or ":" not in cls:
        raise ShimsError(f'expected a class or "module:Class", got {cls!r}. Write, say, @shims.recipe(Tagger).')
    home, _, name = cls.partition(":")
    when_imported(module, home, lambda: with_class(module, getattr(sys.modules[home], name), action))


def _unless_taken_back(pending: ledger.Change, row: Entry, change: Callable[[], object]) -> None:
    if pending.is_made:
        _on_behalf_of(row, change)


def _on_behalf_of(row: Entry, change: Callable[[], object]) -> None:
    with ledger.on_behalf_of(row.module):
        _or_step_aside(row, change)


def _or_step_aside(row: Entry, part: Callable[[], object]) -> None:
    """A part of a shim that doesn't fit the library must not break the library's import."""
    if row.module in failed:
        return
    try:
        part()
    except Exception as error:
        failed.setdefault(row.module, cause_of(error))
    if row.module in failed:  # perhaps by a part inside this one
        _applied.discard(row.module)
        ledger.take_back(row.module)
        declared.withdraw(row.module)
        _warn(row)


# One shim


def activate(row: Entry) -> None:
    """If another thread is at it already, this waits for that."""
    requested.add(row.module)
    import_hook.resume()
    with forks.must_wait:
        if _is_too_old(row):
            _warn(row)
        elif _declare(row):  # outside the lock: a thread that is importing the library may be on its way here
            with _locks.setdefault(row.module, _thread.RLock()):
                if row.module not in _activated:
                    _activated.add(row.module)
                    # At once, unless the shim's own import of its library set this off.
                    import_hook.when_imported(row.module, lambda: _on_behalf_of(row, lambda: _apply(row)))


def _declare(row: Entry) -> bool:
    # On no shim's behalf, as this may be set off by an import in the activation of another.
    with forks.must_wait, ledger.on_behalf_of(ledger.PROGRAM):
        _or_step_aside(row, lambda: __import__(row.module))
    return row.module not in failed


def _apply(row: Entry) -> None:
    _applied.add(row.module)
    for change in _changes.get(row.module, []).copy():
        change()
    getattr(sys.modules[row.module], "install", lambda: None)()


def _warn(row: Entry) -> None:
    from .._base.origins import of_module  # late, as it imports json and typing

    if row.kind != "plugin" and of_module(row.trigger) is None:
        return  # the user's own package, under a library's name
    warn_gently(_misfit(row))


def _misfit(row: Entry) -> str:
    if _too_old.get(row.module):
        return f"the {row.name} shim is off: {_too_old[row.module]}. Upgrade it, or set SHIMS_DISABLE={row.name}."
    return (
        f"the {row.name} shim ({row.module}) doesn't fit this {row.trigger}, and is off: {failed[row.module]}\n"
        f"Report it with the output of `python -m shims doctor`; SHIMS_DISABLE={row.name} silences this."
    )
