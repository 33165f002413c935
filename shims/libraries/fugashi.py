"""fugashi: a tagger forgets its options and can't be pickled. Its feature tuples name a module that they aren't in."""

from __future__ import annotations

import collections
import functools
import sys
from typing import Any

import fugashi

import shims
from shims import kit

from . import _mecab

_native = sys.modules[fugashi.GenericTagger.__module__]
_NativeGeneric: Any = fugashi.GenericTagger


@shims.stand_in
class GenericTagger(fugashi.GenericTagger):
    _setup: _mecab.Setup | shims.ShimsError | None = None
    _wrapper: Any = None

    def __init__(self, args: str = "", wrapper: Any = _native.make_tuple, *more: Any, **options: Any) -> None:
        _NativeGeneric.__init__(self, args, wrapper, *more, **options)
        self._wrapper = wrapper
        self._setup = kit.attempt(lambda: _mecab.setup_of(args, [each["filename"] for each in self.dictionary_info]))


@shims.stand_in
class Tagger(fugashi.Tagger, GenericTagger):
    """fugashi's Tagger adds UniDic's paths to the arguments, and then calls the __init__ above."""


@shims.recipe(GenericTagger)
def _reduce(tagger: GenericTagger) -> Any:
    if not isinstance(tagger._setup, _mecab.Setup):
        raise shims.ShimsError(
            str(tagger._setup or "its __init__ never ran. Call super().__init__() in your subclass.")
        )
    if isinstance(tagger, Tagger):
        return _tagger, tuple(tagger._setup)
    return _generic_tagger, (_layout(tagger._wrapper) or tagger._wrapper, *tagger._setup)


def _tagger(options: Any, settings: Any, dictionary: Any, user_dictionaries: Any) -> Tagger:
    setup = _mecab.Setup(options, settings, dictionary, user_dictionaries)
    with _mecab.arguments(setup) as arguments:
        tagger = Tagger(arguments)
    tagger._setup = setup
    return tagger


def _generic_tagger(
    wrapper: Any, options: Any, settings: Any, dictionary: Any, user_dictionaries: Any
) -> GenericTagger:
    setup = _mecab.Setup(options, settings, dictionary, user_dictionaries)
    with _mecab.arguments(setup) as arguments:
        tagger = GenericTagger(arguments, _feature_class(*wrapper) if type(wrapper) is tuple else wrapper)
    tagger._setup = setup
    return tagger


def _layout(cls: Any) -> tuple[Any, ...] | None:
    """For a named tuple with nothing added: pickle can seldom name these, as they are made at run time."""
    if not (isinstance(cls, type) and cls.__bases__ == (tuple,) and hasattr(cls, "_field_defaults")):
        return None
    layout = cls.__name__, cls._fields, tuple(cls._field_defaults.values())  # type: ignore[attr-defined]
    return layout if vars(cls).keys() - {"__slotnames__"} <= vars(_made(*layout[:2])).keys() else None


@functools.lru_cache(maxsize=None)
def _made(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...] = ()) -> Any:
    cls = collections.namedtuple(name, fields, defaults=defaults, rename=True)  # type: ignore[misc]
    shims.recipe(cls)(_reduce_features)
    return cls


def _feature_class(name: str, fields: tuple[str, ...], defaults: tuple[Any, ...]) -> Any:
    known = getattr(_native, name, None)
    return known if _layout(known) == (name, fields, defaults) else _made(name, fields, defaults)


def _reduce_features(features: Any) -> Any:
    cls = type(features)
    is_named = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls and cls.__module__ != "__main__"
    layout = None if is_named else _layout(cls)
    return (_features, (layout, tuple(features))) if layout else NotImplemented


def _features(layout: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    return _feature_class(*layout)(*values)


def sample() -> Any:
    return fugashi.Tagger()


def _note_wrapper(cls: Any, *args: Any, **kwargs: Any) -> None:
    cls.__module__ = kit.calling_module()  # `namedtuple` has taken ours
    shims.recipe(cls)(_reduce_features)


def install() -> None:
    for name, value in vars(_native).items():
        if name.startswith("UnidicFeatures"):
            kit.put(value, "__module__", _native.__name__)
    kit.after(_native, "create_feature_wrapper", _note_wrapper)
