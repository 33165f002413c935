"""pydantic: schemas hold the ids of classes. They are compiled from the fields, validators and config, which count."""

import shims

_COMPILED = ("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__")

# On `type`, since pydantic's dataclasses have no metaclass of their own.
shims.noise(type, "compiled from the fields, with ids in it", *_COMPILED, "__signature__", unless=())
shims.noise(type, "every local variable around the class statement", "__pydantic_parent_namespace__", unless=())
shims.noise(type, "filled by use", "__pydantic_setattr_handlers__", unless=())
shims.noise("pydantic._internal._decorators:Decorator", "the class's module and id", "cls_ref", unless=())
shims.noise(
    "pydantic.type_adapter:TypeAdapter",
    "compiled from the type, with ids in it",
    *("core_schema", "validator", "serializer", "_module_name"),
    *("_core_schema", "_validator", "_serializer"),  # the same, before 2.10
    unless=(),
)
