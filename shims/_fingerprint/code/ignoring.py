"""Leaving out the fields that `shims.ignore` names by a path, such as "args.output_dir".

The path starts at a variable of one function, but the walk describes each object only once, however it is reached. So
the work has two halves. `mark` follows the path to the object that owns the last field, and remembers that object.
`apply` drops the field when the walk describes the object.
"""

from __future__ import annotations

from typing import Any

from ..._base.definitions import ABSENT, namespace_of
from ..._base.errors import warn_once
from ..graph import FIELDS, KEYS, SCALARS, Parts, Walker
from ..ignore import ignored_arguments, marked_names


def mark(walk: Walker, function: object, variable: str, value: object) -> None:
    """Follow each of the function's ignored paths that starts at this variable, which holds ``value``.

    Where ``function`` is None, only the paths in SHIMS_IGNORE apply.
    """
    for path in ignored_arguments(function):
        start, *segments = path.split(".")
        if start != variable or not segments:
            continue
        *way, field = segments
        owner = value
        for segment in way:
            owner = _field_of(walk, owner, segment)

        if _field_of(walk, owner, field) is not ABSENT:
            _ignore_field(walk, owner, field)
            if field in namespace_of(owner):  # the walk meets a pydantic model's fields in its `__dict__`
                _ignore_field(walk, namespace_of(owner), field)
        elif path in marked_names(function) and type(value) not in SCALARS:
            warn_once(f"shims.ignore names {path!r}, but {variable} has no such field. Check its spelling.")


def _field_of(walk: Walker, owner: Any, field: str) -> object:
    """The entry of a config or a dict, or the attribute of any object. ABSENT if there is none."""
    reader = walk.plan(type(owner)).reader
    if reader is not None:
        return reader(owner, field) if field in list(owner) else ABSENT
    if isinstance(owner, dict) and field in owner:
        return dict.__getitem__(owner, field)
    from_class = getattr(owner, field, ABSENT) if hasattr(type(owner), field) else ABSENT
    return namespace_of(owner).get(field, from_class)


def _ignore_field(walk: Walker, owner: object, field: str) -> None:
    # The owner is kept beside its id, so that no other object takes that id.
    _, fields = walk.facts.ignored.setdefault(id(owner), (owner, set()))
    if field not in fields:
        fields.add(field)
        walk.again()  # the owner may have been described already


def apply(walk: Walker, obj: object, parts: Parts) -> Parts:
    """The object's parts without the fields that `mark` found on it."""
    _, fields = walk.facts.ignored.get(id(obj), (obj, set()))
    if not fields:
        return parts
    if isinstance(obj, dict) and not parts.is_narrowed:
        # A dict's entries may not be parts of their own, as when many are hashed together.
        parts = _describe_dict_without(walk, obj, fields)
    if parts.style in (FIELDS, KEYS):
        for field in sorted(fields):
            parts.leave_out(field, "shims.ignore")
    return parts


def _describe_dict_without(walk: Walker, mapping: dict[object, object], fields: set[str]) -> Parts:
    entries = {key: value for key, value in dict.items(mapping) if key not in fields}
    if type(mapping) is dict:
        return walk.plan(dict).rule(walk, entries)
    attributes = {name: value for name, value in namespace_of(mapping).items() if name not in fields}
    return Parts("object", FIELDS, {**attributes, "__class__": type(mapping), "<entries>": entries})
