"""transformers. Its classes are named as strings, so that none of its modules is imported for our sake.

identities.py   what counts in the key of a tokenizer, a model, a config and a pipeline
models.py       a copy of a model that still returns hidden states and attentions
pickling.py     the tokenizers whose own pickle fails or is wrong
"""

from __future__ import annotations

from typing import Any

from . import identities, models, pickling
from .models import install

__all__ = ["identities", "install", "models", "pickling"]


def sample() -> Any:
    import transformers

    return transformers.ByT5Tokenizer(), transformers.BertConfig()
