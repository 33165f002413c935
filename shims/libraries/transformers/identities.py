"""Tokenizers, models, configs and pipelines remember where they were loaded from, and how they were used."""

from __future__ import annotations

import json
import sys
from typing import Any

import shims

_TOKENIZER = "transformers.tokenization_utils_base:PreTrainedTokenizerBase"
_MODEL = "transformers.modeling_utils:PreTrainedModel"
_CONFIG = "transformers.configuration_utils:PretrainedConfig"
_GENERATION = "transformers.generation.configuration_utils:GenerationConfig"
_MODULE = "torch.nn.modules.module:Module"
_PIPELINE = "transformers.pipelines.base:Pipeline"

_SOURCE = "where it was loaded from"
_SAVED = "written by its model's save_pretrained"
_LISTINGS = ("to_json_string", "to_diff_dict", "to_dict")  # these methods show every field of a config
_DTYPE = ("dtype", "torch_dtype")
# Where users register functions by name: the module, its dict, and the config's attribute that chooses from the dict.
_REGISTRIES = (
    ("transformers.modeling_utils", "ALL_ATTENTION_FUNCTIONS", "_attn_implementation_internal"),
    ("transformers.masking_utils", "ALL_MASK_ATTENTION_FUNCTIONS", "_attn_implementation_internal"),
    ("transformers.integrations.moe", "ALL_EXPERTS_FUNCTIONS", "_experts_implementation_internal"),
)


@shims.identity(_TOKENIZER)
def _tokenizer(tokenizer: Any) -> dict[str, Any]:
    """Each constructor argument and each of the backend's settings is a field, so that single ones can be noise."""
    state = dict(vars(tokenizer))
    state.update({f"init_kwargs.{name}": value for name, value in state.pop("init_kwargs", {}).items()})
    if type(state.get("_tokenizer")).__module__ == "tokenizers":
        from ..tokenizers import fields

        state.update({f"backend_tokenizer.{name}": value for name, value in fields(state["_tokenizer"]).items()})
        state["_tokenizer"] = type(state["_tokenizer"])
    if hasattr(state.get("tokens_trie"), "data"):  # built from a set
        state["tokens_trie"] = json.dumps(state["tokens_trie"].data, sort_keys=True)
    if "_special_tokens_map" in state and hasattr(type(tokenizer), "added_tokens_decoder"):
        _spell_special_tokens(state, tokenizer)
    return state


def _spell_special_tokens(state: dict[str, Any], tokenizer: Any) -> None:
    """Put each special token's text in its place, since a saved copy holds AddedTokens where the original has strings.

    Nothing is lost: this is only done for a token that is in the vocabulary with the same flags, and counts there.
    """
    added = {token.content: repr(token) for token in tokenizer.added_tokens_decoder.values()}

    def spell(token: Any) -> Any:
        return token.content if added.get(getattr(token, "content", None)) == repr(token) else token

    state["_special_tokens_map"] = {name: spell(token) for name, token in state["_special_tokens_map"].items()}
    for name, value in state.items():
        if name.startswith("init_kw") and name.endswith("_token"):
            state[name] = spell(value)


shims.noise(_TOKENIZER, _SOURCE, "name_or_path", "init_kwargs.name_or_path", unless=["name_or_path", "init_kwargs"])
shims.noise(_TOKENIZER, _SOURCE, "*_file", "*_files", "files_loaded", "init_kwargs._commit_hash")
shims.noise(_TOKENIZER, _SOURCE, "init_kwargs.is_local", "init_kwargs.local_files_only", "init_kwargs.cache_dir")
shims.noise(_TOKENIZER, "filled by use", "cache", "deprecation_warnings", "_decode_use_source_tokenizer", unless=())
shims.noise(_TOKENIZER, "the backend was built from it", "_vocab", "_merges", "_vocab_scores")
shims.noise(
    _TOKENIZER,
    "set anew by each call of the tokenizer",
    *(f"backend_tokenizer.{name}" for name in ("truncation", "padding", "encode_special_tokens")),
    unless=["backend_tokenizer", "_tokenizer"],
)


