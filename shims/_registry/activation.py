"""Turning shims on.

Importing a shim's module only *declares* it, which is all that a fingerprint needs. *Activating* it also changes the
library: recipes reach pickle, stand-ins take over their names, and the module's ``install()`` runs.
"""

from __future__ import annotations

import _thread
import sys

from .._base import forks, import_hook, switches
from .._base.errors import ShimsError, cause_of, warn_at_start
from .._base.table import Row, row_of, rows, triggers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

requested: set[str] = set()  # all three by shim module
active: set[str] = set()
failed: dict[str, str] = {}
_held_back: dict[str, list[Callable[[], None]]] = {}
_locks: dict[str, _thread.RLock] = {}
_declared: set[str] = set()  # by trigger


def install(*names: str) -> None:
    """Activate the named shims only, such as ``install("fugashi", "datasets")``.

    This imports their libraries, and raises `ShimsError` where ``import shims.auto`` would warn.
    """
    _check_switches()
    known = sorted({row.name for row in rows()})
    unknown = [name for name in names if not isinstance(name, str) or name.lower() not in known]
    if unknown or not names:
        problem = f"there is no shim named {unknown[0]!r}" if unknown else "install() was given no name"
        raise ShimsError(f"{problem}. Choose from {', '.join(known)}; or `import shims.auto` for all of them.")
    for row in rows():
        if row.name in map(str.lower, names) and not is_disabled(row):
            try:
                import_library(row)
            except ImportError as error:
                raise ShimsError(
                    f"cannot activate the {row.name} shim: {cause_of(error)}. Install {row.distribution} first."
                ) from error
            activate(row)
            if row.module in failed:
                raise ShimsError(_misfit(row))


def activate_all() -> None:
    _check_switches()
    if any(row.kind == "cache" and not is_disabled(row) for row in rows()):
        import_hook.note_arrivals()
    disabled = _disabled()
    for row in rows():
        if row.module not in requested and not (disabled and is_disabled(row)):
            requested.add(row.module)
            # A pickle may import the shim before its library; `activate` then waits for the shim's end.
            import_hook.when_imported(row.module, lambda: None)
            import_hook.when_imported(row.trigger, lambda row=row: _activate_or_warn(row))  # type: ignore[misc]


def import_library(row: Row) -> None:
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
    wanted = [row for row in rows() if row.trigger in loaded and row.kind != "cache"]
    for row in wanted:
        if row.module not in failed and not is_disabled(row) and not _declare(row):
            _warn(row)
    _declared.update(loaded.difference(row.trigger for row in wanted if is_disabled(row)))


def is_disabled(row: Row) -> bool:
    return not _disabled().isdisjoint(_names_of(row))


def _disabled() -> set[str]:
    return {name.lower() for name in switches.names("SHIMS_DISABLE") if switches.WORDS.get(name.lower(), True)}


def _names_of(row: Row) -> list[str]:
    return [row.name, row.trigger.lower(), row.distribution.lower(), "all", *switches.WORDS]


def _check_switches() -> None:
    switches.check()
    for name in _disabled():
        if all(name not in _names_of(row) for row in rows()):
            warn_at_start(f"SHIMS_DISABLE names {name!r}, which is no shim. `python -m shims list` shows their names.")


def on_activation(module: str, change: Callable[[], None]) -> None:
    """Make a change that ``module`` asks for: at once, unless it is a shim that is only declared."""
    row = row_of(module)
    if row is None or row.module in active:
        change()
    else:
        _held_back.setdefault(row.module, []).append(change)


def activate(row: Row) -> None:
    """If another thread is at it already, this waits for that."""
    requested.add(row.module)
    with forks.must_wait:
        # The import is outside the lock: a thread that is importing the library may be on its way here.
        if row.module not in failed and _declare(row):
            with _locks.setdefault(row.module, _thread.RLock()):
                if row.module not in active:
                    active.add(row.module)
                    # At once, unless the shim's own import of its library set this off.
                    import_hook.when_imported(row.module, lambda: _apply(row))


def step_aside(module: str, error: Exception) -> None:
    """Part of a shim doesn't fit the library. Under `auto` that must not break the library's import."""
    row = row_of(module)
    if row is None:
        raise error
    failed[row.module] = cause_of(error)
    _warn(row)


def _declare(row: Row) -> bool:
    try:
        with forks.must_wait:
            __import__(row.module)
    except Exception as error:
        failed[row.module] = cause_of(error)
        _held_back.pop(row.module, None)
    return row.module not in failed


def _apply(row: Row) -> None:
    try:
        for change in _held_back.pop(row.module, ()):
            change()
        getattr(sys.modules[row.module], "install", lambda: None)()
    except Exception as error:
        failed[row.module] = cause_of(error)


def _activate_or_warn(row: Row) -> None:
    if row.kind != "reader":  # these change nothing, so they can wait for the first fingerprint
        activate(row)
    if row.module in failed:
        _warn(row)


def _warn(row: Row) -> None:
    from .._base.origins import of_module  # late, as it imports json and typing

    if row.kind != "plugin" and of_module(row.trigger) is None:
        return  # the user's own package, under a library's name
    warn_at_start(_misfit(row))


def _misfit(row: Row) -> str:
    return (
        f"the {row.name} shim ({row.module}) doesn't fit this {row.trigger}, and is off: {failed[row.module]}\n"
        f"Report it with the output of `python -m shims doctor`; SHIMS_DISABLE={row.name} silences this."
    )
