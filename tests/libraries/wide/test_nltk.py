import copy
import os
import pickle
import shutil
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("nltk")
active = activated("nltk")
STORED = {"stemmer": ("stemmer()", "use(x)")}

TEXT = "Dr. Smith's cats were running; they stopped. Then one ran"
TAGGED = [[("the", "D"), ("cat", "N"), ("runs", "V")], [("a", "D"), ("dog", "N"), ("ran", "V")]] * 2


@pytest.fixture
def data(active, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [os.getcwd()])


def write(text="the", name="stop/english"):
    import nltk

    path = Path("corpora", name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if os.getcwd() not in nltk.data.path:
        nltk.data.path.insert(0, os.getcwd())
    return str(path.parent)


def lazy(name="stop"):
    from nltk.corpus import LazyCorpusLoader, WordListCorpusReader

    return LazyCorpusLoader(name, WordListCorpusReader, ".*")


def zipped(text="the"):
    from nltk.corpus import WordListCorpusReader

    folder = write(text)
    archive = shutil.make_archive(folder, "zip", "corpora", "stop")
    shutil.rmtree(folder)
    return WordListCorpusReader(f"{archive}/stop/", ".*")


def wordnet(gloss="a pet"):
    from nltk.corpus import CorpusReader, LazyCorpusLoader, WordNetCorpusReader

    header = "  1 WordNet 3.0 Copyright\n"
    files = dict.fromkeys(WordNetCorpusReader._FILES, "")
    files["lexnames"] = "00 noun.animal 1\n"
    files["data.adj"] = header
    files["data.noun"] = f"{header}{len(header):08} 00 n 01 cat 0 000 | {gloss}\n"
    files["index.noun"] = f"cat n 1 0 1 0 {len(header):08}\n"
    files["index.sense"] = f"cat%1:00:00:: {len(header):08} 1 0\n"
    for name, text in files.items():
        write(text, f"wordnet/{name}")
    return LazyCorpusLoader("wordnet", WordNetCorpusReader, LazyCorpusLoader("omw", CorpusReader, ".*"))


def stemmer():
    import nltk

    return nltk.RegexpStemmer("ing$")


def use(tool):
    if hasattr(tool, "parse"):
        return list(map(str, tool.parse(["a", "b"])))
    if hasattr(tool, "stem"):
        return [tool.stem(word) for word in ("running", "الكتاب")]
    return tool.tag(["the", "zebra", "runs"]) if hasattr(tool, "tag") else tool.tokenize(TEXT)


def test_without_shims_a_copy_of_a_used_tokenizer_fails_and_a_corpus_pickles_as_its_path(project):
    script = """
        import os, pathlib, pickle, nltk
        from nltk.corpus import WordListCorpusReader

        def pickled(text):
            pathlib.Path("words").write_text(text)
            return pickle.dumps(WordListCorpusReader(os.getcwd(), ["words"]))

        nltk.data.path.append(os.getcwd())
        assert pickled("a") == pickled("b")
        tokenizer = nltk.WordPunctTokenizer()
        tokenizer.tokenize("a")
        pickle.loads(pickle.dumps(tokenizer)).tokenize("a")
    """
    assert "ValueError: timeout" in project.python(project.write("main.py", script), status=1).stderr


def test_tokenizers_stemmers_and_taggers_keep_their_keys_and_travel():
    def made(name, *args, **options):
        def make():
            import nltk

            return getattr(nltk, name)(*args, **options)

        return make

    def trained(name, **options):
        import random

        random.seed(0)
        tagger = made(name, **options)()
        tagger.train(TAGGED)
        return tagger

    def parser(name):
        import nltk

        grammar = nltk.PCFG.fromstring("S -> A B [1]\nA -> C [1]\nB -> 'b' [1]\nC -> 'a' [1]")
        return getattr(nltk, name)(grammar)

    different = [
        lambda: parser("EarleyChartParser"),
        lambda: parser("RecursiveDescentParser"),
        lambda: parser("ViterbiParser"),
        made("RegexpTokenizer", r"\w+"),
        made("RegexpTokenizer", r"\w+", gaps=True),
        made("TweetTokenizer"),
        made("PunktSentenceTokenizer"),
        made("PunktSentenceTokenizer", TEXT),
        made("RegexpStemmer", "ing$"),
        made("RegexpStemmer", "s$"),
        made("LancasterStemmer"),
        made("LancasterStemmer", ("gni3.",)),
        made("ISRIStemmer"),
        made("ARLSTem2"),
        made("SnowballStemmer", "arabic"),
        made("RegexpTagger", [(".*s$", "V")]),
        made("UnigramTagger", TAGGED),
        made("UnigramTagger", TAGGED[:1]),
        made("ClassifierBasedPOSTagger", train=TAGGED),
        lambda: trained("TnT"),
        lambda: trained("PerceptronTagger", load=False),
    ]
    check(made("WordPunctTokenizer"), use=use, different=different)


def test_the_characters_that_end_a_sentence_count_and_travel(active):
    from nltk.tokenize import punkt

    class Variables(punkt.PunktLanguageVars):
        def __init__(self, *endings):
            self.sent_end_chars = endings

    first, second = (punkt.PunktSentenceTokenizer(lang_vars=Variables(ending)) for ending in ".;")
    assert shims.fingerprint(first) != shims.fingerprint(second)
    assert use(copy.deepcopy(second)) == use(second) != use(first)


def test_a_lazy_corpus_counts_by_its_files_whether_or_not_it_is_loaded(data):
    corpus = lazy()
    missing = shims.fingerprint(corpus)
    write("the")
    first = shims.fingerprint(corpus)
    write("a")
    second = shims.fingerprint(corpus)
    assert type(corpus).__name__ == "LazyCorpusLoader"
    assert corpus.words() == copied(corpus).words() == ["a"]
    assert shims.fingerprint(corpus) == shims.fingerprint(copied(corpus)) == second
    assert len({missing, first, second}) == 3


def test_a_corpus_has_its_key_in_another_folder(data, monkeypatch):
    write()
    before = shims.fingerprint(lazy())
    os.mkdir("other")
    monkeypatch.chdir("other")
    write()
    assert shims.fingerprint(lazy()) == before


def test_a_zipped_corpus_counts_by_its_archive_and_travels(data):
    corpus = zipped()
    before = shims.fingerprint(corpus)
    assert (copied(corpus).words(), shims.fingerprint(copied(corpus))) == (["the"], before)
    assert shims.fingerprint(zipped("a")) != before


def test_categories_and_views_follow_their_files(data):
    from nltk.corpus import CategorizedPlaintextCorpusReader

    corpus = CategorizedPlaintextCorpusReader(write("a b\n" * 99, "news/x.txt"), ".*", cat_pattern="(.).*")
    before, view = shims.fingerprint(corpus), corpus.words()
    unread = shims.fingerprint(view)
    assert (corpus.categories(), view[0], len(view)) == (["x"], "a", 198)
    assert (shims.fingerprint(corpus), shims.fingerprint(view)) == (before, unread)
    assert (list(copied(view)), shims.fingerprint(copied(view))) == (["a", "b"] * 99, key := shims.fingerprint(view))
    write("a c\n" * 99, "news/x.txt")
    assert {shims.fingerprint(corpus), shims.fingerprint(view)}.isdisjoint({before, key})


def test_wordnet_keeps_its_key_and_travels_after_use(data):
    net = wordnet()
    before = shims.fingerprint(net)
    (cat,) = net.synsets("cats")
    sense = shims.fingerprint(cat)
    assert (net.synsets("zebra"), cat.max_depth(), cat.lemmas()[0].count()) == ([], 0, 0)
    assert shims.fingerprint(net) == shims.fingerprint(copied(net)) == before
    assert copied(net).synset("cat.n.01").definition() == copied(cat).definition() == "a pet"
    assert shims.fingerprint(cat) == sense
    net._exception_map["n"]["kine"] = ["cat"]
    assert len({before, shims.fingerprint(net), shims.fingerprint(wordnet("a toy"))}) == 3


def test_a_rule_that_is_edited_in_a_tokenizers_class_counts_and_travels(active, monkeypatch):
    import nltk

    from shims._registry import declared

    def settings():
        return [name for function in declared.settings for name in function() if name.startswith("nltk.")]

    tokenizer = nltk.NLTKWordTokenizer()
    before = shims.fingerprint(tokenizer)
    assert settings() == []
    with monkeypatch.context() as patch:
        patch.setattr(nltk.NLTKWordTokenizer, "CONTRACTIONS2", [])
        edited, pickled = shims.fingerprint(tokenizer), pickle.dumps(tokenizer)
        assert settings() == ["nltk.NLTKWordTokenizer.CONTRACTIONS2"]
    assert (tokenizer.tokenize("gonna"), pickle.loads(pickled).tokenize("gonna")) == (["gon", "na"], ["gonna"])
    assert shims.fingerprint(pickle.loads(pickled)) == edited != before


def test_a_copy_needs_the_same_edit_of_the_characters_that_end_a_sentence(active, monkeypatch):
    from nltk.tokenize import punkt

    before = shims.fingerprint(punkt.PunktSentenceTokenizer())
    with monkeypatch.context() as patch:
        patch.setattr(punkt.PunktLanguageVars, "sent_end_chars", (";",))
        pickled = pickle.dumps(punkt.PunktSentenceTokenizer())
        assert shims.fingerprint(pickle.loads(pickled)) != before
        assert pickle.loads(pickled).tokenize("a. B; c") == ["a. B;", "c"]
    with pytest.raises(shims.ShimsError, match="sent_end_chars"):
        pickle.loads(pickled)


def test_a_corpus_under_a_relative_path_travels_to_another_folder(data, monkeypatch):
    from nltk.corpus import WordListCorpusReader

    write("the")
    pickled = pickle.dumps(WordListCorpusReader("corpora/stop", ".*"))
    os.mkdir("other")
    monkeypatch.chdir("other")
    write("a")
    assert pickle.loads(pickled).words() == ["the"]


def test_scoring_leaves_the_key_of_a_language_model(active):
    from nltk.lm import Laplace

    def trained(*bigrams):
        model = Laplace(2)
        model.fit([bigrams], vocabulary_text="abc")
        return model

    model = trained(("a", "b"))
    before = shims.fingerprint(model)
    assert model.score("a", ["c"]) == model.score("a", ["b", "c"]) == 1 / 4
    assert shims.fingerprint(model) == before != shims.fingerprint(trained(("a", "c")))


def test_a_trained_hidden_markov_model_travels(active):
    import nltk

    tagger = nltk.HiddenMarkovModelTagger.train(TAGGED)
    assert use(copied(tagger)) == [("the", "D"), ("zebra", "N"), ("runs", "V")]
