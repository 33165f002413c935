"""sentencepiece: before 0.2.3 a processor's pickle is only its model, so a copy loses `add_bos` and all other options.

It also opens its model and its training text in C++, where a step's record wouldn't see them.
"""

from __future__ import annotations

import functools
import io
from typing import Any

import sentencepiece

import shims
from shims import kit

_Processor: Any = sentencepiece.SentencePieceProcessor
_LOSES_OPTIONS = type(_Processor().__getstate__()) is bytes
_DEFAULTS = kit.attributes(_Processor(), ("this",))
# Each sets something that can't be read back, and has a second name.
_SETTERS = {"SetEncodeExtraOptions": "set_encode_extra_options", "SetDecodeExtraOptions": "set_decode_extra_options"}

_calls: kit.Records[dict[str, Any]] = kit.Records()


def _changed(processor: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    attributes = kit.attributes(processor, ("this",)).items()
    changed = {name: value for name, value in attributes if name not in _DEFAULTS or _DEFAULTS[name] != value}
    return changed, dict(sorted((_calls.get(processor) or {}).items()))


@shims.recipe(_Processor, unless_getstate=True)
def _reduce(processor: Any) -> Any:
    if not _LOSES_OPTIONS or not any(_changed(processor)):
        return NotImplemented
    attributes, calls = _changed(processor)
    return _processor, (type(processor), processor.__getstate__(), kit.carry(processor, attributes), calls)


def _processor(cls: Any, model: bytes, attributes: dict[str, Any], calls: dict[str, Any]) -> Any:
    processor = kit.construct(cls, _Processor, model_proto=model)
    vars(processor).update(kit.carried(attributes))
    for name, options in calls.items():
        getattr(processor, name)(options)
    return processor


@shims.identity(_Processor)
def _identity(processor: Any) -> Any:
    if not _LOSES_OPTIONS:
        return NotImplemented
    attributes, calls = _changed(processor)
    return {**attributes, "<model>": processor.serialized_model_proto(), "<extra options>": calls}


def sample() -> Any:
    model, options = io.BytesIO(), {"vocab_size": 6, "model_type": "char", "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["ab"]), model_writer=model, **options)
    return _Processor(model_proto=model.getvalue(), add_bos=True)


def _note_call(name: str, _: object, processor: Any, /, extra_option: Any) -> None:
    _calls.set(processor, {**(_calls.get(processor) or {}), name: extra_option})


def install() -> None:
    for name in ("LoadFromFile", "load_from_file"):  # `Load` and the constructor call the first
        shims.opens(f"sentencepiece:SentencePieceProcessor.{name}", "filename", 1)
    shims.opens("sentencepiece:SentencePieceTrainer._Train", "input", 1)  # always given by keyword; `train` calls this
    for name, alias in _SETTERS.items():
        for each in (name, alias):
            if hasattr(_Processor, each):
                kit.after(_Processor, each, functools.partial(_note_call, name))
