"""Files inside pickles: reading them for ``SHIMS_EMBED``, and unpacking them into the cache."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from typing import Callable, Iterator

from xxhash import xxh3_128_hexdigest

from .._base import hashing
from .._base.errors import ShimsError
from .checksums import cache_folder
from .file import File, Manifest, join, manifest_of

_PATIENCE = 60.0  # seconds to wait for another process that is unpacking the same file


def read(file: File) -> tuple[bytes, ...]:
    """The content of each file in the manifest."""
    found = []
    try:
        for name, _, size in manifest_of(file):
            with open(join(file.path, name), "rb") as member:
                found.append(member.read(size + 1))
    except OSError as error:
        problem = f"it can't be read ({error.strerror})"
    else:
        if _matches(tuple(found), manifest_of(file)):
            return tuple(found)
        problem = "it changed since it was loaded"
    raise ShimsError(f"cannot embed {file.path}: {problem}.\nPut it back, or load the object anew and pickle that.")


def unpack(name: str, manifest: Manifest, data: tuple[bytes, ...], verified: Callable[[str], File | None]) -> File:
    """The cache's copy, under its own name, as libraries go by extensions. It appears whole or not at all."""
    members = [member for member, _, _ in manifest]
    if not all(map(_is_plain, [name, *(part for member in members if members != [""] for part in member.split("/"))])):
        raise ShimsError(f"the names of the files embedded for {name!r} lead out of their folder. Pickle it again.")
    root = cache_folder(f"files-{_user()}")
    slot = os.path.join(root, xxh3_128_hexdigest(ascii((name, manifest)).encode()))
    target = os.path.join(slot, name)
    try:
        _make_private(root)
        file = verified(target)
        if file is not None:
            return file
        if not _matches(data, manifest):
            raise ShimsError(f"the copy of {name} in the pickle is damaged. Pickle it again.")
        _make_private(slot)
        with _locked(slot) as is_alone:
            file = verified(target)
            if file is None:
                for leftover in os.listdir(slot) if is_alone else ():  # of a process that was killed
                    _remove(os.path.join(slot, leftover))
                _write(target, members, data, verified)
        file = file or verified(target)
    except OSError as error:
        raise ShimsError(
            f"cannot unpack {name} into {root}: {error.strerror or error}.\n"
            "Set SHIMS_CACHE here to a folder of your own that has room."
        ) from None
    if file is None:
        raise ShimsError(f"{target} changed just after it was unpacked.\nSet SHIMS_CACHE here to a folder of your own.")
    return file


def _matches(data: tuple[bytes, ...], manifest: Manifest) -> bool:
    digests = hashing.of_buffers([memoryview(content) for content in data])
    return [digest.hex() for digest in digests] == [checksum for _, checksum, _ in manifest]


def _is_plain(name: str) -> bool:
    return name not in ("", ".", "..") and "\0" not in name and os.path.basename(name) == name


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0  # on Windows, st_uid is 0 too


def _make_private(folder: str) -> None:
    if os.path.islink(folder) or os.path.isfile(folder):
        with contextlib.suppress(OSError):  # another process may have repaired it
            os.unlink(folder)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != _user() or not stat.S_ISDIR(status.st_mode):
        raise OSError("it is not this user's own folder")
    if status.st_mode & 0o077:
        os.chmod(folder, 0o700)


def _write(target: str, members: list[str], data: tuple[bytes, ...], verified: Callable[[str], File | None]) -> None:
    import tempfile  # with shutil, it would double the time that a worker takes to load a pickle

    staging = tempfile.mkdtemp(suffix=".partial", dir=os.path.dirname(target))
    try:
        staged = os.path.join(staging, "new")
        if not members:
            os.mkdir(staged)
        for member, content in zip(members, data):
            path = join(staged, member)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # or a crash could keep the remembered checksum and lose the data
        if verified(target) is None:
            _remove(target)
            try:
                os.replace(staged, target)
            except OSError:
                if verified(target) is None:  # without a lock, another process may have come first
                    raise
    finally:
        _remove(staging)


def _remove(path: str) -> None:
    import shutil

    with contextlib.suppress(OSError):
        os.unlink(path)
    shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[bool]:
    """Gives whether it got the lock, which only saves work. The system frees the lock of a process that dies."""
    if os.name != "posix":
        yield False
        return
    import fcntl

    fd, deadline, is_held = os.open(folder, os.O_RDONLY), time.monotonic() + _PATIENCE, False
    try:
        while not is_held and time.monotonic() < deadline:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_held = True
            except BlockingIOError:
                time.sleep(0.02)
            except OSError:  # a file system without locks
                break
        yield is_held
    finally:
        if is_held:
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing isn't enough if another thread has forked meanwhile
        os.close(fd)
