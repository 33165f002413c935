"""python-crfsuite: a Tagger is a handle on a model, and forgets which."""

from __future__ import annotations

import os
from typing import Any

import pycrfsuite

import shims
from shims import kit

taggers = shims.recorded(pycrfsuite.Tagger)
taggers.starts("open(name)", files="name", atomic=True)
taggers.starts("open_inmemory(value)", "close", atomic=True)
taggers.sets(
    "set(xseq)", "tag(xseq)", prepare=lambda _, given: given.get("xseq") is None and NotImplemented, atomic=True
)
taggers.reads("labels", "probability", "marginal", "info", "dump")
taggers.rewinds(lambda tagger: tagger.set([]))


@shims.recipe(taggers.cls)
def _reduce(tagger: Any) -> Any:
    calls = taggers.calls(tagger)
    model = next((given.get("name", given.get("value")) for name, given in calls if name.startswith("open")), None)
    last_method, last_arguments = calls[-1] if calls else ("", {})
    sequence = last_arguments.get("xseq")
    if isinstance(sequence, pycrfsuite.ItemSequence):
        sequence = sequence.items()
    if sequence:
        sequence = [dict(item) if isinstance(item, dict) else list(item) for item in sequence]
    return _tagger, (model, sequence, last_method == "tag")


def _tagger(model: shims.File | bytes | None, sequence: Any, is_left_over: bool) -> Any:
    tagger = taggers.cls()
    if isinstance(model, bytes):
        tagger.open_inmemory(model)
    elif model is not None:
        tagger.open(model)
    if sequence is not None:
        give = tagger.tag if is_left_over else tagger.set
        give(sequence)
    return tagger


@shims.identity(taggers.cls)
def _identity(tagger: Any) -> Any:
    model, sequence, is_left_over = _reduce(tagger)[1]
    set_on_purpose, left_over = (None, sequence) if is_left_over else (sequence, None)
    return {"tagger.model": model, "tagger.sequence": set_on_purpose, "tagger.last_tagged": left_over}


shims.noise(taggers.cls, "the next tag() replaces it", "tagger.last_tagged", unless=("probability", "marginal"))


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "m")
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([["sun"], ["rain"]], ["dry", "wet"])
    trainer.train(path)
    tagger = taggers.cls()
    tagger.open(path)
    return tagger
