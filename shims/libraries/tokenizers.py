"""tokenizers: the pickle forgets `encode_special_tokens` and sampling settings, and fails on Python parts.

Of several tokens that share an id it keeps one, at random. Version 1 has none of these faults, and drops only the
attributes that were added to a Tokenizer.

The library pickles a tokenizer as JSON. This shim splits a tokenizer into that JSON and the *settings* that the JSON
lacks (see `_split`). A key has both, and a copy is loaded from the first and then given the second.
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
_UNSAVED = ("encode_special_tokens", "model.alpha", "model.nbest_size")  # settings that the JSON lacks
_MENDED = b" "  # put before JSON to which we have added tokens, so that the library's own pickle won't do
# For each kind of part that can be written in Python, a call that makes Rust call the Python object.
_CALLS: dict[type, Callable[[Any], Any]] = {
    normalizers.Normalizer: lambda part: part.normalize_str("a"),
    pre_tokenizers.PreTokenizer: lambda part: part.pre_tokenize_str("a"),
    decoders.Decoder: lambda part: part.decode(["a"]),
}
_CUSTOM_METHODS = ("normalize", "pre_tokenize", "decode", "decode_chain")  # what Rust calls on such an object


shims.opens("tokenizers:Tokenizer.from_file", "path")


def fields(tokenizer: Any) -> dict[str, Any]:
    """A Tokenizer's identity. The shim of transformers uses it for a tokenizer's backend."""
    saved, settings = _split(tokenizer)
    # The JSON starts with truncation and padding, which each call through transformers sets anew. That head is parsed
    # into fields, which can be noise. The large rest is hashed without being parsed or copied.
    head_size = saved.index(b'"added_tokens":')
    head = json.loads(saved[:head_size] + b'"": null}')
    added = {
        name: value.__qualname__ if _is_from_transformers(value) else value
        for name, value in kit.attributes(tokenizer).items()
    }
    return {**head, "<json>": memoryview(saved)[head_size:], **settings, **added}


def _reduce(tokenizer: Any) -> Any:
    added = {name: value for name, value in kit.attributes(tokenizer).items() if not _is_from_transformers(value)}
    saved, settings = _split(tokenizer)
    if not settings and not added and not saved.startswith(_MENDED):
        return NotImplemented
    return _tokenizer, (saved, {**settings, **kit.carry(tokenizer, added)})


def _is_from_transformers(value: Any) -> bool:
    """Whether the value is a method that transformers put on its backend, as for CLIP. Its shim puts that back."""
    return type(value) is FunctionType and str(value.__globals__.get("__name__")).startswith("transformers.")


def _tokenizer(saved: bytes, settings: dict[str, Any]) -> Any:
    tokenizer = Tokenizer.from_buffer(saved)
    for name, value in kit.carried(settings).items():
        owner, _, attribute = name.rpartition(".")
        setattr(tokenizer.model if owner else tokenizer, attribute, value)
    return tokenizer


def _unsaved(tokenizer: Any) -> dict[str, Any]:
    """The settings in `_UNSAVED` that this version has, and that are switched on."""
    settings = {}
    for name in _UNSAVED:
        owner, _, attribute = name.rpartition(".")
        value = getattr(tokenizer.model if owner else tokenizer, attribute, None)
        if value is not None and value is not False:
            settings[name] = value
    return settings


def _python_parts(tokenizer: Any) -> dict[str, Any]:
    return {name: part for name in _PARTS if (part := getattr(tokenizer, name)) is not None and _saved(part) is None}


def _saved(part: Any) -> bytes | None:
    """The library's JSON for a tokenizer or a part. None if it can't write that, as for a part written in Python."""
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
    saved = _saved_without(python_parts, tokenizer)
    return _with_every_token(saved, tokenizer), {**python_parts, **_unsaved(tokenizer)}


def _saved_without(python_parts: dict[str, Any], tokenizer: Any) -> bytes:
    """The JSON of a twin of the tokenizer that has all but these parts."""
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
    saved: bytes = twin.__getstate__()
    return saved.replace(b'"added_tokens":[]', b'"added_tokens":' + json.dumps(added).encode(), 1)


def _with_every_token(saved: bytes, tokenizer: Any) -> bytes:
    """The JSON with its whole vocabulary. The library writes one token for each id, and so loses any that share one."""
    start = saved.find(b'"vocab":{', saved.find(b'"model":{"type":'))
    if start < 0:  # a Unigram model has a list
        return saved
    merges = -1
    end = len(saved) - len(b"}}")
    if not saved.endswith(b"}}}"):  # the vocabulary is not the last field of the model
        merges = saved.find(b'},"merges":[', start)
        closing_brace = merges if merges >= 0 else saved.find(b'},"unk_token":', start)
        if closing_brace >= 0:
            end = closing_brace + 1
    # Counting takes far less time than parsing. Without escapes, each token has two quotes, as has the word "vocab".
    quotes = saved.count(b'"', start, end) - _escaped_quotes(saved, start, end)
    if quotes // 2 - 1 >= tokenizer.get_vocab_size(with_added_tokens=False):
        return saved
    if merges >= 0:
        raise shims.ShimsError("some of its tokens share an id, so its merges can't be read. Give each its own id.")
    vocabulary = json.dumps(tokenizer.get_vocab(with_added_tokens=False), sort_keys=True).encode()
    return _MENDED + saved[:start] + b'"vocab":' + vocabulary + saved[end:]


def _escaped_quotes(saved: bytes, start: int, end: int) -> int:
    """How many quotes in a range of JSON are inside its strings. Backslashes are rare, and `find` is quick."""
    count = 0
    while (backslash := saved.find(b"\\", start, end)) >= 0:
        count += saved.startswith(b'"', backslash + 1)
        start = backslash + 2  # the escaped character may be a backslash
    return count


def _reduce_part(part: Any) -> Any:
    """A normalizer, pre-tokenizer or decoder that is written in Python, or a sequence that holds such a one."""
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
    """The Python object behind a custom part.

    Rust gives no way to get at the object. So this starts a call of the part, and a tracer stops the call before the
    first line of the object's method runs, and takes its ``self``. A wrapper around `custom` would need no tracer, but
    would slow every call, and miss parts made before activation.
    """
    import inspect  # takes longer than importing tokenizers

    caught: list[Any] = []

    def stop(frame: Any, event: str, arg: Any) -> Any:
        if frame.f_code.co_name == "<lambda>" and frame.f_globals is globals():  # the one from `_CALLS`
            return None
        call = inspect.getargvalues(frame)
        if call.args:
            first_argument = call.locals[call.args[0]]
        else:  # a method that takes only *args
            first_argument = next(iter(call.locals.get(call.varargs or "", ())), None)
        methods = (getattr(first_argument, name, None) for name in _CUSTOM_METHODS)
        if not any(inspect.ismethod(method) and method.__func__.__code__ is frame.f_code for method in methods):
            return None
        caught.append(first_argument)
        raise shims.ShimsError

    tracer = sys.gettrace()
    sys.settrace(stop)
    try:
        _CALLS[type(part)](part)
    except Exception:  # the error that `stop` raised, which the library wraps in one of its own
        pass
    finally:
        sys.settrace(tracer)
    if not caught:
        raise shims.ShimsError("its custom step isn't a method of a Python object. Wrap it in a class of your own.")
    return caught[0]


def _model(model: Any) -> dict[str, Any]:
    saved, settings = _split(Tokenizer(model))
    return {"<json>": saved, **settings}


def _reduce_model(model: Any) -> Any:
    saved, settings = _split(Tokenizer(model))
    if not settings and not saved.startswith(_MENDED):
        return NotImplemented
    return _model_of, (saved, settings)


def _model_of(saved: bytes, settings: dict[str, Any]) -> Any:
    return _tokenizer(saved, settings).model


def _reduce_with_attributes(tokenizer: Any) -> Any:
    if not vars(tokenizer):
        return NotImplemented
    return kit.with_attributes, (*tokenizer.__reduce__(), vars(tokenizer))


if hasattr(Tokenizer, "compile"):  # version 1
    shims.recipe(Tokenizer)(_reduce_with_attributes)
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
