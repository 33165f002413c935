"""`File`: a path that stands for its content.

A `File` covers one file or a whole folder. Both are handled as a list of *members*: the files under the folder by their
relative names, or for a single file the one name ``""``. The *manifest* gives each member's checksum and size::

    File("words.txt")    (("", "c6f4...", 3),)
    File("model")        (("config.json", "09ab...", 12), ("weights/0.bin", "77e1...", 4096))

`File` is public and passes for a `pathlib.Path`, so what the rest of shims asks of one is in functions here and not in
methods. Its private attributes are for the modules of this package. `_loader` gives it its ``__reduce__``.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from typing import Any, Iterator, Tuple

from xxhash import xxh3_128_hexdigest

from .._base.errors import ShimsError
from .versions import Version

# (name, checksum, size) for each member. These are plain tuples because pickles hold them and digests are made of them.
Manifest = Tuple[Tuple[str, str, int], ...]

SINGLE_FILE = ""  # the name of the only member of a `File` that is not a folder

# Code may join a name to a folder once for each row, and each time the folder is checked. A folder with more files than
# this is listed again only after a pause, which is so long that the listings take at most 2% of the run time.
_MAX_ALWAYS_LISTED = 100
_PAUSE_PER_SECOND_OF_LISTING = 50

# The attributes of `pathlib.Path` that only read, by what they show of the file. The fingerprint counts a file's name
# only if the code uses one of `OF_NAME`, and its whole path only if the code uses one of `OF_PLACE`.
OF_NAME = ("name", "stem", "suffix", "suffixes")
OF_PLACE = (
    "parent", "parents", "parts", "with_name", "with_stem", "with_suffix", "relative_to", "is_relative_to",
    "as_posix", "as_uri", "match", "full_match", "anchor", "drive", "root", "is_symlink", "readlink",
)  # fmt: skip
_OF_CONTENT = (
    "read_text", "read_bytes", "open", "stat", "lstat", "iterdir", "glob", "rglob", "walk", "joinpath",
    "absolute", "resolve", "expanduser", "is_absolute", "samefile",
)  # fmt: skip
_OF_PRESENCE = ("exists", "is_file", "is_dir")
_PATH_ATTRIBUTES = frozenset(OF_NAME + OF_PLACE + _OF_CONTENT + _OF_PRESENCE)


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
            given = os.fsdecode(path)
        except TypeError:
            raise ShimsError(f"shims.File needs a path, not a {type(path).__name__}. Pass a str or a Path.") from None
        self._path = _absolute(given)
        self._live = live
        self._first_path = self._path  # where the file was first loaded. A copy that is found elsewhere keeps this.
        self._was_embedded = False  # whether this object came from a pickle that held the file's bytes
        self._manifest: Manifest | None = None  # cached by `manifest_of`
        self._stored: tuple[Any, ...] | None = None  # cached by `locate.stored`
        try:
            if not given:
                raise FileNotFoundError(errno.ENOENT, "the path is empty")
            started = time.monotonic()
            names = members(self._path)
            listing_seconds = time.monotonic() - started
            self._versions = {name: Version(join(self._path, name), live=live) for name in names}
            self._schedule_next_listing(listing_seconds)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            shown = self._path if given else ""
            raise ShimsError(f"cannot read {shown!r}: {reason}. Check the path.") from None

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
        if SINGLE_FILE in self._versions:
            return self._versions[SINGLE_FILE].checksum
        contents = [(name, checksum) for name, checksum, _ in manifest_of(self)]
        return xxh3_128_hexdigest(ascii(contents).encode())

    def __fspath__(self) -> str:
        if self._may_skip_listing() or self._is_current():
            return self._path
        problem = "changed" if os.path.exists(self._path) else "was removed"
        raise ShimsError(f"{self._path} {problem} since it was loaded. Load it again, or make a new shims.File.")

    __str__ = __fspath__

    def __getattr__(self, name: str) -> Any:
        if name not in _PATH_ATTRIBUTES:
            raise AttributeError(f"a shims.File has no {name!r}. It only reads; for the rest, use Path(file.path).")
        from pathlib import Path

        if name in _OF_CONTENT:
            return getattr(Path(self), name)  # through `__fspath__`, which raises if the content has changed
        return getattr(Path(self._path), name)

    def __truediv__(self, name: str | os.PathLike[str]) -> Any:
        return self.joinpath(name)

    def __repr__(self) -> str:
        return f"shims.File({self._path!r})"

    def __eq__(self, other: object) -> bool:
        # Not by content alone: as with paths, a set or a dict must keep two shards that happen to be equal.
        if not isinstance(other, File):
            return False
        return self._first_path == other._first_path and manifest_of(self) == manifest_of(other)

    def __hash__(self) -> int:
        return hash(self._first_path)

    def __lt__(self, other: File) -> bool:
        if not isinstance(other, File):
            return NotImplemented
        return self._first_path < other._first_path

    def __copy__(self) -> File:
        return self

    def __deepcopy__(self, memo: object) -> File:
        return self

    def _is_current(self) -> bool:
        if SINGLE_FILE in self._versions:
            return self._versions[SINGLE_FILE].is_at_path()
        started = time.monotonic()
        self._next_listing = 0.0  # if the folder turns out to have changed, the next use must not skip the check
        try:
            if members(self._path) != list(self._versions):
                return False
            if not all(version.is_at_path() for version in self._versions.values()):
                return False
            self._schedule_next_listing(time.monotonic() - started)
        except OSError:
            return False
        return True

    def _schedule_next_listing(self, listing_seconds: float) -> None:
        self._folder_mtime = os.stat(self._path).st_mtime_ns
        self._next_listing = time.monotonic() + _PAUSE_PER_SECOND_OF_LISTING * listing_seconds

    def _may_skip_listing(self) -> bool:
        """Whether this is a large folder that was checked a short while ago, and whose own mtime hasn't moved since."""
        if len(self._versions) <= _MAX_ALWAYS_LISTED or time.monotonic() > self._next_listing:
            return False
        try:
            return os.stat(self._path).st_mtime_ns == self._folder_mtime
        except OSError:
            return False


