"""Janome: a Tokenizer holds a lock, a cache of words and mapped files. A Token can be pickled, but not loaded."""

from __future__ import annotations

import importlib
import marshal
import pickle
import threading
from collections import OrderedDict
from typing import Any

from xxhash import xxh3_128_hexdigest

import shims
from shims import kit

_MATCHER = "janome.fst:Matcher"
_IN_MEMORY = "janome.dic:RAMDictionary"
_MAPPED = "janome.dic:MMapDictionary"
# These are the package's own files, which count by its version.
_OPEN_FILES = ("entries_compact", "entries_extra", "bucket_ranges", "open_files")

_edited: list[Any] = []  # the mapped dictionaries of copies. Each has 40 descriptors, so equal ones are shared.


def _system() -> Any:
    return importlib.import_module("janome.sysdic")


def _checksum(table: Any) -> str:
    """Much faster than walking its millions of items."""
    try:
        return xxh3_128_hexdigest(marshal.dumps(table, 2))
    except ValueError:
        return shims.fingerprint(table)


@shims.identity(_MATCHER)
def _matcher_identity(matcher: Any) -> dict[str, Any]:
    return dict(vars(matcher))


shims.noise(_MATCHER, "only speeds up the search for words that it has met", "cache", "lock", unless=())


@shims.recipe(_MATCHER)
def _reduce_matcher(matcher: Any) -> Any:
    if not hasattr(matcher, "dict_data"):
        return NotImplemented
    data = matcher.dict_data
    is_stock = len(data) > 1 and data == _system().all_fstdata()  # a user's dictionary has one part
    return _matcher, (type(matcher), None if is_stock else data), kit.state(matcher, ("dict_data", "cache", "lock"))


def _matcher(cls: type, data: list[bytes] | None) -> Any:
    data = data or _system().all_fstdata()
    return kit.blank(cls, {"dict_data": data, "cache": [OrderedDict() for _ in data], "lock": threading.Lock()})


@shims.identity(_IN_MEMORY)
def _dictionary_identity(dictionary: Any) -> dict[str, Any]:
    return {**vars(dictionary), **{name: _checksum(getattr(dictionary, name)) for name in ("entries", "connections")}}


@shims.recipe(_IN_MEMORY, unless_getstate=True)
def _reduce_dictionary(dictionary: Any) -> Any:
    entries = pickle.dumps(dictionary.entries, 4)  # as bytes, since dill is slow over so many
    state = kit.state(dictionary, ("entries", "connections"))
    return _dictionary, (type(dictionary), entries, _pack_costs(dictionary.connections)), state


def _dictionary(cls: type, entries: bytes, costs: str | bytes) -> Any:
    return kit.blank(cls, {"entries": pickle.loads(entries), "connections": _unpack_costs(costs)})


def _pack_costs(connections: Any) -> str | bytes:
    """The package's own table of 1.7 million costs is sent as its checksum."""
    return _checksum(connections) if connections is _system().connections else pickle.dumps(connections, 4)


def _unpack_costs(costs: str | bytes) -> Any:
    if isinstance(costs, bytes):
        return pickle.loads(costs)
    if costs != _checksum(_system().connections):
        raise shims.ShimsError("janome.sysdic.connections was different where it was pickled. Edit it here too.")
    return _system().connections


@shims.identity(_MAPPED)
def _mapped_identity(dictionary: Any) -> Any:
    if not _is_system(dictionary):
        return NotImplemented
    return {**kit.attributes(dictionary, _OPEN_FILES), "connections": _checksum(dictionary.connections)}


def _is_system(dictionary: Any) -> bool:
    folder = _system().base_dir
    return bool(dictionary.open_files) and all(str(file.name).startswith(folder) for file in dictionary.open_files)


@shims.recipe(_MAPPED, unless_getstate=True)
def _reduce_mapped(dictionary: Any) -> Any:
    """Users edit its table of unknown words, so that symbols aren't taken for nouns."""
    if not _is_system(dictionary):
        return NotImplemented
    tables = kit.attributes(dictionary, (*_OPEN_FILES, "connections"))
    return _mapped, (type(dictionary), _pack_costs(dictionary.connections), tables)


def _mapped(cls: Any, costs: str | bytes, tables: dict[str, Any]) -> Any:
    tables = {**tables, "connections": _unpack_costs(costs)}
    already_open = [cls.instance(), *_edited] if hasattr(cls, "instance") else _edited
    for candidate in already_open:
        if type(candidate) is cls and kit.attributes(candidate, _OPEN_FILES) == tables:
            return candidate
    base = importlib.import_module("janome.dic").MMapDictionary
    dictionary = kit.construct(cls, base, *_system().mmap_entries(), tables["connections"])
    vars(dictionary).update(tables)
    _edited[:] = [dictionary, *_edited[:3]]
    return dictionary


@shims.recipe("janome.tokenizer:Token", unless_getstate=True)
def _reduce_token(token: Any) -> Any:
    """Its __getattr__ answers None when pickle asks for __setstate__, which pickle then calls."""
    return kit.blank, (type(token), dict(vars(token)))


def sample() -> Any:
    return importlib.import_module("janome.tokenizer").Tokenizer()
