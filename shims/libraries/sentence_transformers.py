"""sentence-transformers: a model carries the makings of its model card, and caches that fill as it encodes."""

import sentence_transformers

import shims

for _name in ("SentenceTransformer", "CrossEncoder", "SparseEncoder"):
    if hasattr(sentence_transformers, _name):
        _model = getattr(sentence_transformers, _name)
        shims.noise(_model, "only goes into the model card", "model_card_data", "_model_card_text", "_model_card_vars")
        shims.noise(_model, "filled by use", "_prompt_length_mapping", "_modules_placed", unless=())

shims.noise(
    "sentence_transformers.base.modules.transformer:Transformer",
    "filled by use",
    *("_prompt_length_mapping", "_method_signature_cache", "_chat_template_suffix_cache"),
    unless=(),
)
