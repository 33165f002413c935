"""Tiny models of many transformers architectures, each with a way to use it."""

import torch
import transformers

# fmt: off
TEXT = [
    "albert", "bert", "camembert", "convbert", "deberta-v2", "distilbert", "electra", "ernie", "longformer",
    "megatron-bert", "mobilebert", "modernbert", "mpnet", "roberta", "roformer", "xlm-roberta",
]
CAUSAL = [
    "bloom", "falcon", "gemma", "gemma2", "gpt2", "gpt_neox", "llama", "mamba", "mistral", "mixtral", "olmo", "opt",
    "phi", "qwen2", "qwen3", "stablelm",
]
# fmt: on
SEQ2SEQ = ["bart", "marian", "mbart", "pegasus", "t5"]
VISION = ["beit", "convnext", "deit", "dinov2", "resnet", "swin", "vit"]
AUDIO = ["hubert", "wav2vec2", "wavlm", "whisper"]
ALL = TEXT + CAUSAL + SEQ2SEQ + VISION + AUDIO

_SMALL = {
    **dict.fromkeys(["hidden_size", "d_model", "n_embd", "dim", "embedding_size", "word_embed_proj_dim"], 16),
    **dict.fromkeys(["intermediate_size", "hidden_dim", "ffn_dim", "d_ff", "encoder_ffn_dim", "decoder_ffn_dim"], 16),
    **dict.fromkeys(["intra_bottleneck_size", "true_hidden_size", "pooler_hidden_size", "embed_dim"], 16),
    **dict.fromkeys(["num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers", "decoder_layers"], 2),
    **dict.fromkeys(["num_attention_heads", "n_head", "n_heads", "num_heads", "num_key_value_heads"], 2),
    **dict.fromkeys(
        ["encoder_attention_heads", "decoder_attention_heads", "num_decoder_layers", "num_local_experts"], 2
    ),
    **{"vocab_size": 40, "decoder_vocab_size": 40, "head_dim": 8, "d_kv": 8, "image_size": 32, "attention_window": 4},
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1},
    **{"conv_dim": (4,) * 7, "num_conv_pos_embeddings": 4, "max_source_positions": 8, "hidden_sizes": [8] * 4},
}
_SPECIAL = {
    "swin": {"depths": [1], "num_heads": [2], "window_size": 2},
    "whisper": {"begin_suppress_tokens": None},
    "t5": {"decoder_start_token_id": 1},
}


def build(name):
    known = vars(transformers.AutoConfig.for_model(name))
    settings = {key: value for key, value in _SMALL.items() if key in known and (name, key) != ("swin", "num_layers")}
    config = transformers.AutoConfig.for_model(name, **{**settings, **_SPECIAL.get(name, {})})
    head = "ForCausalLM" if name in CAUSAL else "ForSeq2SeqLM" if name in SEQ2SEQ else ""
    auto = getattr(transformers, "AutoModel" + ("ForSpeechSeq2Seq" if name == "whisper" else head))
    torch.manual_seed(0)
    return auto, auto.from_config(config)


def use(name, model):
    ids = torch.tensor([[3, 4, 5, 6]])
    if name in VISION or name in AUDIO:
        shape = (1, 80, 16) if name == "whisper" else (1, 800) if name in AUDIO else (1, 3, 32, 32)
        data = torch.linspace(-1, 1, torch.Size(shape).numel()).reshape(shape)
    else:
        data = ids
    decoder = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    output = model(data, output_hidden_states=True, **decoder)[0]
    output.sum().backward()
    generated = model.generate(data, max_new_tokens=2, do_sample=False).tolist() if model.can_generate() else None
    return output.tolist(), generated
