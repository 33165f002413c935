"""Turning shims on and off.

A shim must be on before the program uses its library, must cost nothing if the program never imports that library, and
must not break the import if it doesn't fit the installed release. So a shim passes through these states:

requested      The user wants the shim on. Nothing is imported: the import hook waits for the library.
declared       The shim's module has been imported. Its identities, noise and recipes are in `declared`, which is all
               that a fingerprint needs. The library is untouched: the changes that the module asks for are queued.
activated      The queued changes are made, so recipes reach pickle, methods are wrapped, and stand-ins take over their
               names. Then the module's ``install()`` runs, if it has one.
stepped aside  Some part of the shim raised, then or later. The ledger takes back all the shim's changes, its
               declarations are withdrawn, and the user gets one warning. It stays off for the rest of the process.

For example, with this shim for a library `toy`:

    import shims, toy
    from shims import kit
    kit.after(toy, "load", print)
    shims.refuse("toy.extra:Model", "it holds a socket.")  # but this release of toy.extra has no Model

    The program             What happens to the shim
    import shims.auto       Requested, by `activate_all`.
    import toy              At the end of that import, the hook calls `activate`. Declared: wrapping `load` is queued
                            by `on_activation`, and `with_class` waits for toy.extra. Activated: `load` is wrapped.
    import toy.extra        Looking up Model raises. Stepped aside: `load` is the original again. The import succeeds.

There are other ways in. Without ``import shims.auto``, `shims.fingerprint` declares the shims of the loaded libraries,
and activates none. `shims.install`, and loading a pickle that a shim made, import the library and activate its shim at
once. `shims.uninstall` takes an activated shim back to declared. Its queue is kept, since its module won't run a second
time, and the next activation makes the same changes again.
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

    Action = Callable[[], object]

# The state of each shim, by the name of its module. `uninstall` clears the first three.
_requested: set[str] = set()
_activation_begun: set[str] = set()  # so that it begins only once. The changes may be waiting for the module's end.
_activated: set[str] = set()  # from when the first of its changes is being made
_queued_changes: dict[str, list[Action]] = {}  # what its declarations do to the library at each activation
_failures: dict[str, str] = {}  # why it stepped aside
_release_objections: dict[str, str] = {}  # why its library is too old, or "" if that is new enough
_locks: dict[str, _thread.RLock] = {}

_handled_triggers: set[str] = set()  # the loaded libraries for which `declare_loaded` has no more to do


# What the user calls


def install(*names: str) -> None:
    """Activate the named shims only, such as ``install("fugashi", "datasets")``.

    This imports their libraries, and raises `ShimsError` where ``import shims.auto`` would warn.
    """
    _check_switches()
    _check_shim_names(names)
    wanted = {str.lower(name) for name in names}
    for entry in entries():
        if entry.name in wanted and not is_disabled(entry):
            _install_one(entry)


def _check_shim_names(names: tuple[str, ...]) -> None:
    known = sorted({entry.name for entry in entries()})
    advice = f"Choose from {', '.join(known)}; or `import shims.auto` for all of them."
    if not names:
        raise ShimsError(f"install() was given no name. {advice}")
    for name in names:
        if not isinstance(name, str) or name.lower() not in known:
            raise ShimsError(f"there is no shim named {name!r}. {advice}")


def _install_one(entry: Entry) -> None:
    try:
        import_library(entry)
    except ImportError as error:
        raise ShimsError(
            f"cannot activate the {entry.name} shim: {cause_of(error)}. Install {entry.distribution} first."
        ) from error
    activate(entry)
    if _is_too_old(entry) or entry.module in _failures:
        raise ShimsError(_why_off(entry))


def uninstall() -> None:
    """Take back every change that shims has made to this process. ``import shims.auto`` then works anew.

    Objects that were made meanwhile go on working, but the shims forget what they had observed of them.
    """
    if any(change.shim == ledger.STEP for change in ledger.changes):
        raise ShimsError("cannot uninstall shims while a step is running. Call it when that has returned.")
    _requested.clear()
    _activation_begun.clear()
    _activated.clear()
    ledger.take_back()
    declared.clear_tracked()
    import_hook.stop_observing_arrivals()
    # These modules work by being imported, so Python has to forget them for a second import to run them.
    for name in ("auto", "why"):
        sys.modules.pop(f"shims.{name}", None)
        vars(sys.modules["shims"]).pop(name, None)


def activate_all() -> None:
    """Request every shim that isn't disabled. This is what ``import shims.auto`` does."""
    with guard.Guard("import shims.auto", on_fault=uninstall):
        _check_switches()
        if any(entry.kind == "cache" and not is_disabled(entry) for entry in entries()):
            import_hook.observe_arrivals()
        is_any_disabled = bool(_disabled_names())  # usually not, which saves reading the switch for each entry
        for entry in entries():
            if is_any_disabled and is_disabled(entry):
                continue
            if entry.module not in _requested:
                _request(entry)


