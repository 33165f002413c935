"""PyThaiNLP: its word lists are sets, so the tries and counters made from them have another order in each process."""

from __future__ import annotations

import sys
from typing import Any

import shims
from shims import kit

_DEFAULTS = {"word_dict_trie": "thai_words", "syllable_dict_trie": "thai_syllables"}

# By the id of a default trie: what it differs in, until it is changed again.
_edits: dict[int, list[str]] = kit.tracked({})


def _words(trie: Any) -> list[str]:
    words, pending = [], [("", trie.root)]
    while pending:
        prefix, node = pending.pop()
        if node.end:
            words.append(prefix)
        if node.children:
            pending += [(prefix + letter, child) for letter, child in node.children.items()]
    return sorted(words)


@shims.identity("pythainlp.util.trie:Trie")
def _trie(trie: Any) -> dict[str, Any]:
    return {**kit.attributes(trie), "root": _words(trie)}


shims.unordered("pythainlp.spell.pn:NorvigSpellChecker", "_NorvigSpellChecker__WORDS")


@shims.settings
def _edited_defaults() -> dict[str, Any]:
    """Words that were added to, or removed from, the tries that `word_tokenize` uses unless it is given one."""
    found = {}
    for name, source in _DEFAULTS.items():
        default: Any = getattr(sys.modules.get("pythainlp.tokenize"), name, None)
        if hasattr(default, "cache_info") and default.cache_info().currsize:
            trie = default()
            if id(trie) not in _edits or not hasattr(type(trie).add, "__wrapped__"):
                usual = map(str.strip, getattr(sys.modules["pythainlp.corpus"], source)())
                _edits[id(trie)] = sorted(set(usual).symmetric_difference(_words(trie)))
            if _edits[id(trie)]:
                found[f"pythainlp.{name}"] = _edits[id(trie)]
    return found


def install() -> None:
    def watch() -> None:
        for name in ("add", "remove"):
            kit.after(sys.modules["pythainlp.util.trie"].Trie, name, lambda _, trie, word: _edits.pop(id(trie), None))

    kit.when_imported("pythainlp.util.trie", watch)
