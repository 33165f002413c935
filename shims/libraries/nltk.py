"""NLTK: a corpus pickles as the name of its folder, and a lazy one turns into another object when it is first used.

Tokenizers and stemmers fill caches as they work, and their patterns have a marker that doesn't survive a copy.
Word tokenizers keep their rules in the class, where users edit them.
"""

from __future__ import annotations

import copy
import copyreg
import os
import sys
from typing import Any

import nltk.data

import shims
from shims import kit

_READER = "nltk.corpus.reader.api:CorpusReader"
_WORDNET = "nltk.corpus.reader.wordnet:WordNetCorpusReader"
_VIEW = "nltk.corpus.reader.util:StreamBackedCorpusView"
# What WordNet fills as it is used, each with how it starts.
_WORDNET_CACHES: dict[str, Any] = {"_data_file_map": {}, "_key_count_file": None, "_key_synset_file": None}

_loaded: kit.Records[tuple[str, Any] | None] = kit.Records()  # for a lazy corpus: what it depends on, and its reader
_stock_rules: dict[type, dict[str, Any]] = {}  # by class, as they were when the shim was activated


def _content(path: str) -> shims.File | None:
    return shims.File(path) if os.path.exists(path) else None


@shims.identity(nltk.data.FileSystemPathPointer)
def _pointer(pointer: Any) -> dict[str, Any]:
    return {**vars(pointer), "<content>": _content(pointer.path)}


@shims.recipe(nltk.data.FileSystemPathPointer, unless_getstate=True)
def _reduce_pointer(pointer: Any) -> Any:
    """It is also a string, with the path as it was given. A relative one would lead elsewhere from another folder."""
    if os.path.isabs(str.__str__(pointer)):
        return NotImplemented
    return kit.Direct(copyreg.__newobj__, (type(pointer), pointer.path), vars(pointer))  # type: ignore[attr-defined]


shims.noise(nltk.data.FileSystemPathPointer, "where it lies", "_path", unless=("abspath", "abspaths", "path", "root"))


@shims.recipe(nltk.data.OpenOnDemandZipFile)
def _reduce_archive(archive: Any) -> Any:
    return _archive, (shims.File(archive.filename),)


def _archive(file: shims.File) -> Any:
    return nltk.data.OpenOnDemandZipFile(os.fspath(file))


@shims.identity("nltk.corpus.util:LazyCorpusLoader")
def _lazy_corpus(lazy: Any) -> Any:
    """It counts as the reader that it will become. That is kept, as WordNet takes seconds to load."""

    def inputs(reader: Any) -> str:
        return shims.fingerprint((reader._root, nltk.data.path, vars(lazy)))

    then, reader = _loaded.get(lazy) or ("", None)
    if reader is None or then != inputs(reader):
        reader = kit.blank(type(lazy), vars(lazy))
        try:
            reader._LazyCorpusLoader__load()
        except (LookupError, OSError, ValueError):  # it is yet to be downloaded, or would fail when used
            return NotImplemented
        _loaded.set(lazy, (inputs(reader), reader))
    return kit.SameAs(reader)


@shims.identity(_READER)
def _corpus(reader: Any) -> Any:
    if _loaded.get(reader):
        _loaded.set(reader, None)
    if kit.pickles_itself(reader, "nltk"):
        return NotImplemented
    if getattr(reader, "_f2c", ()) is None:  # its categories, which it reads on first use
        reader = kit.blank(type(reader), vars(reader))
        kit.attempt(reader._init)
    fields = dict(vars(reader))
    for name in ("_c2f", "_f2c", "_lemma_pos_offset_map"):  # a look-up adds an empty entry to these
        if fields.get(name):
            fields[name] = {key: value for key, value in fields[name].items() if value}
    return fields


shims.noise(_READER, "makes it lazy again", "_unload", unless=(), mark=True)
shims.noise(_WORDNET, "filled by use", *_WORDNET_CACHES, "_max_depth", "_synset_offset_cache", unless=())
shims.noise("nltk.corpus.reader.wordnet:Synset", "filled by use", "_all_hypernyms", "_m??_depth", unless=())
shims.unordered(_WORDNET, "map30")


