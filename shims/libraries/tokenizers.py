"""tokenizers: the pickle forgets `encode_special_tokens` and sampling settings, and fails on Python parts.

Of several tokens that share an id it keeps one, at random. Version 1 has none of these faults, and drops only the
attributes that were added to a Tokenizer.
"""

from __future__ import annotations

import json
import sys
from types import FunctionType
from typing import Any, Callable

import tokenizers
from tokenizers import Tokenizer, decoders, normalizers, pre_tokenizers

import shims
from shims import kit

_PARTS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
_UNSAVED = ("encode_special_tokens", "model.alpha", "model.nbest_size")
_MENDED = b" "  # starts JSON that has more than the library's own
_CALLS: dict[type, Callable[[Any], Any]] = {
    normalizers.Normalizer: lambda part: part.normalize_str("a"),
    pre_tokenizers.PreTokenizer: lambda part: part.pre_tokenize_str("a"),
    decoders.Decoder: lambda part: part.decode(["a"]),
}


shims.opens("tokenizers:Tokenizer.from_file", "path")


def fields(tokenizer: Any) -> dict[str, Any]:
    saved, settings = _split(tokenizer)
    # The settings that change with each call through transformers come first; the rest is hashed where it lies.
    rest = saved.index(b'"added_tokens":')
    head = json.loads(saved[:rest] + b'"": null}')
    added = {name: v.__qualname__ if _is_theirs(v) else v for name, v in getattr(tokenizer, "__dict__", {}).items()}
    return {**head, "<json>": memoryview(saved)[rest:], **settings, **added}


def _reduce(tokenizer: Any) -> Any:
    added = {name: value for name, value in getattr(tokenizer, "__dict__", {}).items() if not _is_theirs(value)}
    saved, settings = _split(tokenizer)
    if not settings and not added and not saved.startswith(_MENDED):
        return NotImplemented
    return _tokenizer, (saved, {**settings, **kit.carry(tokenizer, added)})


def _is_theirs(value: Any) -> bool:
    """Whether it is a method that transformers put on its backend, as for CLIP. That shim puts it back on a copy."""
    return type(value) is FunctionType and str(value.__globals__.get("__name__")).startswith("transformers.")


def _tokenizer(saved: bytes, settings: dict[str, Any]) -> Any:
    tokenizer = Tokenizer.from_buffer(saved)
    for name, value in kit.carried(settings).items():
        owner, _, attribute = name.rpartition(".")
        setattr(tokenizer.model if owner else tokenizer, attribute, value)
    return tokenizer


def _unsaved(tokenizer: Any) -> dict[str, Any]:
    found = {
        name: getattr(tokenizer.model if "." in name else tokenizer, name.split(".")[-1], None) for name in _UNSAVED
    }
    return {name: value for name, value in found.items() if value is not None and value is not False}


def _python_parts(tokenizer: Any) -> dict[str, Any]:
    return {name: part for name in _PARTS if (part := getattr(tokenizer, name)) is not None and _saved(part) is None}


def _saved(part: Any) -> bytes | None:
    try:
        return bytes(part.__getstate__())
    except Exception:  # it raises no narrower type
        return None


def _split(tokenizer: Any) -> tuple[bytes, dict[str, Any]]:
    """The library's own JSON, and what has to be set on a tokenizer that is loaded from it."""
    saved = _saved(tokenizer)
    if saved is not None:
        return _with_every_token(saved, tokenizer), _unsaved(tokenizer)
    python_parts = _python_parts(tokenizer)
    if not hasattr(tokenizer, "get_added_tokens_decoder"):
        raise shims.ShimsError("it has parts written in Python, and hides its added tokens. Upgrade tokenizers.")
    twin = Tokenizer(tokenizer.model)
    for name in _PARTS:
        if name not in python_parts and getattr(tokenizer, name) is not None:
            setattr(twin, name, getattr(tokenizer, name))
    if tokenizer.truncation:
        twin.enable_truncation(**tokenizer.truncation)
    if tokenizer.padding:
        twin.enable_padding(**tokenizer.padding)
    added = [{"id": key, **token.__getstate__()} for key, token in sorted(tokenizer.get_added_tokens_decoder().items())]
    saved = twin.__getstate__().replace(b'"added_tokens":[]', b'"added_tokens":' + json.dumps(added).encode(), 1)
    return _with_every_token(saved, tokenizer), {**python_parts, **_unsaved(tokenizer)}


