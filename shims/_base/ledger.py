"""The ledger: the list of all changes that shims has made to the process, each with the way to take it back.

Code that changes a library either has this module make the change, or gives its undo to `enter`. So a shim that fails
halfway leaves nothing behind, `shims.uninstall()` is complete, and `python -m shims list --changes` is true.

Each change belongs to whoever the thread was *acting* for when it made the change, which is usually a shim:

    with ledger.on_behalf_of("toy_shim"):
        ledger.set_attribute(toy, "LIMIT", 10)
    ledger.take_back("toy_shim")  # toy.LIMIT is as it was, and the changes of other shims stay
"""

from __future__ import annotations

import _thread

from .definitions import ABSENT, is_module, is_python_function, namespace_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Owner = Any  # a module, class or function, whose attributes are to be changed

# A change belongs to a shim, which goes by the name of its module, or else to one of these.
CORE = "shims"  # the hooks that all shims need
STEP = "a running step"  # changes that are taken back when the last running step ends
OWN = ""  # changes to a class of our own, which stay out of the ledger and so are never taken back
PROGRAM = "the program"  # what the program itself declares, as with `shims.recipe`


class Change:
    """One change to the process.

    `list --changes` shows ``target``, which names what was changed, and ``kind``, such as "wrapper" or "reducer". A
    change with an empty ``target`` isn't listed: its undo only tidies up after shims.
    """

    def __init__(self, kind: str, target: str, undo: Callable[[], object]) -> None:
        self.shim = acting()  # a shim's module name, or one of the four constants above
        self.kind = kind
        self.target = target
        self.undo = undo
        self.is_made = True  # until it is taken back
        # For an attribute or an item, the values before and after.
        self.original: Any = ABSENT
        self.new: Any = ABSENT


changes: list[Change] = []  # the oldest first
_thread_state = _thread._local()


def acting() -> str:
    """Return whose changes this thread is making: a shim's module name, or one of the four constants above."""
    return getattr(_thread_state, "shim", PROGRAM)


class on_behalf_of:
    """A context manager, inside which this thread's changes belong to ``shim``."""

    def __init__(self, shim: str) -> None:
        self._shim = shim

    def __enter__(self) -> None:
        self._outer = acting()
        _thread_state.shim = self._shim

    def __exit__(self, *error: object) -> None:
        _thread_state.shim = self._outer


def enter(kind: str, target: str, undo: Callable[[], object]) -> Change:
    """Add a change to the ledger. Making the change is up to the caller."""
    change = Change(kind, target, undo)
    if change.shim != OWN:
        changes.append(change)
    return change


def take_back(shim: str | None = None) -> None:
    """Undo the changes of one shim, or with None all changes. The newest goes first, as it may cover an older one."""
    for change in reversed(changes.copy()):
        if shim is None or change.shim == shim:
            take_back_one(change)


def take_back_one(change: Change) -> None:
    """Undo a change and remove it from the ledger. A second call does nothing."""
    if not change.is_made:
        return
    change.is_made = False
    try:  # noqa: SIM105  # contextlib isn't loaded as Python starts
        changes.remove(change)
    except ValueError:
        pass
    change.undo()


def set_attribute(owner: Owner, name: str, new: object, kind: str = "attribute", *, sealed: bool = False) -> Change:
    """Set an attribute, and enter that in the ledger. Pass ``sealed`` for a native class that refuses `setattr`.

    The undo leaves the attribute alone if the program has put something else there since.
    """
    assign = _assign_sealed if sealed else setattr
    delete = _delete_sealed if sealed else delattr
    was_in_dict = name in vars(owner)
    original = _held(owner, name)

    def undo() -> None:
        if _held(owner, name) is not new:
            return
        is_slot = name not in vars(owner)  # such as a function's `__module__`
        if was_in_dict or is_slot:
            assign(owner, name, original)
        else:  # the attribute was inherited, or wasn't there at all
            delete(owner, name)

    target = f"{name_of(owner)}.{name}"
    if sealed:
        kind = f"{kind}, in a sealed class"
    assign(owner, name, new)
    change = enter(kind, target, undo)
    change.original = original
    change.new = new
    return change


def set_item(table: dict[Any, Any], title: str, key: type, new: object, kind: str = "entry") -> Change:
    """Set the item for a type in a dispatch table, such as copyreg's, and enter that in the ledger.

    ``title`` is what `list --changes` calls the table. Setting `ABSENT` removes the item. The undo leaves the item
    alone if the program has put something else there since.
    """
    original = table.get(key, ABSENT)

    def assign(value: object) -> None:
        if value is ABSENT:
            table.pop(key, None)
        else:
            table[key] = value

    def undo() -> None:
        if table.get(key, ABSENT) is new:
            assign(original)

    change = enter(kind, f"{title}[{name_of(key)}]", undo)
    change.original = original
    change.new = new
    assign(new)
    return change


def add_hook(hooks: list[Any], title: str, hook: object) -> None:
    """Put a hook at the front of a list such as `sys.meta_path`, unless it is in the list. It belongs to `CORE`."""

    def undo() -> None:
        if hook in hooks:
            hooks.remove(hook)

    if hook not in hooks:
        with on_behalf_of(CORE):
            enter("hook", title, undo)
        hooks.insert(0, hook)


def name_of(owner: Owner) -> str:
    """Return the dotted name of a module, class or function. Any other object gives its type's, in angle brackets."""
    if is_module(owner):
        return str(namespace_of(owner).get("__name__"))
    if isinstance(owner, type) or is_python_function(owner):
        return f"{getattr(owner, '__module__', '')}.{owner.__qualname__}"
    return f"<{name_of(type(owner))}>"


def _held(owner: Owner, name: str) -> object:
    """Return an attribute as its owner stores it, or `ABSENT`. For a class, what it only inherits is absent."""
    if name in vars(owner) or isinstance(owner, type):
        return vars(owner).get(name, ABSENT)
    return getattr(owner, name, ABSENT)


def _assign_sealed(cls: object, name: str, value: object, /) -> None:
    """Write into the dict of a class that refuses `setattr`, as the class's own C code does while it is imported."""
    import ctypes
    import gc

    (members,) = gc.get_referents(vars(cls))  # the real dict, behind the read-only proxy that `vars` gives
    old = members.pop(name, None)  # kept alive until Python's method caches, which may point to it, have been dropped
    if value is not ABSENT:
        members[name] = value
    drop_method_caches = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))
    drop_method_caches(cls)
    del old


def _delete_sealed(cls: object, name: str, /) -> None:
    _assign_sealed(cls, name, ABSENT)