@shims.recipe(_READER, unless_getstate=True)
def _reduce_corpus(reader: Any) -> Any:
    """Without a lazy corpus's closure, and without WordNet's open files."""
    state = kit.attributes(reader, ["_unload"])
    if not ("_unload" in vars(reader) or "_data_file_map" in state):
        return NotImplemented
    if "_data_file_map" in state:
        state.update(copy.deepcopy(_WORDNET_CACHES), _synset_offset_cache=copy.copy(state["_synset_offset_cache"]))
        state["_synset_offset_cache"].clear()
    return kit.Direct(object.__new__, (type(reader),), state)


@shims.identity(_VIEW)
def _view(view: Any) -> Any:
    content = _content(view._fileid) if type(view._fileid) is str else None
    return {**vars(view), "<content>": content, "<start>": view._filepos[0]}


shims.noise(_VIEW, "opened again when it is needed", "_stream", unless=())
_PROGRESS = ("_filepos", "_toknum", "_len", "_cache", "_current_toknum", "_current_blocknum")
shims.noise(_VIEW, "the blocks that it has read so far", *_PROGRESS, unless=())
shims.noise("nltk.corpus.reader.util:ConcatenatedCorpusView", "filled by use", "_offsets", "_open_piece", unless=())


@shims.recipe(_VIEW, unless_getstate=True)
def _reduce_view(view: Any) -> Any:
    if view._stream is None:
        return NotImplemented
    return kit.Direct(object.__new__, (type(view),), {**vars(view), "_stream": None})


def _pattern_arguments(pattern: Any) -> tuple[Any, ...]:
    """A copy of the marker for "the default time limit" is taken for a limit, and every match then fails."""
    is_default = pattern._timeout is sys.modules["nltk.redos"]._UNSET
    return (pattern._rx,) if is_default else (pattern._rx, pattern._timeout)


if hasattr(sys.modules.get("nltk.redos"), "_UNSET"):
    shims.identity("nltk.redos:TimedPattern")(_pattern_arguments)
    shims.recipe("nltk.redos:TimedPattern")(lambda pattern: kit.Direct(type(pattern), _pattern_arguments(pattern)))


def _rules(cls: type) -> dict[str, Any]:
    """The data in a class itself, such as its lists of patterns."""
    members = vars(cls).items()
    return {name: value for name, value in members if isinstance(value, (str, tuple, list)) and name[:2] != "__"}


def _edited_rules(cls: type) -> dict[str, Any]:
    return {name: value for name, value in _rules(cls).items() if value != _stock_rules[cls].get(name)}


def _with_edited_rules(obj: Any) -> dict[str, Any]:
    """Its attributes, and the edited rules of its class. A copy holds those itself, so its process isn't changed."""
    edited = {}
    for cls in type(obj).__mro__:
        if cls in _stock_rules:
            edited.update(_edited_rules(cls))
    in_force = {name: getattr(obj, name) for name in edited}  # a subclass may have its own
    return {**in_force, **kit.attributes(obj)}


def _reduce_tokenizer(tokenizer: Any) -> Any:
    attributes = _with_edited_rules(tokenizer)
    if len(attributes) == len(vars(tokenizer)):
        return NotImplemented
    return kit.Direct(object.__new__, (type(tokenizer),), (attributes, kit.slots(tokenizer)))


for _name in ("treebank:TreebankWordTokenizer", "destructive:NLTKWordTokenizer", "toktok:ToktokTokenizer"):
    shims.recipe(f"nltk.tokenize.{_name}", unless_getstate=True)(_reduce_tokenizer)
    shims.identity(f"nltk.tokenize.{_name}", unless_getstate=True)(_with_edited_rules)


@shims.recipe("nltk.tokenize.punkt:PunktLanguageVars", unless_getstate=True)
def _reduce_language(variables: Any) -> Any:
    """Its own pickle has no state, so a subclass's instance loses the characters that it was given."""
    attributes = _with_edited_rules(variables)
    if not attributes:
        return NotImplemented
    if not hasattr(variables, "__dict__"):
        return _language, (type(variables), attributes)
    return kit.blank, (type(variables), attributes)


def _language(cls: type, edited: dict[str, Any]) -> Any:
    """The plain class has only slots, so its instance can't hold edited rules itself."""
    for name, rule in edited.items():
        if getattr(cls, name, None) != rule:
            raise shims.ShimsError(f"{cls.__name__}.{name} was {rule!r} where it was pickled. Set it to that here too.")
    return kit.blank(cls)


