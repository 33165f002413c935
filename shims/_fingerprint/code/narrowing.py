"""Narrowing: counting only the fields of an object that the code reads.

A script keeps all its settings in one `args`. A change of `args.learning_rate` shouldn't recompute a function that only
reads `args.limits.length`. So where every use of an object takes a constant field or dict key, the rest is left out.

The uses come from the flow analysis; `..bytecode.flow` explains them. A variable hands its uses to the object that it
holds, by wrapping the object in a `Narrowed`. The object hands what remains of each use to the field that the use
names, and so on down. Take the example from the flow analysis, with its helper:

    args = Namespace(limits=Namespace(length=128, width=80), learning_rate=1e-4)

    def shorten(text, limits):
        return text[: limits.length]

    def cut(row):
        limits = args.limits
        return shorten(row["text"], limits)

1. `cut` has one use of `args`: it takes `.limits`, and passes that to `shorten` at position 1.
2. So `describe` keeps the field `limits` of `args`, and leaves `learning_rate` out. The use that remains for the
   inner object has no access: the object itself is passed to `shorten`.
3. `reads` finds the live `shorten`, and takes the uses of its second parameter. There is one: `.length`, which escapes.
4. So `describe` keeps `length` of the inner object, and leaves `width` out. The 128 escapes, and counts whole.

The key holds the code of both functions, and `args.limits.length`. With `print(args)` in `cut`, `args` would be passed
to code that isn't followed, and all its fields would count. The same happens if the walk also reaches `args` by a
path whose uses aren't known, such as a list that holds it. `installed` says which installed code is followed.

The class of a narrowed instance is narrowed too, to the members that are reached. So a use that can see the class
itself, such as `type(args)` or `args.__class__`, has to make the class count whole. Those two make the instance count
whole, and its class with it.
"""

from __future__ import annotations

from functools import cached_property
from itertools import islice
from types import FunctionType
from typing import Any, Iterable

from ..._base import origins
from ..._base.definitions import ABSENT, member, namespace_of
from ..bytecode.flow import ESCAPES, ITSELF_ESCAPES, ITSELF_STORED, CallAccess, Use
from ..graph import FIELDS, KEYS, SCALARS, Narrowed, Parts, Walker
from ..ignore import ignored_fields
from . import installed, reads, scopes
from .inspecting import SLOT_TYPES
from .reads import Config, CountsWhole, Reader
from .scopes import Member

UNREAD_WHY = "the code doesn't read it"  # the reason that `explain` gives for a field that is left out
CALLED = frozenset({Use((CallAccess(None),), ESCAPES)})  # the uses of a function that is called, with any arguments

_CALLED_BY_POSITION = frozenset({Use((CallAccess(()),), ESCAPES)})
# A value counts whole if it escapes, and also if the code replaces it, so that the change is seen.
_NEEDS_WHOLE = frozenset({ITSELF_ESCAPES, ITSELF_STORED})
_MISSING = b"\0<not there>"  # counts in place of a field that the code reads and the object lacks
_METHOD_TYPES = (FunctionType, property, staticmethod, classmethod)

# Limits on the unread names that `explain` lists.
_MAX_LISTED = 200
_MAX_LISTED_LENGTH = 31


def narrowed(value: object, uses: Iterable[Use] | None, holder: object = None) -> object:
    """What to put among an object's parts for a value that has only these uses. None means that it may have any.

    The result is a `Narrowed`, or the bare value if that counts whole. A ``holder``, such as the `Global` that holds
    the value, is put there instead of the value, and hands the uses on.
    """
    part = value if holder is None else holder
    if uses is None or type(value) in SCALARS or type(value) in (list, tuple):
        return part
    uses = frozenset(uses)
    if not _NEEDS_WHOLE.isdisjoint(uses):
        return part
    if type(value) is FunctionType:
        uses = frozenset(map(_without_result, uses))
    return Narrowed(part, uses)


def _without_result(use: Use) -> Use:
    """Cut a use that starts with a call down to that call. What is done with the result is no use of the function."""
    first = use.first
    if isinstance(first, CallAccess):
        return Use((CallAccess(first.keywords),), ESCAPES)
    return use


def calls(walk: Walker, obj: object) -> frozenset[Any] | None:
    """The uses of the object that is being described, each a single `CallAccess`. None unless it is only called."""
    try:
        uses = frozenset(map(_without_result, reads.follow(walk, obj, reads.known(walk.uses))))
    except CountsWhole:
        return None
    if all(isinstance(use.first, CallAccess) for use in uses):
        return uses
    return None


def as_argument(walk: Walker, value: object, callee: object, position: int | str) -> object:
    """Like `narrowed`, for a value whose only use is to be passed to ``callee``, at this position or keyword."""
    return narrowed(value, scopes.uses_of_argument(walk, value, callee, position))


def as_given(walk: Walker, value: object, callee: object, position: int | str) -> object:
    """Like `as_argument`, for a value in `fn_kwargs` or in a partial.

    If ``callee`` never reads the value, it counts whole. The user put it there to change the key, as with the version
    of a server.
    """
    uses = scopes.uses_of_argument(walk, value, callee, position)
    try:
        is_read = any(reads.follow(walk, value, reads.known(uses)))
    except CountsWhole:
        return value
    return narrowed(value, uses) if is_read else value


