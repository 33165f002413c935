"""spaCy: pipelines, their vocabularies and their layers."""

from __future__ import annotations

from typing import Any

import spacy

from . import layers, pipeline, vocab

__all__ = ["layers", "pipeline", "vocab"]


def sample() -> Any:
    return spacy.blank("en")
