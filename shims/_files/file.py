"""`File`: a path that stands for its content. Its private parts are for this package; the loader makes it pickle."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from typing import Any, Tuple

from xxhash import xxh3_128_hexdigest

from .._base.errors import ShimsError
from .versions import Version

Manifest = Tuple[Tuple[str, str, int], ...]  # (name inside the folder or "", checksum, size) for each file

_FEW = 100  # a folder with more files is not listed on every use

# The reading attributes of `pathlib.Path`, by what they show of the file.
OF_NAME = ("name", "stem", "suffix", "suffixes")
OF_PLACE: tuple[str, ...] = (
    "parent",
    "parents",
    "parts",
    "with_name",
    "with_stem",
    "with_suffix",
    "relative_to",
    "is_relative_to",
)
OF_PLACE += ("as_posix", "as_uri", "match", "full_match", "anchor", "drive", "root", "is_symlink", "readlink")
_OF_CONTENT: tuple[str, ...] = (
    "read_text",
    "read_bytes",
    "open",
    "stat",
    "lstat",
    "iterdir",
    "glob",
    "rglob",
    "walk",
    "joinpath",
)
_OF_CONTENT += ("absolute", "resolve", "expanduser", "is_absolute", "samefile")
_OF_PRESENCE = ("exists", "is_file", "is_dir")


class File:
    """A file or folder, as it is now. Use it wherever a path goes.

    Its fingerprint is the content alone, so moving the file keeps a cache and changing it does not. Its pickle holds
    the path and a checksum, which loading verifies. Used as a path after the content has changed, it raises.

    Pass ``live=True`` if the library goes on reading the file (through mmap, say) rather than loading it once. Writing
    into such a file changes the object, so its fingerprint then raises too.
    """

    __module__ = "shims"

    def __init__(self, path: str | bytes | os.PathLike[str] | os.PathLike[bytes], *, live: bool = False) -> None:
        try:
            name = os.fsdecode(path)
        except TypeError:
            raise ShimsError(f"shims.File needs a path, not a {type(path).__name__}. Pass a str or a Path.") from None
        name = name if os.path.lexists(name) else os.path.expanduser(name)
        # Not abspath, which would resolve `link/..` by its spelling.
        self._path = os.path.realpath(name) if ".." in name.replace(os.sep, "/").split("/") else os.path.abspath(name)
        self._live = live
        self._origin = self._path  # a copy that was found at another path keeps this
        self._was_embedded = False
        self._manifest: Manifest | None = None
        self._stored: tuple[Any, ...] | None = None  # as a pickle has it
        try:
            if not name:
                raise FileNotFoundError(2, "the path is empty")
            started, names = time.monotonic(), members(self._path)
            took = time.monotonic() - started
            self._versions = {name: Version(join(self._path, name), live=live) for name in names}
            self._was_listed(took)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ShimsError(f"cannot read {name and self._path!r}: {reason}. Check the path.") from None

    def __init_subclass__(cls) -> None:
        raise ShimsError("a subclass of shims.File would be lost in pickles and fingerprints. Hold a File instead.")

    @property
    def path(self) -> str:
        """The absolute path, whatever is there now."""
        return self._path

    @property
    def checksum(self) -> str:
        """32 hex digits for the content that the file had when this object was made."""
        for version in self._versions.values():
            if self._live and version.was_overwritten():
                raise ShimsError(f"{version.path} changed since it was loaded, and is still being read. Load it again.")
        if "" in self._versions:
            return self._versions[""].checksum
        return xxh3_128_hexdigest(ascii([entry[:2] for entry in manifest_of(self)]).encode())

    def __fspath__(self) -> str:
        if not (self._was_just_listed() or self._is_current()):
            problem = "changed" if os.path.exists(self._path) else "was removed"
            raise ShimsError(f"{self._path} {problem} since it was loaded. Load it again, or make a new shims.File.")
        return self._path

    __str__ = __fspath__

    def __getattr__(self, name: str) -> Any:
        if name not in (*OF_NAME, *OF_PLACE, *_OF_CONTENT, *_OF_PRESENCE):
            raise AttributeError(f"a shims.File has no {name!r}. It only reads; for the rest, use Path(file.path).")
        from pathlib import Path

        return getattr(Path(self if name in _OF_CONTENT else self._path), name)

    def __truediv__(self, name: str | os.PathLike[str]) -> Any:
        return self.joinpath(name)

    def __repr__(self) -> str:
        return f"shims.File({self._path!r})"

    def __eq__(self, other: object) -> bool:
        # Not by content alone: as with paths, a set or a dict must keep two shards that happen to be equal.
        return isinstance(other, File) and self._origin == other._origin and manifest_of(self) == manifest_of(other)

    def __hash__(self) -> int:
        return hash(self._origin)

    def __lt__(self, other: File) -> bool:
        return self._origin < other._origin if isinstance(other, File) else NotImplemented

    def __copy__(self) -> File:
        return self

    def __deepcopy__(self, memo: object) -> File:
        return self

    def _is_current(self) -> bool:
        if "" in self._versions:
            return self._versions[""].is_at_path()
        try:
            started, self._next_listing = time.monotonic(), 0.0
            if members(self._path) != list(self._versions) or not all(c.is_at_path() for c in self._versions.values()):
                return False
            self._was_listed(time.monotonic() - started)
            return True
        except OSError:
            return False

    def _was_listed(self, seconds: float) -> None:
        self._folder_time, self._next_listing = os.stat(self._path).st_mtime_ns, time.monotonic() + 50 * seconds

    def _was_just_listed(self) -> bool:
        """Code joins a name to a folder once a row. This keeps the checks to a fiftieth of its time."""
        try:
            is_due = len(self._versions) <= _FEW or time.monotonic() > self._next_listing
            return not is_due and os.stat(self._path).st_mtime_ns == self._folder_time
        except OSError:
            return False


def is_current(file: File) -> bool:
    """Whether its path still leads to its content."""
    return file._is_current()


def manifest_of(file: File) -> Manifest:
    if file._manifest is None:
        file._manifest = tuple((name, each.checksum, each.stamp.size) for name, each in file._versions.items())
    return file._manifest


def is_held_open(files: list[File]) -> bool:
    """Whether a library in this process may have one of the live ones open."""
    versions = [version for file in files if file._live for version in file._versions.values()]
    if not versions or not os.path.isdir("/dev/fd"):
        return bool(versions)
    ours = {version.descriptor for version in versions}
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - ours:
        with contextlib.suppress(OSError):  # the listing's own is closed by now
            status = os.fstat(descriptor)
            if any((status.st_dev, status.st_ino) == version.stamp[:2] for version in versions):
                return True
    return False


def _itself(file: File) -> File:
    return file


_itself.__module__ = "shims._files"


def join(path: str, member: str) -> str:
    return os.path.join(path, *member.split("/")) if member else path


def members(path: str) -> list[str]:
    """The files under a folder, by relative name; for a file, the one name ``""``."""
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode):
        return [""]
    if not stat.S_ISDIR(mode):
        raise OSError(0, "it is neither a regular file nor a folder")
    found: list[str] = []

    def visit(folder: str, prefix: str, above: tuple[str, ...]) -> None:
        real = os.path.realpath(folder)
        for name in os.listdir(folder) if real not in above else ():
            child = os.path.join(folder, name)
            if os.path.isfile(child):
                found.append(prefix + name)
            elif os.path.isdir(child) and name != "__pycache__":
                visit(child, f"{prefix}{name}/", (*above, real))

    visit(path, "", ())
    return sorted(found)
