"""zstandard: compressors, decompressors and dictionaries forget their options, and none of its objects pickle.

Each call on a compressor or decompressor starts afresh, so its options are all its state. They are made once for each
row, so their constructors only keep their arguments, at a fraction of what `shims.recorded` costs.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

import zstandard

import shims
from shims import kit

Dictionary, Parameters = zstandard.ZstdCompressionDict, zstandard.ZstdCompressionParameters
# What a constructor or method calls its leading arguments.
_NAMES = {
    "ZstdCompressor": (
        *("level", "dict_data", "compression_params", "write_checksum", "write_content_size", "write_dict_id"),
        "threads",
    ),
    "ZstdDecompressor": ("dict_data", "max_window_size", "format"),
    "ZstdCompressionDict": ("data", "dict_type"),
    "precompute_compress": ("level", "compression_params"),
}
_KINDS = ("ZstdCompressor", "ZstdDecompressor", "ZstdCompressionDict", "ZstdCompressionParameters")
# What the cffi backend's constructors set.
_CFFI = "_cctx _dctx _params _dict_data _max_window_size _format _data _dict_type _cdict _ddict k d"
_INTERNAL = _CFFI.split() if zstandard.backend == "cffi" else []

# A constructor's arguments and keywords, and how its dictionary was precomputed then.
_made: kit.Records[tuple[Any, ...]] = kit.Records()
# The same by address, which is cheaper, where that holds no dictionary. The next object there writes over it.
_made_at: dict[int, tuple[Any, ...]] = kit.tracked({})


def _named(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    if len(args) > len(_NAMES[name]):
        raise shims.ShimsError(f"{name} was given arguments that its shim doesn't know. Pass them by name.")
    return dict(sorted({**dict(zip(_NAMES[name], args)), **kwargs}.items()))


def _arguments(obj: Any) -> tuple[Any, ...]:
    kind = next(name for name in _KINDS if isinstance(obj, getattr(zstandard, name)))
    if isinstance(obj, Parameters):  # it can't be changed, and shows all that it holds
        names = [name for name, member in vars(Parameters).items() if inspect.isdatadescriptor(member)]
        return type(obj), kind, {name: getattr(obj, name) for name in sorted(names) if name[0] != "_"}, None
    by_address = None if isinstance(obj, Dictionary) else _made_at.get(id(obj))
    args, kwargs, precomputed = kit.require(by_address or _made.get(obj))
    options = _named(kind, args, kwargs)
    if isinstance(obj, Dictionary):
        return type(obj), kind, dict(sorted({**options, "data": obj.as_bytes()}.items())), precomputed
    dictionary = options.get("dict_data")
    if kind == "ZstdCompressor" and dictionary is not None and _precomputed(dictionary) != precomputed:
        raise shims.ShimsError("its dictionary was precomputed after it was made. Call precompute_compress first.")
    return type(obj), kind, options, None


def _precomputed(dictionary: Any) -> Any:
    return (_made.get(dictionary) or (None,))[-1]


def _reduce(obj: Any) -> Any:
    return kit.recipe_with_state(obj, _build, _arguments(obj), _INTERNAL)


def _build(cls: type, kind: str, options: dict[str, Any], precomputed: dict[str, Any] | None) -> Any:
    obj = kit.construct(cls, getattr(zstandard, kind), **options)
    if precomputed is not None:
        Dictionary.precompute_compress(obj, **precomputed)
    return obj


for _kind in _KINDS:
    shims.recipe(getattr(zstandard, _kind), unless_getstate=True)(_reduce)


def sample() -> Any:
    return zstandard.ZstdCompressor(level=5)


def _note_arguments(place: int, _: None, obj: Any, /, *args: Any, **kwargs: Any) -> None:
    """``place`` is that of the dictionary among the arguments."""
    dictionary = args[place] if len(args) > place else kwargs.get("dict_data")
    if dictionary is None:
        _made_at[id(obj)] = args, kwargs, None
    else:
        _made_at.pop(id(obj), None)
        _made.set(obj, (args, kwargs, _precomputed(dictionary)))


def _note_dictionary(_: None, dictionary: Any, /, data: Any, *args: Any, **kwargs: Any) -> None:
    _made.set(dictionary, ((None, *args), kwargs, None))  # it has its own copy of the data


def _note_precomputing(_: None, dictionary: Any, /, *args: Any, **kwargs: Any) -> None:
    if made := _made.get(dictionary):
        _made.set(dictionary, (*made[:2], _named("precompute_compress", args, kwargs)))


def _note_training(dictionary: Any, /, *args: Any, **kwargs: Any) -> None:
    _made.set(dictionary, ((), {"dict_type": zstandard.DICT_TYPE_FULLDICT}, None))


def install() -> None:
    for cls in (getattr(zstandard, kind) for kind in _KINDS):
        if cls.__module__ == "zstd":  # before 0.24; pickle finds no such module
            kit.put(cls, "__module__", "zstandard")
    for cls in (zstandard.ZstdCompressor, zstandard.ZstdDecompressor):
        kit.after(cls, "__init__", functools.partial(_note_arguments, _NAMES[cls.__name__].index("dict_data")))
    kit.after(Dictionary, "__init__", _note_dictionary)
    kit.after(Dictionary, "precompute_compress", _note_precomputing)
    kit.after(zstandard, "train_dictionary", _note_training)
