"""sentence-transformers: a model carries the makings of its model card, and settles some fields on first use."""

from __future__ import annotations

import sys
from typing import Any

import sentence_transformers

import shims

from .torch.modules import fields

_TRANSFORMER = "sentence_transformers.base.modules.transformer:Transformer"
_POOLING = "sentence_transformers.sentence_transformer.modules.pooling:Pooling"
_NORMALIZE = "sentence_transformers.base.modules.normalize:Normalize"
if "sentence_transformers.base" not in sys.modules:  # an older release
    _TRANSFORMER, _POOLING, _NORMALIZE = (
        f"sentence_transformers.models:{name}" for name in ("Transformer", "Pooling", "Normalize")
    )
_MODELS = [vars(sentence_transformers).get(name) for name in ("SentenceTransformer", "CrossEncoder", "SparseEncoder")]

for _model in filter(None, _MODELS):
    shims.noise(_model, "only goes into the model card", "model_card_data", "_model_card_text", "_model_card_vars")
    shims.noise(_model, "filled by use", "_prompt_length_mapping", "_modules_placed", unless=())
    shims.noise(_model, "only written back by save(), which adds versions to it", "_model_config")
    shims.noise(_model, "chosen by similarity_fn_name", "_similarity", "_similarity_pairwise")

for _wrapper in (*filter(None, _MODELS), _TRANSFORMER, _POOLING, _NORMALIZE):
    shims.noise(_wrapper, "cleared by encode(); the layers that heed it have their own", "training")

shims.noise(_TRANSFORMER, "filled by use", "_prompt_length_mapping", "_method_signature_cache", unless=())
shims.noise(_TRANSFORMER, "filled by use", "_chat_template_suffix_cache", unless=())


@shims.identity(sentence_transformers.SentenceTransformer)
def _encoder(model: Any) -> dict[str, Any]:
    state = fields(model)
    if type(model) is sentence_transformers.SentenceTransformer:  # its default is stored on first use
        state["_similarity_fn_name"] = state.get("_similarity_fn_name") or "cosine"
    return state