# SHIMS_DISABLE


def is_disabled(entry: Entry) -> bool:
    return not _disabled_names().isdisjoint(_names_that_disable(entry))


def _disabled_names() -> set[str]:
    """Return the names in SHIMS_DISABLE, in lower case. Words for off, as in ``SHIMS_DISABLE=0``, are left out."""
    names = {name.lower() for name in switches.names("SHIMS_DISABLE")}
    return {name for name in names if switches.WORDS.get(name) is not False}


def _names_that_disable(entry: Entry) -> list[str]:
    """Return the names that turn a shim off. A word for on, as in ``SHIMS_DISABLE=1``, means "all"."""
    return [entry.name, entry.trigger.lower(), entry.distribution.lower(), "all", *switches.WORDS]


def _check_switches() -> None:
    switches.check()
    for name in _disabled_names():
        if not any(name in _names_that_disable(entry) for entry in entries()):
            warn_gently(f"SHIMS_DISABLE names {name!r}, which is no shim. `python -m shims list` shows their names.")


# Requesting


def _request(entry: Entry) -> None:
    """Have a shim activated when its library is imported, or now if the library is loaded."""

    def activate_if_still_requested() -> None:
        if entry.module in _requested:  # the callback outlives `uninstall`
            activate(entry)

    _requested.add(entry.module)
    # A pickle may import the shim before its library. `activate` is then called in the middle of the shim's module, and
    # must wait for that module's end. The hook only reports the end of an import that was awaited from its start.
    import_hook.when_imported(entry.module, _do_nothing)
    if entry.kind != "reader":  # a reader changes nothing, so it can wait for the first fingerprint
        import_hook.when_imported(entry.trigger, activate_if_still_requested)


def import_library(entry: Entry) -> None:
    """Import a shim's library, for a caller that is about to `activate` the shim.

    If this is the library's first import, the shim comes on at the end of that import. That tells the shim that the
    library has not been used yet.
    """
    if entry.trigger not in sys.modules and entry.module not in _requested and not is_disabled(entry):
        import_hook.when_imported(entry.trigger, lambda: activate(entry))
    __import__(entry.trigger)


def _do_nothing() -> None:
    pass


# Declaring


def declare_loaded() -> None:
    """Declare the shim of every library that is loaded. Call this before reading `declared`."""
    import_hook.catch_up()
    loaded = set(filter(sys.modules.__contains__, triggers()))  # before Python 3.9, `&` would copy all the names
    if loaded <= _handled_triggers:  # the usual case, which must be quick: a cache calls this for each key
        return
    new_triggers = set(filter(import_hook.is_imported, loaded - _handled_triggers))
    wanted = [entry for entry in entries() if entry.trigger in new_triggers and entry.kind != "cache"]
    for entry in wanted:
        if not is_disabled(entry) and not _is_too_old(entry):
            _declare(entry)
    # A disabled shim is looked at again next time, as the program may change SHIMS_DISABLE.
    disabled_triggers = {entry.trigger for entry in wanted if is_disabled(entry)}
    _handled_triggers.update(new_triggers - disabled_triggers)


def _declare(entry: Entry) -> bool:
    """Import a shim's module, and return whether the shim still fits."""
    # This may be set off by an import in the activation of another shim, which must not own what happens here.
    with forks.must_wait, ledger.on_behalf_of(ledger.PROGRAM):
        _run_or_step_aside(entry, lambda: __import__(entry.module))
    return entry.module not in _failures


def _is_too_old(entry: Entry) -> bool:
    """Whether a shim's library, which must be loaded, is older than the catalog allows."""
    if entry.module not in _release_objections:
        objection = ""
        if entry.oldest:
            objection = releases.objection(entry, releases.of_loaded(entry))
        _release_objections[entry.module] = objection
    return bool(_release_objections[entry.module])


# Activating


def activate(entry: Entry) -> None:
    """Declare and activate a shim whose library is imported. If the shim can't be on, this warns.

    Activating it again does nothing. If another thread is activating the shim, this waits for that thread.
    """
    _requested.add(entry.module)
    import_hook.resume()
    with forks.must_wait:
        if _is_too_old(entry):
            _warn_that_off(entry)
            return
        # Declaring imports the library, so it stays outside the lock: another thread may be importing the library, and
        # be on its way here.
        if not _declare(entry):
            return
        with _locks.setdefault(entry.module, _thread.RLock()):
            if entry.module not in _activation_begun:
                _activation_begun.add(entry.module)
                # This runs at once, unless the shim's module is only half run, and its own `import library` led here.
                import_hook.when_imported(entry.module, lambda: _run_as_shim(entry, lambda: _make_changes(entry)))