@shims.settings
def _edits() -> dict[str, Any]:
    """These also change functions such as `word_tokenize`, which use a tokenizer of their own."""
    return {f"nltk.{cls.__name__}.{name}": rule for cls in _stock_rules for name, rule in _edited_rules(cls).items()}


@shims.identity("nltk.tokenize.punkt:PunktParameters")
def _punkt(parameters: Any) -> dict[str, Any]:
    """A look-up adds a zero to `ortho_context`."""
    return {
        **vars(parameters),
        "ortho_context": {word: seen for word, seen in parameters.ortho_context.items() if seen},
    }


@shims.identity("nltk.stem.lancaster:LancasterStemmer")
def _lancaster(stemmer: Any) -> dict[str, Any]:
    if not stemmer.rule_dictionary:  # first use fills it
        stemmer = kit.blank(type(stemmer), vars(stemmer))
        kit.attempt(stemmer.parseRules)
    return dict(vars(stemmer))


@shims.identity("nltk.lm.counter:NgramCounter", unless_getstate=True)
def _ngrams(counter: Any) -> dict[str, Any]:
    """Scoring a word adds an empty entry for its context, and for its order."""
    counts = {}
    for order, by_context in counter._counts.items():
        seen = {context: words for context, words in by_context.items() if words}
        if seen:
            counts[order] = seen
    return {**vars(counter), "_counts": counts}


@shims.recipe("nltk.probability:ConditionalProbDist", unless_getstate=True)
def _reduce_distributions(by_condition: Any) -> Any:
    """The trainers of hidden Markov models give it a local function, which pickle can't name."""
    if "<" not in getattr(by_condition._probdist_factory, "__qualname__", ""):
        return NotImplemented
    return kit.blank, (type(by_condition), kit.attributes(by_condition)), None, None, iter(by_condition.items())


shims.noise("nltk.tokenize.regexp:RegexpTokenizer", "compiled on first use", "_regexp", unless=())
shims.noise("nltk.tokenize.punkt:PunktSentenceTokenizer", "where it is saved", "_save_dir", unless=("save_dir",))
# Not `suffixes_verb_step1_success`, which one word leaves for the next.
_STEPS = ("is_defined", "is_noun", "is_verb", "prefix_step*_success", "suffix_*_success", "suffixe_*_success")
shims.identity("nltk.stem.snowball:ArabicStemmer")(lambda stemmer: dict(vars(stemmer)))  # with or without them
shims.noise("nltk.stem.snowball:ArabicStemmer", "set anew for each word", *_STEPS)
shims.noise("nltk.stem.arlstem2:ARLSTem2", "set anew for each word", "is_verb")
shims.noise("nltk.probability:FreqDist", "its total, computed on first use", "_N", unless=())
shims.noise("nltk.tag.tnt:TnT", "counts of the words that it tagged", "known", "unknown")
shims.noise("nltk.tag.tnt:TnT", "filled by use", "_candidate_tags_cache", unless=())
shims.noise("nltk.tag.perceptron:PerceptronTagger", "where it is saved", "TRAINED_TAGGER_PATH", "_save_dir")
shims.noise("nltk.text:TextCollection", "filled by use", "_idf_cache", unless=())
shims.noise("nltk.parse.viterbi:ViterbiParser", "set anew for each sentence", "_parse_deadline", unless=())
shims.noise(
    "nltk.parse.recursivedescent:RecursiveDescentParser", "set anew for each sentence", "_parse_deadline", unless=()
)
shims.noise("nltk.parse.chart:CachedTopDownPredictRule", "only holds for the last sentence's chart", "_done", unless=())
_CORNERS = ("_leftcorners", "_leftcorner_parents", "_leftcorner_words")
shims.unordered("nltk.grammar:CFG", *_CORNERS, "_immediate_leftcorner_categories", "_immediate_leftcorner_words")
shims.unordered("nltk.tag.sequential:ContextTagger", "_context_to_tag")
shims.unordered("nltk.classify.naivebayes:NaiveBayesClassifier", "_feature_probdist")


def sample() -> Any:
    return nltk.RegexpStemmer("ing$")


def install() -> None:
    tokenize = nltk.tokenize
    classes = (tokenize.TreebankWordTokenizer, tokenize.NLTKWordTokenizer, tokenize.ToktokTokenizer)
    for cls in (*classes, tokenize.punkt.PunktLanguageVars):
        _stock_rules[cls] = {name: copy.copy(rule) for name, rule in _rules(cls).items()}
