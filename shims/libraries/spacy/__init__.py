"""spaCy: pipelines, their vocabularies and layers, and the views of a document.

vocab.py      a vocabulary, its vectors and its lookups
pipeline.py   a pipeline, its tokenizer, matchers and other components
layers.py     thinc's models
views.py      tokens, spans and lexemes, and documents whose extensions hold those
"""

from __future__ import annotations

from typing import Any

import spacy

from . import layers, pipeline, views, vocab

__all__ = ["layers", "pipeline", "views", "vocab"]


def sample() -> Any:
    return spacy.blank("en")
