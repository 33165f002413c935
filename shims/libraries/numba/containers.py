"""Typed lists and dicts, and instances of a jitclass: their data is in native memory."""

from __future__ import annotations

from typing import Any

import numba

import shims
from shims import kit

shims.identity(numba.types.Type)(lambda kind: kit.attributes(kind, ["_code"]))  # which counts the types made so far


@shims.recipe("numba.typed.typedlist:List")
def _reduce_list(items: Any) -> Any:
    if not items._typed:
        return NotImplemented
    return _list, (items._list_type, list(items)), kit.state(items, ["_list_type", "_opaque"])


def _list(kind: Any, items: list[Any]) -> Any:
    made = numba.typed.List.empty_list(kind.item_type)
    for item in items:
        made.append(item)
    return made


@shims.recipe("numba.typed.typeddict:Dict")
def _reduce_dict(entries: Any) -> Any:
    if not entries._typed:
        return NotImplemented
    state = kit.state(entries, ["_dict_type", "_opaque"])
    return _dict, (entries._dict_type, list(entries.items())), state


def _dict(kind: Any, entries: list[tuple[Any, Any]]) -> Any:
    made = numba.typed.Dict.empty(kind.key_type, kind.value_type)
    for key, value in entries:
        made[key] = value
    return made


@shims.identity(numba.types.ClassType)
def _class_type(kind: Any) -> dict[str, Any]:
    members = {name: getattr(kind, name) for name in ("jit_methods", "jit_props", "jit_static_methods")}
    return {**members, "name": kind.class_name, "fields": kind.struct}


shims.identity(numba.types.ClassInstanceType)(lambda kind: {"of": kind.class_type})
shims.identity("numba.experimental.jitclass.base:JitClassType")(lambda cls: {"type": cls.class_type})


@shims.identity("numba.experimental.jitclass._box:Box")
def _instance(instance: Any) -> Any:
    kind = instance._numba_type_
    return kit.SameAs((kind, {name: getattr(instance, name) for name in kind.struct}))  # its class is generated code
