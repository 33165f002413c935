"""pysbd: a Segmenter keeps the last text, and its rules live in a class, where users add their abbreviations."""

from __future__ import annotations

from typing import Any, Iterator

import pysbd

import shims
from shims import kit

_stock_texts: dict[str, str] = {}  # the rules of all languages, as they were when the shim was activated


def _rules(cls: type) -> dict[str, Any]:
    """The attributes of a language, and of the classes in it."""
    found = ((name, getattr(cls, name)) for name in dir(cls) if not name.startswith("__"))
    return {name: (value, _rules(value)) if isinstance(value, type) else value for name, value in found}


@shims.identity(pysbd.Segmenter)
def _identity(segmenter: Any) -> Any:
    language = getattr(segmenter, "language_module", None)
    return {**vars(segmenter), "<rules>": _rules(language)} if isinstance(language, type) else NotImplemented


shims.noise(pysbd.Segmenter, "the next segment() replaces it", "original_text", unless=["sentences_with_char_spans"])


def _classes(language: type) -> Iterator[type]:
    """A language's bases, the classes in those, and their bases in turn."""
    for cls in language.__mro__:
        yield cls
        for name, value in vars(cls).items():
            if isinstance(value, type) and value.__qualname__ == f"{cls.__qualname__}.{name}":
                yield from _classes(value)


def _texts(*languages: type) -> dict[str, str]:
    """The rules that pysbd's own classes hold for these languages, as text. A user's class travels by itself."""
    classes = {cls for language in languages for cls in _classes(language) if cls.__module__.startswith("pysbd.")}
    return {
        f"{cls.__module__}.{cls.__qualname__}.{name}": repr(value)
        for cls in classes
        for name, value in vars(cls).items()
        if isinstance(value, (str, list, tuple, dict, pysbd.utils.Rule)) and not name.startswith("__")
    }


@shims.recipe(pysbd.Segmenter, unless_getstate=True)
def _reduce(segmenter: Any) -> Any:
    """Its pickle only names its language. An edit of that can't travel, as it would change all other segmenters."""
    language = getattr(segmenter, "language_module", None)
    if not isinstance(language, type):
        return NotImplemented
    edited = {name: text for name, text in sorted(_texts(language).items()) if text != _stock_texts.get(name)}
    if not edited:
        return NotImplemented
    return _segmenter, (type(segmenter), language, edited), kit.state(segmenter)


def _segmenter(cls: type, language: type, edited: dict[str, str]) -> Any:
    here = _texts(language)
    for name, text in edited.items():
        if here.get(name) != text:
            raise shims.ShimsError(f"{name} was edited where it was pickled. Make the same edit here.")
    return kit.blank(cls)


def sample() -> Any:
    return pysbd.Segmenter()


def install() -> None:
    _stock_texts.update(_texts(*pysbd.languages.LANGUAGE_CODES.values()))
