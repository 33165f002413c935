"""A vocabulary remembers every word it meets. Its pickle loses edits to words, and settings of its vectors."""

from __future__ import annotations

import functools
import operator
from typing import Any

import spacy
import srsly
from spacy.attrs import NORM, ORTH
from spacy.lookups import Table
from spacy.tokens.underscore import Underscore
from spacy.vectors import Vectors
from spacy.vocab import Vocab, pickle_vocab

import shims
from shims import kit

_LEXICAL = ("flags", "lower_", "norm_", "shape_", "prefix_", "suffix_", "lang_")
_NO_RANK = 2**64 - 1  # the rank of a word that has no vector


def fields_of(obj: Any, *native: str) -> dict[str, Any]:
    """The named attributes of a Cython object, and any that a subclass added."""
    return {**getattr(obj, "__dict__", {}), **{name: getattr(obj, name) for name in native}}


@shims.identity(Vocab)
def _vocab_identity(vocab: Any) -> dict[str, Any]:
    fields = fields_of(vocab, "strings", "vectors", "lookups", "get_noun_chunks", "writing_system", "cfg")
    fields["lex_attr_getters"] = {**vocab.lex_attr_getters, NORM: _norm_getter(vocab)}
    # `doc._.name` runs the user's getter, which only these globals hold.
    extensions = (Underscore.doc_extensions, Underscore.span_extensions, Underscore.token_extensions)
    return {**fields, "<edited words>": _edits(vocab), "<extensions>": [sorted(each.items()) for each in extensions]}


shims.noise(Vocab, "grows with every new word", "strings")
shims.noise(Vocab, "only displaCy reads it", "writing_system", unless=["writing_system", "displacy"])
shims.noise(Vocab, "spaCy never reads it", "cfg")


def _norm_getter(vocab: Any) -> tuple[list[Any], Any]:
    """The lookups that give a word's norm, in order, and the function for all other words.

    Each load of a vocabulary wraps the getter in the same lookup again, so repeats are left out.
    """
    getter = vocab.lex_attr_getters.get(NORM)
    lookups: list[Any] = []
    while isinstance(getter, functools.partial) and getter.func is spacy.util._get_attr_unless_lookup:
        getter, wrapping = getter.args
        lookups += [lookup for lookup in wrapping if lookup not in lookups]
    return lookups, getter


def _edits(vocab: Any) -> dict[str, dict[str, Any]]:
    """Where known words differ from what they would be if they were new, as after ``vocab["a"].is_stop = False``."""
    fresh = Vocab(lex_attr_getters=vocab.lex_attr_getters)
    ranks = getattr(vocab.vectors, "key2row", {})
    read = operator.attrgetter(*_LEXICAL)
    edits = {}
    for lexeme in list(vocab):
        values = (*read(lexeme), lexeme.rank)
        expected = (*read(fresh[lexeme.text]), ranks.get(lexeme.orth, _NO_RANK))
        if values != expected:
            compared = zip((*_LEXICAL, "rank"), values, expected)
            edits[lexeme.text] = {name: value for name, value, usual in compared if value != usual}
    return dict(sorted(edits.items()))


@shims.recipe(Vocab)
def _reduce_vocab(vocab: Any) -> Any:
    if not _own_pickle_is_lossy(vocab):
        return NotImplemented
    settings = {"writing_system": vocab.writing_system, "cfg": vocab.cfg}
    return _vocab, (*pickle_vocab(vocab), srsly.pickle_dumps(vocab.lex_attr_getters), settings, _edits(vocab))


def _own_pickle_is_lossy(vocab: Any) -> bool:
    """spaCy's pickle drops edited words, cuts floret vectors off from new words, and puts idle norms to use."""
    norms = vocab.lookups.get_table("lexeme_norm", None)
    is_idle = norms is not None and _norm_getter(vocab)[0][:1] != [norms]
    return is_idle or getattr(vocab.vectors, "mode", None) == "floret" or bool(_edits(vocab))


def _vocab(rebuild: Any, args: Any, getters: bytes, settings: dict[str, Any], edits: dict[str, Any]) -> Any:
    vocab = kit.with_attributes(rebuild, args, {**settings, "lex_attr_getters": srsly.pickle_loads(getters)})
    vocab.vectors.strings = vocab.strings
    for word, values in edits.items():
        lexeme = vocab[word]
        for name, value in values.items():
            if name == "norm_":  # its setter would also write into the table of norms
                lexeme.set_attrs(NORM=value)
            else:
                setattr(lexeme, name, value)
    return vocab


@shims.identity(Vectors)
def _vectors_identity(vectors: Any) -> dict[str, Any]:
    return {**vectors._get_cfg(), **fields_of(vectors, "data", "key2row", "name"), "attr": _attr(vectors)}


def _attr(vectors: Any) -> Any:
    return getattr(vectors, "attr", ORTH)  # before spaCy 3.6 there is no choice


shims.noise(Vectors, "a label, which spaCy's pickle drops", "name", unless=["meta"])


@shims.recipe(Vectors)
def _reduce_vectors(vectors: Any) -> Any:
    """spaCy's pickle forgets by which attribute of a word its vector is looked up."""
    if _attr(vectors) == ORTH or "attr" in vectors._get_cfg():
        return NotImplemented
    return _vectors, (vectors.to_bytes(), vectors.attr)


def _vectors(data: bytes, attr: int) -> Any:
    vectors = Vectors().from_bytes(data)
    vectors._set_cfg({**vectors._get_cfg(), "attr": attr})
    return vectors


@shims.identity(Table)
def _table(table: Any) -> dict[str, Any]:
    return {**vars(table), "<entries>": dict(table.items())}


shims.noise(Table, "only speeds up the search for a missing key", "bloom")
