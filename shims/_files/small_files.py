"""Writing the small files that each step leaves, in as few system calls as will do."""

from __future__ import annotations

import contextlib
import os
import zlib

_FLAGS = os.O_WRONLY | getattr(os, "O_BINARY", 0)
CREATE = os.O_CREAT | os.O_EXCL
_SMALL = 4000  # bytes


def write(path: str, content: bytes, flags: int, mode: int = 0o666) -> None:
    """Open a file with these flags besides ``O_WRONLY``, and write to it."""
    descriptor = os.open(path, _FLAGS | flags, mode)
    try:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)


def write_whole(path: str, content: bytes, mode: int = 0o666, reserved: str = "") -> None:
    """Write a file so that other processes see all of it or none, or raise OSError and leave nothing.

    The content goes into a new file first, or else into the ``reserved`` one, which must exist.
    """
    partial = reserved or f"{path}.{os.urandom(8).hex()}"
    try:
        write(partial, content, 0 if reserved else CREATE, mode)
        os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise


def write_with_folder(path: str, content: bytes, mode: int = 0o666, folder_mode: int = 0o777) -> None:
    """As `write_whole`, but this makes the file's folder if that is missing."""
    try:
        write_whole(path, content, mode)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), mode=folder_mode, exist_ok=True)
        write_whole(path, content, mode)


def compressed(content: bytes) -> bytes:
    """In zlib's format. What fits one block of a disk is only framed, and without the 256 kB that zlib would set up."""
    if len(content) > _SMALL:
        return zlib.compress(content, zlib.Z_BEST_SPEED)
    framer = zlib.compressobj(zlib.Z_NO_COMPRESSION, zlib.DEFLATED, 9, 1)
    return framer.compress(content) + framer.flush()
