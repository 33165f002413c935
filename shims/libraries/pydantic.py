"""pydantic: schemas hold the ids of classes. They are compiled from the fields, validators and config, which count."""

from __future__ import annotations

import re
import sys
from typing import Any

import shims
from shims import kit

_COMPILED = ("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__")

# On `type`, since pydantic's dataclasses have no metaclass of their own.
shims.noise(type, "compiled from the fields, with ids in it", *_COMPILED, "__signature__", unless=())
shims.noise(type, "every local variable around the class statement", "__pydantic_parent_namespace__", unless=())
shims.noise(type, "filled by use", "__pydantic_setattr_handlers__", "__schema_cache__", unless=())
shims.noise(type, "with defer_build, it is compiled when it is first used", "__pydantic_complete__", unless=())
shims.noise("pydantic._internal._decorators:Decorator", "the class's module and id", "cls_ref", unless=())
shims.noise(
    "pydantic.type_adapter:TypeAdapter",
    "compiled from the type, with ids in it",
    *("core_schema", "validator", "serializer", "_module_name"),
    *("_core_schema", "_validator", "_serializer"),  # the same, before 2.10
    "pydantic_complete",
    unless=(),
)


@kit.class_fields
def _own_signature(cls: type) -> dict[str, Any]:
    """The noise above is declared for all classes, but is meant only for the descriptor that pydantic puts there."""
    signature = vars(cls).get("__signature__")
    is_pydantics = type(signature).__module__.partition(".")[0] == "pydantic"
    return {} if signature is None or is_pydantics else {"<signature>": signature}


@kit.class_fields
def _defined_later(cls: type) -> dict[str, Any]:
    """A model that names a class further down its module holds only that name, until it is first used."""
    if vars(cls).get("__pydantic_complete__", True):
        return {}
    fields = vars(cls).get("__pydantic_fields__") or vars(cls).get("model_fields") or {}
    return _quoted_types([field.annotation for field in fields.values()], cls.__module__)


def _adapter(adapter: Any) -> Any:
    """``TypeAdapter("list[Item]")`` holds only the text, apart from its schema."""
    named = _quoted_types(vars(adapter).get("_type"), getattr(adapter, "_module_name", ""))
    return {**vars(adapter), **named} if named else NotImplemented


def _quoted_types(annotations: object, module: str) -> dict[str, Any]:
    """The classes and type aliases of a module that the texts in these annotations name."""
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    texts = re.findall("'[^']*'|\"[^\"]*\"", repr(annotations))
    found = {}
    for name in sorted(namespace.keys() & re.findall(r"\w+", " ".join(texts))):
        value = namespace[name]
        if isinstance(value, type) or hasattr(type(value), "__args__") or type(value).__module__.startswith("typing"):
            found[f"<quoted>.{name}"] = value
    return found


def _validated_call(wrapper: Any) -> Any:
    """Once its validator is compiled, it no longer needs the resolver, which holds all the globals of its module."""
    if not getattr(wrapper, "__pydantic_complete__", False):
        return NotImplemented
    return {name: value for name, value in kit.slots(wrapper).items() if name != "ns_resolver"}


shims.identity("pydantic._internal._validate_call:ValidateCallWrapper")(_validated_call)
shims.identity("pydantic.type_adapter:TypeAdapter")(_adapter)
