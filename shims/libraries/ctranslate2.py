"""CTranslate2: a Generator, a Translator and their kin can't be pickled, and forget their folder and options."""

from __future__ import annotations

import functools
import os
import re
from typing import Any, NamedTuple

import ctranslate2

import shims

from . import _handles

# A pip-installed CTranslate2 always has the extension. A source tree, good for converting models only, has none.
_members = vars(ctranslate2._ext).values() if hasattr(ctranslate2, "_ext") else ()
_KINDS = {cls.__name__: cls for cls in _members if isinstance(cls, type) and hasattr(cls, "compute_type")}


class _Record(NamedTuple):
    kind: str
    path: Any  # as it was given: load_model() reads from there again
    source: shims.File | dict[str, bytes] | shims.ShimsError
    options: dict[str, Any]


_records: _handles.Records[_Record] = _handles.Records()


def _arguments(model: Any) -> tuple[Any, ...]:
    kind, path, source, options = _handles.require(_records.get(model))
    if options.get("tensor_parallel"):
        raise shims.ShimsError("it is one part of a tensor-parallel model. Create it in each process instead.")
    is_loaded = getattr(model, "model_is_loaded", True)
    return type(model), kind, _handles.require(source if is_loaded else _reloaded(path, source)), options, is_loaded


def _reloaded(path: Any, source: Any) -> Any:
    """The source of an unloaded model, which may come back from memory or from its folder."""
    if not isinstance(source, shims.File):
        return source
    try:
        if _handles.require(_handles.remember(path, folder=True)).checksum == source.checksum:
            return source
    except shims.ShimsError:  # it has gone, or a large file changed before it was read
        pass
    return shims.ShimsError(f"{source.path} changed, so what load_model() brings back is unknown. Create it anew.")


def _reduce(model: Any) -> Any:
    if _handles.pickles_itself(model, "ctranslate2"):
        return NotImplemented
    return _model, _arguments(model), _handles.state(model)


def _model(
    cls: type, kind: str, source: shims.File | dict[str, bytes], options: dict[str, Any], is_loaded: bool
) -> Any:
    if isinstance(source, dict):
        model = _handles.construct(cls, _KINDS[kind], "model", files=source, **options)
    else:
        model = _handles.construct(cls, _KINDS[kind], os.fspath(source), **options)
    if not is_loaded:
        model.unload_model()
    return model


def _identity(model: Any) -> Any:
    _, _, source, options, is_loaded = _arguments(model)
    fields = {f"options.{name}": value for name, value in options.items()}
    return {**_handles.attributes(model), **fields, "model.source": source, "model.is_loaded": is_loaded}


for _cls in _KINDS.values():
    shims.recipe(_cls)(_reduce)
    shims.identity(_cls)(_identity)
    shims.noise(_cls, "every rank of a job must reach one key", "options.device_index")
    shims.noise(_cls, "how many batches run or wait at once", "options.inter_threads", "options.max_queued_batches")


def install() -> None:
    for cls in _KINDS.values():
        _record_init(cls)
        if hasattr(cls, "load_model"):
            _check_reloads(cls)
        for name, member in list(vars(cls).items()):
            if type(member).__name__ == "instancemethod" and not name.startswith("_"):
                _give_name(cls, name)


def _give_name(cls: Any, name: str) -> None:
    """dill and cloudpickle pickle a bound method by its function, which pybind11 leaves with no name to find it by."""
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs)

    method.__qualname__ = f"{cls.__name__}.{name}"
    setattr(cls, name, method)


def _record_init(cls: Any) -> None:
    original = cls.__init__
    names = re.findall(r"(\w+): ", original.__doc__.partition("\n")[0])[1:]  # pybind11 gives no other signature

    @functools.wraps(original)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if args and isinstance(args[0], shims.File):
            args = (os.fspath(args[0]), *args[1:])
        if isinstance(kwargs.get("files"), dict):  # a file object can be read only once
            kwargs["files"] = {name: f.read() if hasattr(f, "read") else f for name, f in kwargs["files"].items()}
        options = {**dict(zip(names, args)), **kwargs}
        path, files = options.pop("model_path", None), options.pop("files", None)
        # A mistaken path could be any large tree, so only a folder that is plainly a model is read beforehand.
        is_model = files is None and isinstance(path, str) and ctranslate2.contains_model(path)
        folder = _handles.remember(path, folder=True) if is_model else None
        original(self, *args, **kwargs)
        source = dict(sorted(files.items())) if files is not None else folder or _handles.remember(path, folder=True)
        options.update(device=self.device, compute_type=self.compute_type)  # what "auto" and "default" came to
        _records.set(self, _Record(cls.__name__, path, source, options))

    cls.__init__ = __init__


def _check_reloads(cls: Any) -> None:
    original = cls.load_model

    @functools.wraps(original)
    def load_model(self: Any, *args: Any, **kwargs: Any) -> None:
        record = None if self.model_is_loaded else _records.get(self)
        original(self, *args, **kwargs)
        if record is not None:
            _records.set(self, record._replace(source=_reloaded(record.path, record.source)))

    load_model.__qualname__ = f"{cls.__name__}.load_model"
    cls.load_model = load_model
