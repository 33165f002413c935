"""redis: ``client.json()``, ``client.ts()`` and their kin put their callbacks on the client at each call.

Those are closures that lead back to the client, so they can't be pickled. A copy gets them by making the same call.
"""

from __future__ import annotations

import json
from types import MethodType
from typing import Any, Mapping

import redis

from shims import kit

_SCANNER = type(vars(json.JSONDecoder())["scan_once"])
_CODECS = ("__encoder__", "__decoder__")
_WITHOUT_CALLBACKS = ("ft", "graph")  # these parse their answers themselves, and are slow to import


def imitate(callbacks: Mapping[str, Any], new: Any) -> tuple[list[str], dict[str, Any]]:
    """The names of the modules whose callbacks are among these, and the arguments that ``json`` was given.

    ``new`` is a new client of the same kind. Those callbacks are put into its table, so that what still differs from
    that table is the program's own.
    """
    usual = dict(new.response_callbacks)
    if callbacks.keys() <= usual.keys():
        return [], {}
    modules: list[str] = []
    codecs: dict[str, Any] = {}
    for module in _modules():
        added = _callbacks_of(module, new)
        same = {name: callbacks[name] for name in added if _code(callbacks.get(name)) is _code(added[name])}
        if not same or not added.keys() <= callbacks.keys():
            continue
        owner, usual_owner = _owner(same), _owner(added)
        if type(owner) is not type(usual_owner):  # a subclass, whose callbacks may call other methods
            continue
        if module == "json" and any(vars(owner)[name] is not vars(usual_owner)[name] for name in _CODECS):
            codecs = codecs_of(owner)
        modules.append(module)
        new.response_callbacks.update({**added, **same})
    return modules, codecs


def use(client: Any, module: str, codecs: dict[str, Any]) -> None:
    getattr(client, module)(**(codecs if module == "json" else {}))


def _modules() -> list[str]:
    methods = vars(redis.commands.redismodules.RedisModuleCommands)
    return sorted(name for name in methods if not name.startswith("_") and name not in _WITHOUT_CALLBACKS)


def _callbacks_of(module: str, new: Any) -> dict[str, Any]:
    client = type(new)(connection_pool=new.connection_pool)
    client.response_callbacks.clear()
    use(client, module, {})
    return dict(client.response_callbacks)


def _code(callback: Any) -> object:
    """What is the same in a closure or a bound method that is made again."""
    return getattr(callback, "__code__", callback)


def _owner(callbacks: dict[str, Any]) -> Any:
    """The object that these callbacks are methods of, if any."""
    return next((each.__self__ for each in callbacks.values() if isinstance(each, MethodType)), None)


def codecs_of(commands: Any) -> dict[str, Any]:
    """The arguments with which ``client.json`` makes these commands."""
    encoder, decoder = (vars(commands)[name] for name in _CODECS)
    if isinstance(decoder, json.JSONDecoder) and type(vars(decoder).get("scan_once")) is _SCANNER:
        decoder = kit.Built(_decoder, type(decoder), kit.attributes(decoder, ("scan_once", "memo")))
    return {"encoder": encoder, "decoder": decoder}


def _decoder(cls: type, attributes: dict[str, Any]) -> Any:
    """A `JSONDecoder` doesn't pickle, because of its native scanner."""
    decoder = kit.blank(cls, {**attributes, "memo": {}})
    decoder.scan_once = _SCANNER(decoder)
    return decoder
