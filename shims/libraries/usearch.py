"""USearch: the native index can't be pickled. Its file format has all but a few settings and a compiled metric."""

from __future__ import annotations

from typing import Any, Callable

from usearch import compiled

import shims
from shims import kit

kit.expect(compiled.Index, "save_index_to_buffer", "load_index_from_buffer", "change_metric", "copy")

_given: kit.Records[dict[str, Any]] = kit.Records()  # the options that an index doesn't show

for _name in ("Index.load_index_from_path", "Index.view_index_from_path", "Indexes.merge_paths"):
    shims.opens(f"usearch.compiled:{_name}", "path", 1)
shims.opens("usearch.compiled:index_dense_metadata_from_path", "path")
shims.noise("usearch.index:Index", "where it is saved or loaded by default", "path", unless=["save", "load", "view"])

shards = shims.recorded(compiled.Indexes)
shards.adds("merge(index)")
shards.adds("merge_paths(paths)", files="paths", live=True)
shards.reads("search_many")


@shims.recipe(compiled.Index)
def _reduce(index: Any) -> Any:
    given = kit.require(_given.get(index))
    if given.get("metric_pointer"):
        raise shims.ShimsError(
            "its metric is the address of compiled code. Use a built-in metric, or make the index where it is used."
        )
    options = {name: getattr(index, name) for name in ("expansion_add", "expansion_search")}
    options["enable_key_lookups"] = bool(given.get("enable_key_lookups", True))
    if not len(index):  # loading an empty file leaves this at its default
        options["connectivity"] = index.connectivity
    return _index, (index.save_index_to_buffer(None), options)


def _index(data: bytes | bytearray, options: dict[str, Any]) -> Any:
    data = bytes(data)  # older releases write a bytearray, and read only bytes
    header = compiled.index_dense_metadata_from_buffer(data)
    index = compiled.Index(
        ndim=header["dimensions"], dtype=header["kind_scalar"], metric_kind=header["kind_metric"], **options
    )
    index.load_index_from_buffer(data, None)
    return index


def _after(name: str, note: Callable[[Any, Any, dict[str, Any]], object]) -> None:
    def by_name(result: Any, index: Any, /, *args: Any, **kwargs: Any) -> None:
        note(index, result, {"metric_pointer": "unknown"} if args else kwargs)  # the Python class gives all by name

    kit.after(compiled.Index, name, by_name)


def _inherit(heir: Any, index: Any, changes: dict[str, Any]) -> None:
    if (given := _given.get(index)) is not None:
        _given.set(heir, {**given, **changes})


def install() -> None:
    _after("__init__", lambda index, _, given: _given.set(index, given))
    _after("change_metric", lambda index, _, given: _inherit(index, index, given))
    _after("copy", lambda index, copy, _: _inherit(copy, index, {}))


def sample() -> Any:
    import numpy
    from usearch.index import Index

    index = Index(ndim=2)
    index.add(1, numpy.ones(2, "float32"))
    return index
