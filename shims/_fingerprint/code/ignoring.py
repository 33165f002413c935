"""Leaving out the fields that `shims.ignore` names by a path, such as "args.output_dir"."""

from __future__ import annotations

from typing import Any

from ..._base.definitions import ABSENT, namespace_of
from ..._base.errors import warn_once
from ..graph import FIELDS, KEYS, SCALARS, Parts, Walker
from ..ignore import ignored_arguments, own_names


def mark(walk: Walker, function: Any, variable: str, value: Any) -> None:
    """``value`` is what one of the function's variables holds. Its field is then left out wherever it is met."""
    for name in ignored_arguments(function):
        start, *path = name.split(".")
        if start != variable or not path:
            continue
        owner = value
        for field in path[:-1]:
            owner = _get(walk, owner, field)
        if _get(walk, owner, path[-1]) is not ABSENT:
            _add(walk, owner, path[-1])
            if path[-1] in namespace_of(owner):  # pydantic's fields are met as its `__dict__`
                _add(walk, namespace_of(owner), path[-1])
        elif name in own_names(function) and type(value) not in SCALARS:
            warn_once(f"shims.ignore names {name!r}, but {variable} has no such field. Check its spelling.")


def _get(walk: Walker, owner: Any, field: str) -> Any:
    reader = walk.plan(type(owner)).reader
    if reader is not None:
        return reader(owner, field) if field in list(owner) else ABSENT
    if isinstance(owner, dict) and field in owner:
        return dict.__getitem__(owner, field)
    return namespace_of(owner).get(field, getattr(owner, field, ABSENT) if hasattr(type(owner), field) else ABSENT)


def _add(walk: Walker, holder: Any, field: str) -> None:
    fields = walk.facts.ignored.setdefault(id(holder), (holder, set()))[1]
    if field not in fields:
        fields.add(field)
        walk.again()  # it may have been described already


def apply(walk: Walker, obj: Any, parts: Parts) -> Parts:
    fields = walk.facts.ignored.get(id(obj), (obj, set()))[1]
    if fields and isinstance(obj, dict) and not parts.is_narrowed:  # its entries may not be parts of their own
        kept = {key: value for key, value in dict.items(obj) if key not in fields}
        if type(obj) is dict:
            parts = walk.plan(dict).rule(walk, kept)
        else:
            attributes = {name: value for name, value in namespace_of(obj).items() if name not in fields}
            parts = Parts("object", FIELDS, {**attributes, "__class__": type(obj), "<entries>": kept})
    for field in sorted(fields):
        if parts.style in (FIELDS, KEYS):
            parts.leave_out(field, "shims.ignore")
    return parts
