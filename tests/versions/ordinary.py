"""Ordinary objects that every supported release can make, for shims whose `STORED` has none of those.

The entries have the form of `STORED`. They may name the library, what is here, and what is in the shim's test file.
"""

import importlib
import os
import time

from .. import tiny
from ..libraries.test_adapters import saved_base

ORDINARY = {
    "absl": {"flags": ("flags(1)", "x.size"), "other flags": ("flags(2)", "x.size")},
    "albumentations": {"fixed": ("fixed()", "x(image=image())['image'].round(3).tolist()")},
    "anthropic": {"client": ("client()", "x.base_url, x.timeout")},
    "attr": {"local class": ("point()", "x(1), len({x(1), x(1)})")},
    "dask": {"plain": ("'ab'", "tokens(x, 'cd')"), "shimmed": ("database()", "tokens(x, database('two'))")},
    "datasets": {
        "table": ("datasets.Dataset.from_dict({'a': [1, 2]})", "x.map(lambda row: {'b': row['a'] + 1})[:]"),
        "shimmed": ("database()", "mapped(x)"),
    },
    "diskcache": {"shimmed": ("database()", "memoized(diskcache.Cache('cache').memoize(), x)")},
    "duckdb": {"file": ("read_only()", "rows(x)")},
    "fsspec": {kind: (f"write('fox') or opened({kind!r})", f"read({kind!r}, x)") for kind in ("file", "mapper", "zip")},
    "gensim": {"model": ("word2vec()", "x.wv['fox'].tolist()"), "words": ("words()", "x.doc2bow(['red'])")},
    "httpx": {"plain": ("client(headers={'a': 'b'})", "x.build_request('GET', '/c').headers.raw")},
    "joblib": {
        "plain": ("'ab'", "joblib.hash(x), joblib.Memory('cache', verbose=0).cache(os.path.basename)(x)"),
        "shimmed": ("database()", "memoized(joblib.Memory('cache', verbose=0).cache, x)"),
    },
    "mecab": {"models-tagger": ("(kept := model()).createTagger()", "parse(x)")},  # or the library alone crashes
    "networkx": {"graph": ("graph()", "look(x)"), "directed": ("graph('DiGraph')", "look(x)")},
    "omegaconf": {"config": ("omegaconf.OmegaConf.create({'a': [1], 'b': '${a}'})", "x.b")},
    "opencc": {"stock": ("stock('s2t')", "convert(x)")},
    "openvino": {
        "plain": (
            "openvino.Core().compile_model(rectifier(), 'CPU')",
            "x(__import__('numpy').array([[1, -2]], 'f'))[0].tolist()",
        )
    },
    "pandas": {
        "frame": ("pandas.DataFrame({'a': [1, 2], 'b': ['c', None]}).astype({'b': 'category'})", "x.to_csv()"),
        "series": ("pandas.Series([1, None], pandas.date_range('2020', periods=2), 'Int64')", "x.to_csv()"),
    },
    "peft": {"lora": ("lora(2)", "hidden(x)"), "other": ("lora(4)", "hidden(x)")},
    "polars": {"frame": ("frame()", "x.rows()"), "other": ("frame(4)", "x.rows()")},
    "pydantic": {"local class": ("pydantic.create_model('Model', size=(int, 1))", "x(size='2').size")},
    "pydantic_settings": {"local class": ("settings()", "x().size")},
    "pysbd": {"segmenter": ("segmenter()", "x.segment(TEXT)")},
    "pythainlp": {"tokenizer": ("tokenizer()", "x.word_tokenize('แมวกินปลา')"), "trie": ("trie()", "sorted(x)")},
    "regex": {"pattern": (r"regex.compile(r'ax|by|\L<w>', w=['p', 'q'])", "x.findall('by q')")},
    "rjieba": {"stock": ("rjieba.Jieba()", "x.cut(TEXT)")},
    "sacrebleu": {"bleu": ("metric()", "x.corpus_score(GUESSES, REFERENCES).score")},
    "sentence_transformers": {"model": ("encoder()", "x.encode(['hello world']).tolist()")},
    "sklearn": {
        "vectorizer": ("vectorizer()", "x.transform(['bb']).toarray()"),
        "neighbours": ("sklearn.neighbors.KNeighborsClassifier(2).fit(POINTS, LABELS)", "x.predict(POINTS)"),
    },
    # Outside an app, old releases take the key, but never hit.
    "streamlit": {"shimmed": ("database()", "[streamlit.cache_data(word_of)(each) for each in (x, database('two'))]")},
    "structlog": {"logger": ("structlog.get_logger().bind(run=1)", "x.info('a')")},
    "symspellpy": {"speller": ("spelling()", "correct(x)")},
    "tantivy": {"stock": ("text_index()", "use(x)")},
    "tokenizers": {
        "tokenizer": ("tokenizer()", "getattr(x, 'compile', lambda: x)().encode('a <end> added').ids"),
        "model": ("tokenizer().model", "type(x).__name__"),
    },
    "torch": {"tensor": ("__import__('torch').arange(4)[1:]", "x.tolist()")},
    "tqdm": {"bar": ("tqdm.tqdm(range(3), disable=True)", "list(x)")},
    "transformers": {
        "tokenizer": ("tiny.bert_tokenizer()", "x('hello world').input_ids"),
        "model": ("tiny.bert()", "hidden(x)"),
    },
    "zarr": {"folder": ("in_folder(1)", "x[:].tolist()"), "zip": ("in_zip(2)", "x[:].tolist()")},
}
# No shim makes these travel. In the place of a copy, another process makes one in the same way.
KEY_ONLY = {"flags", "other flags", "local class", "bar", "logger"}
# Copies that rightly have another key: a logger's sink, an object whose class cloudpickle makes anew, and a text file
# that has not yet read ahead as far as its original.
OTHER_KEY = {("fsspec", "text"), ("loguru", "file"), ("jsonschema", "extended")}
# docs/libraries.md has each of these among its limits.
REFUSED_WHEN_OLD = {("duckdb", "memory"), ("protobuf", "made"), ("tokenizers", "custom")}