def _with_every_token(saved: bytes, tokenizer: Any) -> bytes:
    """The JSON is written id by id. Counting its tokens takes far less time than reading them."""
    start = saved.find(b'"vocab":{', saved.find(b'"model":{"type":'))
    if start < 0:  # a Unigram model has a list
        return saved
    merges = saved.find(b'},"merges":[', start)
    end = max(merges, saved.find(b'},"unk_token":', start)) + 1 or len(saved) - 2
    quotes = saved[start:end].replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"')
    if quotes // 2 - 1 >= tokenizer.get_vocab_size(with_added_tokens=False):
        return saved
    if merges >= 0:
        raise shims.ShimsError("some of its tokens share an id, so its merges can't be read. Give each its own id.")
    vocabulary = json.dumps(tokenizer.get_vocab(with_added_tokens=False), sort_keys=True).encode()
    return _MENDED + saved[:start] + b'"vocab":' + vocabulary + saved[end:]


def _reduce_part(part: Any) -> Any:
    if _saved(part) is not None:
        return NotImplemented
    if type(part) in _CALLS:
        return _custom, (type(part), _python_object(part))
    if not hasattr(part, "__getitem__"):
        raise shims.ShimsError("it has steps written in Python, and hides them. Upgrade tokenizers.")
    return type(part), (list(part),)


def _custom(cls: Any, obj: Any) -> Any:
    return cls.custom(obj)


def _python_object(part: Any) -> Any:
    """Rust gives no way to get at the object, so start a call to it, and stop that before its first line runs.

    A wrapper around `custom` would need no tracer, but would slow every call, and miss steps made before activation.
    """
    import inspect  # takes longer than importing tokenizers

    found: list[Any] = []

    def stop(frame: Any, event: str, arg: Any) -> Any:
        if frame.f_code.co_name == "<lambda>" and frame.f_globals is globals():
            return None
        call = inspect.getargvalues(frame)
        first = call.locals[call.args[0]] if call.args else next(iter(call.locals.get(call.varargs or "", ())), None)
        methods = (getattr(first, name, None) for name in ("normalize", "pre_tokenize", "decode", "decode_chain"))
        if not any(inspect.ismethod(method) and method.__func__.__code__ is frame.f_code for method in methods):
            return None
        found.append(first)
        raise shims.ShimsError

    tracer = sys.gettrace()
    sys.settrace(stop)
    try:
        _CALLS[type(part)](part)
    except Exception:  # ours, in the library's wrapping
        pass
    finally:
        sys.settrace(tracer)
    if not found:
        raise shims.ShimsError("its custom step isn't a method of a Python object. Wrap it in a class of your own.")
    return found[0]


def _model(model: Any) -> dict[str, Any]:
    saved, settings = _split(Tokenizer(model))
    return {"<json>": saved, **settings}


def _reduce_model(model: Any) -> Any:
    saved, settings = _split(Tokenizer(model))
    return (_model_of, (saved, settings)) if settings or saved.startswith(_MENDED) else NotImplemented


def _model_of(saved: bytes, settings: dict[str, Any]) -> Any:
    return _tokenizer(saved, settings).model


def _reduce_editable(tokenizer: Any) -> Any:
    return (kit.with_attributes, (*tokenizer.__reduce__(), vars(tokenizer))) if vars(tokenizer) else NotImplemented


if hasattr(Tokenizer, "compile"):  # version 1
    shims.recipe(Tokenizer)(_reduce_editable)
else:
    shims.identity(Tokenizer)(fields)
    shims.recipe(Tokenizer)(_reduce)
    shims.identity(tokenizers.models.Model)(_model)
    shims.recipe(tokenizers.models.Model)(_reduce_model)
    for _part in _CALLS:
        shims.recipe(_part)(_reduce_part)


def sample() -> Any:
    tokenizer = Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    tokenizer.normalizer = normalizers.NFC()
    return tokenizer
