"""One object of each shimmed type. `python -m tests.old_pickles.samples` stores a pickle of each that has none yet.

A stored pickle is never rewritten: it is what a user's old pickle looks like.
"""

import importlib
import importlib.util
import io
import os
import pickle
import tempfile
from pathlib import Path

from shims._loader import FORMAT, Later

FOLDER = Path(__file__).parent

# Name: how to make it, and how to use it as `x`. Both run in tests/libraries/test_<the name up to its dash>.py.
SAMPLES = {
    "ctranslate2-generator": ("model()", "score(x)"),
    "ctranslate2-translator": ("model('Translator')", "score(x)"),
    "ctranslate2-encoder": ("model('Encoder')", "score(x)"),
    "faiss-index": ("index(nprobe=3, max_codes=10)", "search(x)"),
    "faiss-binary": ("index('BFlat')", "search(x)"),
    "faiss-transform": ("transform('PCAMatrix', 8, 4)", "x.apply(points()[:2]).tolist()"),
    "faiss-kmeans": ("kmeans()", "x.assign(points()[:4])[1].tolist()"),
    "fasttext-loaded": ("loaded()", "predict(x)"),
    "fasttext-trained": ("trained()", "predict(x)"),
    "fugashi-tagger": ("tagger('-Owakati')", "parse(x)"),
    "fugashi-generic": ("generic(user_dictionary('外国人参'))", "parse(x)"),
    "fugashi-wrapped": ("wrapped('Features', 9)", "parse(x)"),
    "fugashi-features": ("wrapped('Features', 9)('日本')[0].feature", "x"),
    "h5py-file": ("opened(write())", "read(x)"),
    "h5py-dataset": ("linking('link', 3)['near/x']", "read(x)"),
    "jieba-tokenizer": ("pathless(tokenizer())", "cut(x)"),
    "jieba-tagger": ("pathless(__import__('jieba.posseg').posseg.POSTokenizer(tokenizer()))", "cut(x)"),
    "kenlm-model": ("model()", "score(x)"),
    "kenlm-language-model": ("model(kind='LanguageModel')", "score(x)"),
    "kenlm-config": ("__import__('kenlm').Config()", "x.show_progress"),
    "kiwipiepy-kiwi": ("changed()", "tokenize(x)"),
    "lmdb-environment": ("reader(write())", "read(x)"),
    "mecab-tagger": ("tagger(theta=0.5)", "parse(x)"),
    "mecab-model": ("model('-Owakati')", "parse(x.createTagger())"),
    "mecab-models-tagger": ("model().createTagger()", "parse(x)"),
    "onnxruntime-session": ("session(save(2, 'w.bin'))", "run(x)"),
    "onnxruntime-options": ("options(intra_op_num_threads=1)", "x.intra_op_num_threads"),
    "pycrfsuite-tagger": ("tagger()", "tag(x)"),
    "sent2vec-model": ("load(sent2vec_file('.', 'm', 'a b c d'), inference_mode=True)", "embed(x)"),
    "sentencepiece-options": ("processor(add_bos=True)", "encode(x)"),
    "spacy-edited": ("blank(unstop, thorough_special_cases)", "annotate(x)"),
    "stemmer-stemmer": ("stemmer('porter')", "stems(x)"),
    "sudachipy-dictionary": ("dictionary()", "[str(entry) for entry in x.lookup('日本')]"),
    "sudachipy-tokenizer": ("tokenizer('A')", "tokenize(x)"),
    "sudachipy-mode": ("__import__('sudachipy').SplitMode.B", "str(x)"),
    "tokenizers-custom": ("custom('normalizer', 'x')", "use(x)"),
    "tokenizers-synonyms": ("with_synonyms().model", "x.token_to_id('cat'), x.token_to_id('cats')"),
    "torch-awkward": ("awkward()", "run(x)"),
    "transformers-awkward": ("awkward()", "run(x)"),
    "tree_sitter-language": ("language()", "x.node_kind_for_id(3)"),
    "tree_sitter-parser": ("parser()", "parse(x)"),
}
_IMPORT_NAMES = {"mecab": "MeCab", "stemmer": "Stemmer"}


def libraries(name):
    library = name.partition("-")[0]
    # torch's and Hugging Face's own classes, which these hold, load only in the current lane, which has peft.
    return [_IMPORT_NAMES.get(library, library)] + ["peft"] * (library in ("tokenizers", "torch", "transformers"))


def is_available(name):
    return all(map(importlib.util.find_spec, libraries(name)))


def _pathless(obj):
    """A loaded jieba tokenizer no longer needs its folder, but still names it."""
    tokenizer = getattr(obj, "tokenizer", obj)
    tokenizer.initialize()
    tokenizer.dictionary, tokenizer.tmp_dir = "words.txt", None
    return obj


def evaluate(name, expression, **names):
    module = importlib.import_module(f"tests.libraries.test_{name.partition('-')[0]}")
    return eval(expression, {**vars(module), **names, "pathless": _pathless})


def behaviour(name, obj):
    return repr(evaluate(name, SAMPLES[name][1], x=obj))


class _FromAnotherHost(pickle.Pickler):
    """Writes each file's path as one that exists nowhere, so that it has to be found by its package or its bytes."""

    def reducer_override(self, obj):
        if type(obj) is not Later or obj.kind != "file":
            return NotImplemented
        kind, path, manifest, live, hints = obj.__reduce__()[1]
        place = f"site-packages/{hints['package']}" if "package" in hints else os.path.basename(path)
        return Later, (kind, f"/nowhere/{place}", manifest, live, hints)


def main():
    importlib.import_module("shims.auto")
    os.environ["SHIMS_EMBED"] = "1"
    folder = FOLDER / f"format_{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name in filter(is_available, SAMPLES):
        if not (folder / f"{name}.pickle").exists():
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                obj, data = evaluate(name, SAMPLES[name][0]), io.BytesIO()
                _FromAnotherHost(data, 4).dump(obj)
                (folder / f"{name}.txt").write_text(behaviour(name, obj) + "\n", encoding="utf-8")
                (folder / f"{name}.pickle").write_bytes(data.getvalue())
                os.chdir(FOLDER)
            print(f"stored {name}")


if __name__ == "__main__":
    main()
