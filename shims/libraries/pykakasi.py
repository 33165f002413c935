"""pykakasi: every converter holds the two large tables of the process, each with a lock."""

from __future__ import annotations

import functools
import glob
import marshal
import os
import pickle
from typing import Any

import pykakasi
from pykakasi import kanji
from xxhash import xxh3_128_hexdigest

import shims
from shims import kit

# The attribute that holds each table, and the file in the package that it comes from.
_TABLES = {kanji.Kanwa: ("_jisyo_table", "kanwadict*.db"), kanji.Itaiji: ("_itaijidict", "itaijidict*.db")}


def _checksum(table: Any) -> str | None:
    """Much faster than walking it. None if it isn't plain data."""
    try:
        return xxh3_128_hexdigest(marshal.dumps(table, 2))
    except ValueError:
        return None


@functools.lru_cache(maxsize=None)
def _stock_checksum(pattern: str) -> str | None:
    paths = glob.glob(os.path.join(glob.escape(os.path.dirname(pykakasi.__file__)), "data", pattern))
    if len(paths) != 1 or not os.path.isfile(paths[0]):
        return None
    with open(paths[0], "rb") as file:
        return _checksum(pickle.load(file))


@shims.identity(kanji.Kanwa)
@shims.identity(kanji.Itaiji)
def _identity(holder: Any) -> dict[str, Any]:
    fields = kit.attributes(holder, ["_lock"])  # it only guards the loading
    return {name: _checksum(value) or value for name, value in fields.items()}


@shims.recipe(kanji.Kanwa)
@shims.recipe(kanji.Itaiji)
def _reduce(holder: Any) -> Any:
    """A table travels only if it was edited or replaced. It is then the one of the whole process, as it was here."""
    if type(holder) not in _TABLES:
        return NotImplemented
    (name, pattern), state = _TABLES[type(holder)], kit.attributes(holder, ["_lock"])
    checksum = _checksum(state.get(name))
    if checksum and checksum == _stock_checksum(pattern):
        del state[name]
    return type(holder), (), state or None


def sample() -> Any:
    return pykakasi.kakasi()


def install() -> None:
    # The class `kakasi` hides the module of that name, so dill would write these by value, and fail to load them.
    for each in (pykakasi.Kakasi, pykakasi.Kakasi.convert):
        kit.put(each, "__module__", "pykakasi")
