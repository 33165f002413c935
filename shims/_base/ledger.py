"""The ledger: every change that shims makes to the process, with the way to take it back.

Nothing else assigns to a library. So a shim that fails halfway leaves nothing behind, `shims.uninstall()` is complete,
and `python -m shims list --changes` is true.
"""

from __future__ import annotations

import _thread

from .definitions import ABSENT, is_module, namespace_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# A change belongs to the module of a shim, or to one of these.
CORE = "shims"  # the hooks that all shims need
STEP = "a running step"  # taken back when the last step ends
OWN = ""  # to a class of our own, and so is not entered
PROGRAM = "the program"  # what the program itself declares, as with `shims.recipe`


class Change:
    """``target`` names what was changed. Without one, the entry only tidies up shims' own state, and isn't listed."""

    def __init__(self, kind: str, target: str, undo: Callable[[], object]) -> None:
        self.shim = acting()
        self.kind, self.target, self.undo = kind, target, undo
        self.is_made = True
        self.original: Any = ABSENT
        self.new: Any = ABSENT


changes: list[Change] = []  # the oldest first
_thread_state = _thread._local()


def acting() -> str:
    """The shim whose changes this thread is making."""
    return getattr(_thread_state, "shim", PROGRAM)


class on_behalf_of:
    """Enter the changes of a ``with`` block under this shim."""

    def __init__(self, shim: str) -> None:
        self._shim = shim

    def __enter__(self) -> None:
        self._outer, _thread_state.shim = acting(), self._shim

    def __exit__(self, *error: object) -> None:
        _thread_state.shim = self._outer


def enter(kind: str, target: str, undo: Callable[[], object]) -> Change:
    change = Change(kind, target, undo)
    if change.shim != OWN:
        changes.append(change)
    return change


def take_back(shim: str | None = None) -> None:
    """The changes of one shim, or of all; the newest first."""
    for change in reversed(changes.copy()):
        if shim in (None, change.shim):
            take_back_one(change)


def take_back_one(change: Change) -> None:
    if change.is_made:
        change.is_made = False
        if change in changes:
            changes.remove(change)
        change.undo()


def set_attribute(owner: Any, name: str, new: Any, kind: str = "attribute", *, sealed: bool = False) -> Change:
    """Undoing leaves the attribute alone if the program has put something else there since."""
    assign, delete = (_assign_sealed, _assign_sealed) if sealed else (setattr, delattr)
    was_own, original = name in vars(owner), _held(owner, name)

    def undo() -> None:
        if _held(owner, name) is not new:
            return
        if was_own or name not in vars(owner):  # the second is for a slot, such as a function's `__module__`
            assign(owner, name, original)
        else:
            delete(owner, name)

    target = f"{name_of(owner)}.{name}"
    assign(owner, name, new)
    change = enter(f"{kind}, in a sealed class" if sealed else kind, target, undo)
    change.original, change.new = original, new
    return change


def set_item(table: dict[Any, Any], title: str, key: type, new: Any, kind: str = "entry") -> Change:
    """In a table of types, such as copyreg's. ``ABSENT`` removes the entry."""
    original = table.get(key, ABSENT)

    def assign(value: Any) -> None:
        if value is ABSENT:
            table.pop(key, None)
        else:
            table[key] = value

    def undo() -> None:
        if table.get(key, ABSENT) is new:
            assign(original)

    change = enter(kind, f"{title}[{name_of(key)}]", undo)
    change.original, change.new = original, new
    assign(new)
    return change


def add_hook(hooks: list[Any], title: str, hook: Any) -> None:
    """At the front of a list such as `sys.meta_path`, unless it is there."""

    def undo() -> None:
        if hook in hooks:
            hooks.remove(hook)

    if hook not in hooks:
        with on_behalf_of(CORE):
            enter("hook", title, undo)
        hooks.insert(0, hook)


def name_of(owner: Any) -> str:
    if is_module(owner):
        return str(namespace_of(owner).get("__name__"))
    if isinstance(owner, type) or type(owner) is type(name_of):
        return f"{getattr(owner, '__module__', '')}.{owner.__qualname__}"
    return f"<{name_of(type(owner))}>"


def _held(owner: Any, name: str) -> Any:
    if name in vars(owner) or isinstance(owner, type):
        return vars(owner).get(name, ABSENT)
    return getattr(owner, name, ABSENT)


def _assign_sealed(cls: type, name: str, value: Any = ABSENT) -> None:
    """Write into the dictionary of a class that refuses `setattr`, as its own C code does while it is imported."""
    import ctypes
    import gc

    (members,) = gc.get_referents(vars(cls))
    old = members.pop(name, None)  # held until Python's caches, which may point to it, have been dropped
    if value is not ABSENT:
        members[name] = value
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(cls)
    del old
