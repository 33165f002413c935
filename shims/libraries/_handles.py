"""What the shims of loaded models and open stores share: their records, and the user's part of an object.

Pickles name `blank` and `with_attributes`, so those are part of the stored format.
"""

from __future__ import annotations

import atexit
import os
import weakref
from types import MemberDescriptorType
from typing import Any, Callable, Container, Generic, Iterable, TypeVar

import shims

from .._errors import Unrecorded as Unrecorded
from .._errors import cause_of

T = TypeVar("T")


class Records(Generic[T]):
    """A value for each living object of a type that takes weak references, but no attributes."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], T]] = {}  # by id, as a subclass may be unhashable

    def set(self, obj: object, value: T) -> None:
        key, entries = id(obj), self._entries
        entries[key] = weakref.ref(obj, lambda _: entries.pop(key, None)), value

    def get(self, obj: object) -> T | None:
        entry = self._entries.get(id(obj))
        return entry[1] if entry else None


def remember(path: Any, *, live: bool = False, folder: bool = False) -> shims.File | shims.ShimsError:
    """The file that is about to be loaded, or why it can't be followed. Bad input is the library's to report."""
    try:
        if (os.path.isdir if folder else os.path.isfile)(os.fspath(path)):
            return shims.File(path, live=live)
    except shims.ShimsError as error:
        return shims.ShimsError(str(error))  # without the traceback, which would keep the caller's frames alive
    except TypeError:
        pass
    return shims.ShimsError(f"it was loaded from {path!r}, which can't be read again. Load it from a regular file.")


def attempt(note: Callable[[], T]) -> T | shims.ShimsError:
    """A record of what the library has just done, or why there is none. Taking it must never break that call."""
    try:
        return note()
    except Exception as error:
        fix = (
            "" if isinstance(error, shims.ShimsError) else "\nReport this with the output of `python -m shims doctor`."
        )
        return shims.ShimsError(cause_of(error) + fix)


def expect(owner: object, *names: str) -> None:
    """Call this on import, with what the shim uses only later. For a version without it, the shim steps aside."""
    for name in names:
        if not hasattr(owner, name):
            raise shims.ShimsError(f"{getattr(owner, '__name__', owner)} has no {name}. Upgrade the library.")


def require(record: T | shims.ShimsError | None) -> T:
    """A record, unless a refusal was kept in its place: an object that can't be pickled must still load and work."""
    if record is None:
        raise Unrecorded
    if isinstance(record, shims.ShimsError):
        raise type(record)(*record.args)  # a new one, as the record must not come to hold a traceback
    return record


def fingerprint_if_recorded(obj: object) -> str | None:
    """None if it is from before activation, or its shim is off. What holds it then pickles as it does without shims."""
    try:
        return shims.fingerprint(obj)
    except shims.ShimsError as error:
        if type(error.__cause__) is shims.ShimsError:  # a shim knows it, and refuses it
            raise
        return None


def checksums(files: Iterable[shims.File | None]) -> list[str | None]:
    """To compare files by content alone, wherever they were found."""
    return [None if file is None else file.checksum for file in files]


def gather(files: dict[str, shims.File], owner: object) -> str:
    """A temporary folder with a copy of each file under its name, which lasts as long as ``owner`` does."""
    import shutil
    import tempfile

    folder, process = tempfile.mkdtemp(prefix="shims-files-"), os.getpid()
    weakref.finalize(owner, lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == process else None)
    for name, file in files.items():
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        shutil.copyfile(file, os.path.join(folder, name))
    return folder


def attributes(obj: object, internal: Container[str] = ()) -> dict[str, Any]:
    """The attributes of ``obj``, but for those that rebuilding it sets."""
    return {name: value for name, value in getattr(obj, "__dict__", {}).items() if name not in internal}


def slots(obj: object) -> dict[str, Any]:
    members = (item for cls in type(obj).__mro__ if "__slots__" in vars(cls) for item in vars(cls).items())
    return {
        name: getattr(obj, name) for name, kind in members if type(kind) is MemberDescriptorType and hasattr(obj, name)
    }


def state(obj: object, internal: Container[str] = ()) -> Any:
    """The third item of a recipe."""
    plain, slotted = attributes(obj, internal) or None, slots(obj)
    return (plain, slotted) if slotted else plain


def pickles_itself(obj: object, library: str) -> bool:
    """Whether a subclass from outside the library has its own way to be pickled, which then stays in charge."""
    outside = (cls for cls in type(obj).__mro__[:-1] if cls.__module__.partition(".")[0] != library)
    return any("__getstate__" in vars(cls) for cls in outside)


def construct(cls: Any, base: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An instance of ``cls`` made by the library's own constructor, as a subclass's may take other arguments."""
    obj = base.__new__(cls)
    base.__init__(obj, *args, **kwargs)
    return obj


def blank(cls: Any, attributes: dict[str, Any] | None = None) -> Any:
    """An instance that no constructor or ``__setstate__`` has seen."""
    obj = cls.__new__(cls)
    if attributes:
        vars(obj).update(attributes)
    return obj


def with_attributes(rebuild: Any, args: Any, attributes: dict[str, Any]) -> Any:
    """What the library's own reducer builds, with the attributes that it forgets."""
    obj = rebuild(*args)
    for name, value in attributes.items():
        setattr(obj, name, value)
    return obj


def sample_folder() -> str:
    """An empty folder for the files of a ``sample()``, which lasts as long as the process."""
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="shims-sample-")
    atexit.register(folder.cleanup)
    return folder.name
