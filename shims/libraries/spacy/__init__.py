"""spaCy: pipelines, their vocabularies and layers, and the views of a document."""

from __future__ import annotations

from typing import Any

import spacy

from . import layers, pipeline, views, vocab

__all__ = ["layers", "pipeline", "views", "vocab"]


def sample() -> Any:
    return spacy.blank("en")
