"""Classes: the user's by value, an installed package's by name, plus what was patched into them."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from ..._base import definitions, origins
from ..._base.definitions import HEAP_TYPE
from ..._registry import declared
from .. import packages
from ..graph import FIELDS, Parts, Walker
from ..ignore import MARK, ignored_fields
from ..rules import RULES
from . import patches

# Where the class was written, and what Python caches on it when it is used or pickled.
_NOISE = frozenset(
    {"__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__", "__annotations_cache__", MARK}
    | {"_abc_impl", "_value2member_map_", "_hashable_values_", "__abstractmethods__", "__static_attributes__"}
)
_ROUTINES = (FunctionType, staticmethod, classmethod, property)


@RULES.subclasses_of(type)
def _class(walk: Walker, cls: type) -> Parts:
    module = definitions.module_of(cls)
    origin = origins.of_module(module)
    fields: dict[str, Any] = {f"<base {index}>": base for index, base in enumerate(cls.__bases__) if base is not object}
    is_native = not cls.__flags__ & HEAP_TYPE or _has_native_constructor(cls)
    if is_native or (origin is not None and (definitions.look_up(cls) is cls or cls in declared.replaced)):
        fields["<name>"] = f"{module}.{cls.__qualname__}"
        # Built-in types have no version, so that keys for plain data outlast an upgrade of Python.
        fields["<package>"] = packages.loaded(origin) if origin and module != "builtins" else None
        if origin is not None and cls.__flags__ & HEAP_TYPE:
            patches.learn_names(walk, origin, vars(cls).values())
            fields.update({**patches.in_class(cls), **patches.in_module(walk, module)})
        return Parts("installed class", FIELDS, fields)

    members = {name: value for name, value in vars(cls).copy().items() if name not in _NOISE}
    if not members.get("__annotations__", True):
        del members["__annotations__"]  # made when first looked at
    if str(members.get("__doc__")).startswith(f"{cls.__name__}("):
        del members["__doc__"]  # dataclasses write one, with the reprs of the defaults
    # Attributes keep their order, which a metaclass may read. Methods can be moved freely.
    routines = sorted(name for name, value in members.items() if isinstance(value, _ROUTINES))
    fields.update({name: value for name, value in members.items() if not isinstance(value, _ROUTINES)})
    fields.update({name: members[name] for name in routines})
    fields.update({"<name>": cls.__name__, "__class__": type(cls)})
    for more in declared.class_fields:
        fields.update(more(cls))
    parts = Parts("class", FIELDS, fields)
    for name in ignored_fields(cls).intersection(fields):
        parts.leave_out(name, "shims.ignore")
    walk.facts.mention(fields.values())
    return parts


def _has_native_constructor(cls: type) -> bool:
    made_by = (vars(cls).get(name) for name in ("__new__", "__init__"))
    kinds = ("builtin_function_or_method", "wrapper_descriptor", "instancemethod", "nb_method")
    return any(type(function).__name__ in kinds and getattr(function, "__self__", cls) is cls for function in made_by)
