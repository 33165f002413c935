import importlib

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs
from .servers import assert_all_differ

pytestmark = needs("google")
active = activated("protobuf")
STORED = {
    "field": ("known('wrappers').Int32Value.DESCRIPTOR.fields[0]", "x.full_name"),
    "made": ("made()", "x(size=3).SerializeToString()"),
}
SCHEMA = """
    name: "shop.proto" package: "shop" dependency: "google/protobuf/wrappers.proto"
    message_type {
        name: "Item"
        field { name: "size" number: %d type: TYPE_INT32 label: LABEL_OPTIONAL oneof_index: 0 }
        field { name: "stock" number: 9 type: TYPE_MESSAGE type_name: ".google.protobuf.Int32Value" }
        oneof_decl { name: "measure" }
        nested_type { name: "Part" }
        enum_type { name: "Colour" value { name: "RED" number: 0 } }
        extension_range { start: 100 end: 200 }
    }
    extension { name: "note" number: 100 type: TYPE_STRING label: LABEL_OPTIONAL extendee: ".shop.Item" }
    service { name: "Till" method { name: "Pay" input_type: ".shop.Item" output_type: ".shop.Item" } }
"""


def known(name):
    return importlib.import_module(f"google.protobuf.{name}_pb2")


def schema(number=1):
    from google.protobuf import text_format

    return text_format.Parse(SCHEMA % number, known("descriptor").FileDescriptorProto()).SerializeToString()


def made(number=1):
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(known("wrappers").DESCRIPTOR.serialized_pb)
    pool.AddSerializedFile(schema(number))
    make = getattr(message_factory, "GetMessageClass", None) or message_factory.MessageFactory(pool).GetPrototype
    return make(pool.FindMessageTypeByName("shop.Item"))


def with_map():
    struct = known("struct").Struct()
    struct.update(dict.fromkeys("abcdefgh", 1))
    return struct


def show(obj):
    from google.protobuf import text_format

    if hasattr(obj, "full_name"):
        return obj.full_name
    if hasattr(obj, "Name"):
        return obj.items()
    message = obj.FromString(b"\x08\x05") if isinstance(obj, type) else obj
    return text_format.MessageToString(message)


def test_classes_descriptors_and_messages_have_one_key_and_travel():
    others = [
        lambda: made(2),
        lambda: made()(size=1),
        lambda: made(2)(),
        lambda: made()(),
        lambda: made().DESCRIPTOR,
        lambda: made(2).DESCRIPTOR,
        lambda: known("wrappers").Int32Value,
        lambda: known("wrappers").Int32Value.DESCRIPTOR,
        lambda: known("descriptor").FieldDescriptorProto.Type,
        with_map,
    ]
    check(made, use=show, different=others)


def test_each_kind_of_descriptor_comes_back_as_itself(active):
    cls = made()
    item = cls.DESCRIPTOR
    service = item.file.services_by_name["Till"]
    parts = [item, item.file, *item.fields, *item.oneofs, *item.nested_types, *item.enum_types, service]
    parts += [*item.enum_types[0].values, *service.methods, item.file.extensions_by_name["note"], cls]
    assert_all_differ(*parts)
    assert copied(parts) == parts
    assert shims.fingerprint(with_map()) == shims.fingerprint(copied(with_map()))


def test_a_module_in_a_package_that_protoc_did_not_know_of(project):
    module = f"""
        from google.protobuf import descriptor_pool, wrappers_pb2
        from google.protobuf.internal import builder
        DESCRIPTOR = descriptor_pool.Default().AddSerializedFile({schema()!r})
        builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
        builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, "shop_pb2", globals())
    """
    project.write("api/shop_pb2.py", module)
    dump = """
        import cloudpickle, pickle, sys
        if sys.argv[1:]:
            import shims.auto
        from api.shop_pb2 import Item

        def reader(cls, descriptor):
            return lambda data: [cls.FromString(data).size, descriptor is cls.DESCRIPTOR]

        plain = pickle.dumps([Item(size=4), Item.Part])
        function = reader(Item, Item.DESCRIPTOR)
        pickled = cloudpickle.dumps(function)
        open("job", "wb").write(pickle.dumps([plain, pickled, shims.fingerprint(function)]))
    """
    assert "PicklingError" in project.python(project.write("dump.py", dump), status=1).stderr
    project.python("dump.py", "with")
    load = """
        import json, pickle, shims
        plain, pickled, key = pickle.load(open("job", "rb"))
        function, (item, part) = pickle.loads(pickled), pickle.loads(plain)
        print(json.dumps([*function(item.SerializeToString()), part is item.Part, shims.fingerprint(function) == key]))
    """
    assert project.run(load) == [4, True, True, True]
