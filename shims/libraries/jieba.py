"""jieba: a Tokenizer holds a lock, loads its words on first use, and keeps part of its state in module globals."""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import pickle
import re
import sys
import tempfile
import threading
from types import FunctionType, ModuleType
from typing import Any

import jieba

import shims

_TAGGER = "jieba.posseg:POSTokenizer"


def _words(tokenizer: Any) -> Any:
    """Its frequencies and their total, or those that its first use will load. jieba's own loading logs and writes."""
    if tokenizer.initialized:
        return tokenizer.FREQ, tokenizer.total
    path = tokenizer.dictionary
    name = "jieba.cache" if path is None else f"jieba.u{hashlib.md5(path.encode('utf-8', 'replace')).hexdigest()}.cache"
    cache = os.path.join(tokenizer.tmp_dir or tempfile.gettempdir(), tokenizer.cache_file or name)
    with contextlib.suppress(OSError, EOFError, TypeError, ValueError):
        if path is None or os.path.getmtime(cache) > os.path.getmtime(path):  # jieba trusts it then, even if stale
            with open(cache, "rb") as file:
                frequencies, total = marshal.loads(file.read())
            return frequencies, total
    try:
        return tokenizer.gen_pfdict(tokenizer.get_dict_file())
    except (OSError, ValueError) as error:
        raise shims.ShimsError(f"its dictionary can't be loaded: {error}. Check the file.") from None


def _patterns(*modules: Any) -> dict[str, Any]:
    """Replacing one of these is the usual way to make jieba keep spaces or symbols inside words."""
    found = ((module.__name__, *item) for module in modules for item in vars(module).items())
    return {f"{module}.{name}": value for module, name, value in found if isinstance(value, re.Pattern)}


def _in_order(table: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """Words are often added from a set, and their order changes nothing."""
    words = sorted(table)
    return words, list(map(table.__getitem__, words))


@shims.identity(jieba.Tokenizer)
def _identity(tokenizer: Any) -> dict[str, Any]:
    frequencies, total = _words(tokenizer)
    shared = {"<always split>": frozenset(jieba.finalseg.Force_Split_Words), **_patterns(jieba, jieba.finalseg)}
    return {**vars(tokenizer), "FREQ": _in_order(frequencies), "total": total, **shared}


shims.noise(jieba.Tokenizer, "its words count, loaded or not", "initialized", "tmp_dir", "cache_file", unless=())
shims.noise(jieba.Tokenizer, "where its words are from", "dictionary", unless=["get_dict_file", "POSTokenizer"])
shims.noise(
    jieba.Tokenizer,
    "only a POSTokenizer reads the tags, and takes them away on first use",
    "user_word_tag_tab",
    unless=["user_word_tag_tab", "POSTokenizer"],
)


@shims.recipe(jieba.Tokenizer, unless_getstate=True)
def _reduce(tokenizer: Any) -> Any:
    state = {name: value for name, value in vars(tokenizer).items() if name not in ("lock", "FREQ", "total")}
    is_stock = not (tokenizer.initialized or tokenizer.dictionary or tokenizer.cache_file or tokenizer.tmp_dir)
    # As bytes, since dill takes seconds over half a million entries.
    words = None if is_stock else pickle.dumps(_words(tokenizer), 4)
    shared = sorted(jieba.finalseg.Force_Split_Words), _patterns(jieba, jieba.finalseg)
    return _tokenizer, (type(tokenizer), words, *shared), {**state, "initialized": not is_stock}


def _tokenizer(cls: Any, words: bytes | None, always_split: list[str], patterns: dict[str, Any]) -> Any:
    for name, pattern in _patterns(jieba, jieba.finalseg).items():
        if patterns.get(name, pattern) != pattern:
            raise shims.ShimsError(f"{name} was {patterns[name]!r} where it was pickled. Set it to that here too.")
    jieba.finalseg.Force_Split_Words.update(always_split)  # as del_word does, for every tokenizer in the process
    tokenizer = cls.__new__(cls)
    tokenizer.lock = threading.RLock()
    tokenizer.FREQ, tokenizer.total = pickle.loads(words) if words else ({}, 0)
    return tokenizer


@shims.identity(_TAGGER)
def _tagger_identity(tagger: Any) -> dict[str, Any]:
    tags = {**tagger.word_tag_tab, **tagger.tokenizer.user_word_tag_tab}
    return {**vars(tagger), "word_tag_tab": _in_order(tags), **_patterns(sys.modules["jieba.posseg"])}


@shims.recipe(_TAGGER)
def _reduce_tagger(tagger: Any) -> Any:
    """Its __getattr__ recurses for ever when pickle looks for __setstate__ on an empty one."""
    state = {name: value for name, value in vars(tagger).items() if name not in ("tokenizer", "word_tag_tab")}
    return _tagger, (type(tagger), tagger.tokenizer, pickle.dumps(tagger.word_tag_tab, 4)), state or None


def _tagger(cls: Any, tokenizer: Any, tags: bytes) -> Any:
    tagger = cls.__new__(cls)
    tagger.tokenizer, tagger.word_tag_tab = tokenizer, pickle.loads(tags)
    return tagger


@shims.identity("jieba.analyse.tfidf:KeywordExtractor")
def _extractor(extractor: Any) -> dict[str, Any]:
    """With an identity, ``jieba.analyse.extract_tags`` counts by the extractor that it is bound to."""
    return dict(vars(extractor))


shims.noise("jieba.analyse.tfidf:IDFLoader", "where its table is from", "path", unless=["idf_loader"])
shims.noise("jieba.analyse.textrank:TextRank", "set anew by each call", "pos_filt")


@shims.identity(ModuleType)
def _module(module: ModuleType) -> Any:
    """Plain functions such as ``posseg.cut`` use a global tokenizer, and so does whoever is handed the module."""
    posseg = sys.modules.get("jieba.posseg")
    tagger = getattr(posseg, "dt", None)
    if module is jieba:
        return {"dt": jieba.dt, "jieba.posseg": tagger or jieba.dt.user_word_tag_tab}
    return {"dt": tagger} if module is posseg else NotImplemented


@shims.identity(FunctionType)
def _function(function: FunctionType) -> Any:
    """As above, after ``from jieba.posseg import cut``."""
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    is_ours = home is not None and home in (jieba, sys.modules.get("jieba.posseg"))
    if not is_ours or vars(home).get(function.__name__) is not function:
        return NotImplemented
    return {"name": function.__name__, "module": home}


shims.noise(ModuleType, "only jieba.posseg reads it", "jieba.posseg")


def sample() -> Any:
    return jieba.Tokenizer()
