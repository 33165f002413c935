import pickle
from pathlib import Path

import shims
from shims.testing import check

from ..handles import activated
from . import needs

pytestmark = needs("gensim")
active = activated("gensim")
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
