"""Files inside pickles, for hosts that share no disk: reading their bytes for ``SHIMS_EMBED``, and unpacking them.

A file or folder is unpacked to ``<cache>/files-<user id>/<slot>/<its name>``. The *slot* is a folder named by a digest
of the name and the manifest, so all workers on a host share one copy. The copy keeps its name because libraries go by
extensions.

Many workers may unpack at once, and any of them may be killed midway. So each writes into a staging folder in the slot
and then renames the result into place: the copy appears whole or not at all. A lock on the slot only saves the other
workers from doing the same work.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from typing import Callable, Iterator, Optional, Tuple

from xxhash import xxh3_128_hexdigest

from .._base import hashing
from .._base.errors import ShimsError
from .file import SINGLE_FILE, File, Manifest, join, manifest_of
from .own_cache import cache_folder, private_opener

Contents = Tuple[bytes, ...]  # the bytes of each member, in the manifest's order
Verifier = Callable[[str], Optional[File]]  # gives a `File` for a path, if the right content lies there

_LOCK_PATIENCE = 60.0  # seconds to wait for another process that is unpacking the same file
_LOCK_RETRY_PAUSE = 0.02  # seconds


def read(file: File) -> Contents:
    """The bytes of each member. Raises `ShimsError` unless they are still the ones that were loaded."""
    contents = []
    try:
        for name, _, size in manifest_of(file):
            with open(join(file.path, name), "rb") as member:
                contents.append(member.read(size + 1))  # one byte more, so that a file that grew doesn't match
    except OSError as error:
        problem = f"it can't be read ({error.strerror})"
    else:
        if _matches(tuple(contents), manifest_of(file)):
            return tuple(contents)
        problem = "it changed since it was loaded"
    raise ShimsError(f"cannot embed {file.path}: {problem}.\nPut it back, or load the object anew and pickle that.")


def unpack(name: str, manifest: Manifest, contents: Contents, verified: Verifier) -> File:
    """A `File` for the cache's copy of an embedded file or folder. The copy is written if it is missing or damaged."""
    members = [member for member, _, _ in manifest]
    if not _stay_in_their_folder(name, members):
        raise ShimsError(f"the names of the files embedded for {name!r} lead out of their folder. Pickle it again.")
    root = cache_folder(f"files-{_user_id()}")
    slot = os.path.join(root, xxh3_128_hexdigest(ascii((name, manifest)).encode()))
    target = os.path.join(slot, name)
    try:
        _make_private_folder(root)
        file = verified(target)
        if file is not None:
            return file
        if not _matches(contents, manifest):
            raise ShimsError(f"the copy of {name} in the pickle is damaged. Pickle it again.")
        _make_private_folder(slot)
        with _locked(slot) as has_lock:
            file = verified(target)  # another process may have written the copy while this one waited
            if file is not None:
                return file
            if has_lock:
                _remove_leftovers(slot)
            _write(target, members, contents, verified)
        file = verified(target)
    except OSError as error:
        raise ShimsError(
            f"cannot unpack {name} into {root}: {error.strerror or error}.\n"
            "Set SHIMS_CACHE here to a folder of your own that has room."
        ) from None
    if file is None:
        raise ShimsError(f"{target} changed just after it was unpacked.\nSet SHIMS_CACHE here to a folder of your own.")
    return file


def _matches(contents: Contents, manifest: Manifest) -> bool:
    digests = hashing.of_buffers([memoryview(content) for content in contents])
    return [digest.hex() for digest in digests] == [checksum for _, checksum, _ in manifest]


def _stay_in_their_folder(name: str, members: list[str]) -> bool:
    """Whether the names that a pickle gives are safe to write to, with no segment such as ``..``."""
    segments = [name]
    if members != [SINGLE_FILE]:
        for member in members:
            segments += member.split("/")
    return all(map(_is_plain_name, segments))


def _is_plain_name(name: str) -> bool:
    return name not in ("", ".", "..") and "\0" not in name and os.path.basename(name) == name


def _user_id() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0  # on Windows, st_uid is 0 too


def _make_private_folder(folder: str) -> None:
    """Make sure that this is a real folder that only this user can enter. A link or a file in its place is removed."""
    if os.path.islink(folder) or os.path.isfile(folder):
        with contextlib.suppress(OSError):  # another process may have repaired it
            os.unlink(folder)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != _user_id() or not stat.S_ISDIR(status.st_mode):
        raise OSError("it is not this user's own folder")
    if status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        os.chmod(folder, 0o700)


def _remove_leftovers(slot: str) -> None:
    """Remove what a killed process left. The caller must have the lock, or this could be a live process's work."""
    for name in os.listdir(slot):
        _remove(os.path.join(slot, name))


def _write(target: str, members: list[str], contents: Contents, verified: Verifier) -> None:
    """Write the members to a staging folder beside ``target``, and then move them into place in one rename."""
    import tempfile  # with shutil, it would double the time that a worker takes to load a pickle

    staging = tempfile.mkdtemp(suffix=".partial", dir=os.path.dirname(target))
    try:
        staged = os.path.join(staging, "new")
        if not members:  # an empty folder
            os.mkdir(staged)
        for member, content in zip(members, contents):
            _write_member(join(staged, member), content)
        if verified(target) is None:
            _remove(target)
            try:
                os.replace(staged, target)
            except OSError:
                if verified(target) is None:  # without a lock, another process may have come first
                    raise
    finally:
        _remove(staging)


def _write_member(path: str, content: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "xb", opener=private_opener) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a crash could keep the remembered checksum and lose the data


def _remove(path: str) -> None:
    """Remove a file, a link or a folder, as far as that is possible."""
    import shutil

    with contextlib.suppress(OSError):
        os.unlink(path)
    shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[bool]:
    """Try to lock a folder against other processes, and give whether that worked. The block runs either way.

    The system frees the lock of a process that dies.
    """
    if os.name != "posix":
        yield False
        return
    import fcntl

    fd = os.open(folder, os.O_RDONLY)
    deadline = time.monotonic() + _LOCK_PATIENCE
    has_lock = False
    try:
        while not has_lock and time.monotonic() < deadline:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                has_lock = True
            except BlockingIOError:
                time.sleep(_LOCK_RETRY_PAUSE)
            except OSError:  # a file system without locks
                break
        yield has_lock
    finally:
        if has_lock:
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing isn't enough if another thread has forked meanwhile
        os.close(fd)
