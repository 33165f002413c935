"""faiss: only float indexes pickle, and they lose the settings that their file format lacks, such as max_codes.

It also opens files in C++, where a step's record wouldn't see them.
"""

from __future__ import annotations

from typing import Any, Iterator

import faiss
from xxhash import xxh3_128

import shims
from shims import kit

for _kind in ("index", "index_binary", "VectorTransform", "ProductQuantizer"):
    shims.opens(f"faiss:read_{_kind}", "fname")
    shims.opens(f"faiss:write_{_kind}", "fname", 1, writes=True)

_SCALARS = (bool, int, float, str)
_INTERNAL = ("this", "referenced_objects", "_sp_field_refs")
_STRUCTS = (faiss.VectorTransform, faiss.ProductQuantizer, faiss.ClusteringParameters, faiss.SearchParameters)
# Pointers to a part that has another name too, or to helpers that the index doesn't own and that may have been freed.
_SKIPPED = {"aq", "fine_quantizer", "clustering_index", "assign_index", "assign_index_factory", "icm_encoder_factory"}
_SKIPPED |= {"invlists", "orig_invlists", "lo_codes_invlists"}  # data, which the file format has
# Types that SWIG can't show. Asking for one copies it, leaks the copy, and prints a complaint.
_SKIPPED |= {"hashtable", "instances", "rev_map", "maps", "mt", "rng", "use_visited_hashset", "final_graph"}
_SKIPPED |= {"is_orthonormal", "is_built"}  # follow from the data
_FOR_TRAINING = {"cp", "quantizer_trains_alone", "do_polysemous_training", "polysemous_training", "train_type"}


def _members(cls: type) -> list[str]:
    """The C++ fields that can be set, but for those that say who frees memory and what is printed."""
    found = {name: member for base in cls.__mro__ if _is_faiss(base) for name, member in vars(base).items()}
    names = (name for name, member in found.items() if isinstance(member, property) and member.fset)
    return sorted(name for name in names if name not in ("thisown", "verbose") and not name.startswith("own_"))


def _is_faiss(cls: type) -> bool:
    return getattr(cls, "__module__", "").partition(".")[0] == "faiss"  # some builds' SwigPyObject has no module


def _here(cls: Any) -> Any:
    """Older releases have each class once for each kind of processor, and a pickle may name another's."""
    return getattr(faiss, cls.__name__, cls) if _is_faiss(cls) else cls