@shims.identity(_MODEL)
def _model(model: Any) -> dict[str, Any]:
    from ..torch.modules import fields

    # save_pretrained writes the weights' dtype into the config. Any other dtype there is a setting.
    config = vars(model.config)
    declared = str(config.get("dtype") or config.get("torch_dtype") or "").replace("torch.", "")
    is_a_setting = declared not in ("", _dtype_of_weights(model))
    return {**fields(model), "<config dtype>": declared if is_a_setting else None}


def _dtype_of_weights(model: Any) -> str:
    for parameter in model.parameters():
        if parameter.is_floating_point():
            return str(parameter.dtype).replace("torch.", "")
    return ""


shims.noise(_MODEL, _SOURCE, "name_or_path")
shims.noise(
    _MODEL, "set by the first call that needs hidden states", "_output_capturing_hooks_installed", unless=(), mark=True
)
shims.noise(_MODEL, "kept from the last generate()", "_previous_max_cache_length", "_compiled_call", unless=())
shims.noise(_MODEL, "kept from the last generate()", "_last_compile_config", "_cache", "warnings_issued", unless=())
shims.noise(_MODEL, "how the checkpoint spelled its keys; saving edits it", "_weight_conversions", mark=True)
shims.noise(_MODULE, "only read while loading", "_is_hf_initialized", unless=(), mark=True)
shims.noise("torch:Tensor", "only read while loading", "_is_hf_initialized", unless=(), mark=True)


@shims.identity(_CONFIG)
@shims.identity(_GENERATION)
def _config(config: Any) -> dict[str, Any]:
    """The attributes in any order, since theirs follows the file that they were loaded from.

    Such a file also repeats the class's `model_type`, so a config counts as having that attribute either way.
    """
    return {"model_type": getattr(config, "model_type", None), **vars(config), **_registered(config)}


def _registered(config: Any) -> dict[str, Any]:
    """The functions from outside transformers that the config chooses by name. A name with "/" is a Hub kernel's."""
    chosen = {}
    for module, registry, setting in _REGISTRIES:
        functions = getattr(sys.modules.get(module), registry, {})
        name = vars(config).get(setting)
        if not isinstance(name, str) or "/" in name:
            continue
        function = functions.get(name)
        home = getattr(getattr(function, "func", function), "__module__", None)  # it may be a functools.partial
        if function is not None and not str(home).startswith("transformers."):
            chosen[f"<{registry}>"] = function
    return chosen


shims.noise(_CONFIG, _SOURCE, "_name_or_path", unless=["name_or_path", "_name_or_path", *_LISTINGS])
shims.noise(_CONFIG, _SOURCE, "_commit_hash", "transformers_version")
shims.noise(_CONFIG, _SAVED, "_attn_implementation_autoset", unless=(), inside=_MODULE, mark=True)
# In a config by itself these count: they say which model to build from it.
shims.noise(_CONFIG, _SAVED, "architectures", unless=["architectures", *_LISTINGS], inside=_MODULE)
shims.noise(_CONFIG, _SAVED, *_DTYPE, unless=[*_DTYPE, "from_config", "from_pretrained", *_LISTINGS], inside=_MODULE)
shims.noise(_GENERATION, "a hash that is salted in each process", "_original_object_hash", unless=())
shims.noise(_GENERATION, _SOURCE, "_commit_hash", "transformers_version")


@shims.identity(_PIPELINE)
def _pipeline(pipeline: Any) -> dict[str, Any]:
    """A pipeline builds its dicts of keyword arguments from sets, so they are sorted here."""
    state = dict(vars(pipeline))
    for name, value in state.items():
        if name.endswith(("_params", "_kwargs")) and type(value) is dict:
            state[name] = dict(sorted(value.items()))
    return state


shims.noise(_PIPELINE, "counts calls, to warn once", "call_count")