def is_current(file: File) -> bool:
    """Whether the file's path still leads to the content that was loaded. A folder is always checked in full."""
    return file._is_current()


def manifest_of(file: File) -> Manifest:
    """The name, checksum and size of each member. The first call reads any large file that is still unread."""
    if file._manifest is None:
        file._manifest = tuple((name, version.checksum, version.stamp.size) for name, version in file._versions.items())
    return file._manifest


def is_held_open(files: list[File]) -> bool:
    """Whether a library in this process may have one of these files open. Only live files are considered."""
    versions = [version for file in files if file._live for version in file._versions.values()]
    if not versions:
        return False
    if not os.path.isdir("/dev/fd"):  # this system doesn't list a process's open files
        return True
    inodes = {(version.stamp.device, version.stamp.inode) for version in versions}
    our_descriptors = {version.descriptor for version in versions}
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - our_descriptors:
        with contextlib.suppress(OSError):  # the descriptor that `listdir` itself used is closed by now
            status = os.fstat(descriptor)
            if (status.st_dev, status.st_ino) in inodes:
                return True
    return False


def _itself(file: File) -> File:
    """The rebuild function of a `File` or a credential. The loader has done all the work by resolving the argument."""
    return file


_itself.__module__ = "shims._files"  # the name that stored pickles have for it


def join(path: str, member: str) -> str:
    """The path of one member of the file or folder at ``path``. A member's name has slashes on every system."""
    if member == SINGLE_FILE:
        return path
    return os.path.join(path, *member.split("/"))


def members(path: str) -> list[str]:
    """The sorted relative names of the files under a folder; for a file, the one name `SINGLE_FILE`."""
    mode = os.stat(path).st_mode
    if stat.S_ISREG(mode):
        return [SINGLE_FILE]
    if not stat.S_ISDIR(mode):
        raise OSError(0, "it is neither a regular file nor a folder")
    return sorted(_names_under(path, prefix="", ancestors=()))


def _names_under(folder: str, prefix: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    """Links are followed, except those that lead back to one of ``ancestors``, the real paths of the folders above."""
    real_path = os.path.realpath(folder)
    if real_path in ancestors:
        return
    for name in os.listdir(folder):
        child = os.path.join(folder, name)
        if os.path.isfile(child):
            yield prefix + name
        elif os.path.isdir(child) and name != "__pycache__":
            yield from _names_under(child, f"{prefix}{name}/", (*ancestors, real_path))


def _absolute(path: str) -> str:
    if not os.path.lexists(path):  # a file may really be named "~"
        path = os.path.expanduser(path)
    if ".." in path.replace(os.sep, "/").split("/"):
        return os.path.realpath(path)  # abspath would resolve `link/..` by its spelling
    return os.path.abspath(path)
