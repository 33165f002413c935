"""pysbd: a Segmenter keeps the last text, and its rules live in a class, where users add their abbreviations."""

from __future__ import annotations

from typing import Any

import pysbd

import shims


def _rules(cls: type) -> dict[str, Any]:
    """The attributes of a language, and of the classes in it."""
    found = ((name, getattr(cls, name)) for name in dir(cls) if not name.startswith("__"))
    return {name: (value, _rules(value)) if isinstance(value, type) else value for name, value in found}


@shims.identity(pysbd.Segmenter)
def _identity(segmenter: Any) -> Any:
    language = getattr(segmenter, "language_module", None)
    return {**vars(segmenter), "<rules>": _rules(language)} if isinstance(language, type) else NotImplemented


shims.noise(pysbd.Segmenter, "the next segment() replaces it", "original_text", unless=["sentences_with_char_spans"])


def sample() -> Any:
    return pysbd.Segmenter()