def _parts(obj: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """An index and all that it is made of, each with a prefix such as "base_index.quantizer.hnsw."."""
    if isinstance(obj, faiss.Index):
        obj = faiss.downcast_index(obj)
    elif isinstance(obj, faiss.IndexBinary):
        obj = faiss.downcast_IndexBinary(obj)
    elif isinstance(obj, faiss.VectorTransform):
        if obj.is_trained:  # the file format has all that it applies
            return
        obj = faiss.downcast_VectorTransform(obj)
    yield path, obj
    for name, part in _values(obj):
        if name == "chain":
            for position in range(part.size()):
                yield from _parts(part.at(position), f"{path}chain.{position}.")
        elif _is_faiss(type(part)):
            yield from _parts(part, f"{path}{name}.")


def _values(obj: Any) -> list[tuple[str, Any]]:
    return [(name, getattr(obj, name)) for name in _members(type(obj)) if name not in _SKIPPED]


def _settings(index: Any) -> dict[str, Any]:
    values = {path + name: value for path, part in _parts(index) for name, value in _values(part)}
    spent = _FOR_TRAINING if index.is_trained else set()
    return {key: value for key, value in values.items() if type(value) in _SCALARS and spent.isdisjoint(key.split("."))}


@shims.recipe(faiss.Index, unless_getstate=True)
def _reduce_index(index: Any) -> Any:
    added = _added(index)
    if type(index) in (faiss.IndexFlat, faiss.IndexFlatL2, faiss.IndexFlatIP) and not added:  # these have no settings
        return NotImplemented
    try:
        data = faiss.serialize_index(index)
    except RuntimeError:  # faiss reports this in its own way
        return NotImplemented
    kept = _settings(_read_back(faiss.deserialize_index, data))
    settings = _settings(index)
    if not added and all(kept.get(key, value) == value for key, value in settings.items()):
        return NotImplemented
    return _index, (type(index), data, settings, kit.carry(index, added))


@shims.recipe(faiss.IndexBinary, unless_getstate=True)
def _reduce_binary_index(index: Any) -> Any:
    try:
        data = faiss.serialize_index_binary(index)
    except RuntimeError as error:
        raise _unwritable(error) from None
    if isinstance(index, faiss.IndexBinaryIVF):
        _read_back(faiss.deserialize_index_binary, data)
    return _index, (type(index), data, _settings(index), kit.carry(index, _added(index)))


def _read_back(read: Any, data: Any) -> Any:
    try:
        return read(data)
    except RuntimeError:
        raise shims.ShimsError(
            "faiss can't read back what it writes of it, as with lists that are mapped from a file.\n"
            "Read it without IO_FLAG_MMAP, or read it where it is used."
        ) from None


def _index(cls: type, data: Any, settings: dict[str, Any], attributes: dict[str, Any]) -> Any:
    cls = _here(cls)
    deserialize = faiss.deserialize_index_binary if issubclass(cls, faiss.IndexBinary) else faiss.deserialize_index
    read = deserialize(data)
    for path, part in _parts(read):
        for name, value in _values(part):
            if path + name in settings and value != settings[path + name]:
                setattr(part, name, settings[path + name])
                if name == "use_precomputed_table" and part.use_precomputed_table > 0:
                    getattr(part, "precompute_table", bool)()
    return _with(object.__new__(cls), {**kit.carried(attributes), "this": read.this})


@shims.identity(faiss.Index)
@shims.identity(faiss.IndexBinary)
def _index_identity(index: Any) -> Any:
    digest = xxh3_128()
    write = faiss.write_index_binary if isinstance(index, faiss.IndexBinary) else faiss.write_index
    try:
        write(index, faiss.PyCallbackIOWriter(digest.update))  # in pieces: an index can fill most of memory
    except RuntimeError as error:
        raise _unwritable(error) from None
    for _, part in _parts(index):
        lists = getattr(part, "invlists", None)
        if isinstance(lists, faiss.InvertedLists) and "OnDisk" in type(faiss.downcast_InvertedLists(lists)).__name__:
            for number in filter(lists.list_size, range(lists.nlist)):  # of these, the format has only a file's name
                size = lists.list_size(number)
                digest.update(faiss.rev_swig_ptr(lists.get_ids(number), size))
                digest.update(faiss.rev_swig_ptr(lists.get_codes(number), size * lists.code_size))
    settings = {f"index.{key}": value for key, value in _settings(index).items()}
    return {**kit.attributes(index, _INTERNAL), **settings, "index.<content>": digest.hexdigest()}


def _unwritable(error: RuntimeError) -> shims.ShimsError:
    reason = str(error).rpartition(": ")[2]
    return shims.ShimsError(f"faiss can't write it ({reason}). Use its shards, or faiss.index_gpu_to_cpu() of it.")


@shims.recipe(faiss.VectorTransform, unless_getstate=True)
@shims.recipe(faiss.ProductQuantizer, unless_getstate=True)
@shims.recipe(faiss.ClusteringParameters, unless_getstate=True)
@shims.recipe(faiss.ProgressiveDimIndexFactory, unless_getstate=True)
@shims.recipe(faiss.SearchParameters, unless_getstate=True)
def _reduce_struct(obj: Any) -> Any:
    """Field by field: the file format would turn an OPQMatrix into a LinearTransform, and drop training options."""
    cls = type(obj)
    if isinstance(obj, faiss.VectorTransform) and _is_faiss(cls):  # index.chain.at(0) comes as the base class
        obj = faiss.downcast_VectorTransform(obj)
        cls = type(obj)
    return _struct, (cls, {name: _field(obj, name) for name in _members(cls)}, _added(obj))


def _field(obj: Any, name: str) -> Any:
    value = getattr(obj, name)
    if isinstance(value, faiss.SearchParameters):  # the pointer has lost its subclass; faiss keeps the object too
        value = getattr(obj, "_sp_field_refs", {}).get(name, NotImplemented)
    if value is None or isinstance(value, (*_SCALARS, *_STRUCTS)):
        return value
    if type(value).__name__.endswith("Vector") and name != "iteration_stats":
        return faiss.vector_to_array(value)
    raise shims.ShimsError(f"its {name} can't be read. Set that where the object is used.")


def _struct(cls: type, fields: dict[str, Any], attributes: dict[str, Any]) -> Any:
    cls = _here(cls)
    obj = kit.construct(cls, next(filter(_is_faiss, cls.__mro__)))
    for name, value in fields.items():
        if hasattr(value, "dtype"):
            faiss.copy_array_to_vector(value, getattr(obj, name))
        elif value is not None:
            setattr(obj, name, value)
    return _with(obj, attributes)


def _added(obj: Any) -> dict[str, Any]:
    return {**kit.attributes(obj, _INTERNAL), **kit.slots(obj)}


def _with(obj: Any, attributes: dict[str, Any]) -> Any:
    for name, value in attributes.items():
        object.__setattr__(obj, name, value)  # faiss's own refuses names that it doesn't know
    return obj


@shims.identity(faiss.Kmeans)
def _kmeans_identity(kmeans: Any) -> Any:
    fields = kit.attributes(kmeans)
    if type(fields.get("index")) in (faiss.IndexFlatL2, faiss.IndexFlatIP):
        fields.update({"flat.metric": kmeans.index.metric_type, "flat.index": fields.pop("index")})
    return fields


shims.noise(faiss.Kmeans, "assign() refills it from the centroids", "flat.index")
shims.noise(faiss.Kmeans, "holds the time that training took", "iteration_stats")


def sample() -> Any:
    import numpy

    index = faiss.IndexBinaryFlat(8)
    index.add(numpy.arange(4, dtype="uint8").reshape(4, 1))
    return index
