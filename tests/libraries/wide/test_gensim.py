import os
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("gensim")
active = activated("gensim")
STORED = {"corpus": ("sentences()", "list(x)"), "shard": ("sharded()", "x[[(0, 1)]].tolist()")}
TEXTS = [["red", "fox", "runs"], ["blue", "fox", "sleeps"], ["red", "dog"]]


def word2vec(seed=1):
    from gensim.models import Word2Vec

    return Word2Vec(TEXTS, vector_size=4, min_count=1, workers=1, seed=seed)


def vectors(seed=1):
    from gensim.models import KeyedVectors

    word2vec(seed).wv.save_word2vec_format("v.txt")
    return KeyedVectors.load_word2vec_format(str(Path("v.txt").resolve()))


def words(texts=TEXTS):
    from gensim.corpora import Dictionary

    return Dictionary(texts)


def tfidf(**options):
    from gensim.models import TfidfModel

    return TfidfModel(dictionary=words(), **options)


def sentences(text="red fox"):
    from gensim.models.word2vec import LineSentence

    Path("lines.txt").write_text(text)
    return LineSentence("lines.txt")


def sharded(word=0, **options):
    from gensim.similarities import Similarity

    return Similarity("index", [[(word, 1)]], 2, shardsize=1, **options)


def use(obj):
    if hasattr(obj, "doc2bow"):
        return obj[0]
    return obj[[(0, 1), (2, 3)]] if hasattr(obj, "idfs") else getattr(obj, "wv", obj).most_similar("fox")


def test_without_shims_equal_models_have_different_pickles():
    assert pickle.dumps(words()) != pickle.dumps(words())


def test_models_count_by_what_they_learned():
    others = [lambda: vectors(2), word2vec, words, lambda: words(TEXTS[1:]), tfidf, lambda: tfidf(normalize=False)]
    check(vectors, use=use, different=others)


def test_norms_count_once_an_edit_has_outdated_them(active):
    stale, fresh = vectors(), vectors()
    use(stale)
    stale.vectors[1] *= 2
    fresh.vectors[1] *= 2
    assert use(stale) != use(fresh) and shims.fingerprint(stale) != shims.fingerprint(fresh)


def test_a_corpus_counts_by_its_file(active):
    from gensim.corpora import MmCorpus
    from gensim.models.word2vec import LineSentence

    def keys(name, number):
        Path(f"{name}.txt").write_text(f"fox {number}")
        MmCorpus.serialize(f"{name}.mm", [[(0, number)]])
        return {shims.fingerprint(LineSentence(f"{name}.txt")), shims.fingerprint(MmCorpus(f"{name}.mm"))}

    assert keys("a", 1) == keys("b", 1) and keys("a", 1).isdisjoint(keys("a", 2))


def test_a_sharded_index_counts_by_its_shards(active):
    from gensim.similarities import Similarity

    def key(prefix, word):
        return shims.fingerprint(Similarity(prefix, [[(word, 1)]], 2, shardsize=1))

    assert key("a", 0) == key("b", 0) != key("a", 1)


def corpora_of(word, number):
    """One corpus of each layout, all under relative paths."""
    from gensim import corpora
    from gensim.models import word2vec

    os.mkdir("texts")
    Path("texts/a").write_text(f"{word}/nn")
    corpora.MmCorpus.serialize("a.mm", [[(0, number)]])
    corpora.SvmLightCorpus.serialize("a.svm", [[(0, number)]])
    folders = [word2vec.PathLineSentences("texts"), word2vec.BrownCorpus("texts")]
    return [sentences(word), *folders, corpora.MmCorpus("a.mm"), corpora.SvmLightCorpus("a.svm")]


def test_a_copy_in_another_folder_reads_the_files_of_the_original(active, monkeypatch):
    made, index = corpora_of("fox", 1), sharded(0)
    keys, pickled = list(map(shims.fingerprint, made)), pickle.dumps((made, index))
    rows = [list(iter(corpus)) for corpus in made]
    assert list(map(shims.fingerprint, made)) == keys
    os.mkdir("other")
    monkeypatch.chdir("other")
    others = corpora_of("dog", 2)
    sharded(1)
    assert set(map(shims.fingerprint, others)).isdisjoint(keys)
    copies, index = pickle.loads(pickled)
    assert list(map(shims.fingerprint, copies)) == keys
    assert [list(iter(corpus)) for corpus in copies] == rows
    assert index[[(0, 1)]].tolist() == [1]


def test_a_copy_of_a_corpus_whose_file_changed_is_refused(active):
    pickled = pickle.dumps(sentences("red fox"))
    sentences("blue dog")
    with pytest.raises(shims.ShimsError, match=r"lines\.txt"):
        pickle.loads(pickled)


def test_what_gensim_saves_needs_no_shims(active):
    sharded().save("saved")
    assert b"shims" not in Path("saved").read_bytes()


def test_a_query_leaves_the_key_of_a_sharded_index(active):
    index = sharded()
    before = shims.fingerprint(index)
    index[[(0, 1)]]
    assert shims.fingerprint(index) == shims.fingerprint(copied(index)) == before
    assert shims.fingerprint(sharded(num_best=1)) != before
