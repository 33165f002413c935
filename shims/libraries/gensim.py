"""Gensim: models log when and where they were made and fill caches with use. Corpora and shards hold only a path."""

from __future__ import annotations

import contextvars
import os
from typing import Any

import numpy
from gensim import corpora, matutils, models, similarities, utils

import shims
from shims import kit

shims.noise(utils.SaveLoad, "a log with times and paths", "lifecycle_events")
shims.noise(models.Word2Vec, "how long training took", "total_train_time")
shims.noise(utils.SaveLoad, "computed on first use", "cached.*", unless=())
shims.noise(models.RpModel, "has a copy move its matrix in memory on first use", "freshly_loaded", unless=())

_ROWS = 1 << 14
_Shard = similarities.docsim.Shard

_is_saving = contextvars.ContextVar("is_saving", default=False)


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


def _is_relative(path: Any) -> bool:
    """Whether a copy in another working folder would read another file.

    What gensim's own ``save`` writes stays as it is, so that it loads without shims and can be moved with its files.
    """
    return _is_there(path) and not os.path.isabs(path) and not _is_saving.get()


def _is_there(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.path.exists(path)


@shims.identity(_Shard)
def _shard(shard: Any) -> Any:
    return {**vars(shard), "index": shard.get_index()}


shims.noise(_Shard, "where the index lies", "dirname", "fname")
shims.noise(similarities.Similarity, "where its shards lie", "output_prefix")
shims.noise(_Shard, "set anew by each query", "num_best", "normalize", unless=(), inside=similarities.Similarity)
for _index in (similarities.MatrixSimilarity, similarities.SparseMatrixSimilarity):
    shims.noise(_index, "set anew by each query", "num_best", "normalize", unless=(), inside=_Shard)


@shims.recipe(_Shard, unless_getstate=True)
def _reduce_shard(shard: Any) -> Any:
    if not _is_relative(shard.fullname()):
        return NotImplemented
    return _shard_at, (type(shard), shims.File(shard.fullname())), kit.state(shard, ("dirname", "fname", "index"))


def _shard_at(cls: type, file: shims.File) -> Any:
    dirname, fname = os.path.split(file)
    return kit.blank(cls, {"dirname": dirname, "fname": fname})


def _reads_file(cls: type, field: str, *native: str) -> None:
    """Declare a corpus that reads the file or folder in ``field`` whenever it is iterated."""

    def identity(corpus: Any) -> Any:
        path: Any = getattr(corpus, field, None)
        if not _is_there(path) or kit.pickles_itself(corpus, "gensim"):
            return NotImplemented
        fields = {**kit.attributes(corpus, [field]), **{name: getattr(corpus, name) for name in native}}
        if isinstance(corpus, corpora.IndexedCorpus) and fields.get("index") is not None and "length" in fields:
            fields["length"] = None  # iterating sets it, but `len` goes by the index
        if "input_files" in fields:
            fields["input_files"] = _names_in(path, fields["input_files"])
        # The suffix says how it is compressed.
        return {**fields, f"path.{field}": path, "<file>": (shims.File(path), os.path.splitext(path)[1])}

    def reduce(corpus: Any) -> Any:
        path: Any = getattr(corpus, field, None)
        if not _is_relative(path):
            return NotImplemented
        fields = {name: getattr(corpus, name) for name in native}
        if hasattr(corpus, "input_files"):
            fields["input_files"] = _names_in(path, corpus.input_files)
        arguments = type(corpus), field, shims.File(path), fields
        return kit.recipe_with_state(corpus, _corpus_at, arguments, (field, *fields))

    shims.identity(cls)(identity)
    shims.recipe(cls, unless_getstate=True)(reduce)
    shims.noise(cls, "where the file lies", f"path.{field}")


def _names_in(folder: Any, paths: list[str]) -> list[str]:
    """The files that a `PathLineSentences` has listed, relative to its folder."""
    return [os.path.relpath(path, folder) for path in paths]


def _corpus_at(cls: type, field: str, file: shims.File, fields: dict[str, Any]) -> Any:
    corpus = cls.__new__(cls)  # type: ignore[call-overload]
    for name, value in {**fields, field: os.fspath(file)}.items():
        setattr(corpus, name, value)
    if "input_files" in fields:
        corpus.input_files = [os.path.normpath(os.path.join(file, name)) for name in fields["input_files"]]
    return corpus


_reads_file(corpora.MmCorpus, "input", "transposed", "num_docs", "num_terms", "num_nnz")
_reads_file(corpora.UciCorpus, "input", "transposed", "num_docs", "num_terms", "num_nnz")
_reads_file(corpora.TextCorpus, "input")
_reads_file(models.word2vec.BrownCorpus, "dirname")
_reads_file(models.doc2vec.TaggedBrownCorpus, "dirname")
for _cls in (corpora.BleiCorpus, corpora.LowCorpus, corpora.SvmLightCorpus, corpora.WikiCorpus):
    _reads_file(_cls, "fname")
_reads_file(models.word2vec.Text8Corpus, "fname")
for _cls in (models.word2vec.LineSentence, models.word2vec.PathLineSentences, models.doc2vec.TaggedLineDocument):
    _reads_file(_cls, "source")
shims.noise(corpora.SvmLightCorpus, "read anew by each loop", "labels")


def install() -> None:
    @kit.around(utils.SaveLoad, "save")
    def save(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        previous = _is_saving.set(True)
        try:
            return original(*args, **kwargs)
        finally:
            _is_saving.reset(previous)
