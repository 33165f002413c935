"""hashlib: a running hash, also that of an HMAC, can't be pickled or read. `_hashes` says what can be done."""

from __future__ import annotations

import hashlib
import sys

import shims

from . import _hashes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# OpenSSL's types, and Python's own for the algorithms that OpenSSL isn't asked for. Each Python has only some.
_NAMES = {
    "_hashlib": ("HASH", "HASHXOF", "HMAC"),
    "_blake2": ("blake2b", "blake2s"),
    "_sha3": ("sha3_224", "sha3_256", "sha3_384", "sha3_512", "shake_128", "shake_256"),
}
_TYPES = [
    getattr(sys.modules[module], name)
    for module, names in _NAMES.items()
    for name in names
    if hasattr(sys.modules.get(module), name)
]


def _identity(running: Any) -> Any:
    return {"name": running.name, "answers": _hashes.answers(running)}


def _reduce(running: Any) -> Any:
    cls: Any = type(running)
    if cls in (hashlib.blake2b, hashlib.blake2s):
        return _hashes.as_new(running, _blake2, cls, running.digest_size)
    if running.name.startswith("hmac-"):
        raise shims.ShimsError("its key can't be read back. Hold the key, and call hmac.new where it is used.")
    return _hashes.as_new(running, _new, running.name)


def _blake2(cls: Any, digest_size: int) -> Any:
    return cls(digest_size=digest_size)


def _new(name: str) -> Any:
    return hashlib.new(name)  # which pickle can't find by its name


for _cls in _TYPES:
    shims.identity(_cls)(_identity)


def sample() -> Any:
    return hashlib.sha256()


def install() -> None:
    for cls in _TYPES:
        _hashes.recipe_on_first_pickle(cls, _reduce)
