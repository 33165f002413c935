"""transformers. Its classes are named as strings, so that none of its modules is imported for our sake."""

from __future__ import annotations

from typing import Any

from . import identities, models, pickling
from .models import install

__all__ = ["identities", "install", "models", "pickling"]


def sample() -> Any:
    import transformers

    return transformers.ByT5Tokenizer(), transformers.BertConfig()
