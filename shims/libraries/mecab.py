"""mecab-python3: a Tagger or Model forgets its options and can't be pickled.

No stand-in will do: the library's ``__init__`` looks its own class up by name, so that name must stay.
"""

from __future__ import annotations

import functools
import shlex
from typing import Any

import MeCab

import shims
from shims import kit

from . import _mecab

_native = MeCab._MeCab
kit.expect(_native.Tagger, "dictionary_info", "theta", "set_theta", "request_type", "set_request_type")
_RECORD = "_shims_record"  # a Setup or the reason why there is none; for a tagger that a model made, that model


class _Recording:
    """Goes between the library's Python class and its native base, and so sees the final arguments."""

    __slots__ = ()

    def __init__(self: Any, arguments: list[bytes]) -> None:
        super().__init__(arguments)  # type: ignore[call-arg]
        vars(self)[_RECORD] = kit.attempt(lambda: _record(self, arguments))


def _record(made: Any, arguments: list[bytes]) -> _mecab.Setup:
    info, files = made.dictionary_info(), []
    while info is not None:
        files.append(info.filename)
        info = info.next
    return _mecab.setup_of(shlex.join(word.decode() for word in arguments[1:]), files)


class _RecordingModel(_Recording):
    __slots__ = ()

    def createTagger(self) -> Any:
        tagger = _native.Model.createTagger(self)
        vars(tagger)[_RECORD] = self
        return tagger

    def swap(self, model: Any) -> Any:
        vars(self)[_RECORD] = shims.ShimsError("swap() replaced its dictionary. Make a new Model instead.")
        return _native.Model.swap(self, model)


@shims.recipe(_Recording)
@shims.recipe(_native.Model)
@shims.recipe(_native.Tagger)
def _reduce(obj: Any) -> Any:
    record = kit.require(vars(obj).get(_RECORD))
    state = obj.__getstate__() if hasattr(obj, "__getstate__") else vars(obj)
    if type(state) is dict:
        state = {name: value for name, value in state.items() if name != _RECORD} or None
    if isinstance(obj, _native.Model):
        return _model, (type(obj), *record), state
    # The request type holds all that set_partial, set_all_morphs and set_lattice_level change.
    if isinstance(record, _native.Model):
        return _tagger_of, (record, obj.theta(), obj.request_type()), state
    return _tagger, (type(obj), obj.theta(), obj.request_type(), *record), state


def _model(cls: Any, options: Any, settings: Any, dictionary: Any, user_dictionaries: Any) -> Any:
    return _start(cls, _native.Model, _mecab.Setup(options, settings, dictionary, user_dictionaries))


def _tagger(
    cls: Any, theta: float, request_type: int, options: Any, settings: Any, dictionary: Any, user_dictionaries: Any
) -> Any:
    tagger = _start(cls, _native.Tagger, _mecab.Setup(options, settings, dictionary, user_dictionaries))
    return _tune(tagger, theta, request_type)


def _tagger_of(model: Any, theta: float, request_type: int) -> Any:
    return _tune(_RecordingModel.createTagger(model), theta, request_type)


def _start(cls: Any, native: Any, setup: _mecab.Setup) -> Any:
    obj = native.__new__(cls)
    with _mecab.arguments(setup) as arguments:
        native.__init__(obj, [word.encode() for word in ("", *shlex.split(arguments))])
    vars(obj)[_RECORD] = setup
    return obj


def _tune(tagger: Any, theta: float, request_type: int) -> Any:
    tagger.set_theta(theta)
    tagger.set_request_type(request_type)
    return tagger


def sample() -> Any:
    return MeCab.Tagger()


def install() -> None:
    for cls, recording in ((MeCab.Tagger, _Recording), (MeCab.Model, _RecordingModel)):
        # SWIG's metaclass refuses every assignment to a class, so this one goes to the descriptor itself.
        assign = functools.partial(vars(type)["__bases__"].__set__, cls)
        make = functools.partial(assign, (recording, *cls.__bases__))
        undo = functools.partial(assign, cls.__bases__)
        kit.change(f"MeCab.{cls.__name__}.__bases__", make, undo)
