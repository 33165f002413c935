"""pymongo: a client holds locks, threads and sockets. A database or a collection can't be unpickled, as it takes any
unknown attribute for the name of a collection.
"""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote, unquote_plus

import pymongo

import shims
from shims import kit

from ._clients import absolute

_FILES = ("tlscafile", "tlscertificatekeyfile", "tlscrlfile")
_FILE_IN_URL = rf"(?i)(?<=[?&;])({'|'.join(_FILES)})=([^&;]+)"


def _base(obj: object) -> Any:
    return next(cls for cls in type(obj).__mro__ if cls.__module__.partition(".")[0] == "pymongo")


def _reduce(client: Any) -> Any:
    own = vars(client)
    given = own.get("_init_kwargs") or own.get("_MongoClient__init_kwargs")
    if given is None or any(name.lower() == "auto_encryption_opts" and given[name] for name in given):
        raise shims.ShimsError("its settings or its encryption keys can't be copied. Create it inside the function.")
    if own.get("_closed"):
        raise shims.ShimsError("it is closed. Create it anew, or drop it from the object that holds it.")
    folder = own.get("_shims_folder", "")
    names = sorted(given.keys() - {"connect"})
    options = kit.mark_secrets({name: _with_absolute_paths(name, given[name], folder) for name in names})
    if "_shims_made" not in own and type(client) is not _base(client):
        raise kit.Unrecorded
    internal = own.get("_shims_made", own)
    return _client, (type(client), _base(client), options), kit.state(client, internal)


def _with_absolute_paths(name: str, option: Any, folder: str) -> Any:
    """An option, whose certificates a process in another working folder finds too."""

    def in_url(match: re.Match[str]) -> str:
        path = unquote_plus(match[2])
        return match[0] if absolute(path, folder) == path else f"{match[1]}={quote(absolute(path, folder), safe='')}"

    if name == "host" and isinstance(option, str):
        return re.sub(_FILE_IN_URL, in_url, option)
    return absolute(option, folder) if name.lower() in _FILES else option


def _client(cls: type, base: type, options: dict[str, Any]) -> Any:
    return kit.construct(cls, base, connect=False, **options)


def _reduce_part(part: Any) -> Any:
    return kit.blank, (type(part), dict(vars(part)))


def _note(_: None, client: Any, /, *args: Any, **kwargs: Any) -> None:
    """Which attributes are the library's own. It adds the last of these when it has looked up a `mongodb+srv` name."""
    client._shims_folder = kit.working_folder()
    client._shims_made = {*vars(client), "_shims_made", "_kill_cursors_executor"}


_CLIENTS: list[Any] = [pymongo.MongoClient]
_PARTS: list[Any] = [pymongo.database.Database, pymongo.collection.Collection]
if hasattr(pymongo, "AsyncMongoClient"):
    _CLIENTS.append(pymongo.AsyncMongoClient)
    _PARTS += [pymongo.asynchronous.database.AsyncDatabase, pymongo.asynchronous.collection.AsyncCollection]
for _cls in _CLIENTS:
    shims.recipe(_cls, unless_getstate=True)(_reduce)
for _cls in _PARTS:
    shims.recipe(_cls, unless_getstate=True)(_reduce_part)


def install() -> None:
    for cls in _CLIENTS:
        kit.after(cls, "__init__", _note)


def sample() -> Any:
    return pymongo.MongoClient("127.0.0.1", 9, connect=False).database.collection