def _make_changes(entry: Entry) -> None:
    """Make a shim's queued changes, and call its ``install()``."""
    _activated.add(entry.module)
    # In a copy: a change that is queued from here on is also made by `on_activation`, and must not be made twice.
    for change in _queued_changes.get(entry.module, []).copy():
        change()
    install_shim = getattr(sys.modules[entry.module], "install", _do_nothing)
    install_shim()


# What a declaration calls. In each function, ``module`` names the module that the declaration is written in. That is a
# part of a shim, or else of the program itself, whose declarations take effect at once and whose mistakes are raised.


def on_activation(module: str, change: Action) -> None:
    """Have a change to a library made whenever the shim that ``module`` belongs to is activated."""
    entry = entry_of(module)
    if entry is None or entry.module == ledger.acting():
        # The program asks; or the shim does from within its activation, and so will ask again in the next one.
        change()
        return
    _queued_changes.setdefault(entry.module, []).append(change)
    if entry.module in _activated:
        _run_as_shim(entry, change)


def when_imported(module: str, name: str, callback: Action) -> None:
    """Have ``callback`` called once the module ``name`` is imported. If the callback fails, its shim steps aside."""
    # Code that belongs to no shim may still be working for the one that is being activated.
    entry = entry_of(module) or entry_of(ledger.acting())
    if entry is None:
        import_hook.when_imported(name, callback)
    elif entry.module == ledger.acting():
        _continue_activation_when_imported(entry, name, callback)
    else:  # a declaration, which stays valid whether or not the shim is active
        import_hook.when_imported(name, lambda: _run_or_step_aside(entry, callback))


def _continue_activation_when_imported(entry: Entry, name: str, callback: Action) -> None:
    """Put off a part of an activation until a module is imported. Taking the activation back cancels that part."""
    # The hook can't drop a callback. So an empty change goes in the ledger, only to show whether it was taken back.
    pending = ledger.enter("pending", "", _do_nothing)

    def run_unless_taken_back() -> None:
        if pending.is_made:
            _run_as_shim(entry, callback)

    import_hook.when_imported(name, run_unless_taken_back)


def with_class(module: str, cls: type | str, action: Callable[[type], object]) -> None:
    """Call ``action`` with the class that a declaration is about. One given as "module:Class" waits for that import."""
    if isinstance(cls, type):
        action(cls)
        declared.changed()
        return
    if not isinstance(cls, str) or ":" not in cls:
        raise ShimsError(f'expected a class or "module:Class", got {cls!r}. Write, say, @shims.recipe(Tagger).')
    home, _, name = cls.partition(":")
    when_imported(module, home, lambda: with_class(module, getattr(sys.modules[home], name), action))


# Stepping aside


def _run_as_shim(entry: Entry, part: Action) -> None:
    """Run a part of a shim that changes the library, so that the ledger enters the changes under that shim."""
    with ledger.on_behalf_of(entry.module):
        _run_or_step_aside(entry, part)


def _run_or_step_aside(entry: Entry, part: Action) -> None:
    """Run a part of a shim. If the part raises, turn the whole shim off, rather than break the library's import."""
    if entry.module in _failures:
        return
    try:
        part()
    except Exception as error:
        _failures.setdefault(entry.module, cause_of(error))
    # This is not in the `except`: a part inside this one may have failed, after which this one went on making changes.
    if entry.module in _failures:
        _activated.discard(entry.module)
        ledger.take_back(entry.module)
        declared.withdraw(entry.module)
        _warn_that_off(entry)


def _warn_that_off(entry: Entry) -> None:
    from .._base.origins import of_module  # late, as it imports json and typing

    if entry.kind != "plugin" and of_module(entry.trigger) is None:
        return  # this is the user's own package, which only has a library's name
    warn_gently(_why_off(entry))


def _why_off(entry: Entry) -> str:
    """Return the message for a shim whose library is too old, or that has stepped aside."""
    objection = _release_objections.get(entry.module)
    if objection:
        return f"the {entry.name} shim is off: {objection}. Upgrade it, or set SHIMS_DISABLE={entry.name}."
    failure = _failures[entry.module]
    return (
        f"the {entry.name} shim ({entry.module}) doesn't fit this {entry.trigger}, and is off: {failure}\n"
        f"Report it with the output of `python -m shims doctor`; SHIMS_DISABLE={entry.name} silences this."
    )
