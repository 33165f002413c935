"""Gensim: models log when and where they were made and fill caches with use. Corpora and shards hold only a path."""

from __future__ import annotations

import os
from typing import Any

import numpy
from gensim import corpora, matutils, models, similarities, utils

import shims
from shims import kit

shims.noise(utils.SaveLoad, "a log with times and paths", "lifecycle_events")
shims.noise(models.Word2Vec, "how long training took", "total_train_time")
shims.noise(utils.SaveLoad, "computed on first use", "cached.*", unless=())

_ROWS = 1 << 14


def _with_cache(obj: Any, name: str, *, is_fresh: bool) -> Any:
    """A cache that an edit has outdated decides results, so it counts."""
    if not is_fresh or kit.pickles_itself(obj, "gensim"):
        return NotImplemented
    return {**kit.attributes(obj, [name]), f"cached.{name}": getattr(obj, name, None)}


@shims.identity(models.KeyedVectors)
def _vectors(keyed: Any) -> Any:
    norms, vectors = getattr(keyed, "norms", None), keyed.vectors
    is_fresh = norms is None or all(
        numpy.array_equal(norms[row : row + _ROWS], numpy.linalg.norm(vectors[row : row + _ROWS], axis=1))
        for row in range(0, len(vectors), _ROWS)
    )
    return _with_cache(keyed, "norms", is_fresh=is_fresh)


@shims.identity(corpora.Dictionary)
def _dictionary(words: Any) -> Any:
    is_fresh = len(words.id2token) != len(words.token2id) or words.id2token == utils.revdict(words.token2id)
    return _with_cache(words, "id2token", is_fresh=is_fresh)


@shims.identity(models.TfidfModel, unless_getstate=True)
def _tfidf(model: Any) -> Any:
    """First use puts the function that a flag stands for in its place."""
    flags = [
        flag for flag, function in ((True, matutils.unitvec), (False, utils.identity)) if model.normalize is function
    ]
    return {**vars(model), "normalize": flags[0] if flags else model.normalize}


@shims.identity(similarities.docsim.Shard)
def _shard(shard: Any) -> Any:
    return {**vars(shard), "index": shard.get_index()}


shims.noise(similarities.docsim.Shard, "where the index lies", "dirname", "fname")
shims.noise(similarities.Similarity, "where its shards lie", "output_prefix")


def _reads_file(cls: type, field: str, *native: str) -> None:
    def identity(corpus: Any) -> Any:
        path = getattr(corpus, field, None)
        if not (isinstance(path, (str, os.PathLike)) and os.path.exists(path)) or kit.pickles_itself(corpus, "gensim"):
            return NotImplemented
        fields = {**kit.attributes(corpus, [field]), **{name: getattr(corpus, name) for name in native}}
        # The suffix says how it is compressed.
        return {**fields, f"path.{field}": path, "<file>": (shims.File(path), os.path.splitext(path)[1])}

    shims.identity(cls)(identity)
    shims.noise(cls, "where the file lies", f"path.{field}")


_reads_file(corpora.MmCorpus, "input", "transposed", "num_docs", "num_terms", "num_nnz")
_reads_file(corpora.UciCorpus, "input", "transposed", "num_docs", "num_terms", "num_nnz")
_reads_file(corpora.TextCorpus, "input")
for _cls in (corpora.BleiCorpus, corpora.LowCorpus, corpora.SvmLightCorpus, models.word2vec.Text8Corpus):
    _reads_file(_cls, "fname")
for _cls in (models.word2vec.LineSentence, models.word2vec.PathLineSentences, models.doc2vec.TaggedLineDocument):
    _reads_file(_cls, "source")
