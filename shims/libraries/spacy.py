"""spaCy: a pipeline remembers every word it meets, and numbers its layers by process. Its pickle loses settings."""

from __future__ import annotations

import copy
import functools
import operator
from typing import Any

import spacy
import srsly
from spacy.attrs import NORM, ORTH
from spacy.lookups import Table
from spacy.matcher import DependencyMatcher, Matcher, PhraseMatcher
from spacy.pipeline import Lemmatizer
from spacy.pipeline._edit_tree_internals.edit_trees import EditTrees
from spacy.pipeline._parser_internals.transition_system import TransitionSystem
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.tokens.underscore import Underscore
from spacy.vectors import Vectors
from spacy.vocab import Vocab, pickle_vocab
from thinc.api import Model, Shim

import shims

_LEXICAL = ("flags", "lower_", "norm_", "shape_", "prefix_", "suffix_", "lang_")
_LAST_BATCH = ("_batch_id", "_outputs", "_backprop")
_NO_RANK = 2**64 - 1
_JAPANESE = "spacy.lang.ja:JapaneseTokenizer"


def _fields(obj: Any, *native: str) -> dict[str, Any]:
    """The named attributes of a Cython object, and any that a subclass added."""
    return {**getattr(obj, "__dict__", {}), **{name: getattr(obj, name) for name in native}}


@shims.identity(spacy.Language)
def _pipeline(nlp: Any) -> dict[str, Any]:
    twin = object.__new__(type(nlp))
    vars(twin).update(vars(nlp), _meta=dict(nlp._meta))
    return {**vars(nlp), "_meta": dict(sorted(twin.meta.items()))}  # reading `meta` fills it in


shims.noise(spacy.Language, "where it was loaded from", "_path", unless=["_path", "path"])
shims.noise(spacy.Language, "describes the pipeline", "_meta", unless=["_meta", "meta", "to_bytes", "to_disk"])
shims.noise(
    spacy.Language,
    "the components were built from it, and reading it fills it in",
    "_config",
    unless=["_config", "config", "initialize", "create_optimizer", "resume_training", "to_bytes", "to_disk"],
)
shims.noise(spacy.Language, "only training reads it", "_optimizer", unless=["update", "rehearse", "resume_training"])


@shims.identity(Vocab)
def _vocab_identity(vocab: Any) -> dict[str, Any]:
    fields = _fields(vocab, "strings", "vectors", "lookups", "get_noun_chunks", "writing_system", "cfg")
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
    vocab = _with(rebuild, args, {**settings, "lex_attr_getters": srsly.pickle_loads(getters)})
    vocab.vectors.strings = vocab.strings
    for word, values in edits.items():
        lexeme = vocab[word]
        for name, value in values.items():
            if name == "norm_":  # its setter would also write into the table of norms
                lexeme.set_attrs(NORM=value)
            else:
                setattr(lexeme, name, value)
    return vocab


def _with(rebuild: Any, args: Any, attributes: dict[str, Any]) -> Any:
    obj = rebuild(*args)
    for name, value in attributes.items():
        setattr(obj, name, value)
    return obj


@shims.identity(Vectors)
def _vectors_identity(vectors: Any) -> dict[str, Any]:
    return {**vectors._get_cfg(), **_fields(vectors, "data", "key2row", "attr", "name")}


shims.noise(Vectors, "a label, which spaCy's pickle drops", "name", unless=["meta"])


@shims.recipe(Vectors)
def _reduce_vectors(vectors: Any) -> Any:
    """Its own pickle forgets by which attribute of a word the rows are keyed."""
    is_lossy = vectors.attr != ORTH and "attr" not in vectors._get_cfg()
    return (_vectors, (vectors.to_bytes(), vectors.attr)) if is_lossy else NotImplemented


def _vectors(data: bytes, attr: int) -> Any:
    vectors = Vectors().from_bytes(data)
    vectors._set_cfg({**vectors._get_cfg(), "attr": attr})
    return vectors


@shims.identity(Table)
def _table(table: Any) -> dict[str, Any]:
    return {**vars(table), "<entries>": dict(table.items())}


shims.noise(Table, "only speeds up the search for a missing key", "bloom")


@shims.identity(Tokenizer)
def _tokenizer(tokenizer: Any) -> dict[str, Any]:
    affixes = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
    rules = sorted((tokenizer.rules or {}).items())  # some languages make them from sets
    return {**_fields(tokenizer, "vocab", "faster_heuristics", *affixes), "rules": rules}


@shims.recipe(Tokenizer)
def _reduce_tokenizer(tokenizer: Any) -> Any:
    lost = {} if tokenizer.faster_heuristics else {"faster_heuristics": False}
    return (_with, (*tokenizer.__reduce__()[:2], lost)) if lost else NotImplemented


