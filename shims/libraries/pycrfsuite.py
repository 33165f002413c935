"""python-crfsuite: a Tagger is a handle on a model, and forgets which."""

from __future__ import annotations

import os
from typing import Any

import pycrfsuite

import shims

from . import _handles

_Native: Any = pycrfsuite.Tagger


@shims.stand_in
class Tagger(pycrfsuite.Tagger):
    _model: shims.File | shims.ShimsError | bytes | None = None
    _sequence: Any = None  # what probability(), marginal() and a bare tag() work on
    _is_left_over = False  # whether it came from tag(xseq) rather than set(xseq)

    def open(self, name: Any) -> Any:
        file = _handles.remember(name)
        closing = _Native.open(self, os.fspath(name) if isinstance(name, shims.File) else name)
        self._model, self._sequence = file, None
        return closing

    def open_inmemory(self, value: bytes) -> Any:
        closing = _Native.open_inmemory(self, value)
        self._model, self._sequence = value, None
        return closing

    def close(self) -> None:
        _Native.close(self)
        self._model = self._sequence = None

    def set(self, xseq: Any) -> None:
        is_frozen = isinstance(xseq, pycrfsuite.ItemSequence)
        items = xseq if is_frozen else list(xseq)
        _Native.set(self, items)
        self._sequence = items if is_frozen else [dict(i) if isinstance(i, dict) else list(i) for i in items]
        self._is_left_over = False

    def tag(self, xseq: Any = None) -> Any:
        labels = _Native.tag(self, xseq)  # calls set()
        if xseq is not None:
            self._is_left_over = True
        return labels

    def _rewind(self, start: dict[str, Any]) -> None:
        """Forget what a task tagged, so that a worker can give it to the next one."""
        if self._model is start["_model"]:
            _Native.set(self, start["_sequence"] or [])
            self._sequence, self._is_left_over = start["_sequence"], start["_is_left_over"]


@shims.recipe(Tagger)
def _reduce(tagger: Tagger) -> Any:
    model = None if tagger._model is None else _handles.require(tagger._model)
    sequence = tagger._sequence.items() if isinstance(tagger._sequence, pycrfsuite.ItemSequence) else tagger._sequence
    return _tagger, (model, sequence, tagger._is_left_over)


def _tagger(model: shims.File | bytes | None, sequence: Any, is_left_over: bool) -> Tagger:
    tagger = Tagger()
    if isinstance(model, bytes):
        tagger.open_inmemory(model)
    elif model is not None:
        tagger.open(model)
    if sequence is not None:
        tagger.set(sequence)
    tagger._is_left_over = is_left_over
    return tagger


@shims.identity(Tagger)
def _identity(tagger: Tagger) -> Any:
    model, sequence, is_left_over = _reduce(tagger)[1]
    set_on_purpose, left_over = (None, sequence) if is_left_over else (sequence, None)
    return {"tagger.model": model, "tagger.sequence": set_on_purpose, "tagger.last_tagged": left_over}


shims.noise(Tagger, "the next tag() replaces it", "tagger.last_tagged", unless=("probability", "marginal"))


def sample() -> Any:
    path = os.path.join(_handles.sample_folder(), "sample.crfsuite")
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([["sun"], ["rain"]], ["dry", "wet"])
    trainer.train(path)
    tagger = pycrfsuite.Tagger()
    tagger.open(path)
    return tagger
