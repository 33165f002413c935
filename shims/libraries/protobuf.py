"""protobuf: descriptors can't be pickled, nor can a message class that isn't found under the name that protoc gave it.

protoc names a class's module after the .proto file, so `api.user_pb2.User` may claim to be in `user_pb2`. And the bytes
of a message with a map have another order in each process.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import importlib
import operator
import os
import sys
from typing import Any

import shims
from shims import kit

# Messages


@shims.identity("google.protobuf.message:Message")
def _identity_of_message(obj: Any) -> Any:
    if kit.slots(obj):  # protobuf in pure Python, whose maps keep their order, and whose slots are caches
        return NotImplemented
    return {"serialized": obj.SerializePartialToString(deterministic=True), "schema": obj.DESCRIPTOR}


def _name_classes(_: None, file: Any, claimed: str, namespace: dict[str, Any]) -> None:
    """Give the classes that a generated module has just made the names under which they can be found."""

    def name(cls: Any, qualified_name: str) -> None:
        cls.__module__, cls.__qualname__ = namespace["__name__"], qualified_name
        for nested in cls.DESCRIPTOR.nested_types_by_name:
            name(getattr(cls, nested), f"{qualified_name}.{nested}")

    if getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is namespace:
        for top_name in file.message_types_by_name:
            name(namespace[top_name], top_name)


def _wrap_builder() -> None:
    kit.after(sys.modules["google.protobuf.internal.builder"], "BuildTopDescriptorsAndMessages", _name_classes)


# Classes that were made at run time, as by `GetMessageClass`. They travel by their descriptor.

_CLOUDPICKLES = ("cloudpickle", "joblib.externals.cloudpickle", "pyspark.cloudpickle", "ray.cloudpickle")


def _reduce_class(cls: Any) -> Any:
    with contextlib.suppress(AttributeError):
        found = operator.attrgetter(cls.__qualname__)(sys.modules.get(cls.__module__))
        if found is cls and cls.__module__ != "__main__":
            return cls.__qualname__
    return _message_class, (cls.DESCRIPTOR,)


def _message_class(descriptor: Any) -> Any:
    factories = importlib.import_module("google.protobuf.message_factory")
    if hasattr(factories, "GetMessageClass"):
        return factories.GetMessageClass(descriptor)
    made = getattr(descriptor, "_concrete_class", None)
    return made or factories.MessageFactory(descriptor.file.pool).GetPrototype(descriptor)


def _register_metaclasses() -> None:
    """Picklers ignore a metaclass's methods, so `shims.recipe` doesn't serve for classes."""
    table: dict[type, Any] = copyreg.dispatch_table
    for metaclass in sys.modules["google.protobuf.reflection"].GeneratedProtocolMessageType.__mro__:
        if metaclass not in (type, object) and metaclass not in table:
            enter = functools.partial(table.update, {metaclass: _reduce_class})
            remove = functools.partial(table.pop, metaclass, None)
            kit.change(f"copyreg.dispatch_table[{metaclass.__name__}]", enter, remove)


def _needs_descriptor(cls: type) -> bool:
    return copyreg.dispatch_table.get(type(cls)) is _reduce_class and type(_reduce_class(cls)) is not str


# dill and cloudpickle don't ask that table. They copy such a class by its bases and members, which protobuf rejects.


def _wrap_dill() -> None:
    @kit.around(sys.modules["dill._dill"], "save_type")
    def save_type(original: Any, pickler: Any, obj: type, *args: Any, **kwargs: Any) -> Any:
        if _needs_descriptor(obj):
            return pickler.save_reduce(*_reduce_class(obj), obj=obj)
        return original(pickler, obj, *args, **kwargs)


def _wrap_cloudpickle(name: str) -> None:
    if "_dynamic_class_reduce" in vars(sys.modules[name]):

        @kit.around(sys.modules[name], "_dynamic_class_reduce")
        def _dynamic_class_reduce(original: Any, cls: type) -> Any:
            if _needs_descriptor(cls):
                return _reduce_class(cls)
            return original(cls)


# Descriptors. A file counts by its schema. Any other descriptor is looked up, by its name, in its file or its parent.

# The pools, other than the default one, that have been pickled or loaded. Each has a random name that travels with it,
# so that a message which comes back from a worker is of the class that was sent.
_pools: dict[str, Any] = {}


def _name_of(pool: Any) -> str | None:
    if pool is importlib.import_module("google.protobuf.descriptor_pool").Default():
        return None
    for name, known in list(_pools.items()):
        if known is pool:
            return name
    name = os.urandom(16).hex()
    _pools[name] = pool
    return name


def _generated_module(file: Any) -> str | None:
    for name, module in list(sys.modules.items()):
        if name.endswith("_pb2") and getattr(module, "DESCRIPTOR", None) is file:
            return name
    return None


def _reduce_file(file: Any) -> Any:
    return _file, (_generated_module(file), _name_of(file.pool), file.name, file.serialized_pb, list(file.dependencies))


def _file(module: str | None, pool_name: str | None, name: str, schema: bytes, dependencies: list[Any]) -> Any:
    """The ``dependencies`` have added themselves to the pool by being loaded."""
    if module is not None:
        with contextlib.suppress(ImportError):
            return importlib.import_module(module).DESCRIPTOR  # by its name, as the module's classes travel
    pools = importlib.import_module("google.protobuf.descriptor_pool")
    pool = pools.Default() if pool_name is None else _pools.setdefault(pool_name, pools.DescriptorPool())
    with contextlib.suppress(KeyError):
        if pool.FindFileByName(name).serialized_pb == schema:
            return pool.FindFileByName(name)
    pool.AddSerializedFile(schema)  # which raises if the pool has another schema under this name
    return pool.FindFileByName(name)


def _identity_of_file(file: Any) -> Any:
    return {"schema": file.serialized_pb, "dependencies": list(file.dependencies)}


def _place(descriptor: Any, kind: str) -> tuple[Any, str]:
    """The descriptor that lists this one, and the attribute that does."""
    if kind == "EnumValueDescriptor":
        return descriptor.type, "values_by_name"
    if kind == "ServiceDescriptor":
        return descriptor.file, "services_by_name"
    if kind == "MethodDescriptor":
        return descriptor.containing_service, "methods_by_name"
    if kind == "OneofDescriptor":
        return descriptor.containing_type, "oneofs_by_name"
    if kind == "EnumDescriptor":
        return descriptor.containing_type or descriptor.file, "enum_types_by_name"
    if kind == "FieldDescriptor" and descriptor.is_extension:
        return descriptor.extension_scope or descriptor.file, "extensions_by_name"
    if kind == "FieldDescriptor":
        return descriptor.containing_type, "fields_by_name"
    if descriptor.containing_type is None:
        return descriptor.file, "message_types_by_name"
    return descriptor.containing_type, "nested_types_by_name"


def _reduce_part(descriptor: Any) -> Any:
    return _part, (*_place(descriptor, type(descriptor).__name__), descriptor.name)


def _part(parent: Any, listing: str, name: str) -> Any:
    return getattr(parent, listing)[name]


def _reduce_enum(enum: Any) -> Any:
    return type(enum), (enum.DESCRIPTOR,)


def _declare_descriptors() -> None:
    def real(name: str) -> Any:
        cls = getattr(sys.modules["google.protobuf.descriptor"], name)
        return getattr(cls, "_C_DESCRIPTOR_CLASS", cls)

    shims.recipe(real("FileDescriptor"))(_reduce_file)
    shims.identity(real("FileDescriptor"))(_identity_of_file)
    for kind in ("", "Field", "Oneof", "Enum", "EnumValue", "Service", "Method"):
        shims.recipe(real(f"{kind}Descriptor"))(_reduce_part)


kit.when_imported("google.protobuf.descriptor", _declare_descriptors)
shims.recipe("google.protobuf.internal.enum_type_wrapper:EnumTypeWrapper")(_reduce_enum)


def sample() -> Any:
    return importlib.import_module("google.protobuf.wrappers_pb2").Int32Value.DESCRIPTOR


def install() -> None:
    kit.when_imported("google.protobuf.internal.builder", _wrap_builder)
    kit.when_imported("google.protobuf.reflection", _register_metaclasses)
    kit.when_imported("dill", _wrap_dill)
    for package in _CLOUDPICKLES:
        for name in (f"{package}.cloudpickle", f"{package}.cloudpickle_fast"):
            kit.when_imported(name, functools.partial(_wrap_cloudpickle, name))