def as_enclosed(walk: Walker, value: object, function: FunctionType, variable: str) -> object:
    """Like `narrowed`, for the value of a closure variable of an installed function."""
    if not installed.may_follow(walk, value, function):
        return value
    return narrowed(value, scopes.uses_of_parameter(walk, value, function, variable, {}) | {installed.MARKER})


def describe(walk: Walker, obj: object, uses: frozenset[Use]) -> Parts | None:
    """The parts of a class, a dict, a config or a plain instance that these uses read. None if it counts whole."""
    try:
        if issubclass(type(obj), type):
            return _describe_class(walk, obj, uses)
        plan = walk.plan(type(obj))
        if type(obj) is dict or plan.reader is not None:
            return _describe_mapping(walk, obj, uses, plan.reader)
        if plan.is_plain:
            return _describe_instance(walk, obj, uses)
    except CountsWhole:
        pass
    return None


def _describe_mapping(walk: Walker, mapping: Config, uses: frozenset[Use], reader: Reader | None) -> Parts:
    uses_by_key = reads.of_mapping(walk, mapping, uses, is_config=reader is not None)
    entries = {}
    for key in sorted(uses_by_key, key=repr):
        value = mapping.get(key, _MISSING) if reader is None else reader(mapping, key)
        entries[key] = narrowed(value, uses_by_key[key])
    kind = "dict" if reader is None else "config"
    return _mark_narrowed(Parts(kind, KEYS, entries), mapping)


def _describe_instance(walk: Walker, obj: object, uses: frozenset[Use]) -> Parts:
    """The fields that are read, and the class, narrowed in turn to the members that are reached."""
    cls = type(obj)
    attributes = namespace_of(obj)
    read = reads.of_instance(walk, cls, obj, uses)
    state = _pickled_state(obj)
    content = {}
    for name in sorted(read.fields):
        in_class = member(cls, name)
        is_slot = type(in_class) in SLOT_TYPES
        value = getattr(obj, name, _MISSING) if is_slot else attributes.get(name, _MISSING)

        if value is _MISSING and in_class is ABSENT and member(cls, "__getattr__") is not ABSENT:
            raise CountsWhole  # `__getattr__` may compute the field from any other
        if name in attributes and state.get(name, ABSENT) is not value:
            raise CountsWhole  # `__getstate__` drops or changes the field, so the object counts by its own pickle
        if value is _MISSING and type(in_class) in _METHOD_TYPES:
            continue  # a method counts as a part of the class
        content[name] = narrowed(value, read.fields[name])
    content["__class__"] = Narrowed(cls, frozenset(read.class_uses))
    return _mark_narrowed(Parts("object", FIELDS, content), attributes)


def _pickled_state(obj: object) -> dict[str, object]:
    """The fields that the object's own pickle would keep."""
    get_state = member(type(obj), "__getstate__")
    state = get_state(obj) if type(get_state) is FunctionType else namespace_of(obj)
    if type(state) is not dict:
        return {}
    fields: dict[str, object] = state.get("__dict__", state)  # pydantic nests them
    return fields


def _describe_class(walk: Walker, cls: Any, uses: frozenset[Use]) -> Parts:
    """The members that are reached, whether the class defines or inherits them. Its name and bases don't count."""
    if origins.of_module(cls.__module__) is not None:
        raise CountsWhole  # an installed class counts by its name
    uses_by_look_up = reads.of_class(walk, cls, uses)
    content: dict[str, object] = {}
    for look_up in sorted(uses_by_look_up):
        if look_up.name in ignored_fields(cls):
            continue
        for index, definition in enumerate(look_up.definitions(cls) or [_MISSING]):
            label = f"{look_up.name}.<super {index}>" if look_up.via_super else look_up.name
            content.update(_member_fields(label, definition, uses_by_look_up[look_up]))
    public_names = [name for name in vars(cls) if not name.startswith("_")]
    return _mark_narrowed(Parts("class", FIELDS, content), public_names)


def _member_fields(label: str, definition: Member, uses: set[Use]) -> dict[str, object]:
    """One member of a class. A descriptor is replaced by its functions, so that those are narrowed too."""
    kind = type(definition)
    if kind in (staticmethod, classmethod):
        return {f"{label}.<{kind.__name__}>": narrowed(definition.__func__, uses)}
    # The uses of a property are those of its result. Its functions are only called.
    if kind is property:
        return {
            f"{label}.fget": narrowed(definition.fget, _CALLED_BY_POSITION),
            f"{label}.fset": narrowed(definition.fset, _CALLED_BY_POSITION),
        }
    if kind is cached_property:
        return {f"{label}.func": narrowed(definition.func, _CALLED_BY_POSITION)}
    return {label: narrowed(definition, uses)}


def _mark_narrowed(parts: Parts, all_names: Iterable[object]) -> Parts:
    """Mark the parts as narrowed, and list for `explain` which of the object's names were left out."""
    parts.is_narrowed = True
    # Only what looks like the name of a field is shown. Other dict keys are data, and may be secret.
    listed = [
        name
        for name in list(islice(all_names, _MAX_LISTED))
        if type(name) is str and name.isidentifier() and len(name) <= _MAX_LISTED_LENGTH
    ]
    counted = {label.partition(".")[0] for label in parts.content if type(label) is str}
    parts.left_out += tuple((name, UNREAD_WHY) for name in listed if name not in counted)
    return parts
