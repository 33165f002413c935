"""The rule for a class that counts whole. For one of which only some members are reached, see `narrowing`.

The user's class counts by its bases, its name and all its members. An installed class counts by its bases, its name and
its package, plus what the user has patched into it.
"""

from __future__ import annotations

from types import FunctionType
from typing import Any

from ..._base import definitions, origins
from ..._base.definitions import HEAP_TYPE
from ..._base.origins import Origin
from ..._registry import declared
from .. import packages
from ..graph import FIELDS, Narrowed, Parts, Walker
from ..ignore import MARK, ignored_fields
from ..rules import RULES
from . import installed, patches, reads

_NOISE = frozenset(
    {
        # Where the class was written
        "__module__",
        "__firstlineno__",
        # What Python derives from the rest of the class
        "__dict__",
        "__weakref__",
        "__abstractmethods__",
        "__static_attributes__",
        # What Python caches on the class when it is used or pickled
        "__slotnames__",
        "__annotations_cache__",
        "_abc_impl",
        "_value2member_map_",
        "_hashable_values_",
        # The names given to `shims.ignore`
        MARK,
    }
)
_METHOD_TYPES = (FunctionType, staticmethod, classmethod, property)
# The types of a constructor that is written in C, with pybind11, or with nanobind.
_NATIVE_FUNCTION_TYPES = ("builtin_function_or_method", "wrapper_descriptor", "instancemethod", "nb_method")


@RULES.subclasses_of(type)
def _class(walk: Walker, cls: type) -> Parts:
    module = definitions.module_of(cls)
    origin = origins.of_module(module)
    if _is_native(cls) or (origin is not None and _is_published(cls)):
        return _class_by_name(walk, cls, module, origin)
    return _class_by_value(walk, cls)


def _is_native(cls: type) -> bool:
    """Whether the class is compiled, so that its members don't show what it does."""
    if not cls.__flags__ & HEAP_TYPE:
        return True
    for name in ("__new__", "__init__"):
        constructor = vars(cls).get(name)
        # A constructor that is bound to another class was only borrowed from there.
        if type(constructor).__name__ in _NATIVE_FUNCTION_TYPES and getattr(constructor, "__self__", cls) is cls:
            return True
    return False


def _is_published(cls: type) -> bool:
    """Whether the class's name leads to the class or to its stand-in. One that is made at run time has no such name."""
    return definitions.look_up(cls) is cls or cls in declared.replaced


def _base_fields(cls: type) -> dict[str, Any]:
    return {f"<base {index}>": base for index, base in enumerate(cls.__bases__) if base is not object}


def _class_by_name(walk: Walker, cls: type, module: str, origin: Origin | None) -> Parts:
    fields = _base_fields(cls)
    fields["<name>"] = f"{module}.{cls.__qualname__}"
    if origin is None or module == "builtins":
        fields["<package>"] = None  # no version for built-in types, so that keys for plain data outlast an upgrade
    else:
        fields["<package>"] = packages.loaded(origin)
    if origin is not None and cls.__flags__ & HEAP_TYPE:  # no other class can be patched
        patches.learn_names(walk, origin, vars(cls).values())
        fields.update(patches.in_class(cls))
        fields.update(patches.in_module(walk, module))
    if installed.is_readable(origin):
        if installed.is_surveying(walk):
            fields.update(installed.settings(walk, cls, _members_reached(walk, cls)))
        # That survey covers the inherited members, so the bases have no uses of their own.
        for label, base in _base_fields(cls).items():
            if installed.is_readable(origins.of_module(definitions.module_of(base))):
                fields[label] = Narrowed(base, frozenset())
    return Parts("installed class", FIELDS, fields)


def _members_reached(walk: Walker, cls: type) -> list[str] | None:
    """The names of the members that the code reaches. None if it may reach any."""
    try:
        return [look_up.name for look_up in reads.of_class(walk, cls, reads.known(walk.uses))]
    except reads.CountsWhole:
        return None


def _class_by_value(walk: Walker, cls: type) -> Parts:
    fields = _base_fields(cls)
    members = _members_that_count(cls)
    # Attributes keep their order, which a metaclass may read. Methods are sorted, so that they can be moved freely.
    methods = []
    for name, value in members.items():
        if isinstance(value, _METHOD_TYPES):
            methods.append(name)
        else:
            fields[name] = value
    for name in sorted(methods):
        fields[name] = members[name]
    fields["<name>"] = cls.__name__
    fields["__class__"] = type(cls)
    for fields_from_shim in declared.class_fields:
        fields.update(fields_from_shim(cls))

    parts = Parts("class", FIELDS, fields)
    for name in ignored_fields(cls).intersection(fields):
        parts.leave_out(name, "shims.ignore")
    walk.facts.mention(fields.values())
    return parts


def _members_that_count(cls: type) -> dict[str, object]:
    members = {name: value for name, value in vars(cls).copy().items() if name not in _NOISE}
    if "__annotations__" in members and not members["__annotations__"]:
        del members["__annotations__"]  # Python adds an empty one when it is first asked for
    if str(members.get("__doc__")).startswith(f"{cls.__name__}("):
        del members["__doc__"]  # dataclasses write this docstring, with the reprs of the defaults
    return members