def flags(size):
    from absl import flags

    values = flags.FlagValues()
    flags.DEFINE_integer("size", 0, "A size.", flag_values=values)
    values(["program", f"--size={size}"])
    return values


def point():
    import attr

    return attr.make_class("Point", ["x"], frozen=True)


def settings():
    from pydantic_settings import BaseSettings

    class Settings(BaseSettings):
        size: int = 1

    return Settings


def vectorizer():
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(stop_words=["aa"]).fit(["aa bb cc"])


def spelling():
    from symspellpy import SymSpell

    made = SymSpell()
    made.create_dictionary_entry("quick", 1)
    return made


def text_index():
    import tantivy

    from ..libraries.wide.test_tantivy import add

    made = tantivy.Index(tantivy.SchemaBuilder().add_text_field("body").build(), path=os.getcwd())
    add(made, "running")
    made.reload()
    return made


def rectifier():
    import openvino

    operations = getattr(openvino, "opset10", None) or importlib.import_module("openvino.runtime.opset10")
    given = operations.parameter([1, 2], openvino.Type.f32)
    return openvino.Model([operations.relu(given)], [given])


def lora(rank):
    import peft

    config = peft.LoraConfig(r=rank, lora_alpha=1, lora_dropout=0.0, target_modules=["query"], task_type="SEQ_CLS")
    return peft.get_peft_model(tiny.bert(head="BertForSequenceClassification"), config).eval()


def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(os.path.abspath(saved_base()), device="cpu").eval()


def hidden(model):
    import torch

    return model(input_ids=torch.tensor([[1, 2, 3]]))[0].tolist()


def database(word="one"):
    """A shimmed object that needs no package."""
    import sqlite3

    made = sqlite3.connect(":memory:")
    made.executescript(f"create table words (word); insert into words values ('{word}')")
    return made


def word_of(connection):
    return connection.execute("select word from words").fetchall()[0][0]


def tokens(obj, other):
    from dask.base import tokenize

    assert tokenize(obj) == tokenize(obj) != tokenize(other)
    return "apart"


def mapped(one):
    import datasets

    rows = datasets.Dataset.from_dict({"n": [1]})
    first, again, other = (
        rows.map(lambda row, source: {"word": word_of(source)}, fn_kwargs={"source": each})
        for each in (one, database(), database("two"))
    )
    assert first._fingerprint == again._fingerprint != other._fingerprint
    return first[0], other[0]


def stamped(connection):
    return word_of(connection), time.perf_counter_ns()


def memoized(decorator, one):
    cached = decorator(stamped)
    first, again, other = cached(one), cached(database()), cached(database("two"))
    assert first == again and first[0] != other[0]
    return first[0], other[0]
