"""CTranslate2: a Generator, a Translator and their kin can't be pickled, and forget their folder and options."""

from __future__ import annotations

import os
from typing import Any

import ctranslate2

import shims
from shims import kit

# A pip-installed CTranslate2 always has the extension. A source tree, good for converting models only, has none.
_members = vars(ctranslate2._ext).values() if hasattr(ctranslate2, "_ext") else ()
_classes = [cls for cls in _members if isinstance(cls, type) and hasattr(cls, "num_queued_batches")]
_KINDS = {cls.__name__: shims.recorded(cls) for cls in _classes}


def _load(model: Any, given: dict[str, Any]) -> None:
    if given.get("tensor_parallel"):
        raise shims.ShimsError("it is one part of a tensor-parallel model. Create it in each process instead.")
    if given.get("files") is not None:  # a file object can be read only once
        given["files"] = {name: f.read() if hasattr(f, "read") else f for name, f in sorted(given["files"].items())}
    elif ctranslate2.contains_model(os.fspath(given["model_path"])):  # a mistaken path could be any large tree
        given["model_path"] = kit.require(kit.remember(given["model_path"], folder=True))


def _settle(model: Any, given: dict[str, Any]) -> None:
    """What "auto" and "default" came to."""
    given.update({name: getattr(model, name) for name in ("device", "compute_type") if hasattr(model, name)})


def _made(model: Any) -> tuple[str, Any, dict[str, Any]]:
    kind = next(name for name, models in _KINDS.items() if isinstance(model, models.cls))
    options = _KINDS[kind].arguments(model)
    path, files = options.pop("model_path"), options.pop("files", None)
    return kind, files or path, options


def _is_unchanged(folder: shims.File) -> bool:
    return shims.File(folder.path).checksum == folder.checksum


def _reload(model: Any, given: object = None) -> Any:
    """An unloaded model may come back from memory or from its folder, so the two must be the same."""
    source = None if getattr(model, "model_is_loaded", True) else _made(model)[1]
    if isinstance(source, shims.File) and kit.attempt(lambda: _is_unchanged(source)) is not True:
        raise shims.ShimsError(f"{source.path} changed, so what load_model() brings back is unknown. Create it anew.")
    return NotImplemented


def _arguments(model: Any) -> tuple[Any, ...]:
    _reload(model)
    kind, source, options = _made(model)
    return type(model), kind, source, options, getattr(model, "model_is_loaded", True)


def _reduce(model: Any) -> Any:
    return _model, _arguments(model), kit.state(model)


def _model(cls: type, kind: str, source: Any, options: dict[str, Any], is_loaded: bool) -> Any:
    if isinstance(source, dict):
        model = kit.construct(cls, _KINDS[kind].cls, "model", files=source, **options)
    else:
        model = kit.construct(cls, _KINDS[kind].cls, os.fspath(source), **options)
    if not is_loaded:
        model.unload_model()
    return model


def _identity(model: Any) -> Any:
    _, _, source, options, is_loaded = _arguments(model)
    fields = {f"options.{name}": value for name, value in options.items()}
    if not hasattr(type(model), "compute_type"):  # an older release doesn't tell which of these it chose
        fields["model.compute_types"] = sorted(ctranslate2.get_supported_compute_types(model.device))
    return {**kit.attributes(model), **fields, "model.source": source, "model.is_loaded": is_loaded}


for models in _KINDS.values():
    models.starts("__init__", prepare=_load, after=_settle)
    models.adds("load_model", prepare=_reload)
    models.reads("unload_model", "align", "detect_language", "encode", "encode_reference", "forward_batch")
    models.reads("generate", "generate_batch", "generate_iterable", "generate_tokens", "async_generate_tokens")
    models.reads("score_batch", "score_file", "score_iterable")
    models.reads("translate_batch", "translate_file", "translate_iterable")
    shims.recipe(models.cls, unless_getstate=True)(_reduce)
    shims.identity(models.cls)(_identity)
    shims.noise(models.cls, "every rank of a job must reach one key", "options.device_index")
    shims.noise(models.cls, "how many batches run or wait", "options.inter_threads", "options.max_queued_batches")