@shims.identity(_JAPANESE)
def _japanese(tokenizer: Any) -> dict[str, Any]:
    return dict(vars(tokenizer))


@shims.recipe(_JAPANESE)
def _reduce_japanese(tokenizer: Any) -> Any:
    """Its own pickle makes a stock Sudachi tokenizer, and users put one with their own dictionary in its place."""
    rebuild, args = tokenizer.__reduce__()
    try:
        if shims.fingerprint(rebuild(*args).tokenizer) == shims.fingerprint(tokenizer.tokenizer):
            return NotImplemented
    except shims.ShimsError:  # made before shims was active, so it pickles as it did then
        return NotImplemented
    return _with, (_blank, (type(tokenizer),), dict(vars(tokenizer)))


@shims.identity(Matcher)
def _matcher(matcher: Any) -> dict[str, Any]:
    greedy = [matcher._filter.get(key) for key in matcher._patterns]
    return {**_fields(matcher, "vocab", "validate", "_patterns", "_callbacks", "_fuzzy_compare"), "_filter": greedy}


@shims.recipe(Matcher)
def _reduce_matcher(matcher: Any) -> Any:
    """Its own pickle forgets ``greedy``."""
    is_lossy = any(matcher._filter.values())
    return (_with, (*matcher.__reduce__()[:2], {"_filter": dict(matcher._filter)})) if is_lossy else NotImplemented


@shims.identity(DependencyMatcher)
@shims.identity(PhraseMatcher)
def _other_matcher(matcher: Any) -> dict[str, Any]:
    return {**_fields(matcher), "<rules>": matcher.__reduce__()[1]}


@shims.identity(Doc)
def _doc(doc: Any) -> dict[str, Any]:
    """Rulers hold their phrases as documents."""
    content = doc.to_dict(exclude=["user_data", "user_hooks"])
    held = _fields(doc, "vocab", "user_data", "user_hooks", "user_span_hooks", "user_token_hooks", "_context")
    return {**content, **held, "strings": sorted(content["strings"])}


@shims.identity(TransitionSystem)
def _moves(moves: Any) -> dict[str, Any]:
    """Without the vocabulary's strings, which it shares. The names are in the order of the model's outputs."""
    labels = {action: sorted(counts.items()) for action, counts in sorted(moves.labels.items())}
    names = [moves.get_class_name(index) for index in range(moves.n_moves)]
    return {**_fields(moves, "cfg"), "labels": labels, "<moves>": names}


shims.noise(TransitionSystem, "only training reads it", "cfg", unless=["update", "get_loss"])


@shims.identity(EditTrees)
def _trees(trees: Any) -> Any:
    return [trees[index] for index in range(len(trees))]


@shims.identity(Lemmatizer)
def _lemmatizer(lemmatizer: Any) -> dict[str, Any]:
    """Of its cache only what it would no longer compute counts: editing its tables doesn't clear the cache."""
    twin, scratch, stale = copy.copy(lemmatizer), Vocab(lex_attr_getters=lemmatizer.vocab.lex_attr_getters), {}
    twin.cache, strings = {}, lemmatizer.vocab.strings
    for key, lemmas in list(lemmatizer.cache.items()):
        try:
            word, pos, *morph = key
            token = Doc(scratch, words=[strings[word]])[0]
            token.pos = pos
            if morph and morph[0]:
                token.set_morph(strings.as_string(morph[0]))
            getattr(twin, lemmatizer.lemmatize.__name__)(token)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass  # a subclass with keys of its own, whose entries then count
        if twin.cache.get(key) != lemmas:
            stale[key] = lemmas
    return {**_fields(lemmatizer, "name"), "cache": stale}


shims.noise(Lemmatizer, "set by the first call", "_validated", unless=())


@shims.identity(Model)
def _layer(model: Any) -> dict[str, Any]:
    fields = _fields(model, *Model.__slots__)
    server = fields.pop("_params")
    for name, table in (("<parameters>", server._params), ("<gradients>", server._grads)):
        fields[name] = {key: value for (owner, key), value in table.items() if owner == model.id}
    return {**fields, "<proxy>": server.proxy}


shims.noise(Model, "counts the layers that the process has made", "id", unless=())
shims.noise(Shim, "counts the wrappers that the process has made", "id", unless=())
shims.noise(Tok2VecListener, "kept from the last training batch", *_LAST_BATCH, unless=())


@shims.recipe(Tok2VecListener)
def _reduce_listener(listener: Any) -> Any:
    """After training it holds a local function, which pickle can't name."""
    if listener._backprop is None:
        return NotImplemented
    state = (
        {**vars(listener), **dict.fromkeys(_LAST_BATCH)},
        {name: getattr(listener, name) for name in Model.__slots__},
    )
    return _blank, (type(listener),), state


def _blank(cls: Any) -> Any:
    return cls.__new__(cls)


def sample() -> Any:
    return spacy.blank("en")
