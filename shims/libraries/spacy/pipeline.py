"""A pipeline and its components fill caches on use. Some of their pickles lose settings."""

from __future__ import annotations

import copy
from typing import Any

import spacy
from spacy.matcher import DependencyMatcher, Matcher, PhraseMatcher
from spacy.pipeline import Lemmatizer
from spacy.pipeline._edit_tree_internals.edit_trees import EditTrees
from spacy.pipeline._parser_internals.transition_system import TransitionSystem
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.vocab import Vocab

import shims
from shims import kit

from .._japanese import fingerprint_if_known
from .vocab import fields_of

_JAPANESE = "spacy.lang.ja:JapaneseTokenizer"


@shims.identity(spacy.Language)
def _pipeline(nlp: Any) -> dict[str, Any]:
    # Reading `meta` fills in `_meta`. So the filled-in form counts, and is read from a twin to leave `nlp` as it is.
    twin = object.__new__(type(nlp))
    vars(twin).update(vars(nlp), _meta=dict(nlp._meta))
    return {**vars(nlp), "_meta": dict(sorted(twin.meta.items()))}


shims.noise(spacy.Language, "where it was loaded from", "_path", unless=["_path", "path"])
shims.noise(spacy.Language, "describes the pipeline", "_meta", unless=["_meta", "meta", "to_bytes", "to_disk"])
shims.noise(
    spacy.Language,
    "the components were built from it, and reading it fills it in",
    "_config",
    unless=["_config", "config", "initialize", "create_optimizer", "resume_training", "to_bytes", "to_disk"],
)
shims.noise(spacy.Language, "only training reads it", "_optimizer", unless=["update", "rehearse", "resume_training"])


@shims.identity(Tokenizer)
def _tokenizer(tokenizer: Any) -> dict[str, Any]:
    affixes = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
    rules = sorted((tokenizer.rules or {}).items())  # some languages make them from sets
    return {**fields_of(tokenizer, "vocab", "faster_heuristics", *affixes), "rules": rules}


@shims.recipe(Tokenizer)
def _reduce_tokenizer(tokenizer: Any) -> Any:
    """spaCy's pickle forgets ``faster_heuristics=False``."""
    if tokenizer.faster_heuristics:
        return NotImplemented
    rebuild, args, *_ = tokenizer.__reduce__()
    return kit.with_attributes, (rebuild, args, {"faster_heuristics": False})


@shims.identity(_JAPANESE)
def _japanese(tokenizer: Any) -> dict[str, Any]:
    return dict(vars(tokenizer))


@shims.recipe(_JAPANESE)
def _reduce_japanese(tokenizer: Any) -> Any:
    """spaCy's pickle makes a stock Sudachi tokenizer, and users put one with their own dictionary in its place."""
    rebuild, args = tokenizer.__reduce__()
    current = fingerprint_if_known(tokenizer.tokenizer)
    if current is None or current == fingerprint_if_known(rebuild(*args).tokenizer):
        return NotImplemented
    return kit.blank, (type(tokenizer), dict(vars(tokenizer)))


@shims.identity(Matcher)
def _matcher(matcher: Any) -> dict[str, Any]:
    greedy = [matcher._filter.get(key) for key in matcher._patterns]
    fields = fields_of(matcher, "vocab", "validate", "_patterns", "_callbacks")
    return {**fields, "_fuzzy_compare": getattr(matcher, "_fuzzy_compare", None), "_filter": greedy}  # new in 3.5


@shims.recipe(Matcher)
def _reduce_matcher(matcher: Any) -> Any:
    """spaCy's pickle forgets ``greedy``, which the matcher keeps in `_filter`."""
    if not any(matcher._filter.values()):
        return NotImplemented
    rebuild, args, *_ = matcher.__reduce__()
    return kit.with_attributes, (rebuild, args, {"_filter": dict(matcher._filter)})


@shims.identity(DependencyMatcher)
@shims.identity(PhraseMatcher)
def _other_matcher(matcher: Any) -> dict[str, Any]:
    return {**fields_of(matcher), "<rules>": matcher.__reduce__()[1]}


@shims.identity(Doc)
def _doc(doc: Any) -> dict[str, Any]:
    """Rulers hold their phrases as documents."""
    content = doc.to_dict(exclude=["user_data", "user_hooks"])
    held = fields_of(doc, "vocab", "user_data", "user_hooks", "user_span_hooks", "user_token_hooks", "_context")
    return {**content, **held, "strings": sorted(content["strings"])}


@shims.identity(TransitionSystem)
def _moves(moves: Any) -> dict[str, Any]:
    """A parser's moves, in the order of the model's outputs. The vocabulary's strings, which grow, don't count."""
    labels = {action: sorted(counts.items()) for action, counts in sorted(moves.labels.items())}
    names = [moves.get_class_name(index) for index in range(moves.n_moves)]
    return {**fields_of(moves, "cfg"), "labels": labels, "<moves>": names}


shims.noise(TransitionSystem, "only training reads it", "cfg", unless=["update", "get_loss"])


@shims.identity(EditTrees)
def _trees(trees: Any) -> Any:
    return [trees[index] for index in range(len(trees))]


@shims.identity(Lemmatizer)
def _lemmatizer(lemmatizer: Any) -> dict[str, Any]:
    return {**fields_of(lemmatizer, "name"), "cache": _stale_lemmas(lemmatizer)}


def _stale_lemmas(lemmatizer: Any) -> dict[Any, Any]:
    """The cached lemmas that the lemmatizer would no longer compute, as editing its lookups doesn't clear its cache.

    Only these change a result. To find them, a twin with an empty cache lemmatizes each cached word again.
    """
    twin = copy.copy(lemmatizer)
    twin.cache = {}
    scratch = Vocab(lex_attr_getters=lemmatizer.vocab.lex_attr_getters)
    strings = lemmatizer.vocab.strings
    stale = {}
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
    return stale


shims.noise(Lemmatizer, "set by the first call", "_validated", unless=())
