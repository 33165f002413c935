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
_NO_RANK = 2**64 - 1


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
    """Its tables in order, and its fallback. Each load of a vocabulary wraps the getter in the same table again."""
    getter, tables = vocab.lex_attr_getters.get(NORM), []
    while isinstance(getter, functools.partial) and getter.func is spacy.util._get_attr_unless_lookup:
        getter, found = getter.args
        tables += [table for table in found if table not in tables]
    return tables, getter


def _edits(vocab: Any) -> dict[str, dict[str, Any]]:
    """Where known words differ from what they would be if they were new, as after ``vocab["a"].is_stop = False``."""
    fresh, rows = Vocab(lex_attr_getters=vocab.lex_attr_getters), getattr(vocab.vectors, "key2row", {})
    read, edits = operator.attrgetter(*_LEXICAL), {}
    for lexeme in list(vocab):
        values, expected = (*read(lexeme), lexeme.rank), (*read(fresh[lexeme.text]), rows.get(lexeme.orth, _NO_RANK))
        if values != expected:
            edits[lexeme.text] = {n: v for n, v, e in zip((*_LEXICAL, "rank"), values, expected) if v != e}
    return dict(sorted(edits.items()))


@shims.recipe(Vocab)
def _reduce_vocab(vocab: Any) -> Any:
    if not _own_pickle_is_lossy(vocab):
        return NotImplemented
    settings = {"writing_system": vocab.writing_system, "cfg": vocab.cfg}
    return _vocab, (*pickle_vocab(vocab), srsly.pickle_dumps(vocab.lex_attr_getters), settings, _edits(vocab))


def _own_pickle_is_lossy(vocab: Any) -> bool:
    """It drops edits, cuts floret vectors off from new words, and starts to use a table of norms that lay idle."""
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
    """Its own pickle forgets by which attribute of a word the rows are keyed."""
    is_lossy = _attr(vectors) != ORTH and "attr" not in vectors._get_cfg()
    return (_vectors, (vectors.to_bytes(), vectors.attr)) if is_lossy else NotImplemented


def _vectors(data: bytes, attr: int) -> Any:
    vectors = Vectors().from_bytes(data)
    vectors._set_cfg({**vectors._get_cfg(), "attr": attr})
    return vectors


@shims.identity(Table)
def _table(table: Any) -> dict[str, Any]:
    return {**vars(table), "<entries>": dict(table.items())}


shims.noise(Table, "only speeds up the search for a missing key", "bloom")
