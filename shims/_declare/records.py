"""What a shim keeps of an object for later: a file, a value, or the reason why it can't be pickled."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import weakref
from typing import Any, Callable, Generic, TypeVar

from .._base import ledger
from .._base.errors import ShimsError, Unrecorded, cause_of
from .._loader import File
from . import patching

T = TypeVar("T")

_FEW = 100


class Records(Generic[T]):
    """A value for each living object. All are forgotten when the shim's wrappers are removed.

    An object that takes no weak references is held until we are seen to be its last holder: when the next is recorded,
    or at a garbage collection. With ``attribute``, the object holds its value under that name, as do its copies.
    """

    def __init__(self, *, attribute: str = "") -> None:
        self.count = 0  # of all objects so far
        self._attribute = attribute
        self._edition = 0  # an attribute from an earlier one is void
        self._entries: dict[int, tuple[int, Any, T]] = {}  # by id, as a subclass may be unhashable
        self._held: dict[int, Any] = {}
        self._next_sweep = 0
        patching.tracked(self)

    def clear(self) -> None:
        self._edition += 1
        self._entries.clear()
        self._held.clear()

    def set(self, obj: object, value: T) -> None:
        if self._attribute:
            setattr(obj, self._attribute, (self._edition, value))
            return
        key, entries = id(obj), self._entries
        if key in entries:
            entries[key] = (*entries[key][:2], value)
            return
        try:
            reference = weakref.ref(obj, lambda _: entries.pop(key, None))
        except TypeError:
            reference = None
            self._hold(obj)
        self.count += 1
        entries[key] = self.count, reference, value

    def get(self, obj: object) -> T | None:
        if self._attribute:
            edition, value = getattr(obj, self._attribute, (None, None))
            return value if edition == self._edition else None
        entry = self._entries.get(id(obj))
        return entry[2] if entry else None

    def is_older(self, obj: object, count: int) -> bool:
        """Whether it had a value already when `count` was this."""
        return id(obj) in self._entries and self._entries[id(obj)][0] <= count

    def _hold(self, obj: object) -> None:
        _holders.add(self)
        ledger.add_hook(gc.callbacks, "gc.callbacks", _after_collection)
        self._held[id(obj)] = obj
        if len(self._held) >= self._next_sweep:
            self._sweep()

    def _sweep(self) -> None:
        held = self._held
        for key in list(held):
            if sys.getrefcount(held.get(key)) <= 2:  # ours, and the argument
                self._entries.pop(key, None)
                held.pop(key, None)
        self._next_sweep = 2 * len(held) if len(held) > _FEW else 0


_holders: set[Records[Any]] = set()


def _after_collection(phase: str, info: dict[str, int], is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
    if phase == "stop" and info["generation"] and not is_exiting():
        for records in list(_holders):
            records._sweep()


def remember(path: Any, *, live: bool = False, folder: bool = False) -> File | ShimsError:
    """The file that is about to be loaded, or why it can't be followed. Bad input is the library's to report."""
    try:
        if (os.path.isdir if folder else os.path.isfile)(os.fspath(path)):
            return File(path, live=live)
    except ShimsError as error:
        return ShimsError(str(error))  # without the traceback, which would keep the caller's frames alive
    except TypeError:
        pass
    return ShimsError(f"it was loaded from {path!r}, which can't be read again. Load it from a regular file.")


def attempt(note: Callable[[], T]) -> T | ShimsError:
    """A record of what the library has just done, or why there is none. Taking it must never break that call."""
    try:
        return note()
    except Exception as error:
        fix = "" if isinstance(error, ShimsError) else "\nReport this with the output of `python -m shims doctor`."
        return ShimsError(cause_of(error) + fix)


def expect(owner: object, *names: str) -> None:
    """Call this on import, with what the shim uses only later. For a version without it, the shim steps aside."""
    for name in names:
        if not hasattr(owner, name):
            raise ShimsError(f"{getattr(owner, '__name__', owner)} has no {name}. Upgrade the library.")


def require(record: T | ShimsError | None) -> T:
    """A record, unless a refusal was kept in its place: an object that can't be pickled must still load and work."""
    if record is None:
        raise Unrecorded
    if isinstance(record, ShimsError):
        raise type(record)(*record.args)  # a new one, as the record must not come to hold a traceback
    return record


def gather(files: dict[str, File], owner: object) -> str:
    """A temporary folder with a copy of each file under its name, which lasts as long as ``owner`` does."""
    import shutil
    import tempfile

    folder, process = tempfile.mkdtemp(prefix="shims-files-"), os.getpid()
    weakref.finalize(owner, lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == process else None)
    for name, file in files.items():
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        shutil.copyfile(file, os.path.join(folder, name))
    return folder


def sample_folder() -> str:
    """An empty folder for the files of a ``sample()``, which lasts as long as the process."""
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="shims-sample-")
    atexit.register(folder.cleanup)
    return folder.name
