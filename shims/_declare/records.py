"""What a shim keeps about an object until it is pickled or fingerprinted: its options, say, or the file it came from.

Keeping that must never break the library's call, since the program may never pickle the object. So where it fails, the
shim keeps a refusal (a `ShimsError`) in the value's place, and raises it only later:

    _models = kit.Records()
    kit.after(Model, "load", lambda result, model, path: _models.set(model, kit.remember(path)))

    @shims.recipe(Model)
    def _reduce(model):
        return _load, (kit.require(_models.get(model)),)

This has nothing to do with a step's record. Shims' keys and pickles may name these functions, so they stay here.
"""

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

_SWEEP_EACH_TIME_UP_TO = 100  # objects. Beyond that, a sweep waits until their number has doubled.
_OUR_OWN_REFERENCES = 2  # to a held object: the dict's, and the argument of `sys.getrefcount`


class _Kept(Generic[T]):
    """The value for one object."""

    __slots__ = ("number", "reference", "value")

    def __init__(self, number: int, reference: weakref.ref[object] | None, value: T) -> None:
        self.number = number  # 1 for the first object that got a value, and so on
        self.reference = reference  # kept alive for its callback, which drops the value when the object dies
        self.value = value


class Records(Generic[T]):
    """A value for each living object, as in a `WeakKeyDictionary` that also takes native and unhashable objects.

    An object that takes no weak references is held, so that no other object gets its id. It is let go once we are seen
    to be its last holder: when the next object is added, or at a garbage collection.

    With ``attribute``, each object holds its own value under that name, as do its copies.
    All values are forgotten when the shim's wrappers are removed.
    """

    def __init__(self, *, attribute: str = "") -> None:
        self.count = 0  # of all objects so far, dead ones included
        self._attribute = attribute
        self._times_cleared = 0  # goes with each attribute, since `clear` can't find the objects to take it off
        self._kept: dict[int, _Kept[T]] = {}  # by the object's id
        self._held: dict[int, object] = {}  # by id, the objects that take no weak references
        self._sweep_at = 0  # the size of `_held` at which to look for objects to let go
        patching.tracked(self)

    def clear(self) -> None:
        self._times_cleared += 1
        self._kept.clear()
        self._held.clear()

    def set(self, obj: object, value: T) -> None:
        if self._attribute:
            setattr(obj, self._attribute, (self._times_cleared, value))
            return
        key = id(obj)
        kept = self._kept
        if key in kept:
            kept[key].value = value
            return
        try:
            reference = weakref.ref(obj, lambda _: kept.pop(key, None))
        except TypeError:
            reference = None
            self._hold(obj)
        self.count += 1
        kept[key] = _Kept(self.count, reference, value)

    def get(self, obj: object) -> T | None:
        if self._attribute:
            times_cleared, value = getattr(obj, self._attribute, (None, None))
            return value if times_cleared == self._times_cleared else None
        kept = self._kept.get(id(obj))
        return None if kept is None else kept.value

    def is_older(self, obj: object, count: int) -> bool:
        """Given an earlier reading of ``self.count``, tell whether the object already had a value at that time."""
        kept = self._kept.get(id(obj))
        return kept is not None and kept.number <= count

    def _hold(self, obj: object) -> None:
        _holders.add(self)
        ledger.add_hook(gc.callbacks, "gc.callbacks", _after_collection)
        self._held[id(obj)] = obj
        if len(self._held) >= self._sweep_at:
            self._sweep()

    def _sweep(self) -> None:
        """Let go of the objects that nothing else holds."""
        held = self._held
        for key in list(held):
            if sys.getrefcount(held.get(key)) <= _OUR_OWN_REFERENCES:  # a variable for the object would be a third
                self._kept.pop(key, None)
                held.pop(key, None)
        self._sweep_at = 2 * len(held) if len(held) > _SWEEP_EACH_TIME_UP_TO else 0


_holders: set[Records[Any]] = set()  # those that hold some object


def _after_collection(phase: str, info: dict[str, int], is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
    # ``is_exiting`` is a default, as this module's globals may be gone by then. Generation 0 is collected too often.
    if phase == "stop" and info["generation"] > 0 and not is_exiting():
        for records in list(_holders):
            records._sweep()


# A value, or a refusal in its place


def remember(path: Any, *, live: bool = False, folder: bool = False) -> File | ShimsError:
    """A `File` for the path that the library is loading, or a refusal. Bad input is left to the library to report."""
    is_of_right_kind = os.path.isdir if folder else os.path.isfile
    try:
        if is_of_right_kind(os.fspath(path)):
            return File(path, live=live)
    except ShimsError as error:
        return ShimsError(str(error))  # without the traceback, which would keep the caller's frames alive
    except TypeError:  # it is no path
        pass
    return ShimsError(f"it was loaded from {path!r}, which can't be read again. Load it from a regular file.")


def attempt(note: Callable[[], T]) -> T | ShimsError:
    """The result of ``note()``, or a refusal if it raises."""
    try:
        return note()
    except ShimsError as error:
        return ShimsError(cause_of(error))
    except Exception as error:
        return ShimsError(f"{cause_of(error)}\nReport this with the output of `python -m shims doctor`.")


def require(record: T | ShimsError | None) -> T:
    """Return a value that was kept. Raise if it is a refusal, or None as for an object from before activation."""
    if record is None:
        raise Unrecorded
    if isinstance(record, ShimsError):
        raise type(record)(*record.args)  # a new one, as the kept one must not come to hold a traceback
    return record


def expect(owner: object, *names: str) -> None:
    """Check on import for what the shim uses only later. With a release that lacks a name, the shim steps aside."""
    for name in names:
        if not hasattr(owner, name):
            raise ShimsError(f"{getattr(owner, '__name__', owner)} has no {name}. Upgrade the library.")


# Temporary folders


def gather(files: dict[str, File], owner: object) -> str:
    """A temporary folder with a copy of each file under its name, which lasts as long as ``owner`` does."""
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="shims-files-")
    creator = os.getpid()

    def remove() -> None:
        if os.getpid() == creator:  # a forked child must leave the folder to its parent
            shutil.rmtree(folder, ignore_errors=True)

    weakref.finalize(owner, remove)
    for name, file in files.items():
        destination = os.path.join(folder, name)
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        shutil.copyfile(file, destination)
    return folder


def sample_folder() -> str:
    """An empty folder for the files of a ``sample()``, which lasts as long as the process."""
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="shims-sample-")
    atexit.register(folder.cleanup)
    return folder.name
