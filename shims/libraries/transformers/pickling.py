"""The tokenizers whose own pickle fails, or gives a copy that behaves differently."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import shims
from shims import kit

from .._japanese import fingerprint_if_known

_JAPANESE = "transformers.models.bert_japanese.tokenization_bert_japanese:BertJapaneseTokenizer"
_JIEBA = "transformers.models.roformer.tokenization_utils:JiebaPreTokenizer"
_TOKENIZER = "transformers.tokenization_utils_base:PreTrainedTokenizerBase"
_NAMES_FILES = ("mecab_option", "sudachi_config_path", "sudachi_resource_dir")  # options that may hold a path

shims.noise(_JAPANESE, "word_tokenizer was built from it", "*mecab_kwargs", "*sudachi_kwargs")


@shims.recipe(_JAPANESE)
def _reduce_japanese(tokenizer: Any) -> Any:
    """The library's pickle makes a new word tokenizer from the constructor's arguments. It may not be the same one."""
    if tokenizer.word_tokenizer_type not in ("mecab", "sudachi") or _own_pickle_will_do(tokenizer):
        return NotImplemented
    return kit.blank, (type(tokenizer), dict(vars(tokenizer)))


def _own_pickle_will_do(tokenizer: Any) -> bool:
    word_tokenizer = getattr(tokenizer, "word_tokenizer", None)
    if word_tokenizer is None:
        return False
    current = fingerprint_if_known(word_tokenizer)
    if current is None:  # no shim could copy it
        return True
    options = {**(tokenizer.mecab_kwargs or {}), **(getattr(tokenizer, "sudachi_kwargs", None) or {})}
    if any(map(options.get, _NAMES_FILES)) or options.get("mecab_dic", "") is None:
        return False  # a worker might find other files
    twin = kit.blank(type(tokenizer))
    twin.__setstate__(tokenizer.__getstate__())
    return shims.fingerprint(twin.word_tokenizer) == current


@shims.recipe("transformers.models.roformer.tokenization_roformer:RoFormerTokenizer")
def _reduce_roformer(tokenizer: Any) -> Any:
    """The library's pickle fails on the backend's Python pre-tokenizer, which the shim of tokenizers can carry."""
    if "_tokenizer" not in vars(tokenizer):
        return NotImplemented
    return kit.blank, (type(tokenizer), dict(vars(tokenizer)))


@shims.recipe(_JIEBA)
def _reduce_jieba(splitter: Any) -> Any:
    """The attribute `jieba` is a module, which doesn't pickle. The constructor imports it again."""
    return type(splitter), ({},), kit.attributes(splitter, ["jieba"])


@shims.identity(_JIEBA)
def _jieba(splitter: Any) -> dict[str, Any]:
    """The vocabulary comes in Rust's random order, and is only tested for membership."""
    return {**vars(splitter), "vocab": frozenset(splitter.vocab)}


class _WrapDecode:
    """Unpickles as a call of CLIP's own method, so that the pickle still loads where shims isn't installed."""

    def __init__(self, tokenizer: Any) -> None:
        self.call = type(tokenizer)._wrap_decode_method_backend_tokenizer
        self.holder = SimpleNamespace(backend_tokenizer=tokenizer.backend_tokenizer)

    def __reduce__(self) -> Any:
        return self.call, (self.holder,)


@shims.recipe(_TOKENIZER)
def _reduce_clip(tokenizer: Any) -> Any:
    """CLIP's constructor wraps its backend's decode method. A copy loses that, and leaves `</w>` in the text."""
    wraps = hasattr(type(tokenizer), "_wrap_decode_method_backend_tokenizer")
    if not wraps or "decode" not in vars(tokenizer.backend_tokenizer):
        return NotImplemented
    reduced: Any = object.__reduce_ex__(tokenizer, 4)
    rebuild, args, state, *_ = reduced
    return kit.Direct(rebuild, args, {**state, "_wraps_decode": _WrapDecode(tokenizer)})


shims.noise(_TOKENIZER, "only there to be pickled", "_wraps_decode", unless=(), mark=True)
